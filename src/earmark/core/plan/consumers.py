"""What a Placement consumer needs, as far as its allocations tell. Only Nova knows its flavor."""

from msgspec.structs import replace

from earmark.core.actions.demands import amounts_of
from earmark.core.cards.bound import bindings_of
from earmark.core.model import Claim, Demand, Filter, Fleet, Holding, Host, Part

NOVA_NOT_ASKED = (
    "The names, flavors, zones and states of Nova's servers are not known, so each keeps to hosts "
    "with its own host's aggregates and custom traits. To ask Nova, add --nova or use the routes in /v1/nova."
)
_ARCHITECTURE = "HW_ARCH_"
_CUSTOM = "CUSTOM_"
_MIGRATION = "MIGRATION"


def is_migrating(fleet: Fleet, claim: Claim) -> bool:
    return bool(claim.stands_for) or claim.consumer_type == _MIGRATION or len(fleet.hosts_of(claim)) != 1


def with_demand(fleet: Fleet, claim: Claim, host: Host, *, knows_flavor: bool = False) -> Claim:
    """The consumer in the form of a claim that can move.

    It keeps its architecture, and the custom traits of its children, which tell networks and GPU types apart.
    Unless the caller `knows_flavor`, it may need its host's custom traits and aggregates too.
    """
    loose: dict[str, int] = {}
    parts: list[Part] = []
    for uuid, amounts in claim.holding.allocations.items():
        provider = fleet.providers[uuid]
        if provider.parent is None or provider.root != host.uuid:
            loose |= {resource: loose.get(resource, 0) + n for resource, n in amounts.items()}
        else:
            custom = tuple((trait,) for trait in provider.traits if trait.startswith(_CUSTOM))
            parts.append(Part(str(len(parts) + 1), amounts_of(amounts), traits=Filter(custom)))
    aggregates = Filter((host.root.aggregates,) if host.root.aggregates and not knows_flavor else ())
    prefixes = (_ARCHITECTURE,) if knows_flavor else (_ARCHITECTURE, _CUSTOM)
    traits = Filter(tuple((trait,) for trait in host.root.traits if trait.startswith(prefixes)))
    demand = Demand((Part("", amounts_of(loose), aggregates=aggregates), *parts), traits)
    return replace(claim, demand=demand, holding=Holding(host.uuid, claim.holding.allocations))


def bound_profiles(fleet: Fleet, claim: Claim, host: Host) -> set[str]:
    """The profiles that the consumer's allocations stand for, on a host whose cards were declared."""
    held = {(fleet.providers[uuid].name, c) for uuid, some in claim.holding.allocations.items() for c in some}
    return {b.profile for b in bindings_of(host.bound) if (b.provider, b.resource) in held}
