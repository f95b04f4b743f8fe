"""Rules among claims, and between claims and hosts."""

from typing import Literal

from earmark.core.model.demand import ANYTHING, Amounts, Filter
from earmark.core.model.record import Record, Value

Policy = Literal["affinity", "anti-affinity", "partition", "host-affinity", "host-anti-affinity"]
HOST_SCOPE = "host"


class Expectation(Value, frozen=True):
    """How large an affinity group will grow: to `members` like its first, or to these totals."""

    members: int = 0
    resources: Amounts = ()
    devices: Amounts = ()


class Group(Record, frozen=True):
    """A domain is a host, or all the hosts with one value of the label `scope`.

    affinity: members share one domain, and prefer to share one of each narrower scope in `tightest`.
    anti-affinity: at most `max_per_domain` in each.
    partition: members of different sets never share one.
    host-affinity, host-anti-affinity: members stay on, or off, hosts with these `labels` and `traits`.
    The members of its `project`, and of those above, may use and change it.
    """

    kind = "group"
    keyed_by = "name"

    name: str
    policy: Policy
    hard: bool = True
    scope: str = HOST_SCOPE
    max_per_domain: int = 1
    labels: tuple[tuple[str, str], ...] = ()
    traits: Filter = ANYTHING
    expect: Expectation | None = None
    tightest: tuple[str, ...] = ()
    project: str | None = None
