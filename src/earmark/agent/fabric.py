"""Which cards are linked: an NVSwitch board's partitions from Fabric Manager, and bridges from NVML."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from earmark.agent.drivers import Context, DeviceError
from earmark.agent.drivers.pci import driver_of, is_gpu
from earmark.agent.fabric_manager import FabricError, Partition
from earmark.agent.sysfs import PCI
from earmark.core.model.linking import linked
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.core.wire.hosts import CardSpec, FabricSpec

_NVIDIA = "10de:"
_BRIDGE_CLASS = "0x0680"


class KnownLinks(msgspec.Struct):
    """What was read while it could be, by address. NVML cannot see a card that is on vfio-pci.

    `pci_ids` tells when another kind of card has come into a slot. `peers` has only cards that once had any.
    `partitions` are Fabric Manager's, as it last listed them.
    """

    pci_ids: dict[str, str] = {}
    modules: dict[str, int] = {}
    peers: dict[str, list[str]] = {}
    partitions: list[Partition] = []


class Board(NamedTuple):
    """`cards` has the addresses of each partition whose GPUs are all known. `unplaced` are the other GPUs.

    With a `fault`, Fabric Manager did not answer, and the partitions are those that it last listed.
    """

    partitions: list[Partition]
    cards: dict[int, frozenset[str]]
    unplaced: frozenset[str]
    fault: FabricError | None

    def obstacle(self, address: str) -> str | None:
        """Why no VM can be given this card with its links, if none can."""
        if self.fault is not None and (
            address in self.unplaced or any(address in c for c in self.cards.values())
        ):
            return str(self.fault)
        if address in self.unplaced:
            return (
                "its NVSwitch module id is not known. Let the agent see it on the nvidia driver once, "
                "or give its card rule a `module`"
            )
        return None


def read_board(context: Context, known: KnownLinks) -> Board:
    """`known` gains what can be read now."""
    gpus = [address for address in _nvidias(context) if is_gpu(context.sysfs, address)]
    _learn(context, known, gpus)
    fault = None
    if context.fabric_manager is None:
        known.partitions = []
    elif gpus:
        try:
            known.partitions = context.fabric_manager.partitions()
        except FabricError as error:
            fault = error if known.partitions or _expects_partitions(context) else None
    addresses = _addresses(context, known, gpus)
    cards = {
        partition.id: frozenset(addresses[member.module] for member in partition.members)
        for partition in known.partitions
        if partition.members and all(member.module in addresses for member in partition.members)
    }
    is_unsure = len(cards) < len(known.partitions) or (fault is not None and not known.partitions)
    unplaced = frozenset(gpus) - set(addresses.values()) if known.partitions else frozenset(gpus)
    return Board(known.partitions, cards, unplaced if is_unsure else frozenset(), fault)


def fabric_spec(board: Board, known: KnownLinks, cards: Collection[CardSpec]) -> FabricSpec | None:
    """None where nothing is known, so that the server keeps what an operator declared."""
    offered = {card.address for card in cards}
    if board.partitions:
        sets = {str(number): sorted(some) for number, some in board.cards.items() if some <= offered}
        return FabricSpec(strict=True, sets=sets) if sets else None
    if not known.peers:
        return None
    ties = [
        {address, *peers} & offered for address, peers in sorted(known.peers.items()) if address in offered
    ]
    bridges = (sorted(set().union(*(ties[at] for at in some))) for some in linked(ties))
    return FabricSpec(sets={f"bridge-{some[0]}": some for some in bridges if len(some) > 1})


def _nvidias(context: Context) -> Iterator[str]:
    for address in context.sysfs.entries(PCI):
        is_nvidias = (context.pci_id(address) or "").startswith(_NVIDIA)
        if is_nvidias and not context.sysfs.link(f"{PCI}/{address}/physfn"):
            yield address


def _expects_partitions(context: Context) -> bool:
    """fmpm may be installed on every host of a fleet, whether or not it has switches."""
    classes = (context.sysfs.get(f"{PCI}/{address}/class") or "" for address in _nvidias(context))
    return bool(context.settings.fmpm) or any(kind.startswith(_BRIDGE_CLASS) for kind in classes)


def _learn(context: Context, known: KnownLinks, gpus: list[str]) -> None:
    for address in gpus:
        pci_id = context.pci_id(address) or ""
        if known.pci_ids.get(address, pci_id) != pci_id:
            known.modules.pop(address, None)
            known.peers.pop(address, None)
        try:
            wiring = context.gpus.wiring(address) if driver_of(context.sysfs, address) == "nvidia" else None
        except DeviceError as error:
            context.warn(f"The links of card {address} cannot be read: {error}.")
            continue
        if wiring is None:
            continue
        known.pci_ids[address] = pci_id
        if wiring.module is not None:
            known.modules[address] = wiring.module
        if wiring.peers or address in known.peers:
            known.peers[address] = list(wiring.peers)


def _addresses(context: Context, known: KnownLinks, gpus: list[str]) -> dict[int, str]:
    """The address of each module. An operator's word beats Fabric Manager's, and that beats NVML's.

    A module id cannot be guessed from an address, so one that two cards claim belongs to neither.
    """
    members = {member for partition in known.partitions for member in partition.members}
    ruled = {address: context.settings.rule_for(address, context.pci_id(address)).module for address in gpus}
    sources = (
        known.modules,
        {as_sysfs_spells(member.bus): member.module for member in members if member.bus},
        {address: module for address, module in ruled.items() if module is not None},
    )
    addresses: dict[int, str] = {}
    for source in sources:
        present = {address: module for address, module in source.items() if address in gpus}
        modules = list(present.values())
        addresses = {m: address for m, address in addresses.items() if address not in present}
        addresses |= {module: address for address, module in present.items() if modules.count(module) == 1}
    listed = {member.module for member in members}
    return {module: address for module, address in addresses.items() if module in listed}
