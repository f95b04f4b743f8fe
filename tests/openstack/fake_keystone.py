"""As much of Keystone's v3 API as keystonemiddleware calls. The real one is in suites/openstack/clients."""

import json
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONF = """
[keystone_authtoken]
auth_type = password
auth_url = {url}/v3
username = placement
password = secret
user_domain_id = default
project_name = service
project_domain_id = default
http_request_max_retries = 0
http_connect_timeout = 300
memcached_servers = 127.0.0.1:1
"""
_DOMAIN = {"id": "default", "name": "Default"}
_SERVICES = ("identity", "placement")


class FakeKeystone(ThreadingHTTPServer):
    """`asked` counts the checks of each token. Checks wait while `open` is clear, and fail while `broken`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tokens, self.asked, self.broken = {}, Counter(), False
        self.open, self.reached = threading.Event(), threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def issue(self, *roles, scope="project", seconds=3600, **more):
        secret = f"token-{len(self.tokens)}"
        scopes = {
            "project": {"id": "p1", "name": "one", "domain": _DOMAIN},
            "domain": _DOMAIN,
            "system": {"all": True},
        }
        endpoints = [{"id": "e", "region": "r", "interface": "internal", "url": f"{self.url}/v3"}]
        self.tokens[secret] = {
            "methods": ["password"],
            "expires_at": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(),
            "user": {"id": "u1", "name": "ada", "domain": _DOMAIN},
            "roles": [{"id": role, "name": role} for role in roles],
            "catalog": [{"id": t, "name": t, "type": t, "endpoints": endpoints} for t in _SERVICES],
            scope: scopes[scope],
            **more,
        }
        return secret

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        secret = self.server.issue("service")
        self._answer(201, {"token": self.server.tokens[secret]}, secret)

    def do_GET(self):
        keystone, secret = self.server, self.headers["X-Subject-Token"]
        if secret is None:
            links = [{"rel": "self", "href": f"{keystone.url}/v3/"}]
            return self._answer(200, {"version": {"id": "v3.14", "status": "stable", "links": links}})
        keystone.asked[secret] += 1
        keystone.reached.set()
        keystone.open.wait()
        token = keystone.tokens.get(secret)
        return self._answer(500 if keystone.broken else 200 if token else 404, {"token": token}, secret)

    def _answer(self, status, body, secret=""):
        self.send_response(status)
        self.send_header("X-Subject-Token", secret)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
