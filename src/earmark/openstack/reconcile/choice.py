"""Which providers a server draws on. There is an answer only where the facts leave exactly one.

Free capacity is never used to rule a provider out: the server is running, whatever the books say,
and the books of its neighbours may be just as wrong.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from earmark.core.model import ANYTHING, Allocations, Demand, Provider
from earmark.errors import SearchLimit
from earmark.openstack.reconcile.amounts import Line, amount_in, beyond, common, lines, spread, summed, union
from earmark.openstack.reconcile.findings import Doubt, ask_for_evidence
from earmark.openstack.reconcile.host_fits import Fixed, HostFit, ways
from earmark.openstack.reconcile.server_demand import PORT_CLASS_PREFIX, ServerDemand, port_part

# More ways than this are not compared: the answer is then in doubt.
_MOST_WAYS = 512


class Scene(NamedTuple):
    """`held` is what the books show within `reach`. `seen` is what the host shows to be attached."""

    host: str
    root: str
    reach: Sequence[Provider]
    held: Allocations
    seen: Allocations
    preferred: frozenset[str]


def choose(need: ServerDemand, scene: Scene) -> HostFit:
    """The right allocation, and the provider of each unbound port's parts. Raises Doubt."""
    bound = summed(
        (need.pins[p.name], r, n) for p in need.demand.parts if p.name in need.pins for r, n in p.resources
    )
    floor = union(bound, scene.seen)
    proven, trusted = _settled(need.demand, scene, floor)
    plain = trusted == proven or not _is_choosy(need.demand)
    if plain and not need.unbound and trusted.keys() == need.demand.resources.keys():
        return HostFit(summed((p, r, n) for r, amounts in trusted.items() for p, n in amounts.items()), {})

    found = _search(need, scene, trusted, floor)
    if not found and trusted != proven and (others := _search(need, scene, proven, floor)):
        # Traits are edited, and lost when Nova recreates a provider, so they never overrule the books.
        found = [way for way in others if _vouched(way, scene)]
        if not found:
            why = "It holds providers that do not meet its traits or group policy, and others would."
            raise Doubt("device", why, ask_for_evidence(scene.host))
    found = found or _search(_relaxed(need), scene, trusted, floor)
    if not found:
        why = f"The providers of {scene.host} cannot hold what it asks for."
        raise Doubt("allocation", why, "Check their inventories and traits.")
    way = _only(need, scene, found)
    _check_leaving(scene, way, need.demand.resources.keys() - proven.keys())
    return way


def _search(need: ServerDemand, scene: Scene, fixed: Fixed, floor: Allocations) -> list[HostFit]:
    """The ways that hold at least `floor`."""
    every = ways(scene.root, scene.reach, need.demand, need.pins, fixed, every_mapping=bool(need.unbound))
    try:
        found = list(islice(every, _MOST_WAYS + 1))
    except SearchLimit:
        why = "The search for its providers reached its limit of steps."
        raise Doubt("device", why, ask_for_evidence(scene.host)) from None
    if len(found) > _MOST_WAYS:
        raise _ambiguity(need, scene, found)
    return [way for way in found if not beyond(floor, way.allocations)]


def _settled(demand: Demand, scene: Scene, floor: Allocations) -> tuple[Fixed, Fixed]:
    """The classes whose place is proven; and those together with the ones that the books have in full."""
    proven: Fixed = {}
    trusted: Fixed = {}
    for resource, total in demand.resources.items():
        offering = [provider.uuid for provider in scene.reach if resource in provider.inventories]
        least = spread(floor, resource)
        held = spread(scene.held, resource)
        if not offering or not least.keys() <= set(offering):
            why = f"{scene.host} has no inventory of {resource} where it is needed."
            raise Doubt("allocation", why, "Check that its compute service and agents are running.")
        if sum(least.values()) > total:
            why = f"It has more {resource} attached or bound than it asks for."
            raise Doubt("device", why, "Check the domain, and set the allocation by hand.")
        if sum(least.values()) == total:
            proven[resource] = least
        elif len(offering) == 1:
            proven[resource] = {offering[0]: total}
        elif sum(held.values()) == total and all(held.get(p, 0) >= n for p, n in least.items()):
            trusted[resource] = held
    return proven, proven | trusted


def _is_choosy(demand: Demand) -> bool:
    return any(part.name or part.traits for part in demand.parts)


def _relaxed(need: ServerDemand) -> ServerDemand:
    """Without the flavor's traits, which its host may have lost since. A port keeps those of its network."""
    ports = {port_part(port, part.name) for port in need.unbound for part in port.parts}
    parts = (part if part.name in ports else replace(part, traits=ANYTHING) for part in need.demand.parts)
    return ServerDemand(replace(need.demand, parts=tuple(parts), isolate=False), need.pins, need.unbound)


def _only(need: ServerDemand, scene: Scene, found: list[HostFit]) -> HostFit:
    """A way loses to one that keeps all that it keeps of the books, and more. Sheer amount proves nothing."""
    asked = [port_part(port, part.name) for port in need.unbound for part in port.parts]
    narrowed = [HostFit(way.allocations, {name: way.providers[name] for name in asked}) for way in found]
    by_kept: dict[frozenset[Line], list[HostFit]] = {}
    for way in narrowed:
        by_kept.setdefault(frozenset(lines(common(way.allocations, scene.held))), []).append(way)
    standing = [
        way
        for kept, alike in by_kept.items()
        if all(other == kept or beyond(summed(kept), summed(other)) for other in by_kept)
        for way in alike
    ]
    top = max(_vouched(way, scene) for way in standing)
    best = [way for way in standing if _vouched(way, scene) == top]
    if any(way != best[0] for way in best):
        raise _ambiguity(need, scene, best)
    return best[0]


def _check_leaving(scene: Scene, way: HostFit, unproven: set[str]) -> None:
    """Traits and group policy alone never take a server off a provider. A port must follow its network."""
    named = {provider.uuid for provider in scene.reach if scene.preferred & {provider.uuid, provider.name}}
    for resource in sorted(r for r in unproven if not r.startswith(PORT_CLASS_PREFIX)):
        chosen = spread(way.allocations, resource).keys()
        left = spread(scene.held, resource).keys() - chosen
        if left and named.isdisjoint(chosen):
            names = ", ".join(sorted(provider.name for provider in scene.reach if provider.uuid in left))
            why = f"It holds {resource} on {names}, which its flavor seems to rule out, and may use it there."
            raise _doubt_about([resource], why, scene)


def _vouched(way: HostFit, scene: Scene) -> int:
    return sum(p.uuid in way.allocations for p in scene.reach if scene.preferred & {p.uuid, p.name})


def _ambiguity(need: ServerDemand, scene: Scene, found: list[HostFit]) -> Doubt:
    every = {(p, r) for way in found for p, r, _ in lines(way.allocations)}
    open_ = {(p, r) for p, r in every if len({amount_in(way.allocations, p, r) for way in found}) > 1}
    if not open_:
        ports = ", ".join(port.uuid for port in need.unbound)
        why = f"Its ports {ports} could each be on more than one of the providers that it holds."
        return Doubt("allocation", why, "Set binding:profile.allocation of each port by hand.")
    classes = sorted({resource for _, resource in open_})
    names = sorted(provider.name for provider in scene.reach if any(provider.uuid == p for p, _ in open_))
    listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    why = f"Its {' and '.join(classes)} could be on any of {listed}."
    return _doubt_about(classes, why, scene)


def _doubt_about(classes: list[str], why: str, scene: Scene) -> Doubt:
    if all(resource == "DISK_GB" or resource.startswith(PORT_CLASS_PREFIX) for resource in classes):
        return Doubt("allocation", why, "Name the provider in use with --provider.")
    return Doubt("device", why, ask_for_evidence(scene.host))
