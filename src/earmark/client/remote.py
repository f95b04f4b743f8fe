"""Calls over HTTP, to one server or to any of several replicas."""

import random
import ssl
import time
from collections.abc import Sequence
from urllib.parse import quote

import httpx
import msgspec

from earmark.errors import InvalidInput, Problem, Unavailable, error_from
from earmark.wire.decoding import check_path
from earmark.wire.route import Answer, Request

# Between rounds of all the URLs. They outlast a restart of the database, or the loss of a Galera node.
_PAUSES_SECONDS = (0.1, 0.4, 1.0, 1.5, 2.0, 2.0)
# With nothing listening anywhere, the URL is more likely wrong than the service restarting.
_ROUNDS_UNHEARD = 5
_CONNECT_SECONDS = 3.0
# How long a replica may take before another is asked, doubling with each round.
_FIRST_ANSWER_SECONDS = 5.0


class RemoteTransport:
    """Every write carries an Idempotency-Key, so any call can be sent again, to any replica.

    Calls stay with the URL that last answered. No new attempt begins once `timeout` has passed.
    """

    def __init__(self, urls: Sequence[str], token: str | None, ca_file: str | None, timeout: float) -> None:
        self._urls = [_checked(url) for url in urls]
        self._first, self._timeout = 0, timeout
        headers = {"Content-Type": "application/json"}
        if token:
            if not (token.isascii() and token.isprintable()):
                raise InvalidInput("The token has characters that no token has.")
            headers["Authorization"] = f"Bearer {token}"
        try:
            # Loading the usual CAs takes longer than a call. A context with none trusts no server.
            plain = all(url.startswith("http:") for url in self._urls)
            verify: ssl.SSLContext | bool = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True
            if ca_file:
                verify = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InvalidInput(f"Cannot read the CA file {ca_file}: {error}") from None
        self._http = httpx.Client(headers=headers, verify=verify)

    def send(self, request: Request) -> Answer:
        check_path(request.path)
        deadline, count = time.monotonic() + self._timeout, len(self._urls)
        failures: list[Unavailable] = []
        for rounds, pause in enumerate((*_PAUSES_SECONDS, 0.0)):
            first = self._first
            for at in ((first + step) % count for step in range(count)):
                try:
                    return self._send_to(self._urls[at], request, self._patience(request, rounds))
                except Unavailable as error:
                    failures.append(error)
                    self._first = (at + 1) % count
                    if isinstance(error, _Unanswered) or error.code == "outcome_unknown":
                        request = request._replace(repeat=True)
                if time.monotonic() > deadline:
                    raise _summary(request, failures[-count:])
            if rounds + 1 >= _ROUNDS_UNHEARD and all(isinstance(error, _Unheard) for error in failures):
                break
            time.sleep(pause * random.uniform(0.8, 1.2))
        raise _summary(request, failures[-count:])

    def close(self) -> None:
        self._http.close()

    def _patience(self, request: Request, rounds: int) -> float:
        """A lone server gets all the time there is. A long poll or a large body gets more than others."""
        if len(self._urls) == 1 or request.route.reads:
            return self._timeout
        waits = float(request.query.get("wait") or 0) + len(request.body) / 100_000
        return min(self._timeout, waits + _FIRST_ANSWER_SECONDS * 2.0**rounds)

    def _send_to(self, url: str, request: Request, seconds: float) -> Answer:
        path = request.route.path.format_map({k: quote(v, safe="") for k, v in request.path.items()})
        headers = {"Idempotency-Key": request.key} if request.key else {}
        if request.key and request.repeat:
            headers["Idempotency-Repeat"] = "true"
        try:
            response = self._http.request(
                request.route.method, url + path, params=request.query, content=request.body, headers=headers,
                timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS), pool=self._timeout),
            )  # fmt: skip
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url} is not a usable URL: {error}") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            raise _Unheard(f"Cannot reach Earmark at {url}: {error}") from None
        except httpx.TransportError as error:
            raise _Unanswered(f"Earmark at {url} gave no answer: {error}") from None
        if response.is_success:
            return Answer(response.status_code, response.content)
        try:
            problem = msgspec.json.decode(response.content, type=Problem)
        except msgspec.DecodeError:
            # A proxy's error does not say whether the call got through.
            kind = _Unanswered if response.is_server_error else _Unheard
            raise kind(f"{url} answered {response.status_code}, and not as Earmark does.") from None
        raise error_from(problem)


class _Unheard(Unavailable):
    """The call reached no replica."""

    code = "unreachable"


class _Unanswered(Unavailable):
    """The call may have reached a replica."""

    code = "unreachable"


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url.strip())
    except httpx.InvalidURL as error:
        raise InvalidInput(f"{url} is not a usable URL: {error}") from None
    if parts.scheme not in ("http", "https") or not parts.host:
        raise InvalidInput(f"A server's URL is http://HOST:PORT or https://HOST:PORT, and not {url!r}.")
    return url.strip().rstrip("/")


def _summary(request: Request, failures: list[Unavailable]) -> Unavailable:
    """What each URL last said. If any attempt at a write may have landed, the code says so."""
    detail = " ".join(dict.fromkeys(error.detail.rstrip(".") + "." for error in failures))
    if request.repeat and request.key:
        return Unavailable(f"The write may or may not have been made. {detail}", code="outcome_unknown")
    return Unavailable(detail, code=failures[-1].code)
