"""Holding room: at exact places, or as it comes free for the first in line."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.index import Floats, HostIndex, measures
from earmark.core.index.domains import in_domains
from earmark.core.model import HOST_SCOPE, Claim, Fleet, Host
from earmark.core.model.queue import Hold, Kept, Place, Purpose, QueuedRequest
from earmark.core.model.request import ClaimRequest, swappable
from earmark.core.place.greedy import hardest_first
from earmark.core.queue.asks import Ask
from earmark.core.queue.forecast import Forecaster, as_stated, no_sooner_than
from earmark.core.queue.trials import trial
from earmark.core.rules.dedicated import is_open_to
from earmark.core.rules.held.moments import moments_on

# While it is not known which claims will leave, room is kept on this many hosts beyond those that are needed.
# One request must not stop a whole large fleet.
SPARE_HOSTS = 32
_KINDS_COUNTED = 16


def hold_at(
    fleet: Fleet, request: QueuedRequest, purpose: Purpose, start: float, claims: Sequence[Claim]
) -> Hold:
    """The hold on the places of claims that a trial has placed."""
    drawn_on = (fleet.providers[uuid].root for claim in claims for uuid in claim.holding.allocations)
    roots = tuple(dict.fromkeys([*(root for claim in claims for root in claim.hosts), *drawn_on]))
    places = tuple(_place(fleet, claim, exact=purpose == "victims") for claim in claims)
    return Hold(
        request.name,
        purpose,
        roots,
        start,
        claims[0].ends_at,
        places,
        lends=purpose == "booking",
        project=request.project,
        preemptible=request.preemptible,
    )


def _place(fleet: Fleet, claim: Claim, *, exact: bool) -> Place:
    assert claim.demand is not None
    (host,) = fleet.hosts_of(claim)
    demand = claim.demand
    whole = {card.address for card in host.cards if card.mode == "passthrough"}
    is_any_card = all(device.card in whole for device in claim.holding.devices) and not host.record.fabric
    is_anywhere = (
        len(demand.parts) == 1 and not demand.locality and not any(r.linked for r in demand.requests)
    )
    loose = is_any_card and is_anywhere and not exact
    # A device gets its identity with the grant. Without one, the same place is always the same record.
    devices = tuple(replace(device, uuid="", address=None) for device in claim.holding.devices)
    return Place(replace(claim.holding, devices=devices), demand, loose, claim.groups, claim.partitions)


def hosts_stand(fleet: Fleet, hold: Hold) -> bool:
    """Whether the hosts of its places would still take its claims."""
    if not all(root in fleet.trees for root in hold.roots):
        return False
    for place in hold.places:
        host = fleet.host(place.holding.host or "")
        accepts = place.demand.accepts(host.root.traits, host.labels)
        if host.closed or not accepts or not is_open_to(fleet, host, hold.project):
            return False
    return True


def stands(fleet: Fleet, hold: Hold) -> bool:
    """Whether its places will be free when it begins."""
    if not hosts_stand(fleet, hold):
        return False
    moments = (moment for root in hold.roots for moment in moments_on(fleet, fleet.host(root)))
    return all(moment.is_sound for moment in moments if moment.hold.request == hold.request)


def drop_hold(fleet: Fleet, name: str) -> None:
    if name in fleet.holds:
        fleet.remove(fleet.holds[name])


def stop_lending(fleet: Fleet) -> list[Hold]:
    """Suppose that the bookings which are about to start lend nothing. Returns their holds as they were."""
    holds = [hold for name in fleet.line.near if (hold := fleet.holds.get(name)) and hold.lends]
    for hold in holds:
        fleet.put(replace(hold, lends=False))
    return holds


def largest_kinds(requests: Sequence[ClaimRequest]) -> Sequence[ClaimRequest]:
    if len(requests) <= _KINDS_COUNTED:
        return requests
    return [request for alike in swappable(hardest_first(requests))[:_KINDS_COUNTED] for request in alike]


def hold_for_first(
    turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest], asks: Sequence[Ask]
) -> None:
    """Hold the places that will be free the soonest or, where that is not known, all that comes free."""
    fleet = turn.fleet
    old = fleet.holds.get(request.name)
    is_good = old is not None and bool(old.places) and stands(fleet, old)
    forecast = None
    if fleet.line.has_times:
        forecaster = Forecaster(turn, requests, as_stated, asks=asks, thorough=False)
        if old is not None and is_good and old.start <= max(forecaster.soonest, turn.now):
            return
        with trial(fleet):
            drop_hold(fleet, request.name)
            forecast = forecaster.earliest(turn.now, request.duration)
    # Every replica must be content with what another chose, or they would take turns to rewrite it.
    if old is not None and is_good and (forecast is None or old.start <= forecast.start):
        return
    if forecast is None:
        keep_what_comes_free(turn, request, asks, foresee=bool(fleet.line.ending))
        return
    fleet.put(new := hold_at(fleet, request, "first", forecast.start, forecast.claims))
    if old is not None and old.places and hosts_stand(fleet, old) and not stands(fleet, new):
        fleet.put(old)


def keep_what_comes_free(turn: Turn, request: QueuedRequest, asks: Sequence[Ask], *, foresee: bool) -> None:
    index = turn.index
    old = turn.fleet.holds.get(request.name)
    kept = _kept(index, asks, old.kept if old else ())
    if not kept:
        drop_hold(turn.fleet, request.name)
        return
    roots = tuple(each.host for each in kept)
    start = no_sooner_than(index, asks, in_domains(index, HOST_SCOPE, roots)) if foresee else 0.0
    if not turn.now < start < math.inf:
        start = 0.0
    turn.fleet.put(Hold(request.name, "first", roots, start, kept=kept, project=request.project))


def _kept(index: HostIndex, asks: Sequence[Ask], before: Sequence[Kept]) -> tuple[Kept, ...]:
    needed = np.zeros(len(index), bool)
    chosen = np.zeros(len(index), bool)
    # Of hosts that are equally near, those that were kept before stay so.
    habit = np.full(len(index), 2.0)
    for each in before:
        if each.host in index.rows:
            habit[index.rows[each.host]] = each.spare
    for ask in asks:
        rows = np.flatnonzero(ask.most)
        rows = rows[np.lexsort((habit[rows], _lack(index, ask)[rows]))]
        enough = int(np.searchsorted(ask.most[rows].cumsum(), ask.count)) + 1
        needed[rows[:enough]] = True
        chosen[rows[: enough + SPARE_HOSTS]] = True
    kept = (_kept_on(index.host(row), row, asks, not needed[row]) for row in np.flatnonzero(chosen).tolist())
    return tuple(sorted(kept, key=lambda each: each.host))


def _lack(index: HostIndex, ask: Ask) -> Floats:
    """For every row, the share that it lacks of what the request would take there, summed over the kinds."""
    least = np.full(len(index), math.inf)
    for size, most in zip(ask.sizes, ask.most_by_size, strict=True):
        lack = np.zeros(len(index))
        for measure, amounts in zip((measures.free, measures.slots_for), size, strict=True):
            for name, amount in amounts:
                lack += np.maximum(1 - index.column(measure, name) / (amount * np.maximum(most, 1)), 0)
        least = np.minimum(least, np.where(most > 0, lack, math.inf))
    return least


def _kept_on(host: Host, row: int, asks: Sequence[Ask], spare: bool) -> Kept:
    totals: tuple[dict[str, int], dict[str, int]] = ({}, {})
    for ask in asks:
        for kind, total in enumerate(totals):
            largest: dict[str, int] = {}
            for size, most in zip(ask.sizes, ask.most_by_size, strict=True):
                for name, amount in size[kind] if most[row] else ():
                    largest[name] = max(amount * int(most[row]), largest.get(name, 0))
            for name, amount in largest.items():
                total[name] = total.get(name, 0) + amount
    return Kept(host.uuid, *totals, spare)
