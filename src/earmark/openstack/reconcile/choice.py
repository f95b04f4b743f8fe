"""Which providers a server draws on. There is an answer only where the facts leave exactly one.

Free capacity is never used to rule a provider out: the server is running, whatever Placement says,
and the allocations of its neighbours may be just as wrong.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from earmark.core.model import ANYTHING, Allocations, Demand, Provider
from earmark.errors import SearchLimit
from earmark.openstack.reconcile.amounts import Line, amount_in, beyond, common, lines, spread, summed, union
from earmark.openstack.reconcile.findings import Doubt, ask_for_evidence
from earmark.openstack.reconcile.host_fits import Fixed, HostFit, host_fits
from earmark.openstack.reconcile.server_demand import PORT_CLASS_PREFIX, ServerDemand, port_part

# More fits than this are not compared: the answer is then in doubt.
_MOST_FITS = 512


class HostFacts(NamedTuple):
    """`held` is what Placement shows within `reach`. `seen` is what the host shows to be attached."""

    host: str
    root: str
    reach: Sequence[Provider]
    held: Allocations
    seen: Allocations
    preferred: frozenset[str]


def choose(wanted: ServerDemand, facts: HostFacts) -> HostFit:
    """The right allocation, and the provider of each unbound port's parts. Raises Doubt."""
    bound = summed(
        (wanted.pins[p.name], r, n)
        for p in wanted.demand.parts
        if p.name in wanted.pins
        for r, n in p.resources
    )
    floor = union(bound, facts.seen)
    proven, trusted = _settled(wanted.demand, facts, floor)
    plain = trusted == proven or not _is_choosy(wanted.demand)
    if plain and not wanted.unbound and trusted.keys() == wanted.demand.resources.keys():
        return HostFit(summed((p, r, n) for r, amounts in trusted.items() for p, n in amounts.items()), {})

    found = _search(wanted, facts, trusted, floor)
    if not found and trusted != proven and (others := _search(wanted, facts, proven, floor)):
        # Traits are edited, and lost when Nova recreates a provider, so they never overrule what is held.
        found = [fit for fit in others if _vouched(fit, facts)]
        if not found:
            why = "It holds providers that do not meet its traits or group policy, and others would."
            raise Doubt("device", why, ask_for_evidence(facts.host))
    found = found or _search(_relaxed(wanted), facts, trusted, floor)
    if not found:
        why = f"The providers of {facts.host} cannot hold what it asks for."
        raise Doubt("allocation", why, "Check their inventories and traits.")
    fit = _only(wanted, facts, found)
    _check_leaving(facts, fit, wanted.demand.resources.keys() - proven.keys())
    return fit


def _search(wanted: ServerDemand, facts: HostFacts, fixed: Fixed, floor: Allocations) -> list[HostFit]:
    """The fits that hold at least `floor`."""
    every = host_fits(
        facts.root, facts.reach, wanted.demand, wanted.pins, fixed, every_mapping=bool(wanted.unbound)
    )
    try:
        found = list(islice(every, _MOST_FITS + 1))
    except SearchLimit:
        why = "The search for its providers reached its limit of steps."
        raise Doubt("device", why, ask_for_evidence(facts.host)) from None
    if len(found) > _MOST_FITS:
        raise _ambiguity(wanted, facts, found)
    return [fit for fit in found if not beyond(floor, fit.allocations)]


def _settled(demand: Demand, facts: HostFacts, floor: Allocations) -> tuple[Fixed, Fixed]:
    """The classes whose place is proven; and those together with the ones that are held in full."""
    proven: Fixed = {}
    trusted: Fixed = {}
    for resource, total in demand.resources.items():
        offering = [provider.uuid for provider in facts.reach if resource in provider.inventories]
        least = spread(floor, resource)
        held = spread(facts.held, resource)
        if not offering or not least.keys() <= set(offering):
            why = f"{facts.host} has no inventory of {resource} where it is needed."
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


def _relaxed(wanted: ServerDemand) -> ServerDemand:
    """Without the flavor's traits, which its host may have lost since. A port keeps those of its network."""
    ports = {port_part(port, part.name) for port in wanted.unbound for part in port.parts}
    parts = (part if part.name in ports else replace(part, traits=ANYTHING) for part in wanted.demand.parts)
    return ServerDemand(
        replace(wanted.demand, parts=tuple(parts), isolate=False), wanted.pins, wanted.unbound
    )


def _only(wanted: ServerDemand, facts: HostFacts, found: list[HostFit]) -> HostFit:
    """A fit loses to one that keeps all the same allocations, and more. Sheer amount proves nothing."""
    asked = [port_part(port, part.name) for port in wanted.unbound for part in port.parts]
    narrowed = [HostFit(fit.allocations, {name: fit.providers[name] for name in asked}) for fit in found]
    by_kept: dict[frozenset[Line], list[HostFit]] = {}
    for fit in narrowed:
        by_kept.setdefault(frozenset(lines(common(fit.allocations, facts.held))), []).append(fit)
    standing = [
        fit
        for kept, alike in by_kept.items()
        if all(other == kept or beyond(summed(kept), summed(other)) for other in by_kept)
        for fit in alike
    ]
    top = max(_vouched(fit, facts) for fit in standing)
    best = [fit for fit in standing if _vouched(fit, facts) == top]
    if any(fit != best[0] for fit in best):
        raise _ambiguity(wanted, facts, best)
    return best[0]


def _check_leaving(facts: HostFacts, fit: HostFit, unproven: set[str]) -> None:
    """Traits and group policy alone never take a server off a provider. A port must follow its network."""
    named = {provider.uuid for provider in facts.reach if facts.preferred & {provider.uuid, provider.name}}
    for resource in sorted(r for r in unproven if not r.startswith(PORT_CLASS_PREFIX)):
        chosen = spread(fit.allocations, resource).keys()
        left = spread(facts.held, resource).keys() - chosen
        if left and named.isdisjoint(chosen):
            names = ", ".join(sorted(provider.name for provider in facts.reach if provider.uuid in left))
            why = f"It holds {resource} on {names}, which its flavor seems to rule out, and may use it there."
            raise _doubt_about([resource], why, facts)


def _vouched(fit: HostFit, facts: HostFacts) -> int:
    return sum(p.uuid in fit.allocations for p in facts.reach if facts.preferred & {p.uuid, p.name})


def _ambiguity(wanted: ServerDemand, facts: HostFacts, found: list[HostFit]) -> Doubt:
    every = {(p, r) for fit in found for p, r, _ in lines(fit.allocations)}
    open_ = {(p, r) for p, r in every if len({amount_in(fit.allocations, p, r) for fit in found}) > 1}
    if not open_:
        ports = ", ".join(port.uuid for port in wanted.unbound)
        why = f"Its ports {ports} could each be on more than one of the providers that it holds."
        return Doubt("allocation", why, "Set binding:profile.allocation of each port by hand.")
    classes = sorted({resource for _, resource in open_})
    names = sorted(provider.name for provider in facts.reach if any(provider.uuid == p for p, _ in open_))
    listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    why = f"Its {' and '.join(classes)} could be on any of {listed}."
    return _doubt_about(classes, why, facts)


def _doubt_about(classes: list[str], why: str, facts: HostFacts) -> Doubt:
    if all(resource == "DISK_GB" or resource.startswith(PORT_CLASS_PREFIX) for resource in classes):
        return Doubt("allocation", why, "Name the provider in use with --provider.")
    return Doubt("device", why, ask_for_evidence(facts.host))
