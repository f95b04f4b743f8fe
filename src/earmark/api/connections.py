"""HTTP connections that threads can share."""

from collections import deque
from typing import Any

import httpx


class Connections:
    """Each call borrows a client of its own. httpx's pool may close a socket that another thread is using."""

    def __init__(self, **options: Any) -> None:
        if options.get("verify", True) is True:
            options["verify"] = httpx.create_ssl_context()
        self._options = options
        self._idle = deque([httpx.Client(**options)])
        self.base_url = self._idle[0].base_url

    def request(self, method: str, url: str, **more: Any) -> httpx.Response:
        try:
            client = self._idle.pop()
        except IndexError:
            client = httpx.Client(**self._options)
        try:
            return client.request(method, url, **more)
        finally:
            self._idle.append(client)

    def close(self) -> None:
        for client in list(self._idle):
            client.close()
