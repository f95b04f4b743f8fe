"""The groups of Placement consumers."""

from collections.abc import Sequence

from earmark.actions.turn import Turn
from earmark.model import Claim


def with_groups(turn: Turn, claims: Sequence[Claim]) -> tuple[list[Claim], bool]:
    """The claims of one write with their groups set, and whether the write only relabels.

    A claim with no allocations is being removed.
    """
    return list(claims), False
