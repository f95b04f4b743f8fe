"""The real `openstack` client with osc-placement, on tokens from a real Keystone."""

import json
import subprocess
import sys
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from suites.openstack.clients.services import PASSWORD, confined, environment, keystone
from tests.support.fleets import host
from tests.support.servers import Server

# Keystone alone takes minutes to set up on a busy machine.
pytestmark = pytest.mark.timeout(1800)

HOST, GPU, VM, ZONE = (str(uuid.UUID(int=n, version=4)) for n in range(1, 5))
CONF = """
[api]
auth_strategy = keystone
[placement_database]
connection = mysql+pymysql://placement:secret@127.0.0.1:1/placement
[keystone_authtoken]
auth_url = {url}/v3
memcached_servers = 127.0.0.1:1
auth_type = password
project_domain_name = Default
user_domain_name = Default
project_name = admin
username = placement
password = secret
http_request_max_retries = 0
"""


def log_in(url, user):
    domain = {"domain": {"id": "default"}}
    identity = {"methods": ["password"], "password": {"user": {"name": user, "password": PASSWORD, **domain}}}
    body = {"auth": {"identity": identity, "scope": {"project": {"name": "admin", **domain}}}}
    answer = httpx.post(f"{url}/v3/auth/tokens", json=body, timeout=120).raise_for_status()
    return answer.headers["X-Subject-Token"], answer.json()["token"]["project"]["id"]


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    with ExitStack() as identity_service:
        url = identity_service.enter_context(keystone(folder))
        token, project = log_in(url, "admin")
        (folder / "placement.conf").write_text(CONF.format(url=url))
        with (
            Server(
                folder / "earmark.db", "--config-file", folder / "placement.conf", auth="keystone"
            ) as earmark,
            httpx.Client(base_url=f"{url}/v3", headers={"X-Auth-Token": token}, timeout=120) as admin,
        ):

            def create(kind, **fields):
                return admin.post(f"/{kind}s", json={kind: fields}).raise_for_status().json()[kind]["id"]

            roles = {role["name"]: role["id"] for role in admin.get("/roles").json()["roles"]}
            for name, role in (("placement", "service"), ("tenant", "member")):
                user = create("user", name=name, password=PASSWORD, domain_id="default")
                admin.put(f"/projects/{project}/users/{user}/roles/{roles[role]}").raise_for_status()
            service = create("service", type="placement", name="placement")
            create("endpoint", service_id=service, interface="public", url=f"{earmark.url}/placement")
            yield SimpleNamespace(
                url=url, folder=folder, earmark=earmark, project=project, stop_keystone=identity_service.close
            )


def settings(cloud, user):
    return environment(
        cloud.folder, OS_AUTH_URL=f"{cloud.url}/v3", OS_USERNAME=user, OS_PASSWORD=PASSWORD,
        OS_PROJECT_NAME="admin", OS_USER_DOMAIN_ID="default", OS_PROJECT_DOMAIN_ID="default",
    )  # fmt: skip


@pytest.fixture(scope="module")
def openstack(cloud):
    """Runs one command line, and gives its status, output and errors."""
    variables = settings(cloud, "admin")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(confined("clients.client_loop:run"), env=variables, text=True, **pipes) as client:

        def run(line):
            print(line, file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        yield run


def test_an_operator_manages_providers_and_allocations(cloud, openstack):
    def run(line, *, shows=True):
        status, output, errors = openstack(line + " -f json" * shows)
        assert status == 0, errors
        return json.loads(output) if shows else None

    assert run(f"resource provider create compute1 --uuid {HOST}")["generation"] == 0
    assert (
        run(f"resource provider create gpu --uuid {GPU} --parent-provider {HOST}")["root_provider_uuid"]
        == HOST
    )
    run(f"resource provider inventory set {HOST} --resource VCPU=8 --resource VCPU:allocation_ratio=2")
    run(f"resource provider inventory set {GPU} --resource VGPU=2")
    run("trait create CUSTOM_T4", shows=False)
    assert run(f"resource provider trait set {GPU} --trait CUSTOM_T4") == [{"name": "CUSTOM_T4"}]
    run(f"resource provider aggregate set {HOST} --aggregate {ZONE} --generation 1")
    wanted = f"--resource VCPU=12 --resource VGPU=1 --required CUSTOM_T4 --member-of {ZONE}"
    assert {row["resource provider"] for row in run(f"allocation candidate list {wanted}")} == {HOST, GPU}

    allocate = (
        f"resource provider allocation set {VM} --project-id {cloud.project} --user-id u "
        f"--consumer-type INSTANCE --allocation rp={HOST},VCPU=12 --allocation rp={GPU},VGPU="
    )
    assert "HTTP 409" in openstack(allocate + "3")[2]
    run(allocate + "1")
    assert run(f"resource provider usage show {HOST}") == [{"resource_class": "VCPU", "usage": 12}]
    run(f"resource provider allocation delete {VM}", shows=False)
    run(f"resource provider delete {GPU}", shows=False)
    assert [row["name"] for row in run("resource provider list")] == ["compute1"]


def test_a_tenant_sees_only_its_own_usage(cloud):
    # A process of its own, as the client keeps the first user's session for as long as it runs.
    command = confined("openstackclient.shell:main", "resource", "provider", "list")
    done = subprocess.run(command, env=settings(cloud, "tenant"), capture_output=True, text=True)
    assert "HTTP 403" in done.stderr
    with cloud.earmark.http(log_in(cloud.url, "tenant")[0]) as http:
        http.headers["OpenStack-API-Version"] = "placement 1.39"
        paths = (f"/usages?project_id={cloud.project}", "/usages?project_id=other", "/v1/hosts")
        assert [http.get(path).status_code for path in paths] == [200, 403, 403]


def test_an_import_finds_its_source_in_the_catalogue(cloud):
    command = [sys.executable, "-m", "earmark", "import-placement", "--db", cloud.folder / "copy.db"]
    done = subprocess.run(command, env=settings(cloud, "admin"), capture_output=True, text=True)
    assert (done.returncode, "Imported and verified" in done.stdout) == (0, True), done.stderr


def test_with_keystone_down_the_answer_is_503_and_hosts_carry_on(cloud):
    (known, _), (unseen, _) = log_in(cloud.url, "admin"), log_in(cloud.url, "admin")
    with cloud.earmark.client(known) as client, cloud.earmark.http("not-a-token") as http:
        client.put_host("kvm1", host())
        secret = client.create_token("kvm1", "host", host="kvm1").secret
        assert http.get("/resource_providers").status_code == 401
    cloud.stop_keystone()
    with cloud.earmark.http(unseen) as http, cloud.earmark.client(secret) as agent:
        assert [http.get(path).status_code for path in ("/resource_providers", "/v1/hosts")] == [503, 503]
        assert agent.get_host("kvm1").name == "kvm1"
