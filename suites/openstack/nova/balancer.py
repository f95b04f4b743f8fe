"""A load balancer for one backend at a time, on loopback."""

import contextlib
import select
import socket
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Balancer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Relay)
        self.backend_port = None

    def point_at(self, url):
        """With no URL, callers are turned away. Connections to the old backend end."""
        self.backend_port = url and int(url.rpartition(":")[2])


class _Relay(BaseRequestHandler):
    def handle(self):
        port = self.server.backend_port
        if port is None:
            return
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as backend:
            other = {self.request: backend, backend: self.request}
            while self.server.backend_port == port:
                for ready in select.select(list(other), [], [], 0.2)[0]:
                    if not (data := ready.recv(65536)) or self.server.backend_port != port:
                        return
                    other[ready].sendall(data)
