"""How far a search has come, so that it can go on at a later turn, or on another copy of the fleet."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from earmark.core.fit.holdings import claim_with
from earmark.core.model import Claim, Fleet, Holding, Provider
from earmark.core.model.request import ClaimRequest
from earmark.core.rules import take


class _Place(NamedTuple):
    """`providers` are the records that the holding was fitted to."""

    holding: Holding
    providers: list[Provider | None]


class Progress:
    """The places found for the claims of one `batch`, and how many kinds of search have failed for it.

    It holds nothing: `take` judges each place again. Claims go by label, as a new one's uuid changes with the
    turn. With `keeps_result`, a search that succeeds is remembered too.
    """

    def __init__(self) -> None:
        self.batch: list[str] = []
        self.places: dict[str, _Place] = {}
        self.stage = 0
        self.keeps_result = False

    def is_for(self, requests: Sequence[ClaimRequest]) -> bool:
        return bool(self.batch) and self.batch == [request.claim.label for request in requests]

    def remember(
        self, fleet: Fleet, requests: Sequence[ClaimRequest], written: Iterable[Claim], stage: int
    ) -> None:
        self.batch = [request.claim.label for request in requests]
        self.places = {c.label: _Place(c.ends[-1], _providers(fleet, c.ends[-1])) for c in written}
        self.stage = stage

    def resume(self, fleet: Fleet, requests: Sequence[ClaimRequest]) -> list[ClaimRequest]:
        """Write each request whose place still stands, and return the rest."""
        return [request for request in requests if not self._retake(fleet, request)]

    def _retake(self, fleet: Fleet, request: ClaimRequest) -> bool:
        place = self.places.get(request.claim.label)
        if place is None or place.providers != _providers(fleet, place.holding):
            return False
        if place.holding.host in request.avoid or request.host not in (None, place.holding.host):
            return False
        claim = claim_with(request, place.holding)
        return take(fleet, [claim], waived=request.waived, joint=request.joint) is None


def _providers(fleet: Fleet, holding: Holding) -> list[Provider | None]:
    uuids = sorted({*fleet.trees.get(holding.host or "", ()), *holding.allocations})
    return [fleet.providers.get(uuid) for uuid in uuids]
