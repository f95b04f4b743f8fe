"""The smallest change that would make a request fit. Each one is tried before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark import limits
from earmark.core.cards.states import available, card_states, geometries
from earmark.core.explain.obstacles import shortfall
from earmark.core.index import measures
from earmark.core.index.hosts import Floats, HostIndex, Mask, Rows
from earmark.core.model import Amounts, Demand, Filter, Host, Part
from earmark.core.model.request import ClaimRequest
from earmark.core.place.narrowing import Test, amount_tests, lent_classes
from earmark.core.place.placer import Placer
from earmark.errors import SearchLimit

_HOSTS_TRIED = 6
_STEPS = limits.SEARCH_STEPS // 40
# A smaller amount costs the share that is given up, which is at most 1. These are larger changes.
_COSTS = {"trait": 1.1, "forbidden_trait": 1.1, "label": 1.1, "group": 1.2, "closed": 1.3}
_NO_CARD = 0.5


class _Change(NamedTuple):
    words: str
    request: ClaimRequest


def hint(
    index: HostIndex, request: ClaimRequest, tests: list[Test], hosts: Mask, new_uuid: Callable[[], str]
) -> str:
    def works(changed: ClaimRequest, host: Host | None) -> bool:
        fleet = index.fleet
        mark = index.fleet.mark()
        if host is not None and host.closed is not None:
            fleet.put(replace(host.record, state="up"))
            if host.agent is not None:
                fleet.put(replace(host.agent, silent=False, reconciling=False))
        pinned = replace(changed, host=host.uuid if host else None)
        try:
            with suppress(SearchLimit):
                return Placer(index, new_uuid, _STEPS).place([pinned]) is not None
            return False
        finally:
            fleet.undo(mark)
            index.refresh()

    if request.host is not None and works(request, None):
        return "Leave out the host, and it fits on another."
    costs = _costs(index, request, tests, hosts)
    for _ in range(_HOSTS_TRIED):
        row = int(costs.argmin())
        if costs[row] == np.inf:
            break
        costs[row] = np.inf
        host = index.host(row)
        for words, relaxed in _proposals(index, request, tests, row):
            if (relaxed.demand.resources or relaxed.demand.devices) and words and works(relaxed, host):
                return f"{words[0].upper()}{words[1:]}, and it fits on {host.name}."
    return "No smaller request was found to fit. Add a host, or release a claim."


def _costs(index: HostIndex, request: ClaimRequest, tests: list[Test], hosts: Mask) -> Floats:
    """For each row, how large a change it needs. The part that depends on amounts is cached by shape."""
    demand = request.demand
    lent = lent_classes(index.fleet, request.demand)

    def shortfalls(changed: Sequence[int]) -> Floats:
        rows = np.array(changed, np.intp)
        costs = np.zeros(len(changed))
        for test in amount_tests(index, demand, lent, rows):
            costs += ~test.passed * _share_missing(index, demand, test, rows)
        return np.where(index.column(measures.is_owned_by, request.native)[rows], costs, np.inf)

    costs: Floats = index.vector(("shortfalls", demand, lent, request.native), shortfalls).copy()
    if (own := index.rows.get(request.credit.host or "")) is not None:
        costs[own] = 0
    if request.host is not None:
        costs = np.where(hosts, costs, np.inf)
    costs[[index.rows[root] for root in request.avoid]] = np.inf
    for test in tests:
        if test.cause in _COSTS and not test.passed.all():
            costs += ~test.passed * _COSTS[test.cause]
    return costs


def _share_missing(index: HostIndex, demand: Demand, test: Test, rows: Rows) -> Floats:
    subject = str(test.subject)
    if test.cause == "resource":
        return 1 - index.column(measures.free, subject)[rows] / demand.resources[subject]
    share = 1 - np.minimum(index.column(measures.slots_for, subject)[rows] / demand.devices[subject], 0.99)
    missing: Floats = share + _NO_CARD * (index.column(measures.offers, subject)[rows] == 0)
    return missing


def _proposals(index: HostIndex, request: ClaimRequest, tests: list[Test], row: int) -> Iterator[_Change]:
    """Mend each test that the host fails, and then each thing in turn that the tests cannot see."""
    host = index.host(row)
    steps = []
    for test in [test for test in tests if not test.passed[row]]:
        words, request = _mended(index, request, test, row)
        steps.append(words)
    yield _Change(" and ".join(steps), request)
    for words, demand in _looser(index, host, request.demand):
        yield _Change(" and ".join([*steps, words]), replace(request, demand=demand))


def _mended(index: HostIndex, request: ClaimRequest, test: Test, row: int) -> _Change:
    demand = request.demand
    subject = str(test.subject)
    host = index.host(row)
    if test.cause == "closed":
        return _Change(f"bring {host.name} back into service", request)
    if test.cause == "group":
        return _Change(f"override group {subject!r}", replace(request, waived=(*request.waived, subject)))
    if test.cause == "label":
        labels = tuple(pair for pair in demand.labels if pair[0] != subject)
        words = f"drop the label {subject}"
        demand = replace(demand, labels=labels)
    elif test.cause == "resource":
        amount = _allowed(host, subject, demand.resources[subject] - shortfall(index, request, test, row))
        words, demand = _less(demand, "resources", subject, amount)
    elif test.cause == "device":
        words, demand = _fewer_devices(index, host, demand, subject, shortfall(index, request, test, row))
    else:
        required = tuple(choice for choice in demand.traits.required if choice != test.subject)
        forbidden = tuple(trait for trait in demand.traits.forbidden if trait != test.subject)
        named = f"!{subject}" if test.cause == "forbidden_trait" else "|".join(test.subject)
        words = f"drop the trait {named}"
        demand = replace(demand, traits=Filter(required, forbidden))
    return _Change(words, replace(request, demand=demand))


def _fewer_devices(
    index: HostIndex, host: Host, demand: Demand, profile: str, missing: int
) -> tuple[str, Demand]:
    count = demand.devices[profile]
    if missing == count:
        cuts = [geometry.cuts for geometry in geometries(index.fleet, host) if profile in geometry.cuts]
        rooms = available(card_states(index.fleet, host))
        others = [
            (cut.size, name) for one in cuts for name, cut in one.items() if rooms.get(name, 0) >= count
        ]
        if others:
            # The largest that fits, in the same series if there is one.
            other = max(others, key=lambda pair: (pair[1][-1] == profile[-1], pair[0]))[1]
            parts = tuple(
                replace(part, devices=tuple((other if p == profile else p, n) for p, n in part.devices))
                for part in demand.parts
            )
            return f"ask for {other} in place of {profile}", replace(demand, parts=parts)
    return _less(demand, "devices", profile, count - missing)


def _less(demand: Demand, field: str, name: str, total: int) -> tuple[str, Demand]:
    """The demand with at most `total` of a class or a profile. The last parts give it up first."""
    words = f"ask for {total} {name}" if total > 0 else f"ask for no {name}"
    parts: list[Part] = []
    for part in demand.parts:
        amounts: list[tuple[str, int]] = []
        for key, amount in getattr(part, field):
            if key == name:
                amount = min(amount, total)
                total -= amount
            if amount > 0:
                amounts.append((key, amount))
        parts.append(replace(part, **{field: tuple(amounts)}))
    return words, replace(demand, parts=tuple(parts))


def _allowed(host: Host, resource: str, amount: int) -> int:
    """The amount, rounded down to the unit limits of a host that has one provider of it."""
    inventories = [p.inventories[resource] for p in host.providers if resource in p.inventories]
    if len(inventories) != 1:
        return amount
    amount = min(amount, inventories[0].max_unit)
    return amount - amount % inventories[0].step_size


def _looser(index: HostIndex, host: Host, demand: Demand) -> Iterator[tuple[str, Demand]]:
    for resource, amount in demand.resources.items():
        for inventory, provider in (
            (p.inventories[resource], p) for p in host.providers if resource in p.inventories
        ):
            most = min(index.fleet.free(provider, resource), inventory.max_unit, amount)
            if 0 < (most := most - most % inventory.step_size) < amount and most >= inventory.min_unit:
                yield _less(demand, "resources", resource, most)
            elif amount < inventory.min_unit and len(demand.parts) == 1:
                least = -(-inventory.min_unit // inventory.step_size) * inventory.step_size
                amounts = tuple((c, least if c == resource else n) for c, n in demand.parts[0].resources)
                yield (
                    f"ask for {least} {resource}",
                    replace(demand, parts=(replace(demand.parts[0], resources=amounts),)),
                )
    if demand.isolate:
        yield "drop isolate", replace(demand, isolate=False)
    if demand.same_subtree:
        yield "drop same_subtree", replace(demand, same_subtree=())
    for profile, count in demand.devices.items():
        yield _less(demand, "devices", profile, count - 1)
    totals: Amounts = tuple(demand.resources.items())
    plain = Demand((Part("", totals, tuple(demand.devices.items())),), demand.traits, demand.labels)
    if plain != demand:
        yield "ask for the same totals with no parts or aggregates", plain
