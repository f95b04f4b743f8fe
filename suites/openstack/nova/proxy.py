"""A reverse proxy that keeps its clients' connections open whatever the server says."""

import contextlib
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class KeepAliveProxy(ThreadingHTTPServer):
    """`connections` has the paths that each connection asked for, oldest connection first."""

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target_port, self.connections = target_port, []
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.paths = []
        self.server.connections.append(self.paths)

    def forward(self):
        self.paths.append(self.path.partition("?")[0])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.closing(HTTPConnection("127.0.0.1", self.server.target_port)) as target:
            target.request(self.command, self.path, body, dict(self.headers))
            answer = target.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "connection":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())

    do_GET = do_PUT = forward
