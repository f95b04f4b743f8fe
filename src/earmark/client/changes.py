"""Client methods for the stream of changes."""

from collections.abc import Iterator

from earmark.client.calling import Calls
from earmark.core.wire.changes import LIST_CHANGES, CommitView

_WAIT_SECONDS = 20


class ChangeCalls(Calls):
    def cursor(self) -> str:
        """The present point in the stream. Take it before reading the fleet, and nothing is missed."""
        return self._call(LIST_CHANGES).cursor

    def changes(self, after: str, *, follow: bool = False) -> Iterator[CommitView]:
        """Each commit after a cursor, in order. With `follow` it waits for more, and never ends."""
        while True:
            page = self._call(LIST_CHANGES, query={"after": after, "wait": _WAIT_SECONDS if follow else 0})
            yield from page.commits
            if not page.commits and not follow:
                return
            after = page.cursor
