import asyncio
import re

import httpx
import pytest
from starlette.responses import JSONResponse

from earmark.api.cors import Cors
from earmark.openstack.placement_conf import PlacementConf
from earmark.server.access import Access, with_middleware
from earmark.server.options import Options
from tests.support.fleets import add_hosts

ORIGIN = "https://dashboard.example"
CORS = PlacementConf(cors=Cors((ORIGIN,)))


async def echo(scope, receive, send):
    base = f"{scope['scheme']}://{dict(scope['headers'])[b'host'].decode()}{scope['root_path']}"
    seen = {"base": base, "path": scope["path"], "id": scope["request_id"]}
    await JSONResponse(seen, headers={"vary": "accept"})(scope, receive, send)


def call(path="/", headers=None, method="GET", **options):
    async def run():
        app = with_middleware(echo, Access(None, None), Options("db", **options))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://inner") as http:
            return await http.request(method, path, headers=headers)

    return asyncio.run(run())


def test_each_answer_has_a_request_id_of_its_own():
    first, second = call(), call(headers={"X-Openstack-Request-Id": "req-mine"})
    assert first.headers["x-openstack-request-id"] == first.json()["id"] != second.json()["id"]
    assert re.fullmatch(r"req-[0-9a-f-]{36}", second.json()["id"])


@pytest.mark.parametrize(
    ("path", "base", "rest"),
    [
        ("/placement/traits", "/placement", "/traits"),
        ("/placement", "/placement", "/"),
        ("/placements", "", "/placements"),
        ("/traits", "", "/traits"),
    ],
)
def test_the_prefix_is_optional(path, base, rest):
    seen = call(path).json()
    assert (seen["base"], seen["path"]) == (f"http://inner{base}", rest)


def test_the_next_page_stays_below_the_prefix(server):
    with server.client() as client, server.http() as http:
        add_hosts(client, 2)
        following = http.get("/placement/v1/hosts?limit=1").json()["next"]
        assert following.startswith(str(http.base_url.join("/placement/v1/hosts")) + "?")
        assert [host["name"] for host in http.get(following).json()["hosts"]] == ["h2"]


@pytest.mark.parametrize(
    ("headers", "base"),
    [
        ({"Forwarded": 'for=1.2.3.4;Proto=https;host="outer:8778", host=middle'}, "https://outer:8778"),
        ({"X-Forwarded-Proto": "https, http", "X-Forwarded-Prefix": "/cloud/"}, "https://inner/cloud"),
        ({"Forwarded": "for=a;b*0=x;b*=y;host*=z;proto=https"}, "https://inner"),
        ({"X-Forwarded-Host": "[::1]:80"}, "http://[::1]:80"),
        ({"X-Forwarded-Proto": "ftp", "X-Forwarded-Host": "a b", "X-Forwarded-Prefix": '/"'}, "http://inner"),
    ],
)
def test_a_proxy_is_believed_only_when_asked_and_well_formed(headers, base):
    assert call(headers=headers, proxy_headers=True).json()["base"] == base
    assert call(headers=headers).json()["base"] == "http://inner"


@pytest.mark.parametrize(
    ("origin", "method", "names", "allowed"),
    [
        (ORIGIN, "PUT", "x-auth-token, Content-Type", ORIGIN),
        ("https://other.example", "PUT", "", None),
        (ORIGIN, "TRACE", "", None),
        (ORIGIN, "PUT", "x-unheard-of", None),
    ],
)
def test_preflights(origin, method, names, allowed):
    asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": names}
    answer = call(headers={"Origin": origin, **asked}, method="OPTIONS", conf=CORS)
    assert (answer.status_code, answer.headers.get("access-control-allow-origin")) == (200, allowed)


def test_only_a_listed_origin_may_read_answers():
    answer = call(headers={"Origin": ORIGIN}, conf=CORS)
    assert answer.headers["access-control-allow-origin"] == ORIGIN
    assert answer.headers["vary"] == "accept, Origin"
    assert "access-control-allow-origin" not in call(headers={"Origin": f"{ORIGIN}.org"}, conf=CORS).headers
    assert "access-control-allow-origin" not in call(headers={"Origin": ORIGIN}).headers


@pytest.mark.parametrize(
    ("origin", "allowed", "credentials"), [(ORIGIN, ORIGIN, "true"), ("http://any", "*", None)]
)
def test_credentials_are_only_for_origins_that_are_named(origin, allowed, credentials):
    headers = call(headers={"Origin": origin}, conf=PlacementConf(cors=Cors((ORIGIN, "*")))).headers
    assert headers["access-control-allow-origin"] == allowed
    assert headers.get("access-control-allow-credentials") == credentials


@pytest.mark.parametrize("headers", [{}, {"Origin": ORIGIN}])
def test_options_that_is_no_preflight_gets_200_and_reaches_no_face(headers):
    answer = call(headers=headers, method="OPTIONS", conf=CORS)
    assert (answer.status_code, answer.content) == (200, b"")
