"""Evicting for a request, and looking elsewhere when its victims or its hosts fail it."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.index import Mask
from earmark.core.model import Claim, Fleet
from earmark.core.model.claims import EvictionCause
from earmark.core.model.queue import Hold, QueuedRequest
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.agenda import agenda_of
from earmark.core.queue.asks import Ask, asks_of, size_of_demand
from earmark.core.queue.choosing import Choice
from earmark.core.queue.gangs import Gangs
from earmark.core.queue.granting import try_start
from earmark.core.queue.holding import drop_hold, hold_at, hosts_stand, stands, stop_lending
from earmark.core.queue.notices import give_notice, is_overdue, spare_victims, take_back, victims_of
from earmark.core.queue.rights import BookingRights, Rights, Shares
from earmark.core.queue.trials import suppose_clean, suppose_gone, trial, try_to_place
from earmark.core.queue.vacancy import Vacancy
from earmark.core.queue.victims import VictimSearch
from earmark.core.quota import usage_of
from earmark.core.rules.held.moments import BORROWER
from earmark.core.rules.held.room import coming_room, lasting_spare

_HOSTS_AWAITED = 32


def find_victims(
    turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest], yielding: Collection[str]
) -> tuple[Choice, dict[str, EvictionCause]] | None:
    """Whom to evict, and why each may be. Its earlier notices count for nothing, and nothing is written."""
    fleet = turn.fleet
    with trial(fleet):
        for name in (request.name, *yielding):
            drop_hold(fleet, name)
        if request.start is None:
            stop_lending(fleet)
        for claim in victims_of(fleet, request.name):
            if not is_overdue(claim):
                fleet.put(replace(claim, eviction=None))
        asks = asks_of(turn.index, requests)
        usage_of(fleet, turn.index.deadline.check)
        shares = Shares(fleet)
        asked = shares.asked_by((ask.demands[0], ask.count) for ask in asks if ask.demands)
        rights = (Rights if request.start is None else BookingRights)(shares, request, asked)
        if not rights.ranks:
            return None
        search = VictimSearch(turn, requests, asks, rights, starts_late=request.start is None)
        found = agenda_of(turn.index).found.get(request.name)
        choice = search.proven(found.victims) if found and found.victims else search.cheapest()
        if choice is None or not choice.victims or _room_is_coming(turn, requests, asks):
            return None
        return choice, {claim.uuid: rights.cause_for_chosen(claim) for claim in choice.victims}


def try_to_preempt(
    turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest], yielding: Collection[str] = ()
) -> bool:
    """Give the notices, and hold what they free. If no set of victims will do, no one is touched."""
    fleet = turn.fleet
    found = find_victims(turn, request, requests, yielding)
    if found is None:
        return False
    choice, causes = found
    earlier = victims_of(fleet, request.name)
    take_back(turn, [claim for claim in earlier if claim.uuid not in causes and not is_overdue(claim)])
    request = replace(request, state="preempting", trouble="")
    fleet.put(request)
    if request.start is None:
        fleet.put(hold_at(fleet, request, "victims", turn.now, choice.placed))
    else:
        fleet.put(replace(hold_at(fleet, request, "booking", request.start, choice.placed), lends=False))
    evict(turn, request, causes)
    return True


def evict(turn: Turn, request: QueuedRequest, causes: dict[str, EvictionCause]) -> None:
    agenda = agenda_of(turn.index)
    gangs = Gangs(turn.fleet, lambda claim: True).of(map(turn.fleet.claims.__getitem__, causes))
    several = (gang.claims for gang in gangs if len(gang.claims) > 1)
    gang_of = {claim.uuid: (claims[0].uuid, len(claims)) for claims in several for claim in claims}
    for uuid, cause in causes.items():
        claim = turn.fleet.claims[uuid]
        if claim.eviction is None:
            give_notice(turn, claim, cause, request, gang_of.get(uuid))
        if uuid not in turn.fleet.claims:
            agenda.evicted.setdefault(request.name, []).append(claim)
            agenda.untended[request.name] = None


def only_awaits_victims(fleet: Fleet, name: str) -> bool:
    """Whether all is well with a preemptor, and it cannot start before a victim has left."""
    victims = victims_of(fleet, name)
    hold = fleet.holds[name]
    if not victims or any(map(is_overdue, victims)) or not stands(fleet, hold):
        return False
    places = Counter((place.holding.host or "", place.demand) for place in hold.places)
    return any(
        Vacancy(fleet, fleet.host(root)).count([size_of_demand(fleet, demand)], count) < count
        for (root, demand), count in places.items()
    )


def tend_preemptor(turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest]) -> None:
    """Something has changed where its room is held."""
    fleet = turn.fleet
    first = list(fleet.line.holds_for.get("first", ()))
    hold = fleet.holds[request.name]
    # A VM that has stopped may leave a device behind, so the room is only there when the agent says so.
    if try_start(turn, request, requests, first, only_as_held=True):
        return
    victims = victims_of(fleet, request.name)
    with trial(fleet):
        for name in first:
            drop_hold(fleet, name)
        is_awaiting = any(not is_overdue(claim) for claim in victims) or is_cleaning(fleet, hold)
        if is_awaiting and stands(fleet, hold):
            return
    if try_to_preempt(turn, request, requests, first):
        return
    # With nowhere else to go, it waits on for the one that overstays.
    if not (any(map(is_overdue, victims)) and hosts_stand(fleet, hold)):
        call_off(turn, request)


def call_off(turn: Turn, request: QueuedRequest) -> None:
    """It gives up its room and its victims, and waits in line as before."""
    drop_hold(turn.fleet, request.name)
    spare_victims(turn, request.name)
    turn.fleet.put(replace(request, state="waiting"))


def is_cleaning(fleet: Fleet, hold: Hold) -> bool:
    agents = filter(None, map(fleet.agents.get, hold.roots))
    return any(remnant.state == "cleaning" for agent in agents for remnant in agent.remnants)


def _room_is_coming(turn: Turn, requests: Sequence[ClaimRequest], asks: Sequence[Ask]) -> bool:
    """Whether it will fit in what others leave who are going anyway. Then an eviction would be in vain."""
    fleet = turn.fleet
    index = turn.index
    leaving: dict[str, list[Claim]] = {root: [] for root, agent in fleet.agents.items() if agent.remnants}
    for claim in map(fleet.claims.__getitem__, fleet.line.noticed):
        if not is_overdue(claim):
            leaving.setdefault(claim.holding.host or "", []).append(claim)
    if not leaving:
        return False
    rows = index.rows
    masks = [_not_all_held(turn, ask) for ask in asks]
    roots = (root for root in leaving if root in rows and any(mask[rows[root]] for mask in masks))
    awaited = list(islice(roots, _HOSTS_AWAITED + len(requests)))
    if not awaited:
        return False
    with trial(fleet):
        suppose_gone(index, [claim for root in awaited for claim in leaving[root]])
        suppose_clean(fleet, awaited)
        return try_to_place(turn, requests) is not None


def _not_all_held(turn: Turn, ask: Ask) -> Mask:
    """The hosts that it could use, less those where all that comes free is for others."""
    mask = ask.most > 0
    for resources, devices in ask.sizes if len(ask.sizes) == 1 and turn.fleet.holds else ():
        for name, amount in resources:
            mask &= turn.index.column(lasting_spare, name, False, BORROWER) >= amount
        for profile, count in devices:
            mask &= turn.index.column(coming_room, profile) >= count
    return mask
