"""All that one server asks for: its flavor, its image, its ports and its device profiles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from earmark.core.model import Demand, Part, Provider
from earmark.openstack.reconcile.cloud import Accelerator, Cloud, Flavor, Port, Server
from earmark.openstack.reconcile.findings import Doubt
from earmark.openstack.reconcile.flavors import flavor_demand, part_from_specs

# Nova alone allocates these, and always from the flavor.
CORE_CLASSES = frozenset({"VCPU", "PCPU", "MEMORY_MB", "DISK_GB"})
PORT_CLASS_PREFIX = "NET_"
_PINNED = (("hw_cpu_policy", "dedicated"),)
_ENCRYPTED = (("hw_mem_encryption", "true"),)


@dataclass
class ServerDemand:
    """`pins` gives the provider of each part that Cyborg or Neutron has bound, and `unbound` the other ports.

    `exact` holds the classes that nothing else can have added to: only those may ever be lowered.
    `blind` is set where a fact is lacking: what is held may then be passed, but never changed.
    """

    demand: Demand
    pins: dict[str, str] = field(default_factory=dict)
    unbound: list[Port] = field(default_factory=list)
    exact: frozenset[str] = CORE_CLASSES
    blind: Doubt | None = None

    def add(self, part: Part, provider: str | None) -> None:
        self.demand = replace(self.demand, parts=(*self.demand.parts, part))
        if provider is not None:
            self.pins[part.name] = provider


def port_part(port: Port, group: str) -> str:
    return f"port:{port.uuid}:{group}"


def demand_of_server(
    cloud: Cloud, server: Server, flavor: Flavor, reach: Sequence[Provider], held: dict[str, int]
) -> ServerDemand:
    """`held` is the total of each class that the server holds now, on any host."""
    wanted = _likeliest_reading(server, flavor, {name for p in reach for name in p.inventories}, held)
    here = {provider.uuid for provider in reach}
    ports = (cloud.ports or {}).get(server.uuid, [])
    specs = dict(flavor.specs)
    profiles = [specs.get("accel:device_profile"), *(port.device_profile for port in ports)]
    if any(profiles):
        _add_accelerators(wanted, cloud, server, Counter(filter(None, profiles)), here)
    # PCI devices are allocated by the compute service, from aliases that no API shows.
    if "pci_passthrough:alias" not in specs and not (cloud.skip_ports and any(profiles)):
        wanted.exact = CORE_CLASSES.union(
            r for r in wanted.demand.resources if not r.startswith(PORT_CLASS_PREFIX)
        )
    for port in ports:
        _add_port(wanted, port, here)
    if not cloud.skip_ports and (
        cloud.ports is None or (server.networked and server.uuid not in cloud.ports)
    ):
        needs = "Run again with a token that Neutron shows every port to, or with --skip-port-allocations."
        wanted.blind = Doubt("ports", "Its ports could not be read.", needs)
    return wanted


def _likeliest_reading(
    server: Server, flavor: Flavor, offered: set[str], held: dict[str, int]
) -> ServerDemand:
    """Where the image or the root disk is not known for sure, what is held decides among the readings."""
    likely: dict[Demand, bool] = {}
    for properties, is_likely in _images(server, offered):
        for on_volume in (False, True) if server.on_volume is None else (server.on_volume,):
            demand = flavor_demand(flavor, properties, on_volume, "PCPU" in offered)
            likely[demand] = likely.get(demand, False) or is_likely
    if len(likely) == 1:
        return ServerDemand(next(iter(likely)))
    matching = [demand for demand in likely if _is_held(demand, held)]
    scores = {
        demand: (is_likely, demand in matching, sum(held.get(r) == n for r, n in demand.resources.items()))
        for demand, is_likely in likely.items()
    }
    best = [demand for demand, score in scores.items() if score == max(scores.values())]
    if matching and best[0] not in matching:
        why = "Its image or root volume now asks for something else, and may have been edited since the boot."
        return ServerDemand(
            best[0], blind=Doubt("allocation", why, "Check the domain, and set the allocation by hand.")
        )
    if any(demand.resources != best[0].resources for demand in best):
        why = "Its allocation depends on the properties of its image or root volume, which could not be read."
        needs = "Run again when Glance and Cinder show them, or set the allocation by hand."
        return ServerDemand(best[0], blind=Doubt("allocation", why, needs))
    return ServerDemand(best[0])


def _is_held(demand: Demand, held: dict[str, int]) -> bool:
    asked = demand.resources
    return all(asked.get(name) == held.get(name) for name in (*CORE_CLASSES, "MEM_ENCRYPTION_CONTEXT"))


def _images(server: Server, offered: set[str]) -> Iterator[tuple[tuple[tuple[str, str], ...], bool]]:
    """The properties that the image may have had at boot, and whether each is likely."""
    if server.image is not None:
        yield server.image.properties, True
        if server.image.original:
            return
    for pinning in ((), _PINNED):
        for encryption in ((), _ENCRYPTED) if "MEM_ENCRYPTION_CONTEXT" in offered else ((),):
            yield pinning + encryption, server.image is None


def _add_port(wanted: ServerDemand, port: Port, here: set[str]) -> None:
    bound = (
        port.binding if isinstance(port.binding, dict) else {part.name: port.binding for part in port.parts}
    )
    # A binding to another host's provider is left over from a move, and proves nothing.
    pins = {part.name: bound.get(part.name) for part in port.parts if bound.get(part.name) in here}
    for part in port.parts:
        wanted.add(replace(part, name=port_part(port, part.name)), pins.get(part.name))
    if len(pins) < len(port.parts):
        wanted.unbound.append(port)
    names = {part.name for part in port.parts}
    if len(together := tuple(port_part(port, name) for name in port.same_subtree if name in names)) > 1:
        wanted.demand = replace(wanted.demand, same_subtree=(*wanted.demand.same_subtree, together))


def _add_accelerators(
    wanted: ServerDemand, cloud: Cloud, server: Server, profiles: Counter[str], here: set[str]
) -> None:
    bound = (cloud.accelerators or {}).get(server.uuid, [])
    for profile, uses in profiles.items():
        if cloud.accelerators is None or profile not in cloud.device_profiles:
            why = f"Its device profile {profile!r} could not be read."
            wanted.blind = Doubt("device", why, "Run again when Cyborg shows it.")
            continue
        for number, specs in enumerate(cloud.device_profiles[profile]):
            group = part_from_specs(f"device:{profile}:{number}", specs)
            if not group.resources:
                continue
            providers = _bound_providers(
                [a for a in bound if (a.profile, a.group) == (profile, number)], uses
            )
            if not here.issuperset(providers):
                why = f"Cyborg has bound its device profile {profile!r} to a device of another host."
                wanted.blind = Doubt("device", why, "Bind it again in Cyborg, as a cold migration does.")
                providers = []
            for use in range(uses):
                wanted.add(replace(group, name=f"{group.name}:{use}"), providers[use] if providers else None)


def _bound_providers(requests: list[Accelerator], uses: int) -> list[str]:
    """A provider for each use of one group. A group of several devices has a request for each of them."""
    providers = sorted(request.provider for request in requests)
    if uses == 1:
        providers = sorted(set(providers))
    return providers if len(providers) == uses else []
