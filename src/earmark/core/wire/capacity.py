"""Capacity questions on the wire."""

from typing import Annotated

from msgspec import Meta

from earmark import limits
from earmark.core.wire.apply import NamedHostSpec
from earmark.core.wire.claims import ShapeSpec
from earmark.core.wire.fields import Body, Name, Text, View
from earmark.core.wire.plans import Names, Stuck
from earmark.core.wire.route import READERS, Route
from earmark.errors import Reason


class WhatIf(Body, kw_only=True):
    """Answer as if the hosts of `add` were there, and for each host in `add_like` that many empty copies.

    The claims on the hosts in `remove`, or on those that match `remove_selector`, are first placed elsewhere.
    """

    add: Annotated[list[NamedHostSpec], Meta(max_length=limits.ADDED_HOSTS)] = []
    add_like: dict[Name, Annotated[int, Meta(ge=1, le=limits.ADDED_HOSTS)]] = {}
    remove: Names = []
    remove_selector: Text | None = None


class CapacitySpec(WhatIf, kw_only=True):
    """The count is what a claim of `project` could get, under its quota and on the hosts open to it."""

    shape: ShapeSpec
    project: Name | None = None
    preemptible: bool = False


class ResilienceSpec(WhatIf, kw_only=True):
    """`scope` is what fails: a host, or all the hosts with one value of this label."""

    scope: Name = "host"


class Capacity(View, kw_only=True):
    """`count` more fit, on `hosts` hosts. Unless it is `exact`, a cleverer packing might hold more.

    `limits` says what stops each host from taking another, the commonest cause first.
    `displaced` lists the claims of removed hosts that found no other. `notes` say what was not known.
    """

    count: int
    exact: bool
    hosts: int
    limits: list[Reason]
    displaced: list[Stuck]
    notes: list[str] = []


class Failure(View, kw_only=True):
    """`domain` is the host's name or the label's value. `stuck` lists the first few of `count` claims."""

    domain: str
    count: int
    stuck: list[Stuck]


class Resilience(View, kw_only=True):
    """`survives` is null if the search reached its limit before it found a failure."""

    survives: bool | None
    domains: int
    checked: int
    failures: list[Failure]
    displaced: list[Stuck]
    notes: list[str] = []


CAPACITY = Route(
    "POST",
    "/v1/capacity",
    "How many more of a shape fit, and what limits it",
    READERS,
    Capacity,
    body=CapacitySpec,
    most_values=limits.LISTED_VALUES,
    reads=True,
)
RESILIENCE = Route(
    "POST",
    "/v1/resilience",
    "Whether every claim finds a host after the loss of any one host or rack",
    READERS,
    Resilience,
    body=ResilienceSpec,
    most_values=limits.LISTED_VALUES,
    reads=True,
)
