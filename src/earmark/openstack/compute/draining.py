"""Having Nova empty compute hosts, one migration at a time.

All of its state is in Nova, so running it again carries on where it stopped.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from earmark.core.wire.nova_plans import NovaCloud
from earmark.core.wire.plans import Plan, PlannedMove
from earmark.errors import InvalidInput
from earmark.openstack.compute.calls import Compute, Node
from earmark.openstack.compute.survey import Survey
from earmark.openstack.heal.api import CloudError
from earmark.openstack.reconcile.cloud import Migration, Server

Outcome = Literal["moved", "failed", "unknown"]

_REASON = "Drained by `earmark drain`"
_POLL_SECONDS = 1.0
_RELEASE_SECONDS = 60
_MOVES = ("migration", "live-migration")
_ARRIVED = ("completed", "confirmed")
_MOVING = ("migrating", "resize_prep", "resize_migrating", "resize_migrated", "resize_finish")


class NovaMigration(msgspec.Struct, kw_only=True):
    """One that is `unknown` may still be under way in Nova."""

    claim: str
    uuid: str
    source: str = msgspec.field(name="from")
    to: str
    outcome: Outcome
    detail: str = ""


@dataclass
class NovaDrain:
    """`plan` drains the nodes of these names. `holds` says whether a consumer has an allocation."""

    nova: Compute
    plan: Callable[[list[str], NovaCloud], Plan]
    holds: Callable[[str], bool]
    say: Callable[[str], None]
    cold: bool
    timeout_seconds: float
    is_interrupted: Callable[[], bool]
    migrations: list[NovaMigration] = field(default_factory=list)
    _tried: set[str] = field(default_factory=set)

    def run(self, hosts: list[str]) -> Plan:
        """Returns a plan for what is left."""
        survey = Survey(self.nova)
        nodes = survey.nodes_named(hosts)
        _check_services(nodes, survey)
        self._plan(nodes)  # Whatever would refuse the plan stops the drain before it has changed anything.
        for node in {node.service: node for node in nodes if node.enabled}.values():
            self.nova.disable(node, _REASON)
            self.say(f"Disabled the compute service on {node.service}.")
        self._resume(nodes)
        while True:
            survey, plan = self._plan(nodes)
            # A server that has come back is not chased.
            moves = [move for move in plan.moves if move.uuid not in self._tried]
            if not moves or self._must_stop():
                return plan
            total = len(self.migrations) + len(moves)
            for move in moves:
                if not self._must_stop():
                    target = survey.nodes_named([move.to])[0]
                    self._migrate(move, target, f"[{len(self.migrations) + 1}/{total}]")

    def _plan(self, nodes: list[Node]) -> tuple[Survey, Plan]:
        survey = Survey(self.nova)
        plan = self.plan([node.name for node in nodes], survey.cloud(survey.servers_on(nodes)))
        plan.notes += survey.notes()
        return survey, plan

    def _must_stop(self) -> bool:
        return self.is_interrupted() or any(done.outcome != "moved" for done in self.migrations)

    def _resume(self, nodes: list[Node]) -> None:
        """See through the migrations off these nodes that are under way. A tenant's resize is left alone."""
        for service in dict.fromkeys(node.service for node in nodes):
            for migration in self.nova.migrations(source=service):
                is_a_move = migration.type in _MOVES and migration.open
                found = self.nova.server(migration.server) if is_a_move else None
                if found is None or self._must_stop():
                    continue
                # Nova leaves some records open for good. Only a server that is still moving has a true one.
                newest, *earlier = self.nova.migrations(migration.server)
                is_moving = found.server.task in _MOVING or found.server.state == "resized"
                if is_moving and newest.uuid == migration.uuid:
                    self.say(f"{found.server.name}: waiting for the migration that is under way.")
                    others = {each.uuid for each in earlier}
                    self._see_through(
                        found.server, migration.source or service, others, migration.destination or ""
                    )

    def _migrate(self, move: PlannedMove, target: Node, count: str) -> None:
        self._tried.add(move.uuid)
        found = self.nova.server(move.uuid)
        if found is None or found.server.node != move.source:
            self.say(f"{move.claim} has left {move.source} by itself.")
            return
        server = found.server
        # Nova moves no paused server cold.
        live = server.state == "paused" or (server.state == "active" and not self.cold)
        earlier = {migration.uuid for migration in self.nova.migrations(server.uuid)}
        self.say(f"{count} {move.claim}: {move.source} -> {move.to}, {'live' if live else 'cold'}")
        try:
            self.nova.migrate(server.uuid, target.service, live=live)
        except CloudError as error:
            refused = error.answer is not None and error.answer < 500
            self._record(server, move.source, move.to, "failed" if refused else "unknown", error.detail)
            return
        self._see_through(server, move.source, earlier, move.to)

    def _see_through(self, server: Server, source: str, others: set[str], planned: str) -> None:
        try:
            migration = self._wait(server.uuid, others)
            after = self.nova.server(server.uuid)
        except (CloudError, TimeoutError) as error:
            self._record(server, source, planned, "unknown", f"{error} Drain again to carry on.")
            return
        # Nova may call a live migration completed though its last step failed at the destination.
        is_broken = after is not None and after.server.state == "error"
        if migration is not None and migration.status in _ARRIVED and not is_broken:
            self._wait_for_release(migration.uuid)
            self._record(server, source, migration.destination or planned, "moved")
            return
        ending = f"ended as {migration.status}" if migration else "did not begin"
        ending += ", and the server is in error" if is_broken else ""
        advice = f"`openstack server event list {server.uuid}` and Nova's logs say why."
        self._record(server, source, planned, "failed", f"Nova's migration {ending}. {advice}")

    def _wait(self, uuid: str, others: set[str]) -> Migration | None:
        """Until the server is at rest and the migration has ended. A cold one is confirmed on the way."""
        deadline = time.monotonic() + self.timeout_seconds
        confirmed = False
        shown = None
        while time.monotonic() < deadline:
            # The server first: Nova gives it a task before it makes the migration's record.
            found = self.nova.server(uuid)
            migration = next((m for m in self.nova.migrations(uuid) if _is_new_move(m, others)), None)
            at_rest = found is None or found.server.task is None
            if found is None or (at_rest and (migration is None or not migration.open)):
                return migration
            if migration is not None and migration.status != shown:
                shown = migration.status
                self.say(f"    {shown}")
            if at_rest and found.server.state == "resized" and shown == "finished" and not confirmed:
                self.nova.confirm_migration(uuid)
                confirmed = True
            time.sleep(_POLL_SECONDS)
        raise TimeoutError(f"It has not ended within {self.timeout_seconds:g} seconds, and was not aborted.")

    def _wait_for_release(self, consumer: str) -> None:
        """Nova frees the source a moment after it calls the migration done."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while self.holds(consumer) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _record(self, server: Server, source: str, to: str, outcome: Outcome, detail: str = "") -> None:
        self.migrations.append(
            NovaMigration(
                claim=server.name, uuid=server.uuid, source=source, to=to, outcome=outcome, detail=detail
            )
        )
        self.say(f"    {outcome}. {detail}".rstrip())


def _is_new_move(migration: Migration, others: set[str]) -> bool:
    return migration.type in _MOVES and migration.uuid not in others


def _check_services(nodes: list[Node], survey: Survey) -> None:
    """A drain disables whole compute services, so it must not reach nodes that were not named."""
    for node in nodes:
        if node.hypervisor == "ironic":
            raise InvalidInput(f"{node.name} is a bare-metal node, and Nova migrates no server off one.")
        if any(other not in nodes for other in survey.nodes_named([node.service])):
            raise InvalidInput(
                f"{node.name} shares the compute service {node.service} with other nodes. "
                "Name the service to drain them all."
            )
