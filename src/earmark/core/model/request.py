"""One claim to place, or to move."""

from collections.abc import Collection, Iterable

import msgspec

from earmark.core.model.claims import NOWHERE, Claim, Holding
from earmark.core.model.demand import Demand

DEFAULT_RANKING = "pack"


class JointMove(msgspec.Struct, frozen=True):
    """Claims that move as one. They do not hold each other back, and follow the first destination."""

    claims: Collection[str] = ()
    move_id: str | None = None
    _whole_groups: dict[str, bool] = {}

    def takes_all(self, group: str, members: Iterable[str]) -> bool:
        """Worked out once, as each member asks and no one joins a group while a move is being sought."""
        if group not in self._whole_groups:
            self._whole_groups[group] = set(self.claims).issuperset(members)
        return self._whole_groups[group]


ALONE = JointMove()


class ClaimRequest(msgspec.Struct, frozen=True):
    """`claim` is the record to write, less its new place. With `joint`, that place is a move's destination.

    `host` and `avoid` are roots. A move keeps to its own host where it can, unless it avoids it.
    `waived` names hard groups to treat as soft. `native` says whose hosts to look at.
    A move gives up its devices on `off_cards`, though it stays on their host.
    """

    claim: Claim
    demand: Demand
    host: str | None = None
    avoid: frozenset[str] = frozenset()
    waived: tuple[str, ...] = ()
    joint: JointMove = ALONE
    ranking: str = DEFAULT_RANKING
    native: bool = True
    off_cards: frozenset[str] = frozenset()

    @property
    def moves(self) -> bool:
        return self.joint.move_id is not None

    @property
    def credit(self) -> Holding:
        """What it holds now, and may use again."""
        holding = self.claim.holding if self.moves else NOWHERE
        if not self.off_cards:
            return holding
        kept = tuple(device for device in holding.devices if device.card not in self.off_cards)
        return msgspec.structs.replace(holding, devices=kept)

    @property
    def swap_key(self) -> object:
        """Equal for requests that can swap places."""
        if self.moves:
            return self.claim.uuid
        claim = self.claim
        whose = claim.project, claim.preemptible
        return self.demand, self.host, self.avoid, self.waived, claim.groups, claim.partitions, whose


def swappable(requests: Iterable[ClaimRequest]) -> list[list[ClaimRequest]]:
    roles: dict[object, list[ClaimRequest]] = {}
    for request in requests:
        roles.setdefault(request.swap_key, []).append(request)
    return list(roles.values())
