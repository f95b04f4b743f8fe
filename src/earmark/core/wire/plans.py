"""Plans on the wire."""

from typing import Annotated, Literal

from msgspec import Meta, field

from earmark import limits
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.fields import Body, LabelKeys, Name, Owner, Text, View
from earmark.core.wire.route import READERS, Route
from earmark.errors import Reason

Goal = Literal["drain", "make-room", "consolidate", "balance", "repair"]
Names = Annotated[list[Name], Meta(max_length=100_000)]


class PlanSpec(Body, kw_only=True):
    """`drain` empties `hosts`. `make-room` makes `count` of `claim` fit, on `hosts` if any are given.

    With `cards`, a drain empties only those cards of its one host. Cordon them before the moves are made.
    For the other goals, `hosts` confines the plan to those. The claims in `keep` stay where they are.
    `selector` chooses the hosts by their labels, in place of `hosts`. In a drain, a claim that would be stuck
    may go to a host that lacks the labels which it asks for under the keys `relax_labels`.
    """

    goal: Goal
    hosts: Names = []
    selector: Text | None = None
    cards: Annotated[list[Name], Meta(max_length=limits.CARDS_IN_HOST)] = []
    claim: ClaimSpec | None = None
    count: Annotated[int, Meta(ge=1, le=limits.BATCH_CLAIMS)] = 1
    keep: Names = []
    relax_labels: LabelKeys = []
    max_moves: Annotated[int, Meta(ge=0, le=limits.PLAN_MOVES)] = 1000


class PlannedMove(View, kw_only=True):
    """Moves with one `step` are of one affinity group: moving the first of them moves them all.

    Where `owner` is `placement`, only Nova can make the move.
    Where `from` and `to` are the same, the claim moves to another card of its host.
    `relax_labels` must be passed on to the move.
    """

    claim: str
    source: str = field(name="from")
    to: str
    step: int
    uuid: str
    owner: Owner
    relax_labels: list[str] = []


class Stuck(View, kw_only=True):
    """`code` is no_fit, search_limit, move_limit, move_in_progress, host_silent or kept.

    `claim` and `host` are null for the request that `make-room` was given.
    """

    claim: str | None
    host: str | None
    code: str
    detail: str
    reasons: list[Reason] = []
    hint: str | None = None


class Plan(View, kw_only=True):
    """Each move is valid after those before it. A plan that is not `complete` stopped at a limit.

    `room_on` lists the hosts on which `make-room` made room. `notes` say what was not known, and which
    bookings a drain would leave without room.
    """

    moves: list[PlannedMove]
    stuck: list[Stuck]
    complete: bool
    room_on: list[str] = []
    notes: list[str] = []


PLAN = Route(
    "POST",
    "/v1/plans",
    "Work out which claims to move, and change nothing",
    READERS,
    Plan,
    body=PlanSpec,
    most_values=limits.LISTED_VALUES,
    reads=True,
)
