"""Handlers for agents, and the roll that finds the hosts that have fallen silent."""

from weakref import WeakKeyDictionary

from earmark import limits
from earmark.api.service.access import confine_to_host
from earmark.api.service.dispatch import Call, handles
from earmark.api.service.views import claim_view
from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.adoption import adopt
from earmark.core.actions.agents import go_silent, orders_for, take_report
from earmark.core.model import Evidence
from earmark.core.wire import agents as wire
from earmark.core.wire.agents import AdoptSpec, Orders, OrdersQuery, Report
from earmark.core.wire.claims import ClaimList
from earmark.errors import NotFound
from earmark.ledger import Ledger

ROLL_SECONDS = 10.0


class Heartbeats:
    """Who was heard when. Replicas pool this in a table outside the log."""

    def __init__(self) -> None:
        self.heard: dict[str, float] = {}
        self._listening_since = self._last_call = float("-inf")

    async def call(self, ledger: Ledger) -> None:
        """Share what this process heard, and mark the hosts that no process has heard for too long."""
        archive = ledger.store.archive
        now = ledger.around.now()
        heard = dict(self.heard)
        await ledger.around.aside(lambda: archive.record_sightings(heard))
        self.heard = {host: at for host, at in self.heard.items() if at != heard.get(host)}
        seen = await ledger.around.aside(archive.sightings)
        # After a start or an outage, the silence was ours. Agents get their full time to be heard again.
        if now - self._last_call > limits.SILENT_SECONDS / 2:
            self._listening_since = now
        self._last_call = now

        def mark(turn: Turn) -> list[str]:
            fleet = turn.fleet
            names = [fleet.providers[uuid].name for uuid, agent in fleet.agents.items() if not agent.silent]
            latest = {n: max(seen.get(n, 0), self.heard.get(n, 0), self._listening_since) for n in names}
            go_silent(turn, (name for name, at in latest.items() if now - at > limits.SILENT_SECONDS))
            return [name for name in seen if fleet.host_named(name) is None and name not in fleet.evidence]

        if gone := await ledger.submit(mark, SYSTEM):
            await ledger.around.aside(lambda: archive.forget_sightings(gone[: limits.PAGE]))


_ROLLS: WeakKeyDictionary[Ledger, Heartbeats] = WeakKeyDictionary()


def roll_of(ledger: Ledger) -> Heartbeats:
    return _ROLLS.setdefault(ledger, Heartbeats())


def watch_for_silence(ledger: Ledger) -> None:
    """For a server. A script that opens the database hears no agent, and so judges none."""
    ledger.every(ROLL_SECONDS, lambda: roll_of(ledger).call(ledger))


@handles(wire.GET_ORDERS)
async def get_orders(ledger: Ledger, call: Call[None, OrdersQuery]) -> Orders:
    def look(turn: Turn) -> tuple[Orders, str, int, float]:
        confine_to_host(turn, call.name)
        host = turn.fleet.host_named(call.name)
        return orders_for(turn.fleet, call.name), host.uuid if host else call.name, turn.revision, turn.now

    orders, root, revision, now = await ledger.submit(look, call.actor)
    if call.query.alive:
        roll_of(ledger).heard[call.name] = now
    if call.query.wait and orders.version == call.query.after:
        await ledger.watch.wait(revision, call.query.wait, host=root)
        orders, *_ = await ledger.submit(look, call.actor)
    return orders


@handles(wire.REPORT)
async def report(ledger: Ledger, call: Call[Report]) -> None:
    """Its sequence makes a report safe to repeat. So it leaves no receipt, and an idle one writes nothing."""

    def take(turn: Turn) -> float:
        confine_to_host(turn, call.name)
        take_report(turn, call.name, call.body)
        return turn.now

    now = await ledger.submit(take, call.actor)
    roll_of(ledger).heard[call.name] = now


@handles(wire.GET_EVIDENCE)
def get_evidence(turn: Turn, call: Call) -> Evidence:
    confine_to_host(turn, call.name)
    if call.name not in turn.fleet.evidence:
        raise NotFound(f"No agent gives evidence for {call.name!r}. It needs libvirt-python and libvirt.")
    return turn.fleet.evidence[call.name]


@handles(wire.ADOPT)
def adopt_vms(turn: Turn, call: Call[AdoptSpec]) -> ClaimList:
    claims = [adopt(turn, turn.host(call.name), vm) for vm in call.body.claims]
    return ClaimList(claims=[claim_view(turn.fleet, claim) for claim in claims])
