"""What the reconciler concludes."""

from typing import Literal

from earmark.core.findings.finding import Finding, Kind
from earmark.core.model import Allocations, Value
from earmark.openstack.reconcile.cloud import Consumer, Port, PortBinding

# The kinds whose repair gives capacity back, and so needs a full view of the cloud.
LEAKS: frozenset[Kind] = frozenset({"orphaned", "leaked_by_migration", "leaked_by_evacuation"})


class Write(Value, frozen=True):
    """One consumer's change. It holds only while the consumer is still at `before.generation`."""

    before: Consumer
    after: Consumer


class Rebind(Value, frozen=True):
    """A new value for a port's `binding:profile.allocation`."""

    port: Port
    after: PortBinding


class Repair(Value, frozen=True):
    """Changes that are made together or not at all."""

    writes: tuple[Write, ...] = ()
    rebinds: tuple[Rebind, ...] = ()


class Doubt(Exception):
    """The facts allow more than one answer, or none. `needs` says what would settle it."""

    def __init__(
        self, about: Literal["node", "device", "ports", "allocation", "view"], why: str, needs: str
    ) -> None:
        super().__init__(f"{why} {needs}")
        self.about = about
        self.needs = needs


def ask_for_evidence(host: str) -> str:
    return f"Run `earmark agent evidence` on {host} now, and give its output to --evidence."


class Verdict(Value, frozen=True):
    """All that is concluded about one server, or about one consumer that no server owns.

    `frees` marks a repair that only removes what nothing uses. `kept` is what no request accounts for.
    """

    uuid: str
    name: str | None = None
    host: str | None = None
    findings: tuple[Finding, ...] = ()
    repair: Repair | None = None
    frees: bool = False
    doubt: Doubt | None = None
    skipped: str | None = None
    kept: Allocations | None = None
