"""The native API's contract, over HTTP."""

import socket
import stat

import httpx
import pytest
import trustme

import earmark
from earmark import limits
from tests.support.fleets import add_hosts, card, host, vm
from tests.support.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("native") / "earmark.db", auth="token") as running:
        with running.client() as client:
            add_hosts(client, 2, host(cards=[card(vfs=16)]))
        yield running


@pytest.fixture
def http(server):
    with server.http() as client:
        yield client


def test_a_claim_from_grant_to_release(http):
    body = {
        "resources": {"VCPU": 8},
        "devices": [{"profile": "A100-20C", "count": 1}],
        "host": "h1",
        "ttl": None,
    }
    created = http.put("/v1/claims/db-1", json=body)
    claim = created.json()
    assert created.status_code == 201
    assert (claim["name"], claim["state"], claim["host"], claim["move"]) == ("db-1", "held", "h1", None)
    assert claim["devices"][0].keys() == {"profile", "card", "uuid", "address", "start"}
    again = http.put("/v1/claims/db-1", json=body)
    assert (again.status_code, again.json()) == (200, claim)
    assert http.post("/v1/claims/db-1/confirm").json()["state"] == "active"
    assert http.post("/v1/claims/db-1/move", json={"host": None}).json()["move"]["host"] == "h2"
    assert http.post("/v1/claims/db-1/move/confirm").json()["host"] == "h2"
    assert http.delete("/v1/claims/db-1").status_code == 204
    assert http.get("/v1/claims/db-1").status_code == 404


def test_a_refusal_is_a_problem_document(http):
    response = http.put("/v1/claims/huge", json=vm(65))
    problem = response.json()
    assert (response.status_code, response.headers["content-type"]) == (409, "application/problem+json")
    assert (problem["code"], problem["status"], problem["reasons"][0]["hosts"]) == (
        "no_fit",
        409,
        ["h1", "h2"],
    )
    assert problem["hint"].startswith("Ask for")


def test_a_late_retry_takes_nothing_even_after_the_release(http):
    def put(key, body):
        return http.put("/v1/claims/retried", json=body, headers={"Idempotency-Key": key})

    first = put("k1", vm())
    assert http.delete("/v1/claims/retried", headers={"Idempotency-Key": "k2"}).status_code == 204
    late = put("k1", vm())
    assert (late.status_code, late.json()) == (201, first.json())
    assert http.get("/v1/claims/retried").status_code == 404
    assert put("k1", vm(2)).json()["code"] == "idempotency_key_reused"

    # Nor does a late release take the next claim of that name.
    put("k3", vm())
    assert http.delete("/v1/claims/retried", headers={"Idempotency-Key": "k2"}).status_code == 204
    assert http.delete("/v1/claims/retried").status_code == 204


def test_pages_follow_their_links(http):
    names = ["page &+%", "page é", "page<b>", "page?#"]
    http.put("/v1/groups/paged", json={"policy": "affinity"})
    batch = {"claims": [{"name": name, **vm(groups=["paged"])} for name in names]}
    assert http.post("/v1/claims", json=batch).status_code == 201
    seen, link = [], "/v1/claims?group=paged&limit=1"
    while link:
        page = http.get(link).json()
        seen, link = seen + [claim["name"] for claim in page["claims"]], page["next"]
        assert link is None or link.startswith(str(http.base_url.join("/v1/claims")))
    assert seen == sorted(names)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("PUT", "/v1/claims/a", b"{", 400, "not valid JSON"),
        ("PUT", "/v1/claims/a", b'{"resources": {"VCPU": 1}, "grups": []}', 400, "Did you mean 'groups'"),
        ("PUT", "/v1/claims/a", b'{"resources": {"VCPU": 1e400}}', 400, "resources"),
        ("PUT", "/v1/claims/a", b'{"resources": {"VCPU": 1}, "groups": ["none"]}', 404, "no group 'none'"),
        ("PUT", "/v1/claims/a?dryrun=true", b'{"resources": {"VCPU": 1}}', 400, "no parameter 'dryrun'"),
        ("DELETE", "/v1/claims/a?dry_run=true", b"", 400, "no parameter 'dry_run'"),
        ("PUT", "/v1/hosts/a", b'{"resources": {}, "used": ' + b"[" * 40_000, 400, "nested too deeply"),
        (
            "PUT",
            "/v1/hosts/a",
            b'{"resources": {}' + b', "children": {"a": {"traits": []' * 9 + b"}}" * 9 + b"}",
            400,
            "children",
        ),
        ("PUT", "/v1/claims/a%2Fconfirm", b"{}", 400, "no '/'"),
        ("GET", "/v1/claims/%ff", b"", 400, "Expected a name"),
        ("GET", "/v1/claims/a%00", b"", 400, "Expected a name"),
        ("GET", "/v1/claims?limit=0", b"", 400, "limit"),
        ("GET", "/v1/claim", b"", 404, "Did you mean '/v1/claims'"),
        ("POST", "/v1/hosts/h1", b"", 405, "GET"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_named(http, method, path, body, status, words):
    response = http.request(method, path, content=body)
    assert response.status_code == status
    assert words in response.json()["detail"]


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/hosts/h1", {"GET", "PUT", "PATCH", "DELETE"}),
        ("/ui", {"GET", "HEAD"}),
        ("/metrics", {"GET", "HEAD"}),
        ("/", {"GET"}),
        ("/traits", {"GET"}),
    ],
)
def test_a_wrong_method_is_told_the_right_ones_on_every_face(http, path, allowed):
    response = http.post(path)
    assert response.status_code == 405
    assert set(response.headers["allow"].split(", ")) == allowed


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        fields = f"Host: x\r\nX-Auth-Token: {server.token}\r\nContent-Length: {limits.BODY_BYTES + 1}"
        connection.sendall(f"POST /v1/apply HTTP/1.1\r\n{fields}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_openapi_describes_the_routes_with_no_token(server):
    document = httpx.get(f"{server.url}/v1/openapi.json").json()
    assert {"get", "put", "patch", "delete"} == document["paths"]["/v1/claims/{name}"].keys()
    assert "devices" in document["components"]["schemas"]["ClaimSpec"]["properties"]


def test_a_token_is_needed_and_either_header_carries_it(server):
    def status(**headers):
        return httpx.get(f"{server.url}/v1/hosts", headers=headers).status_code

    assert (
        status(),
        status(Authorization="Bearer admin"),
        status(Authorization=f"bearer {server.token}"),
    ) == (401, 401, 200)
    assert httpx.get(f"{server.url}/healthz").status_code == 200


def test_a_host_token_acts_only_for_its_host_until_it_is_revoked(server):
    with server.client() as admin:
        admin.update_host("h1", labels={"rack": "r1"})
        mine, other = (admin.claim(f"on-{name}", vm(host=name)) for name in ("h1", "h2"))
        with server.client(admin.create_token("h1-agent", "host", host="h1").secret) as agent:
            assert agent.start(mine.uuid).state == "starting"
            report = host(cards=[card(vfs=16)], labels={"rack": "r9"}, state="down")
            assert (agent.put_host("h1", report).labels, admin.get_host("h1").state) == ({"rack": "r1"}, "up")
            for call in (
                lambda: agent.release(other.name),
                lambda: agent.put_host("h2", host()),
                lambda: agent.claim("new", vm()),
                lambda: list(agent.claims()),
            ):
                with pytest.raises(earmark.Forbidden):
                    call()
            admin.revoke_token("h1-agent")
            with pytest.raises(earmark.Unauthorized):
                agent.get_host("h1")


def test_secrets_are_stored_only_as_digests_and_tls_is_served(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with Server(tmp_path / "earmark.db", "--tls-cert", tmp_path / "server.pem", auth="token") as server:
        assert server.url.startswith("https://")
        with server.client(ca_file=str(tmp_path / "ca.pem")) as client:
            secret = client.create_token("viewer", "reader").secret
        stored = b"".join(
            path.read_bytes() for path in tmp_path.glob("earmark.db*") if path.suffix != ".token"
        )
        assert b"viewer" in stored
        assert not any(text.encode() in stored or text in server.log for text in (secret, server.token))
    assert stat.S_IMODE((tmp_path / "earmark.db.token").stat().st_mode) == 0o600
