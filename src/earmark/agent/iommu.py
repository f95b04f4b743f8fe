"""Which PCI functions must go to a VM together, and which cannot go to one at all.

VFIO hands out an IOMMU group as a whole, and only while no driver of the host has a member of it. A card's
other functions, such as its audio, go with it even from a group of their own: they share its reset.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from earmark.agent.drivers import Context, FoundCard
from earmark.agent.drivers.pci import driver_of, is_gpu, is_on_vfio
from earmark.agent.sysfs import IOMMU_GROUPS, PCI, PCI_ADDRESS

_PCI_BRIDGE = "0x0604"
_CHIPSET_BRIDGES = ("0x0600", "0x0601")


@dataclass
class Isolation:
    """`groups` has the sets of several functions that go together, each with the offered one first.

    `withheld` says why a whole card or a VF is not offered, by its address.
    """

    groups: list[tuple[str, ...]] = field(default_factory=list)
    withheld: dict[str, str] = field(default_factory=dict)

    def offered_for(self, address: str) -> str:
        """The function whose claim gets this one."""
        return next((group[0] for group in self.groups if address in group), address)

    def obstacle(self, address: str | None) -> str | None:
        """Why no VM can have this function, even with the rest of its group."""
        if address is None or self.offered_for(address) != address:
            return None
        return self.withheld.get(address)


def isolation_of(context: Context, cards: Mapping[str, FoundCard]) -> Isolation:
    topology = _Topology(context, cards)
    isolation = Isolation()
    settled = set[str]()
    # Where a rule offers every function of a card, the GPU stands for them.
    for address in sorted(topology.assignable, key=lambda each: (not is_gpu(context.sysfs, each), each)):
        if address in settled:
            continue
        try:
            others = sorted(topology.tied_to(address) - {address})
        except OSError as error:
            isolation.withheld[address] = f"its IOMMU group cannot be read: {error.strerror}"
            continue
        rivals = [other for other in others if other in topology.assignable]
        settled.update(rivals)
        if obstacle := next(topology.obstacles(address, others), None):
            isolation.withheld |= dict.fromkeys([address, *rivals], obstacle)
        elif others:
            isolation.groups.append((address, *others))
            reason = f"it cannot be parted from {address}, so it goes to the VM that gets that"
            isolation.withheld |= dict.fromkeys(rivals, reason)
    return isolation


class _Topology:
    def __init__(self, context: Context, cards: Mapping[str, FoundCard]) -> None:
        self._context = context
        self._sysfs = context.sysfs
        # An mdev has a group of its own, whatever its card's is.
        by_address = [card for card in cards.values() if card.attach != "mdev"]
        self.assignable = {address for card in by_address for address in card.vfs or (card.address,)}
        self._whole = {card.address for card in cards.values() if card.mode == "passthrough"}
        self._plain = self._whole | {vf for card in by_address if card.mode == "vf" for vf in card.vfs or ()}
        # The host's driver needs these to go on cutting devices.
        self._divided = {
            a for card in cards.values() for a in (card.address, *(card.vfs or ()))
        } - self._plain
        self._functions = self._sysfs.entries(PCI) if self._whole else []

    def tied_to(self, address: str) -> set[str]:
        tied = {address}
        waiting = [address]
        while waiting:
            member = waiting.pop()
            found = {*self._group_members(member), *self._other_functions(member)} - tied
            tied |= found
            waiting += found
        return tied

    def obstacles(self, address: str, others: list[str]) -> Iterator[str]:
        group = self._group(address)
        # Every real sysfs has `kernel`. A tree that was copied without it says nothing of groups.
        if group is None and self._sysfs.exists("kernel"):
            yield "it has no IOMMU group. Switch the IOMMU on, in the firmware and in the kernel"
        if group is not None and self._sysfs.get(f"{IOMMU_GROUPS}/{group}/name") == "vfio-noiommu":
            yield "VFIO runs without an IOMMU here, so a VM with it could read all of the host's memory"
        given_up = {member for member in (address, *others) if member in self._plain or self._is_free(member)}
        own = {function for member in given_up for function in self._other_functions(member)}
        for other in others:
            shares = f"it shares an IOMMU group with {other}"
            if not PCI_ADDRESS.fullmatch(other):
                yield f"{shares}, which is no PCI device"
            elif other in self._divided or address in self._divided:
                yield f"{shares}, and a card that is divided needs a group for each function. Switch ACS on"
            elif other in own:
                continue
            elif self._context.settings.rule_for(other, self._context.pci_id(other)).ignore:
                yield f"{shares}, which a rule says to ignore"
            elif other not in given_up:
                driver = driver_of(self._sysfs, other)
                yield f"{shares}, which the host's driver {driver} uses. Free that, or move the card"

    def _group(self, address: str) -> str | None:
        return self._sysfs.link(f"{PCI}/{address}/iommu_group")

    def _group_members(self, address: str) -> list[str]:
        if self._group(address) is None:
            return []
        members = self._sysfs.entries(f"{PCI}/{address}/iommu_group/devices")
        return [member for member in members if member == address or not self._stays_with_the_host(member)]

    def _stays_with_the_host(self, address: str) -> bool:
        """A bridge is in the group, and no VM is given it."""
        kind = self._sysfs.get(f"{PCI}/{address}/class") or ""
        return kind.startswith(_PCI_BRIDGE) or (kind.startswith(_CHIPSET_BRIDGES) and self._is_free(address))

    def _is_free(self, address: str) -> bool:
        return driver_of(self._sysfs, address) in (None, "pci-stub") or is_on_vfio(self._sysfs, address)

    def _other_functions(self, address: str) -> list[str]:
        """A GPU's audio and USB. Beside an integrated GPU, the host's own devices have another vendor."""
        if not self._whole or not is_gpu(self._sysfs, address) or self._is_vf(address):
            return []
        slot = address.rpartition(".")[0]
        return [
            other
            for other in self._functions
            if other.rpartition(".")[0] == slot
            and not is_gpu(self._sysfs, other)
            and not self._is_vf(other)
            and not self._stays_with_the_host(other)
            and self._sysfs.get(f"{PCI}/{other}/vendor") == self._sysfs.get(f"{PCI}/{address}/vendor")
        ]

    def _is_vf(self, address: str) -> bool:
        return self._sysfs.link(f"{PCI}/{address}/physfn") is not None
