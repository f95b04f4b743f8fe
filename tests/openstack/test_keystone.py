import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.openstack.fake_keystone import CONF, FakeKeystone
from tests.support.fleets import host, vm
from tests.support.servers import Server


@pytest.fixture(scope="module")
def keystone():
    with FakeKeystone() as running:
        yield running


@pytest.fixture(scope="module")
def get(keystone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keystone")
    (folder / "placement.conf").write_text(CONF.format(url=keystone.url))
    (folder / "policy.yaml").write_text('"placement:traits:list": "role:auditor"')
    with (
        Server(folder / "db", "--config-file", folder / "placement.conf", auth="keystone") as server,
        httpx.Client(base_url=server.url, timeout=300, headers={"Connection": "close"}) as http,
    ):

        def call(token, path="/v1/hosts", method="GET", body=None, **headers):
            return http.request(method, path, json=body, headers={"X-Auth-Token": token, **headers})

        yield call


@pytest.mark.parametrize(
    ("role", "scope", "reads", "writes"),
    [
        ("admin", "project", 200, 201),
        ("admin", "system", 200, 201),
        ("admin", "domain", 403, 403),
        ("service", "project", 200, 403),
        ("reader", "system", 200, 403),
        ("reader", "project", 403, 403),
    ],
)
def test_keystones_roles_in_the_native_api(keystone, get, role, scope, reads, writes):
    token = keystone.issue(role, scope=scope)
    assert get(token).status_code == reads
    assert get(token, f"/v1/hosts/{role}-{scope}", "PUT", host()).status_code == writes


def test_a_projects_member_serves_itself_in_that_project(keystone, get):
    admin = keystone.issue("admin")
    member = keystone.issue("member", "reader")
    get(admin, "/v1/hosts/for-members", "PUT", host())
    get(admin, "/v1/claims/other", "PUT", vm(project="p2"))
    claim = get(member, "/v1/claims/own", "PUT", vm()).json()
    assert (claim["name"], claim["project"], claim["user"]) == ("own", "p1", "ada@Default")
    assert get(member, "/v1/claims").json()["claims"] == [claim]
    assert get(member, "/resource_providers").status_code == 403
    for scope in ("domain", "system"):
        assert get(keystone.issue("member", scope=scope), "/v1/claims").status_code == 403


def test_the_placement_api_obeys_the_policy_file(keystone, get):
    admin, auditor = keystone.issue("admin"), keystone.issue("auditor")
    version = {"OpenStack-API-Version": "placement 1.39"}
    assert [get(token, "/traits", **version).status_code for token in (admin, auditor)] == [403, 200]
    assert [get(token, "/resource_providers").status_code for token in (admin, auditor)] == [200, 403]
    assert get("", "/").status_code == 200


@pytest.mark.parametrize("token", ["", "unknown", "t\xe9".encode("latin-1")])
def test_a_refusal_says_where_to_log_in(keystone, get, token):
    answer = get(token)
    assert answer.status_code == 401
    assert answer.headers["www-authenticate"] == f'Keystone uri="{keystone.url}/v3"'


def test_identity_headers_from_a_client_count_for_nothing(keystone, get):
    claimed = {"X-Roles": "admin", "X-Identity-Status": "Confirmed", "X-User-Id": "admin"}
    assert get(keystone.issue("member"), **claimed).status_code == 403


def test_an_expired_token_needs_a_service_token_beside_it(keystone, get):
    expired = keystone.issue("admin", seconds=-10)
    assert get(expired, **{"X-Service-Token": keystone.issue("service")}).status_code == 200
    assert get(expired, **{"X-Service-Token": keystone.issue("member")}).status_code == 401
    assert get(expired).status_code == 401


def test_a_verdict_is_not_kept_past_the_service_tokens_expiry(keystone, get):
    user = keystone.issue("admin")
    for seconds in (1, 4, 16):  # On a busy machine, it may expire before its first use.
        service = {"X-Service-Token": keystone.issue("service", seconds=seconds)}
        if get(user, **service).status_code == 200:
            break
    else:
        pytest.fail("No service token was accepted.")
    time.sleep(seconds)
    assert get(user, **service).status_code == 401


def test_access_rules_hold_for_each_call_though_tokens_are_cached(keystone, get):
    rules = [{"service": "placement", "method": "GET", "path": "/v1/hosts"}]
    token = keystone.issue("admin", application_credential={"id": "a", "access_rules": rules})
    assert [get(token).status_code for _ in range(2)] == [200, 200]
    assert keystone.asked[token] == 1
    assert get(token, "/v1/claims").status_code == 401
    assert get(token, "/v1/hosts", "POST").status_code == 401


def test_a_slow_keystone_holds_up_no_one_else_and_is_asked_once(keystone, get):
    known, new = keystone.issue("admin"), keystone.issue("admin")
    assert get(known).status_code == 200
    keystone.open.clear()
    keystone.reached.clear()
    with ThreadPoolExecutor(10) as pool:
        try:
            waiting = [pool.submit(get, new) for _ in range(10)]
            assert keystone.reached.wait(120)
            assert get(known).status_code == 200
            assert not any(call.done() for call in waiting)
        finally:
            keystone.open.set()
        assert [call.result().status_code for call in waiting] == [200] * 10
    assert (keystone.asked[known], keystone.asked[new]) == (1, 1)


def test_with_keystone_down_no_new_token_gets_in_but_hosts_carry_on(keystone, get):
    admin, new = keystone.issue("admin"), keystone.issue("admin")
    get(admin, "/v1/hosts/h1", "PUT", host())
    secret = get(admin, "/v1/tokens", "POST", {"name": "h1", "role": "host", "host": "h1"}).json()["secret"]
    keystone.broken = True
    try:
        assert get(new).status_code == get(new, "/resource_providers").status_code == 503
        assert get(secret, "/v1/hosts/h1").status_code == 200
        assert get("emk_unknown").status_code == 401
    finally:
        keystone.broken = False
    assert get(new).status_code == 200
    assert not any(token.startswith("emk_") for token in keystone.asked)
