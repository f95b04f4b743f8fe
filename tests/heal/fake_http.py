"""Serves a FakeCloud on loopback, with the version documents that openstacksdk looks for."""

import json
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from earmark.openstack.heal.api import CloudCall, Reply

PREFIXES = {
    "compute": "v2.1", "placement": "", "network": "v2.0", "accelerator": "v2",
    "image": "v2", "block_storage": "v3",
}  # fmt: skip


def clouds_yaml(url):
    """JSON is YAML too. The cloud's name is `fake`."""
    endpoints = {
        f"{service}_endpoint_override": f"{url}/{service}/{path}" for service, path in PREFIXES.items()
    }
    auth = {"auth_type": "admin_token", "auth": {"token": "admin", "endpoint": url}}
    return json.dumps({"clouds": {"fake": auth | endpoints}})


def _versions(cloud, service, url):
    prefix = PREFIXES[service]
    found = {
        "id": prefix or "v1.0",
        "status": "CURRENT",
        "links": [{"rel": "self", "href": f"{url}/{service}/{prefix}"}],
    }
    if service in cloud.versions:
        major, minor = cloud.versions[service]
        found |= {"min_version": f"{major}.{major - 1}", "max_version": f"{major}.{minor}"}
    return Reply(200, json.dumps({"versions": [found]}).encode(), cloud.now)


def _token(cloud, url):
    """Keystone's answer to any password. Its catalogue leaves the versions to be discovered."""
    catalogue = [
        {"type": name.replace("_", "-"), "endpoints": [{"interface": "public", "url": f"{url}/{name}"}]}
        for name in PREFIXES.keys() - cloud.lacks
    ]
    token = {"expires_at": "2999-01-01T00:00:00Z", "project": {"id": "p1"}, "catalog": catalogue}
    token["roles"] = [{"id": name, "name": name} for name in cloud.token_roles]
    return Reply(201, json.dumps({"token": token | {"methods": ["password"]}}).encode(), cloud.now)


@contextmanager
def serving(cloud):
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def reply_to(self, body):
            target = urlsplit(self.path)
            service, _, rest = target.path[1:].partition("/")
            if service == "identity":
                return _token(cloud, url)
            path = "/" + rest.removeprefix(PREFIXES[service]).strip("/")
            asked = self.headers.get("OpenStack-API-Version")
            version = (
                tuple(map(int, asked.split()[1].split("."))) if asked and service in cloud.versions else None
            )
            query = dict(parse_qsl(target.query))
            call = CloudCall(
                service, path, query, version, self.command, json.loads(body or "null"), self.headers
            )
            with lock:
                return _versions(cloud, service, url) if path == "/" else cloud.send(call)

        def answer(self):
            reply = self.reply_to(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(reply.status)
            self.send_header("X-Subject-Token", "admin")
            self.send_header("Date", formatdate(reply.at, usegmt=True))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
        thread.start()
        try:
            yield url
        finally:
            server.shutdown()
            thread.join()
