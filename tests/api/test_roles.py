"""Each role against each route that is registered, over HTTP."""

import re
from typing import get_args

import httpx
import pytest

import earmark.openstack.handlers  # noqa: F401
from earmark.api.service import HANDLERS
from earmark.api.service.dispatch import roles_of
from earmark.core.model import Role
from tests.support.fleets import add_hosts, host, vm
from tests.support.servers import Server

ROUTES = {f"{route.method} {route.path}": route for route in HANDLERS}
# Bodies good enough to reach the handler, for the routes that a host token may call.
BODIES = {
    "PUT /v1/hosts/{name}": host(),
    "POST /v1/hosts/{name}/report": {"boot_id": "b", "sequence": 1, "version": ""},
}
ACTS_FOR = {"host": {"host": "h1"}, "member": {"project": "team"}}
PLUG_IN = re.compile(r"/v1/nova/.*|/v1/hosts/\{name\}/bound-cards")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("roles") / "earmark.db", auth="token") as running:
        yield running


@pytest.fixture(scope="module")
def secrets(server):
    with server.client() as client:
        add_hosts(client, 3)
        client.claim("on-h2", vm(host="h2"))
        client.move("on-h2", {"host": "h3"})
        made = {
            role: client.create_token(f"a-{role}", role, **ACTS_FOR.get(role, {})).secret
            for role in get_args(Role)
        }
        made["revoked"] = client.create_token("revoked", "admin").secret
        client.revoke_token("revoked")
    return made


def statuses(server, secret, routes, *, host, claim):
    """What each route answers, by name."""
    found = {}
    with httpx.Client(base_url=server.url, headers={"X-Auth-Token": secret}, timeout=120) as http:
        for name in routes:
            route = ROUTES[name]
            thing = host if route.path.startswith("/v1/hosts") else claim
            path = re.sub(r"\{\w+\}", thing, route.path)
            query = {"host": host} if name == "GET /v1/claims" else {}
            found[name] = http.request(
                route.method, path, params=query, json=BODIES.get(name, {})
            ).status_code
    return found


def cursor(server):
    with server.http() as http:
        return http.get("/v1/changes").json()["cursor"]


@pytest.mark.parametrize("role", get_args(Role))
def test_a_role_is_let_in_exactly_where_it_is_listed(server, secrets, role):
    found = statuses(server, secrets[role], ROUTES, host="h1" if role == "host" else "none", claim="none")
    assert {name for name, status in found.items() if status == 403} == {
        name for name, route in ROUTES.items() if role not in roles_of(route)
    }
    assert not {401, 405, 500} & set(found.values())


@pytest.mark.parametrize("secret", ["", "unknown", "revoked"])
def test_no_route_answers_without_a_live_token(server, secrets, secret):
    found = statuses(server, secrets.get(secret, secret), ROUTES, host="h2", claim="on-h2")
    assert set(found.values()) == {401}


def test_a_host_token_reaches_no_other_host_or_its_claims(server, secrets):
    routes = [
        n for n, route in ROUTES.items() if "host" in route.roles and not route.path.startswith("/v1/models")
    ]
    before = cursor(server)
    assert statuses(server, secrets["host"], routes, host="h2", claim="on-h2") == dict.fromkeys(routes, 403)
    assert cursor(server) == before


def test_the_lists_give_no_role_more_than_its_job():
    for name, route in ROUTES.items():
        assert "admin" in route.roles, name
        assert "member" not in route.roles, f"{name} would show a member everything. Open it in `members`."
        if route.path.startswith("/v1/tokens"):
            assert route.roles == {"admin"}, name
        if route.writes:
            assert "reader" not in route.roles, name
            assert "service" not in route.roles or PLUG_IN.fullmatch(route.path), name
    for name in ("PUT /v1/claims/{name}", "POST /v1/claims", "POST /v1/apply", "PATCH /v1/hosts/{name}"):
        assert ROUTES[name].roles == {"admin"}
