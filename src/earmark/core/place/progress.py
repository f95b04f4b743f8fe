"""How far a search has come, so that it can go on at a later turn, or on another copy of the fleet."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from earmark.core.fit.holdings import claim_with
from earmark.core.model import Claim, Fleet, Holding
from earmark.core.model.request import ClaimRequest
from earmark.core.rules import take


class _Place(NamedTuple):
    """It stands only for as long as all that the holding was `fitted_to` is unchanged."""

    holding: Holding
    fitted_to: object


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
        holdings = {claim.label: claim.ends[-1] for claim in written}
        self.places = {
            request.claim.label: _Place(holding, _fitted_to(fleet, request, holding))
            for request in requests
            if (holding := holdings.get(request.claim.label)) is not None
        }
        self.stage = stage

    def resume(self, fleet: Fleet, requests: Sequence[ClaimRequest]) -> list[ClaimRequest]:
        """Write each request whose place still stands, and return the rest."""
        return [request for request in requests if not self._retake(fleet, request)]

    def _retake(self, fleet: Fleet, request: ClaimRequest) -> bool:
        place = self.places.get(request.claim.label)
        if place is None or place.fitted_to != _fitted_to(fleet, request, place.holding):
            return False
        claim = claim_with(request, place.holding)
        return take(fleet, [claim], waived=request.waived, joint=request.joint) is None


def _fitted_to(fleet: Fleet, request: ClaimRequest, holding: Holding) -> object:
    """All that a fit depends on and `take` does not judge."""
    root = holding.host or ""
    providers = [
        fleet.providers.get(uuid) for uuid in sorted({*fleet.trees.get(root, ()), *holding.allocations})
    ]
    asked = request.demand, request.credit, request.host, request.avoid
    return asked, providers, fleet.host_records.get(root)
