"""Server groups under real concurrency, with Nova's late check off and host_subset_size = 4."""

import json
import os
import subprocess
import sys

import pytest

import earmark
from suites.openstack.nova.cloud import running_cloud
from suites.openstack.nova.tenant import Tenant, at_once

pytestmark = pytest.mark.timeout(1800)

BOOT_ROUNDS = 20
MIGRATION_ROUNDS = 10 if os.environ.get("FULL") else 2
HOSTS_USED = {"affinity": 1, "anti-affinity": 4}
MIGRATIONS = {"migrate": {"host": "h3"}, "os-migrateLive": {"host": "h3", "block_migration": "auto"}}


@pytest.fixture(scope="module")
def tenant():
    with running_cloud() as cloud:
        yield Tenant(cloud)


def boot_four(tenant, policy):
    """How many hosts four members that boot at once end up on."""
    outcomes = tenant.settled(at_once(tenant.boot, [tenant.group(policy)] * 4))
    assert [status for status, _ in outcomes] == ["ACTIVE"] * 4
    return len({host for _, host in outcomes})


def migrate_two(tenant, action):
    """The hosts of two anti-affine servers that were sent to h3 at once."""
    group = tenant.group("anti-affinity")
    servers = [tenant.boot(group, host) for host in ("h1", "h2")]
    assert tenant.settled(servers) == [("ACTIVE", "h1"), ("ACTIVE", "h2")]
    at_once(lambda server: tenant.act(server, action, MIGRATIONS[action]), servers)
    outcomes = tenant.settled(servers)
    assert {status for status, _ in outcomes} <= {"ACTIVE", "VERIFY_RESIZE"}
    return [host for _, host in outcomes]


@pytest.mark.parametrize("policy", HOSTS_USED)
def test_concurrent_boots_keep_the_rule_f2(tenant, policy):
    tenant.cloud.schedule(with_filter=True)
    assert [boot_four(tenant, policy) for _ in range(BOOT_ROUNDS)] == [HOSTS_USED[policy]] * BOOT_ROUNDS


@pytest.mark.parametrize("action", MIGRATIONS)
def test_of_two_concurrent_migrations_only_one_gets_the_host_c7(tenant, action):
    tenant.cloud.schedule(with_filter=True)
    for _ in range(MIGRATION_ROUNDS):
        assert migrate_two(tenant, action) in (["h3", "h2"], ["h1", "h3"])


def test_groups_from_before_the_filter_are_loaded_by_a_command(tenant, tmp_path):
    cloud = tenant.cloud
    cloud.schedule(with_filter=False)
    group = tenant.group("anti-affinity")
    servers = [tenant.boot(group, "h1"), tenant.boot(group, "h2")]
    tenant.settled(servers)
    auth = {"auth_type": "admin_token", "auth": {"token": "admin", "endpoint": cloud.nova_url}}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"test": auth}}))
    subprocess.run(
        [
            sys.executable,
            "-m",
            "earmark",
            "nova",
            "load-groups",
            "--os-cloud=test",
            f"--url={cloud.earmark_url}",
        ],
        env={**os.environ, "OS_CLIENT_CONFIG_FILE": str(tmp_path / "clouds.yaml"), "EARMARK_TOKEN": "admin"},
        check=True,
    )
    with earmark.connect(cloud.earmark_url, token="admin") as client:
        assert {claim.uuid for claim in client.claims(group=f"nova:{group}")} == set(servers)


@pytest.mark.parametrize("policy", HOSTS_USED)
def test_without_the_filter_concurrent_boots_break_the_rule(tenant, policy):
    tenant.cloud.schedule(with_filter=False)
    assert any(boot_four(tenant, policy) != HOSTS_USED[policy] for _ in range(BOOT_ROUNDS))


def test_without_the_filter_concurrent_migrations_break_the_rule(tenant):
    tenant.cloud.schedule(with_filter=False)
    assert any(migrate_two(tenant, "migrate") == ["h3", "h3"] for _ in range(BOOT_ROUNDS))
