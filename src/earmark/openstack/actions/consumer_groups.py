"""The groups of Placement consumers, read from the shapes of Nova's writes.

Nova sends no consumer type, and no link from a migration to its instance. It starts a move with one write
that empties the instance and gives the same allocations to the migration, and reverts with the opposite.
It evacuates by adding a second host to the instance's own allocations.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.model import Claim, Fleet, Membership
from earmark.openstack.actions.server_groups import label_hypervisors, sweep


def with_groups(turn: Turn, claims: Sequence[Claim]) -> tuple[list[Claim], bool]:
    """The claims of one write with their groups set, and whether the write only relabels.

    A claim with no allocations is being removed.
    """
    fleet = turn.fleet
    for claim in claims:
        if claim.uuid in fleet.suggestions:
            fleet.remove(fleet.suggestions[claim.uuid])
    if len(claims) == 2:
        emptied, filled = sorted(claims, key=lambda claim: bool(claim.holding.allocations))
        source = fleet.claims.get(emptied.uuid)
        if source and not emptied.holding.allocations and filled.holding == source.holding:
            return [emptied, _handed_over(turn, source, filled)], True
    grouped = [rewritten(fleet, claim) for claim in claims]
    # A forced move passes no filter, and may go to a hypervisor that is new.
    label_hypervisors(turn, (group for claim in grouped for group in claim.groups))
    return grouped, False


def _handed_over(turn: Turn, source: Claim, target: Claim) -> Claim:
    fleet = turn.fleet
    # A migration is always a new consumer. One that was imported in mid-flight stands for nobody.
    if source.stands_for == target.uuid or target.uuid in fleet.claims or target.uuid in fleet.memberships:
        return replace(rewritten(fleet, target), stands_for=None, left=source.left)
    # Kept for every instance, because the filter names its group only after this write.
    known = fleet.memberships.get(source.member)
    fleet.put(Membership(source.member, turn.now, known.group if known else None, target.uuid))
    sweep(turn)
    return replace(target, groups=source.groups, stands_for=source.member, left=source.left)


def rewritten(fleet: Fleet, claim: Claim) -> Claim:
    """A consumer keeps what is known of it, and is in the group that Nova has named."""
    old = fleet.claims.get(claim.uuid)
    membership = fleet.memberships.get(claim.uuid)
    if old is not None and claim.holding.allocations:
        claim = replace(claim, groups=old.groups, stands_for=old.stands_for, left=_left(fleet, old, claim))
    if membership is not None and membership.group is not None and membership.group in fleet.groups:
        claim = replace(claim, groups=(membership.group,))
    return claim


def _left(fleet: Fleet, old: Claim, new: Claim) -> tuple[str, ...]:
    """The hosts that it was evacuated from, oldest first."""
    before, after = ([host.uuid for host in fleet.hosts_of(claim)] for claim in (old, new))
    departed = (*old.left, *before) if set(after) - set(before) else old.left
    left = tuple(root for root in dict.fromkeys(departed) if root in after)
    # An evacuation that fails gives up its destination, and the instance is back where it last was.
    return left[:-1] if len(left) == len(after) else left
