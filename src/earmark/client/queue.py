"""Client methods for requests, which wait, evict or are booked."""

import math
import time
from collections.abc import Iterator

from earmark.client.calling import Calls, Data
from earmark.core.model.queue import PENDING, RequestState
from earmark.core.wire import queue as wire
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.queue import EarliestView, QueueView, RequestSpec, RequestView

_POLL_SECONDS = 20.0


class QueueCalls(Calls):
    def request(self, name: str, spec: RequestSpec | Data, *, dry_run: bool = False) -> RequestView:
        """Ask for claims that may wait, or book them. Asking the same again is harmless.

        A dry run gives the state that the request would have, and the claims that it would evict.
        """
        return self._call(wire.PUT_REQUEST, spec, name=name, dry_run=dry_run)

    def get_request(self, name: str, *, wait: float = 0) -> RequestView:
        """With `wait`, the server answers once the request is granted or has ended, or after that long."""
        return self._call(wire.GET_REQUEST, query={"wait": wait or None}, name=name)

    def wait_for(self, name: str, *, timeout: float | None = None) -> RequestView:
        """The request, once it is granted or has ended. After `timeout` seconds, as it then stands."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            request = self.get_request(name, wait=round(min(left, _POLL_SECONDS), 3))
            if request.state not in PENDING or not left:
                return request

    def requests(
        self, *, state: RequestState | None = None, project: str | None = None
    ) -> Iterator[RequestView]:
        """By name, with those that have ended lately. `queue` gives the order of the line."""
        for page in self._pages(wire.LIST_REQUESTS, {"state": state, "project": project}):
            yield from page.requests

    def queue(self, *, limit: int | None = None, project: str | None = None) -> QueueView:
        """The first requests in line, and the first bookings."""
        return self._call(wire.GET_QUEUE, query={"limit": limit, "project": project})

    def cancel(self, name: str) -> None:
        """Withdraw a request. The notices that were given for it are taken back."""
        self._call(wire.CANCEL_REQUEST, name=name)

    def set_deadline(self, name: str, deadline: float | str | None) -> RequestView:
        """When the request gives up: seconds since 1970, RFC 3339, or None for never."""
        return self._call(wire.SET_DEADLINE, {"deadline": deadline}, name=name)

    def extend_request(self, name: str, seconds: float, *, dry_run: bool = False) -> RequestView:
        return self._call(wire.EXTEND_REQUEST, {"seconds": seconds}, name=name, dry_run=dry_run)

    def extend_claim(self, name: str, seconds: float, *, dry_run: bool = False) -> ClaimView:
        return self._call(wire.EXTEND_CLAIM, {"seconds": seconds}, name=name, dry_run=dry_run)

    def earliest(self, spec: RequestSpec | Data) -> EarliestView:
        """The earliest time, from the spec's `start` on, for which it could be booked. It books nothing."""
        return self._call(wire.FIND_EARLIEST, spec)
