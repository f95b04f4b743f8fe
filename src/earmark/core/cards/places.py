"""Where each card of a host sits: on which NUMA node, and below which PCIe switch."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from earmark.core.cards.geometry import CardState
from earmark.core.model import Device, Host
from earmark.core.model.topology import Distance, Topology


class Place(NamedTuple):
    node: int | None = None
    switch: str | None = None
    is_nic: bool = False

    def area(self, distance: Distance) -> Hashable:
        """Equal for cards that are within this distance of each other. None for one that is near nothing."""
        return self.switch if distance == "switch" or self.node is None else self.node

    def distance_to(self, other: "Place") -> Distance | None:
        if self.switch is not None and self.switch == other.switch:
            return "switch"
        return "node" if self.node is not None and self.node == other.node else None


class Pair(NamedTuple):
    gpu: Device
    nic: Device | None
    distance: Distance | None


_FLAT = Topology()


def places_of(host: Host) -> tuple[Place, ...]:
    """The place of each of `host.cards`."""
    return _in_order(host.record.topology or _FLAT, tuple([card.address for card in host.cards]))


def places_of_devices(host: Host, devices: Sequence[Device]) -> list[Place]:
    known, elsewhere = _by_address(host.record.topology or _FLAT)
    return [known.get(device.card, elsewhere) for device in devices]


@lru_cache(maxsize=1024)
def _in_order(topology: Topology, addresses: tuple[str, ...]) -> tuple[Place, ...]:
    known, elsewhere = _by_address(topology)
    return tuple(known.get(address, elsewhere) for address in addresses)


@lru_cache(maxsize=1024)
def _by_address(topology: Topology) -> tuple[dict[str, Place], Place]:
    """The places of the cards that it names, and that of all others."""
    nodes = {address: node.id for node in topology.nodes for address in node.cards}
    switches = {address: name for name, below in topology.switches for address in below}
    of_switch = {name: nodes[address] for address, name in switches.items() if address in nodes}
    only = topology.nodes[0].id if len(topology.nodes) == 1 else None
    known = {}
    for address in (*nodes, *switches, *topology.nics):
        node = nodes.get(address, of_switch.get(switches.get(address, ""), only))
        known[address] = Place(node, switches.get(address), address in topology.nics)
    return known, Place(only)


def nic_profile_of(state: CardState) -> str:
    """A NIC is given whole or by its VFs, so it has one profile."""
    return next(iter(state.geometry.cuts), "")


def free_nics(states: Sequence[CardState], places: Sequence[Place], wanted: str | None) -> dict[int, int]:
    """By position, how many more devices each NIC can give. None wants any profile."""
    free = {}
    for at, place in enumerate(places):
        if place.is_nic:
            profile = nic_profile_of(states[at])
            if wanted in (None, profile) and (room := states[at].room(profile)):
                free[at] = room
    return free


def anchors_of(places: Sequence[Place]) -> Counter[int | None]:
    """The nodes that a VM with devices in these places belongs on: those of its GPUs, or else of its NICs."""
    return Counter(place.node for place in [p for p in places if not p.is_nic] or places)


def pairs_of(host: Host, devices: Sequence[Device]) -> Iterator[Pair]:
    """Each GPU of a claim that asked for near NICs. Those are its last devices, in the order of its GPUs."""
    placed = list(zip(devices, places_of_devices(host, devices), strict=True))
    gpus = [pair for pair in placed if not pair[1].is_nic]
    for (gpu, place), (nic, other) in zip(gpus, placed[len(placed) - len(gpus) :], strict=True):
        yield Pair(gpu, nic, place.distance_to(other)) if other.is_nic else Pair(gpu, None, None)
