"""Calls over HTTP."""

import ssl
import time
from urllib.parse import quote

import httpx
import msgspec

from earmark.errors import InvalidInput, Problem, Unavailable, error_from
from earmark.wire.decoding import check_path
from earmark.wire.route import Answer, Request

_PAUSES_SECONDS = (0.1, 0.4, 1.0, 2.0)


class RemoteTransport:
    """Every write carries an Idempotency-Key, so any call can be sent again."""

    def __init__(self, url: str, token: str | None, ca_file: str | None, timeout: float) -> None:
        self._url = url.rstrip("/")
        headers = {"Content-Type": "application/json"}
        if token:
            if not (token.isascii() and token.isprintable()):
                raise InvalidInput("The token has characters that no token has.")
            headers["Authorization"] = f"Bearer {token}"
        try:
            verify = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise InvalidInput(f"Cannot read the CA file {ca_file}: {error}") from None
        self._http = httpx.Client(headers=headers, verify=verify, timeout=timeout)

    def send(self, request: Request) -> Answer:
        for pause in _PAUSES_SECONDS:
            try:
                return self._send_once(request)
            except Unavailable:
                time.sleep(pause)
        return self._send_once(request)

    def close(self) -> None:
        self._http.close()

    def _send_once(self, request: Request) -> Answer:
        check_path(request.path)
        path = request.route.path.format_map({k: quote(v, safe="") for k, v in request.path.items()})
        headers = {"Idempotency-Key": request.key} if request.key else {}
        try:
            response = self._http.request(
                request.route.method, self._url + path, params=request.query, content=request.body,
                headers=headers,
            )  # fmt: skip
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{self._url} is not a usable URL: {error}") from None
        except httpx.TransportError as error:
            raise Unavailable(f"Cannot reach Earmark at {self._url}: {error}", code="unreachable") from None
        if response.is_success:
            return Answer(response.status_code, response.content)
        try:
            problem = msgspec.json.decode(response.content, type=Problem)
        except msgspec.DecodeError:
            detail = f"{self._url} answered {response.status_code}, and not as Earmark does."
            raise Unavailable(detail, code="unreachable") from None
        raise error_from(problem)
