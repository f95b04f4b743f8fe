"""Client methods for a card's state of service."""

from collections.abc import Iterator

from earmark.client.calling import Calls
from earmark.core.model.cards import ServiceState
from earmark.core.wire.cards import GET_CARD, LIST_CARDS, PATCH_CARD, CardStatusView, OperatorState
from earmark.core.wire.catalogue import CatalogueMode


class CardCalls(Calls):
    def cards(
        self, *, host: str | None = None, state: ServiceState | None = None
    ) -> Iterator[CardStatusView]:
        """Every card, by host."""
        for page in self._pages(LIST_CARDS, {"host": host, "state": state}):
            yield from page.cards

    def get_card(self, host: str, address: str) -> CardStatusView:
        return self._call(GET_CARD, name=host, address=address)

    def update_card(
        self,
        host: str,
        address: str,
        *,
        state: OperatorState | None = None,
        reason: str | None = None,
        mode: CatalogueMode | None = None,
        dry_run: bool = False,
    ) -> CardStatusView:
        """Cordon a card, bring it back with `up`, or order a mode for one that is empty."""
        patch = {"state": state, "reason": reason, "mode": mode}
        return self._call(PATCH_CARD, patch, name=host, address=address, dry_run=dry_run)
