"""When to send a call again, and where. Every write carries an Idempotency-Key, so any call can be."""

import random
import time
from collections.abc import Sequence

from earmark.core.wire.route import Answer, Request
from earmark.errors import Unavailable

# Between rounds of all the URLs. They outlast a restart of the database, or the loss of a Galera node.
_PAUSES_SECONDS = (0.1, 0.4, 1.0, 1.5, 2.0, 2.0)
# With nothing listening anywhere, the URL is more likely wrong than the service restarting.
_ROUNDS_UNHEARD = 5
# How long a replica may take before another is asked, doubling with each round.
_FIRST_ANSWER_SECONDS = 5.0


class Unheard(Unavailable):
    """The call reached no replica."""

    code = "unreachable"


class Unanswered(Unavailable):
    """The call may have reached a replica."""

    code = "unreachable"


class Failover:
    """Calls stay with the URL that last answered. No new attempt begins once `timeout` has passed."""

    def __init__(self, urls: Sequence[str], timeout: float) -> None:
        self.urls = urls
        self.timeout = timeout
        self._first = 0

    def send(self, request: Request) -> Answer:
        deadline = self.now() + self.timeout
        count = len(self.urls)
        failures: list[Unavailable] = []
        for rounds, pause in enumerate((*_PAUSES_SECONDS, 0.0)):
            first = self._first
            for at in ((first + step) % count for step in range(count)):
                try:
                    return self.send_to(self.urls[at], request, self._patience(request, rounds))
                except Unavailable as error:
                    failures.append(error)
                    self._first = (at + 1) % count
                    if isinstance(error, Unanswered) or error.code == "outcome_unknown":
                        request = request._replace(repeat=True)
                if self.now() > deadline:
                    raise _summary(request, failures[-count:])
            if rounds + 1 >= _ROUNDS_UNHEARD and all(isinstance(error, Unheard) for error in failures):
                break
            self.pause(pause)
        raise _summary(request, failures[-count:])

    def send_to(self, url: str, request: Request, seconds: float) -> Answer:
        """One attempt."""
        raise NotImplementedError

    def now(self) -> float:
        return time.monotonic()

    def pause(self, seconds: float) -> None:
        # Callers that failed together should not all come back together.
        time.sleep(seconds * random.uniform(0.8, 1.2))

    def _patience(self, request: Request, rounds: int) -> float:
        """A lone server gets all the time there is. A long poll or a large body gets more than others."""
        if len(self.urls) == 1 or request.route.reads:
            return self.timeout
        waits = float(request.query.get("wait") or 0) + len(request.body) / 100_000
        return min(self.timeout, waits + _FIRST_ANSWER_SECONDS * 2.0**rounds)


def _summary(request: Request, failures: list[Unavailable]) -> Unavailable:
    """What each URL last said. If any attempt at a write may have landed, the code says so."""
    detail = " ".join(dict.fromkeys(error.detail.rstrip(".") + "." for error in failures))
    if request.repeat and request.key:
        return Unavailable(f"The write may or may not have been made. {detail}", code="outcome_unknown")
    return Unavailable(detail, code=failures[-1].code)
