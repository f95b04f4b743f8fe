"""One claim to place, or to move."""

from collections.abc import Iterable

import msgspec

from earmark.model import NOWHERE, Claim, Demand, Holding
from earmark.rules.groups import ALONE, Unit

DEFAULT_RANKING = "pack"


class Want(msgspec.Struct, frozen=True):
    """`claim` is the record to write, less its new place. With a `unit`, that place is a move's destination.

    `host` and `avoid` are roots. A move keeps to its own host where it can, unless it avoids it.
    `waived` names hard groups to treat as soft. `native` says whose hosts to look at.
    """

    claim: Claim
    demand: Demand
    host: str | None = None
    avoid: frozenset[str] = frozenset()
    waived: tuple[str, ...] = ()
    unit: Unit = ALONE
    ranking: str = DEFAULT_RANKING
    native: bool = True

    @property
    def moves(self) -> bool:
        return self.unit.move_id is not None

    @property
    def credit(self) -> Holding:
        return self.claim.holding if self.moves else NOWHERE

    @property
    def kind(self) -> object:
        """Equal for wants that can swap places."""
        if self.moves:
            return self.claim.uuid
        return self.demand, self.host, self.avoid, self.waived, self.claim.groups, self.claim.partitions


def by_kind(wants: Iterable[Want]) -> list[list[Want]]:
    kinds: dict[object, list[Want]] = {}
    for want in wants:
        kinds.setdefault(want.kind, []).append(want)
    return list(kinds.values())
