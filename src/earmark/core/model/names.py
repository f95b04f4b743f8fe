"""Names to uuids, in order when asked."""

from collections.abc import Iterator

from sortedcontainers import SortedList


class Names:
    """The order is built at the first listing and kept from then on, so a page costs its own length."""

    __slots__ = ("_order", "uuids")

    def __init__(self) -> None:
        self.uuids: dict[str, str] = {}
        self._order: SortedList[str] | None = None

    def add(self, name: str, uuid: str) -> None:
        if self._order is not None and name not in self.uuids:
            self._order.add(name)
        self.uuids[name] = uuid

    def discard(self, name: str, uuid: str) -> None:
        # Another record may have taken the name already, as changes from the log come in any order.
        if self.uuids.get(name) == uuid:
            del self.uuids[name]
            if self._order is not None:
                self._order.remove(name)

    def after(self, marker: str | None) -> Iterator[str]:
        """The uuids whose names sort after `marker`."""
        if self._order is None:
            self._order = SortedList(self.uuids)
        return (self.uuids[name] for name in self._order.irange(marker, inclusive=(False, True)))
