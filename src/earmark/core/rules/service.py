"""A host that is out of service takes nothing new."""

from collections.abc import Hashable, Iterable, Iterator

from msgspec.structs import replace

from earmark.core.index import HostIndex, Mask, Selection, measures
from earmark.core.model import Fleet, Host, Record
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Blame, Breach, Condition, Relaxation, Rule, Write, register

_WORDS = {
    "down": "is down",
    "cordoned": "is cordoned",
    "silent": "has an agent that has gone silent",
    "reconciling": "is waiting for its agent to reconcile",
}


class _IsOpen(Condition):
    cause = "closed"
    is_local = True
    is_fixed = True

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        return index.mask(measures.is_open)[rows].copy()

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return index.host(row).closed is None

    def title(self) -> str:
        return "Being cordoned, down or out of touch"

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return host.closed

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        for state, words in _WORDS.items():
            yield Blame(state, words, failed & (index.column(measures.is_closed_as, state) != 0))

    def distance(self, index: HostIndex) -> float:
        return 1.3

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation:
        host = index.host(row)
        records: list[Record] = [replace(host.record, state="up")]
        if host.agent is not None:
            records.append(replace(host.agent, silent=False, reconciling=False))
        return Relaxation(f"bring {host.name} back into service", request, records)


_CONDITIONS = (_IsOpen(),)


@register
class InService(Rule):
    order = 20

    def breach(self, write: Write) -> Breach | None:
        for host in write.gains:
            if host.closed is not None:
                return Breach("closed", f"{host.name} is {host.closed}, and takes nothing new.", host.uuid)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return _CONDITIONS
