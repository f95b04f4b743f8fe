"""Server groups under real concurrency, with Nova's late check off and host_subset_size = 4."""

import json
import os
import subprocess
import sys

import pytest

import earmark
from suites.openstack.nova.cloud import in_a_thread, running_cloud
from suites.openstack.nova.proxy import KeepAliveProxy
from suites.openstack.nova.tenant import Tenant, at_once

pytestmark = pytest.mark.timeout(1800)

FULL = bool(os.environ.get("FULL"))
BOOT_ROUNDS = 20
MIGRATION_ROUNDS = 10 if FULL else 2
HOSTS_USED = {"affinity": 1, "anti-affinity": 4}
MIGRATIONS = {"migrate": {"host": "h3"}, "os-migrateLive": {"host": "h3", "block_migration": "auto"}}


@pytest.fixture(scope="module")
def tenant():
    with running_cloud() as cloud:
        yield Tenant(cloud)


def boots_break_the_rule(tenant, policy):
    """Four members boot at once, and none may end in ERROR."""
    outcomes = tenant.settled(at_once(tenant.boot, [tenant.group(policy)] * 4))
    assert [status for status, _ in outcomes] == ["ACTIVE"] * 4
    return len({host for _, host in outcomes}) != HOSTS_USED[policy]


def violations(race, rounds, until_first=False):
    """In how many rounds the race breaks its rule. `pytest -s` shows the count."""
    broken = []
    while len(broken) < rounds and not (until_first and any(broken)):
        broken.append(race())
    print(f"{sum(broken)} of {len(broken)} rounds broke the rule, and no server was in ERROR")
    return sum(broken)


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
    assert violations(lambda: boots_break_the_rule(tenant, policy), BOOT_ROUNDS) == 0


@pytest.mark.parametrize("action", MIGRATIONS)
def test_of_two_concurrent_migrations_only_one_gets_the_host_c7(tenant, action):
    tenant.cloud.schedule(with_filter=True)
    one_moved = (["h3", "h2"], ["h1", "h3"])
    assert violations(lambda: migrate_two(tenant, action) not in one_moved, MIGRATION_ROUNDS) == 0


@pytest.mark.parametrize("with_filter", [True, False] if FULL else [True])
def test_behind_a_proxy_only_the_filter_keeps_workers_off_their_parents_connection(tenant, with_filter):
    with in_a_thread(KeepAliveProxy(tenant.cloud.ports["placement"])) as proxy:
        tenant.cloud.schedule(with_filter, proxy.url)
        assert tenant.settled([tenant.boot(tenant.group("affinity"), "h1")]) == [("ACTIVE", "h1")]
    parents, *others = ("/allocation_candidates" in paths for paths in proxy.connections)
    assert (parents, any(others)) == (not with_filter, with_filter)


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
    assert violations(lambda: boots_break_the_rule(tenant, policy), BOOT_ROUNDS, until_first=not FULL)


def test_without_the_filter_concurrent_migrations_break_the_rule(tenant):
    tenant.cloud.schedule(with_filter=False)
    rounds = MIGRATION_ROUNDS if FULL else BOOT_ROUNDS
    assert violations(lambda: migrate_two(tenant, "migrate") == ["h3", "h3"], rounds, until_first=not FULL)
