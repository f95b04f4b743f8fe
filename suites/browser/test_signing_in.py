"""Signing in where the page is deployed: under Keystone, behind a proxy with a path prefix, and over TLS."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme
from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.openstack.fake_keystone import CONF, FakeKeystone
from tests.support.fleets import host
from tests.support.servers import Server

PREFIX = "/tools/earmark"


def follows_the_fleet(page, client, name="h1"):
    expect(page.get_by_role("status")).to_have_text("Live")
    client.put_host(name, host())
    page.get_by_role("link", name=f"{name}, up").click()
    expect(page.get_by_text("Nothing is claimed here")).to_be_visible()
    page.get_by_role("link", name="Groups").click()
    expect(page.get_by_text("There are no groups")).to_be_visible()


def test_under_keystone(page, tmp_path):
    with FakeKeystone() as keystone:
        conf = tmp_path / "placement.conf"
        conf.write_text(CONF.format(url=keystone.url))
        with (
            Server(tmp_path / "e.db", "--config-file", conf, auth="keystone") as server,
            server.client(keystone.issue("admin")) as client,
        ):
            sign_in(page, server, keystone.issue("reader"))
            expect(page.get_by_role("alert")).to_contain_text("may not read the whole fleet")
            sign_in(page, server, keystone.issue("reader", scope="system"))
            follows_the_fleet(page, client)


def test_over_tls(page, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with (
        Server(tmp_path / "e.db", "--tls-cert", tmp_path / "server.pem", auth="token") as server,
        server.client(ca_file=str(tmp_path / "ca.pem")) as client,
    ):
        sign_in(page, server)
        follows_the_fleet(page, client)
        assert page.url.startswith("https://")


@contextmanager
def proxy_to(server, strays):
    """Takes PREFIX off each path, and tells the server nothing of it. Any other path is a stray."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{PREFIX}/"):
                strays.append(self.path)
                return self.send_error(404)
            # A poll may outlast the page and the server.
            with suppress(httpx.TransportError, ConnectionError):
                answer = http.get(self.path.removeprefix(PREFIX), headers=dict(self.headers))
                self.send_response_only(answer.status_code)
                for header in answer.headers.multi_items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.content)
            return None

        def log_message(self, *_):
            pass

    with server.http() as http, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        del http.headers["X-Auth-Token"]
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
        proxy.shutdown()


@pytest.mark.parametrize("path", ["/ui", "/ui/"])
def test_behind_a_proxy_with_a_path_prefix(page, server, path):
    strays = []
    with proxy_to(server, strays) as url, server.client() as client:
        page.goto(url + path)
        page.get_by_label("Token").fill(server.token)
        page.keyboard.press("Enter")
        follows_the_fleet(page, client, f"h{len(path)}")
    assert strays == []
