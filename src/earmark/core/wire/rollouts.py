"""Rollouts, and the waves in which their hosts can be taken out, on the wire."""

from typing import Annotated

from msgspec import Meta

from earmark import limits
from earmark.core.model.maintenance import RolloutStep
from earmark.core.wire.fields import Body, LabelKeys, Name, Text, View
from earmark.core.wire.hosts import HostView
from earmark.core.wire.plans import Names, PlannedMove, Stuck
from earmark.core.wire.route import ADMIN, READERS, Route


class WavesSpec(Body, kw_only=True):
    """Give one of `hosts`, `selector` and `rollout`. The last means its hosts that are yet to be emptied.

    While a wave is out, the fleet must still survive the loss of any one `survive`: a host, or all the hosts
    with one value of this label. Null asks for no such reserve. A host is taken to be out for up to
    `back_within` seconds, and stays in service if a booking that starts by then has no other room.
    """

    hosts: Names = []
    selector: Text | None = None
    rollout: Name | None = None
    at_once: Annotated[int, Meta(ge=1, le=limits.HOSTS_IN_WAVE)] = 1
    survive: Name | None = "host"
    back_within: Annotated[float, Meta(ge=0)] = 86400
    keep: Names = []
    relax_labels: LabelKeys = []
    max_waves: Annotated[int, Meta(ge=1)] | None = None


class Wave(View, kw_only=True):
    """`moves` empty the `hosts`, once those are cordoned and the waves before are back in service."""

    hosts: list[str]
    moves: list[PlannedMove]


class BlockedHost(View, kw_only=True):
    """`code` is stuck, no_reserve, booked, down, silent, in_rollout or owned_by_placement."""

    host: str
    code: str
    detail: str
    stuck: list[Stuck] = []


class Waves(View, kw_only=True):
    """If it is `complete`, each host is in a wave or is `blocked`. Otherwise it stopped at a limit."""

    waves: list[Wave]
    blocked: list[BlockedHost]
    complete: bool
    notes: list[str] = []


class EnrolSpec(Body, kw_only=True):
    """`runner` is any name that no other run has. It takes the host over from the run that had it."""

    runner: Name


class StepSpec(Body, kw_only=True):
    """`draining` cordons the host, for this `reason`. `done` and `waiting` lift that cordon.

    `updating` needs a host that is empty, and `done` one whose agent and cards are as well as they were.
    With `force`, a host is `done` whatever its step and its health. `failure` says why it stops at this step.
    """

    runner: Name
    step: RolloutStep
    reason: Text = ""
    failure: Text = ""
    force: bool = False


WAVES = Route(
    "POST",
    "/v1/waves",
    "Work out which hosts can be emptied together, and change nothing",
    READERS,
    Waves,
    body=WavesSpec,
    most_values=limits.LISTED_VALUES,
    reads=True,
)
_ENTRY = "/v1/hosts/{name}/rollouts/{rollout}"
ENROL = Route("PUT", _ENTRY, "Add a host to a rollout, or take it over", ADMIN, HostView, body=EnrolSpec)
TAKE_STEP = Route("PATCH", _ENTRY, "Take a host to its next step", ADMIN, HostView, body=StepSpec)
FORGET = Route("DELETE", _ENTRY, "Forget a host's part in a rollout", ADMIN, HostView)
