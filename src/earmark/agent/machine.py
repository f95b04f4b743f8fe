"""The host as the server is told of it: CPUs, memory, NUMA nodes, cards and NICs."""

from msgspec.structs import replace

from earmark import limits
from earmark.agent.cards import card_specs
from earmark.agent.drivers import Context
from earmark.agent.hardware import Survey
from earmark.agent.iommu import Isolation
from earmark.agent.resources import usable_resources
from earmark.agent.sysfs import PCI
from earmark.agent.topology import topology_spec
from earmark.core.wire.hosts import CardSpec, ChildSpec, HostSpec, InventorySpec

# A ratio lets VMs share these. It does not give one VM more than there is.
_PHYSICAL = ("VCPU", "MEMORY_MB", "DISK_GB")


def host_spec(context: Context, survey: Survey) -> HostSpec:
    settings = context.settings
    whole_host, nodes = usable_resources(context)
    divided = settings.numa and bool(nodes)
    cards = [_isolated(context, card, survey.isolation) for card in card_specs(context, survey)]
    groups = [sorted(group) for group in survey.isolation.groups]
    spec = HostSpec(resources={}, traits=list(settings.traits), cards=cards, iommu_groups=groups)
    spec.topology = topology_spec(context, [int(name.removeprefix("numa")) for name in nodes], cards)
    if divided or len(nodes) > 1:
        spec.children = {name: ChildSpec(traits=["HW_NUMA_ROOT"]) for name in nodes}
        for card in spec.cards:
            node = f"numa{context.sysfs.get(f'{PCI}/{card.address}/numa_node')}"
            card.provider = node if node in nodes else None

    ratios = _ratios(context, has_cards=bool(cards))
    shares = [(spec.children[name], nodes[name]) for name in nodes] if divided else []
    for resource in ("VCPU", "MEMORY_MB"):
        holders = [(child, amounts[resource]) for child, amounts in shares if amounts[resource]]
        for place, (child, total) in enumerate(holders if resource not in settings.resources else ()):
            # What is reserved is spread evenly over the nodes.
            reserved = (settings.reserved.get(resource, 0) + len(holders) - 1 - place) // len(holders)
            child.resources[resource] = _inventory(resource, total, reserved, ratios)
    for resource, amount in {**({} if divided else whole_host), **settings.resources}.items():
        if isinstance(amount, int):
            spec.resources[resource] = _inventory(
                resource, amount, settings.reserved.get(resource, 0), ratios
            )
        else:
            spec.resources[resource] = _no_wider_than_the_host(resource, amount)
    return spec


def _isolated(context: Context, card: CardSpec, isolation: Isolation) -> CardSpec:
    """The card less what cannot go to a VM by itself. It stays listed, as it may have claims already."""
    functions = card.vfs or [card.address]
    usable = [address for address in functions if address not in isolation.withheld]
    for address in (address for address in functions if address in isolation.withheld):
        context.warn(f"{address} is not offered: {isolation.withheld[address]}.")
    if not usable:
        return replace(card, profiles=[])
    return replace(card, vfs=usable) if card.vfs else card


def _ratios(context: Context, *, has_cards: bool) -> dict[str, float]:
    ratios = dict(context.settings.allocation_ratios)
    if ratios.get("MEMORY_MB", 1) > 1 and (has_cards or context.settings.huge_pages):
        why = "a VM with a device has all its memory pinned" if has_cards else "huge pages cannot be shared"
        context.warn(f"The allocation ratio of MEMORY_MB does not apply here, as {why}.")
        del ratios["MEMORY_MB"]
    return ratios


def _inventory(resource: str, total: int, reserved: int, ratios: dict[str, float]) -> int | InventorySpec:
    inventory = InventorySpec(
        total=total, reserved=min(reserved, total), allocation_ratio=ratios.get(resource, 1.0)
    )
    return total if inventory == InventorySpec(total=total) else _no_wider_than_the_host(resource, inventory)


def _no_wider_than_the_host(resource: str, inventory: InventorySpec) -> InventorySpec:
    if resource not in _PHYSICAL or inventory.allocation_ratio <= 1 or inventory.max_unit != limits.AMOUNT:
        return inventory
    return replace(inventory, max_unit=max(inventory.total - inventory.reserved, inventory.min_unit))
