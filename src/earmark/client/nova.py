"""Client methods for Nova's server groups."""

from collections.abc import Iterable

from earmark.client.calling import Calls, Data
from earmark.core.wire.nova import LOAD_NOVA_GROUPS, ServerGroupsLoaded, ServerGroupSpec


class NovaCalls(Calls):
    def load_nova_groups(
        self, groups: Iterable[ServerGroupSpec | Data], *, prune: bool = False, dry_run: bool = False
    ) -> ServerGroupsLoaded:
        """Join servers to their groups where they are. With `prune`, drop the server groups not listed."""
        return self._call(LOAD_NOVA_GROUPS, {"groups": list(groups), "prune": prune}, dry_run=dry_run)
