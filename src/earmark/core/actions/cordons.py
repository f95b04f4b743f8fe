"""Taking a host out of service and bringing it back, on the record."""

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.model import HostRecord, HostState
from earmark.core.model.maintenance import Cordon
from earmark.errors import invalid_field


def put_in_state(turn: Turn, host: HostRecord, state: HostState | None, reason: str | None = None) -> None:
    """Write the host. Without a `state` or a `reason`, it keeps the one that it has."""
    turn.fleet.put(replace(host, state=state or host.state, cordon=_cordon(turn, host, state, reason)))
    agent = turn.fleet.agents.get(host.uuid)
    if state == "down" and agent is not None:
        # What is freed on a host that is down may still exist there when it returns.
        turn.fleet.put(replace(agent, reconciling=True))


def _cordon(turn: Turn, host: HostRecord, state: HostState | None, reason: str | None) -> Cordon | None:
    """Saying the same again changes nothing, except that an operator takes a rollout's cordon over."""
    old = host.cordon
    if (state or host.state) == "up":
        if reason:
            raise invalid_field("reason", "A reason goes with the state cordoned or down.")
        return None
    if state is None and reason is None:
        return old
    old_reason = old.reason if old else ""
    if state in (None, host.state) and reason in (None, old_reason) and not (old and old.rollout):
        return old
    return Cordon(turn.actor.name, turn.now, old_reason if reason is None else reason)
