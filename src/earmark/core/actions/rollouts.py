"""A host's way through a rollout. Each step is checked in its own commit, whoever runs the rollout."""

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.claims import owned_by_placement
from earmark.core.actions.turn import Turn
from earmark.core.model import Host, HostRecord
from earmark.core.model.maintenance import NEXT_STEPS, UNDER_WAY, Cordon, RolloutEntry
from earmark.core.wire.rollouts import StepSpec
from earmark.errors import Conflict, NotFound, invalid_field

_NAMED = 5
_WORKING = (None, "cordoned")


def enrol(turn: Turn, host: Host, rollout: str, runner: str) -> None:
    """A host that is in the rollout already keeps its step, and may try it again."""
    if not host.record.native:
        raise owned_by_placement(f"Host {host.name!r}")
    entries = dict(host.record.rollouts)
    if rollout in entries:
        entries[rollout] = replace(entries[rollout], runner=runner, failure="")
    else:
        if len(entries) >= limits.ROLLOUTS_IN_HOST:
            del entries[_oldest_finished(host)]
        entries[rollout] = RolloutEntry("waiting", runner, turn.now)
    turn.fleet.put(replace(host.record, rollouts=entries))


def take_step(turn: Turn, host: Host, rollout: str, spec: StepSpec) -> None:
    entry = _entry(host, rollout)
    _check_may_step(host, rollout, entry, spec)
    if spec.step == "updating" and not spec.failure:
        _check_is_empty(turn, host)
    if (entry.step, spec.step) == ("checking", "done") and not spec.force:
        _check_is_well(host, entry)
    if (entry.step, spec.step) == ("waiting", "draining"):
        entry = replace(entry, cards=_working_cards(host))
    record = host.record
    if spec.step == "draining" and record.state == "up":
        cordon = Cordon(turn.actor.name, turn.now, spec.reason or f"Rollout {rollout}", rollout)
        record = replace(record, state="cordoned", cordon=cordon)
    elif spec.step not in UNDER_WAY:
        record = reopened(record, rollout)
    entry = replace(entry, step=spec.step, at=turn.now, failure=spec.failure)
    turn.fleet.put(replace(record, rollouts=record.rollouts | {rollout: entry}))


def forget(turn: Turn, host: Host, rollout: str) -> None:
    """A host that the rollout had cordoned stays so, as it may be half changed."""
    _entry(host, rollout)
    entries = {name: entry for name, entry in host.record.rollouts.items() if name != rollout}
    cordon = host.record.cordon
    if cordon is not None and cordon.rollout == rollout:
        cordon = replace(cordon, rollout=None)
    turn.fleet.put(replace(host.record, rollouts=entries, cordon=cordon))


def reopened(record: HostRecord, rollout: str | None) -> HostRecord:
    if rollout is None or record.cordon is None or record.cordon.rollout != rollout:
        return record
    return replace(record, state="up", cordon=None)


def busy_with(host: Host) -> str | None:
    """The rollout that is at work on the host, if one is."""
    return next((name for name, entry in host.record.rollouts.items() if entry.step in UNDER_WAY), None)


def _entry(host: Host, rollout: str) -> RolloutEntry:
    if rollout not in host.record.rollouts:
        raise NotFound(f"{host.name} is not in the rollout {rollout!r}.")
    return host.record.rollouts[rollout]


def _oldest_finished(host: Host) -> str:
    finished = [(entry.at, name) for name, entry in host.record.rollouts.items() if entry.step == "done"]
    if not finished:
        detail = f"{host.name} is in {limits.ROLLOUTS_IN_HOST} unfinished rollouts. Finish or forget one."
        raise Conflict(detail, code="in_rollout")
    return min(finished)[1]


def _check_may_step(host: Host, rollout: str, entry: RolloutEntry, spec: StepSpec) -> None:
    if spec.force and spec.step != "done":
        raise invalid_field("force", "This goes with the step done.")
    if spec.failure and spec.step != entry.step:
        raise invalid_field("failure", f"This goes with the step that the host is at, which is {entry.step}.")
    if spec.runner != entry.runner:
        detail = f"Another run of the rollout {rollout!r} has taken {host.name} over."
        raise Conflict(detail, code="taken_over")
    if not spec.force and spec.step not in (entry.step, *NEXT_STEPS[entry.step]):
        raise Conflict(f"{host.name} is {entry.step}, and cannot go to {spec.step}.", code="wrong_step")
    if spec.step in UNDER_WAY and (other := busy_with(host)) not in (None, rollout):
        raise Conflict(f"The rollout {other!r} is at work on {host.name}.", code="in_rollout")


def _check_is_empty(turn: Turn, host: Host) -> None:
    if host.record.state == "up":
        raise Conflict(f"{host.name} was put back into service.", code="host_in_use")
    if claims := turn.fleet.claims_on(host.uuid):
        names = ", ".join(sorted(repr(claim.label) for claim in claims)[:_NAMED])
        raise Conflict(f"{host.name} still has claims, such as {names}.", code="host_in_use")


def _check_is_well(host: Host, entry: RolloutEntry) -> None:
    if host.agent is not None and (host.agent.silent or host.agent.reconciling):
        state = "silent" if host.agent.silent else "still reconciling"
        raise Conflict(f"The agent of {host.name} is {state}.", code="host_unwell")
    if (working := _working_cards(host)) < entry.cards:
        detail = f"{host.name} had {entry.cards} working cards, and now has {working}."
        raise Conflict(detail, code="host_unwell")


def _working_cards(host: Host) -> int:
    return sum(card.closed in _WORKING for card in host.cards)
