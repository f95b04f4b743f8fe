"""The command line with its calls sent by `http.client`. In a long run httpx costs as much as the replicas.

Retries and failover are still the client's own. It suits `verify`, where each caller has a client to itself.
"""

import http.client
from unittest.mock import patch
from urllib.parse import urlencode, urlsplit

import httpx

from earmark.cli import main


class Connections:
    def __init__(self, headers, verify):
        self._headers, self._open = headers, {}

    def request(self, method, url, params, content, headers, timeout):
        parts = urlsplit(url)
        connection = self._open.pop(parts.netloc, None) or _connect(parts.netloc, timeout.connect)
        try:
            connection.sock.settimeout(timeout.read)
            path = f"{parts.path}?{urlencode(params, doseq=True)}" if params else parts.path
            connection.request(method, path, content, self._headers | headers)
            response = connection.getresponse()
            answer = httpx.Response(response.status, content=response.read())
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise httpx.ReadError(str(error)) from None
        if connection.sock is not None:
            self._open[parts.netloc] = connection
        return answer

    def close(self):
        for connection in self._open.values():
            connection.close()


def _connect(address, seconds):
    connection = http.client.HTTPConnection(address, timeout=seconds)
    try:
        connection.connect()
    except OSError as error:
        raise httpx.ConnectError(str(error)) from None
    return connection


if __name__ == "__main__":
    with patch("earmark.client.remote.Connections", Connections):
        main()
