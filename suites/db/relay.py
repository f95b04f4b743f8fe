"""A relay between Earmark and a test's own database, which can drop the connection at a COMMIT."""

import select
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

# The COMMIT never arrives; it arrives and its answer does not; it arrives after the caller has given up.
WAYS = ("before", "after", "late")
_LATE_SECONDS = 0.7


class Relay:
    """`way` is called at the COMMIT of a transaction that has sent `marker`. It may give one of WAYS.

    With `stalls` set, such a transaction's bytes stop in the middle of a message.
    """

    def __init__(self, port, marker):
        self._port, self._markers = port, (marker, marker.hex().encode(), marker.hex().upper().encode())
        self.way, self.cuts, self.stalls, self.stalled = lambda: None, Counter(), False, threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, database):
        """Without TLS, which MySQL would use unasked, so that the COMMIT can be seen."""
        plain = "?ssl_disabled=true" if database.startswith("mysql") else ""
        return database.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/") + plain

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            marked = False
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                if source is server:
                    client.sendall(data)
                    continue
                marked |= any(marker in data for marker in self._markers)
                if marked and self.stalls:
                    return self._stall(server, data)
                if marked and b"COMMIT" in data:
                    marked = False
                    if way := self.way():
                        return self._cut(way, client, server, data)
                server.sendall(data)
        return None

    def _cut(self, way, client, server, commit):
        self.cuts[way] += 1
        if way == "late":
            client.close()
            time.sleep(_LATE_SECONDS)
        if way != "before":
            server.sendall(commit)
            server.recv(1 << 16)

    def _stall(self, server, data):
        self.stalls = False
        server.sendall(data[: len(data) * 3 // 4])
        self.stalled.set()
        while server.recv(1 << 16):
            pass
