"""Calls over HTTP, to one server or to any of several replicas."""

import ssl
from collections.abc import Sequence
from urllib.parse import quote

import httpx
import msgspec

from earmark.api.connections import Connections
from earmark.client.failover import Failover, Unanswered, Unheard
from earmark.core.wire.decoding import check_path
from earmark.core.wire.route import Answer, Request
from earmark.errors import InvalidInput, Problem, error_from

_CONNECT_SECONDS = 3.0


class RemoteTransport(Failover):
    def __init__(self, urls: Sequence[str], token: str | None, ca_file: str | None, timeout: float) -> None:
        super().__init__([_checked(url) for url in urls], timeout)
        headers = {"Content-Type": "application/json"}
        if token:
            if not (token.isascii() and token.isprintable()):
                raise InvalidInput("The token has characters that no token has.")
            headers["Authorization"] = f"Bearer {token}"
        try:
            # Loading the usual CAs takes longer than a call. A context with none trusts no server.
            plain = all(url.startswith("http:") for url in self.urls)
            verify: ssl.SSLContext | bool = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True
            if ca_file:
                verify = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InvalidInput(f"Cannot read the CA file {ca_file}: {error}") from None
        self._http = Connections(headers=headers, verify=verify)

    def close(self) -> None:
        self._http.close()

    def send_to(self, url: str, request: Request, seconds: float) -> Answer:
        check_path(request.path)
        path = request.route.path.format_map({k: quote(v, safe="") for k, v in request.path.items()})
        headers = {"Idempotency-Key": request.key} if request.key else {}
        if request.key and request.repeat:
            headers["Idempotency-Repeat"] = "true"
        try:
            response = self._http.request(
                request.route.method,
                url + path,
                params=request.query,
                content=request.body,
                headers=headers,
                timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS), pool=self.timeout),
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url} is not a usable URL: {error}") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            raise Unheard(f"Cannot reach Earmark at {url}: {error}") from None
        except (httpx.TransportError, httpx.DecodingError) as error:
            raise Unanswered(f"Earmark at {url} gave no answer: {error}") from None
        if response.is_success:
            return Answer(response.status_code, response.content)
        try:
            problem = msgspec.json.decode(response.content, type=Problem)
        except msgspec.DecodeError:
            # A proxy's error does not say whether the call got through.
            kind = Unanswered if response.is_server_error else Unheard
            raise kind(f"{url} answered {response.status_code}, and not as Earmark does.") from None
        raise error_from(problem)


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url.strip())
    except httpx.InvalidURL as error:
        raise InvalidInput(f"{url} is not a usable URL: {error}") from None
    if parts.scheme not in ("http", "https") or not parts.host:
        raise InvalidInput(f"A server's URL is http://HOST:PORT or https://HOST:PORT, and not {url!r}.")
    return url.strip().rstrip("/")
