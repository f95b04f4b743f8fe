"""Whether a refusal is one of quota, and what would be granted.

It is only if no choice of devices would be within quota. If one would, and has no room, the cause is room.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from earmark.core.cards.memory import is_among
from earmark.core.index import HostIndex
from earmark.core.index.nodes import sizes_of_nodes
from earmark.core.index.offers import offers_in
from earmark.core.model import Demand
from earmark.core.model.device_requests import DeviceRequest
from earmark.core.model.locality import size_asked
from earmark.core.model.request import ClaimRequest
from earmark.core.model.topology import DEDICATED_CPU, Locality
from earmark.core.quota import UNIT, ByKey, Charge, Overrun, Usage, shown, usage_of
from earmark.core.quota.amounts import add_to, largest, resource_amounts, smallest
from earmark.core.rules.quota import change_for, is_exempt, refusal_for
from earmark.errors import OverQuota, SearchLimit

# Past this many sums, it is left to the search to find a choice that is within quota.
_SUMS_TRIED = 4000

# Whose a charge is: the project, and whether it is firm.
_Payer = tuple[str | None, bool]
# One device or entry that may count in several ways, each less the least that it counts for.
_Choice = tuple[_Payer, list[ByKey]]


class _TooManySums(Exception):
    pass


def over_quota(index: HostIndex, requests: Sequence[ClaimRequest]) -> OverQuota | None:
    if not index.fleet.projects:
        return None
    usage = usage_of(index.fleet)
    added, removed = change_for(usage, requests)
    overrun = usage.overrun(added, removed)
    if overrun is None and added:
        with suppress(_TooManySums):
            asking = [request for request in requests if not is_exempt(request)]
            overrun = _overrun_of_every_choice(index, usage, asking, removed)
    return None if overrun is None else refusal_for(overrun, _hint(usage, overrun, added, removed))


@contextmanager
def blaming_quota(index: HostIndex, requests: Sequence[ClaimRequest]) -> Iterator[None]:
    """A search that gave up proves nothing, but the quota may prove by itself that it had to fail."""
    try:
        yield
    except SearchLimit as limit:
        raise over_quota(index, requests) or limit from None


def ways_to_count(index: HostIndex, usage: Usage, demand: Demand) -> list[list[ByKey]]:
    """For each choice that is left to the search, what each outcome adds to the demand's least amounts."""
    entries = demand.requests or [DeviceRequest(profile, count) for profile, count in demand.devices.items()]
    ways = []
    for entry in entries:
        if entry.profile is None:
            pairs = offers_in(index).alternatives(entry)
            ways.append([way for pair in pairs for way in _ways_for(usage, demand, entry, *pair)])
        elif entry.profile in usage.supply.ambiguous or len(usage.supply.near_nics(demand.locality)) > 1:
            least = _plus_times(usage.least_for(entry.profile), usage.least_nic_for(demand, entry.profile))
            each = [_plus_times(way, least, -1) for way in _ways_for(usage, demand, entry, entry.profile, 1)]
            ways += [each] * entry.count
    if demand.locality is not None and demand.locality.pinned:
        ways.append(_idle_threads(index, demand, demand.locality))
    return [some for some in ways if some]


def _idle_threads(index: HostIndex, demand: Demand, locality: Locality) -> list[ByKey]:
    """A pinned claim is charged for the whole of its last core."""
    nodes = sizes_of_nodes(index, locality.page_mb)
    widths = set(nodes["width"][nodes["threads"] > 0].tolist())
    idle = {-size_asked(demand).vcpus % width for width in widths}
    return [resource_amounts([(DEDICATED_CPU, threads)]) for threads in sorted(idle)]


def _ways_for(usage: Usage, demand: Demand, entry: DeviceRequest, profile: str, count: int) -> list[ByKey]:
    shares = usage.supply.offers.get(profile, ())
    ways = [share.amounts for share in shares if not entry.models or is_among(share.model, entry.models)]
    if (nics := usage.supply.near_nics(demand.locality)) and usage.supply.takes_a_nic(profile):
        ways = [_plus_times(way, nic.amounts) for way in ways for nic in nics]
    # Several devices may be of different models, so only what all of those have in common is certain.
    return ways if count == 1 or not ways else [_plus_times({}, smallest(ways), count)]


def _overrun_of_every_choice(
    index: HostIndex, usage: Usage, requests: Sequence[ClaimRequest], removed: Sequence[Charge]
) -> Overrun | None:
    """That of the first choice, if all have one. Sums that were reached before are not followed again."""
    ways = {demand: ways_to_count(index, usage, demand) for demand in {each.demand for each in requests}}
    choices: list[_Choice] = []
    start: dict[_Payer, ByKey] = {}
    for request in requests:
        payer = request.claim.project, not request.claim.preemptible
        choices += [(payer, some) for some in ways[request.demand]]
        start[payer] = _plus_times(start.get(payer, {}), usage.least_amounts(request.demand))
    if not choices:
        return None
    held = [charge.amounts for charge in removed]
    first = None
    seen = set[object]()
    waiting = [(0, start)]
    while waiting:
        made, sums = waiting.pop()
        state = made, frozenset((payer, *pair) for payer, amounts in sums.items() for pair in amounts.items())
        if state in seen:
            continue
        seen.add(state)
        if len(seen) > _SUMS_TRIED + len(choices):
            raise _TooManySums
        index.deadline.check()
        added = [Charge(*payer, largest([amounts, *held])) for payer, amounts in sums.items()]
        if overrun := usage.overrun(added, removed):
            first = first or overrun
        elif made == len(choices):
            return None
        else:
            payer, some = choices[made]
            waiting += [(made + 1, sums | {payer: _plus_times(sums[payer], way)}) for way in reversed(some)]
    return first


def _plus_times(base: ByKey, amounts: ByKey, times: int = 1) -> ByKey:
    total = dict(base)
    add_to(total, amounts, times)
    return total


def _hint(usage: Usage, overrun: Overrun, added: Sequence[Charge], removed: Sequence[Charge]) -> str:
    """It says what the quota would allow. It names no project, as some callers may not know of that one."""
    key = overrun.key
    left = max(overrun.limit - overrun.used, 0)
    if overrun.project is None:
        borrowing = [charge._replace(is_firm=False) for charge in added]
        if not removed and usage.of(None).idle_below.get(key) and usage.overrun(borrowing) is None:
            return "Make it preemptible, and it may borrow what is guaranteed to others while that is idle."
        return f"Release firm claims that hold {shown(overrun.asked - left)} {key}, or lower a guarantee."
    freeing = (
        f"release {shown(overrun.used + overrun.asked - overrun.limit)} {key}, or have the limit raised."
    )
    if len(added) > 1 and (fitting := _leading_within(usage, added, removed)) < len(added) and fitting:
        return f"The quota allows the first {fitting}. For them all, {freeing}"
    is_divisible = largest(charge.amounts for charge in added).get(key, 0) % UNIT or left >= UNIT
    if left and is_divisible:
        return f"Ask for at most {shown(left)} more {key}, {freeing}"
    return freeing[0].upper() + freeing[1:]


def _leading_within(usage: Usage, added: Sequence[Charge], removed: Sequence[Charge]) -> int:
    return bisect_left(range(1, len(added) + 1), True, key=lambda n: bool(usage.overrun(added[:n], removed)))
