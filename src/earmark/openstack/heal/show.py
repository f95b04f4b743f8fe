"""A report, for people and as JSON. Names come from the cloud's users, so nothing in them is ever markup."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from earmark.core.findings.finding import Finding
from earmark.core.model import Allocations, Provider
from earmark.core.wire.findings import FindingView
from earmark.openstack.heal.mending import RepairResult
from earmark.openstack.heal.runs import Report
from earmark.openstack.reconcile.amounts import amount_in
from earmark.openstack.reconcile.findings import Repair, Write

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_STYLES = {"repaired": "green", "failed": "red", "doubt": "yellow", "found": "yellow"}

# The reconciler's, or the API's.
AnyFinding = Finding | FindingView


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", text), style)


def show_findings(console: Console, findings: Iterable[AnyFinding]) -> None:
    for finding in findings:
        tree = Tree(plain(" on ".join(filter(None, (finding.claim, finding.host))) or "The fleet", "bold"))
        _add_findings(tree, [finding], with_proof=True, with_repair=True)
        console.print(tree)


class Display:
    """`dry_run` says that what counts as repaired was only rehearsed."""

    def __init__(self, report: Report, providers: Mapping[str, Provider], *, dry_run: bool) -> None:
        self._report = report
        self._providers = providers
        self._dry_run = dry_run

    def show(self, console: Console, *, verbose: bool) -> None:
        for outcome in self._report.outcomes:
            if verbose or outcome.status not in ("right", "skipped"):
                console.print(self._tree(outcome, verbose))
        show_findings(console, self._report.general)
        counts = Counter(map(self._status, self._report.outcomes))
        counts.pop("right", None)
        tally = ", ".join(f"{status.replace('_', ' ')} {count}" for status, count in sorted(counts.items()))
        summary = f"Checked {self._report.checked}, findings {len(self._report.findings)}"
        console.print(f"{summary}, {tally}." if tally else f"{summary}.", highlight=False)

    def as_data(self) -> dict[str, Any]:
        return {
            "checked": self._report.checked,
            "findings": self._report.findings,
            "outcomes": [self._outcome_data(outcome) for outcome in self._report.outcomes],
        }

    def _status(self, outcome: RepairResult) -> str:
        return "would_repair" if self._dry_run and outcome.status == "repaired" else outcome.status

    def _name(self, provider: str) -> str:
        return self._providers[provider].name if provider in self._providers else provider

    def _outcome_data(self, outcome: RepairResult) -> dict[str, Any]:
        verdict = outcome.verdict
        repair = verdict.repair or Repair(())

        def named(allocations: Allocations) -> Allocations:
            return {self._name(provider): amounts for provider, amounts in allocations.items()}

        return {
            "uuid": verdict.uuid,
            "name": verdict.name,
            "host": verdict.host,
            "status": self._status(outcome),
            "reason": _reason(outcome),
            "changes": [
                {
                    "consumer": w.after.uuid,
                    "before": named(w.before.allocations),
                    "after": named(w.after.allocations),
                }
                for w in repair.writes
            ],
            "ports": [
                {"port": rebind.port.uuid, "before": rebind.port.binding, "after": rebind.after}
                for rebind in repair.rebinds
            ],
            "kept": named(verdict.kept or {}),
        }

    def _tree(self, outcome: RepairResult, verbose: bool) -> Tree:
        verdict = outcome.verdict
        repair = verdict.repair or Repair(())
        title = plain(f"{verdict.name} ({verdict.uuid})" if verdict.name else verdict.uuid, "bold")
        title += plain(f" on {verdict.host}: " if verdict.host else ": ")
        tree = Tree(
            title + plain(self._status(outcome).replace("_", " "), _STYLES.get(outcome.status, "dim"))
        )
        found = outcome.status == "found"
        _add_findings(tree, verdict.findings, with_proof=verbose or found, with_repair=found)
        for write in repair.writes:
            whose = "allocation" if write.after.uuid == verdict.uuid else f"allocation of {write.after.uuid}"
            self._add_change(tree.add(plain(f"{whose}, before -> after")), write, verdict.kept or {})
        for rebind in repair.rebinds:
            bound = rebind.after.values() if isinstance(rebind.after, dict) else filter(None, [rebind.after])
            tree.add(
                plain(f"port {rebind.port.uuid} -> {', '.join(map(self._name, bound)) or 'no provider'}")
            )
        if reason := _reason(outcome):
            tree.add(plain(reason, _STYLES.get(outcome.status, "")))
        return tree

    def _add_change(self, top: Tree, write: Write, kept: Allocations) -> None:
        """Each provider under its parents."""
        before = write.before
        after = write.after
        nodes: dict[str | None, Tree] = {None: top}

        def node_of(uuid: str | None) -> Tree:
            if uuid is not None and uuid not in nodes:
                parent = self._providers[uuid].parent if uuid in self._providers else None
                nodes[uuid] = node_of(parent).add(plain(self._name(uuid)))
            return nodes[uuid]

        held = before.allocations.keys() | after.allocations.keys()
        for uuid in sorted(held, key=self._name):
            for resource in sorted(before.allocations.get(uuid, {}) | after.allocations.get(uuid, {})):
                old, new = (amount_in(each.allocations, uuid, resource) for each in (before, after))
                note = " (not accounted for, kept)" if amount_in(kept, uuid, resource) else ""
                line = f"{resource} {old}" if old == new else f"{resource} {old} -> {new}"
                node_of(uuid).add(
                    plain(line + note, "dim" if old == new else "green" if new > old else "red")
                )
        if before.project and after.project and (before.project, before.user) != (after.project, after.user):
            top.add(plain(f"owner {before.project}/{before.user} -> {after.project}/{after.user}", "green"))


def _reason(outcome: RepairResult) -> str | None:
    reason = outcome.error or outcome.verdict.doubt or outcome.verdict.skipped
    return str(reason) if reason else None


def _add_findings(tree: Tree, findings: Iterable[AnyFinding], *, with_proof: bool, with_repair: bool) -> None:
    proof = None
    for finding in findings:
        node = tree.add(plain(f"{finding.kind.replace('_', ' ')}: ", "bold") + plain(finding.detail))
        if with_proof and finding.proof != proof:
            node.add(plain(f"Proof: {finding.proof}", "dim"))
        if with_repair:
            node.add(plain(f"Repair: {finding.repair}"))
        proof = finding.proof
