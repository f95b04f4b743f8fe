"""Client methods for the cards behind providers that Nova owns."""

from earmark.client.calling import Calls, Data
from earmark.core.wire.bound import (
    DELETE_BOUND_CARDS,
    GET_BOUND_CARDS,
    PUT_BOUND_CARDS,
    BoundCardsSpec,
    BoundCardsView,
)


class BoundCalls(Calls):
    def put_bound_cards(
        self, host: str, spec: BoundCardsSpec | Data, *, dry_run: bool = False
    ) -> BoundCardsView:
        """Say which providers of a Placement-owned host share a card. No allocation then exceeds it."""
        return self._call(PUT_BOUND_CARDS, spec, name=host, dry_run=dry_run)

    def get_bound_cards(self, host: str) -> BoundCardsView:
        return self._call(GET_BOUND_CARDS, name=host)

    def delete_bound_cards(self, host: str) -> None:
        self._call(DELETE_BOUND_CARDS, name=host)
