"""Turns findings into changes. Each is decided again, on fresh facts, just before it is written."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from earmark.openstack.heal.api import CloudError
from earmark.openstack.heal.placement import Outdated
from earmark.openstack.heal.reader import Reader
from earmark.openstack.heal.writer import Writer, same
from earmark.openstack.reconcile.cloud import Cloud
from earmark.openstack.reconcile.findings import Repair, Verdict, Write
from earmark.openstack.reconcile.openstack import judge_cloud

Status = Literal["right", "found", "repaired", "doubt", "skipped", "failed"]

_ATTEMPTS = 3


@dataclass
class RepairResult:
    """`found` is a finding that this run did not set out to repair."""

    verdict: Verdict
    status: Status
    error: CloudError | None = None


def as_found(verdict: Verdict) -> RepairResult:
    if verdict.skipped:
        return RepairResult(verdict, "skipped")
    return RepairResult(verdict, "doubt" if verdict.doubt else "found" if verdict.findings else "right")


class Mender:
    """`allowed` says which repairs this run may make, and `most` for how many servers."""

    def __init__(
        self, reader: Reader, writer: Writer, allowed: Callable[[Verdict], bool], most: int | None = None
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._allowed = allowed
        self._most = most
        self.outcomes: dict[str, RepairResult] = {}
        self._repaired = 0

    @property
    def is_spent(self) -> bool:
        return self._most is not None and self._repaired >= self._most

    def mend(self, verdicts: list[Verdict]) -> None:
        self.outcomes |= {verdict.uuid: as_found(verdict) for verdict in verdicts}
        self._reader.forget()
        for done, verdict in enumerate(verdicts, 1):
            self._mend([verdict.uuid])
            self._reader.progress("Repairing", done, len(verdicts))
        # One repair can make room for another, and two servers that have each other's GPU must swap at once.
        before = 0
        while self._repaired > before:
            before = self._repaired
            for verdict in self._crowded_out():
                self._mend([verdict.uuid])
        for together in _entangled(self._crowded_out()):
            self._mend(together)

    def _crowded_out(self) -> list[Verdict]:
        return [
            outcome.verdict
            for outcome in self.outcomes.values()
            if outcome.error and outcome.error.answer == 409 and not isinstance(outcome.error, Outdated)
        ]

    def _mend(self, uuids: list[str]) -> None:
        if self._most is not None and self._repaired + len(uuids) > self._most:
            return
        for _ in range(_ATTEMPTS):
            try:
                self._attempt(uuids)
                return
            except CloudError as error:
                for uuid in uuids:
                    if self.outcomes[uuid].status not in ("right", "skipped"):
                        self.outcomes[uuid] = RepairResult(self.outcomes[uuid].verdict, "failed", error)
                if not isinstance(error, Outdated):
                    return

    def _attempt(self, uuids: list[str]) -> None:
        cloud, verdicts = self._judge_afresh(uuids)
        self.outcomes |= {verdict.uuid: as_found(verdict) for verdict in verdicts}
        chosen = [(v, v.repair) for v in verdicts if v.repair is not None and self._allowed(v)]
        if not chosen:
            return
        whole = Repair(
            tuple(write for _, repair in chosen for write in repair.writes),
            tuple(rebind for _, repair in chosen for rebind in repair.rebinds),
        )
        self._writer.make([verdict.uuid for verdict, _ in chosen if verdict.uuid in cloud.servers], whole)
        for verdict, repair in chosen:
            self.outcomes[verdict.uuid] = RepairResult(verdict, "repaired")
            self._repaired += 1
            for write in repair.writes:
                if write.before.generation is None:
                    with suppress(CloudError):  # What is left is an orphan, which the next audit finds.
                        self._take_back_if_gone(verdict, write)

    def _judge_afresh(self, uuids: list[str]) -> tuple[Cloud, list[Verdict]]:
        cloud = self._reader.look(uuids)
        for uuid in uuids:
            # Nova lists a server that has no cell mapping, and answers 404 for it.
            if uuid in cloud.absent and self.outcomes[uuid].verdict.name is not None:
                cloud.unsettled[uuid] = "Nova listed it, and now answers 404 for it."
        verdicts = judge_cloud(cloud)
        if any(_gives_back(verdict) for verdict in verdicts):
            self._reader.check_cells()
            if cloud.gaps != self._reader.gaps():
                cloud.gaps = self._reader.gaps()
                verdicts = judge_cloud(cloud)
        found = {verdict.uuid: verdict for verdict in verdicts}
        return cloud, [found.get(uuid) or Verdict(uuid, skipped="It has gone since.") for uuid in uuids]

    def _take_back_if_gone(self, verdict: Verdict, write: Write) -> None:
        """No generation guards a consumer that does not exist, and its server may have just been deleted."""
        found = self._reader.nova.server(verdict.uuid)
        if found is not None and found.server.node is not None:
            return
        now = self._reader.placement.consumer(verdict.uuid)
        if same(now, write.after):
            self._writer.make([], Repair((Write(now, write.before),)))
        gone = Verdict(
            verdict.uuid, verdict.name, verdict.host, skipped="It left its host during the repair."
        )
        self.outcomes[verdict.uuid] = RepairResult(gone, "skipped")
        self._repaired -= 1


def _gives_back(verdict: Verdict) -> bool:
    writes = verdict.repair.writes if verdict.repair else ()
    return any(write.before.allocations.keys() - write.after.allocations.keys() for write in writes)


def _entangled(verdicts: list[Verdict]) -> Iterator[list[str]]:
    """The sets of servers whose repairs are linked, because one leaves a provider that another needs."""
    sets: list[tuple[list[str], set[str], set[str]]] = []
    for verdict in verdicts:
        uuids = [verdict.uuid]
        leaves = set[str]()
        needs = set[str]()
        for write in verdict.repair.writes if verdict.repair else ():
            before = write.before.allocations
            after = write.after.allocations
            leaves |= {provider for provider in before if before[provider] != after.get(provider)}
            needs |= {provider for provider in after if after[provider] != before.get(provider)}
        for linked in [each for each in sets if each[1] & needs or each[2] & leaves]:
            sets.remove(linked)
            uuids = linked[0] + uuids
            leaves |= linked[1]
            needs |= linked[2]
        sets.append((uuids, leaves, needs))
    return (uuids for uuids, _, _ in sets if len(uuids) > 1)
