"""Claims for VMs that exist already. They are facts, so they are booked whether or not they fit."""

from collections import Counter

from msgspec.structs import asdict, replace

from earmark.core.actions.claims import describe, owned_by_placement
from earmark.core.actions.demands import demand_of
from earmark.core.actions.turn import Turn
from earmark.core.cards.states import addresses_of
from earmark.core.model import Allocations, Claim, Device, Fleet, Holding, Host
from earmark.core.wire.agents import Adoptee
from earmark.core.wire.claims import ShapeSpec
from earmark.core.wire.fields import DeviceSpec
from earmark.errors import Conflict, InvalidInput


def adopt(turn: Turn, host: Host, vm: Adoptee) -> Claim:
    fleet = turn.fleet
    fingerprint = f"adopted {host.uuid} {vm.domain}"
    if not host.record.native:
        raise owned_by_placement(f"Host {host.name!r}")
    if (existing := fleet.claim_named(vm.name)) is not None:
        if existing.fingerprint != fingerprint:
            raise Conflict(f"A different claim named {vm.name!r} exists.", code="claim_exists")
        return existing
    devices = tuple(Device(**asdict(device)) for device in vm.devices)
    _take_over(fleet, host, devices)
    counts = Counter(device.profile for device in devices)
    wanted = [DeviceSpec(profile=profile, count=count) for profile, count in counts.items()]
    demand = demand_of(ShapeSpec(resources=vm.resources, devices=wanted))
    holding = Holding(host.uuid, _allocations(fleet, host, vm.resources), devices)
    claim = Claim(
        turn.new_uuid(),
        holding,
        vm.name,
        "active",
        demand,
        created_at=turn.now,
        updated_at=turn.now,
        fingerprint=fingerprint,
    )
    fleet.put(claim)
    turn.note(claim, "adopted", describe(fleet, claim.holding))
    return claim


def _take_over(fleet: Fleet, host: Host, devices: tuple[Device, ...]) -> None:
    """Check that the devices are no one else's, and stop counting them as foreign."""
    agent = fleet.agents.get(host.uuid)
    remnants = agent.remnants if agent else ()
    others = [*fleet.devices_on(host.uuid), *(r.device for r in remnants if r.state != "foreign")]
    taken = {name for device in others for name in (device.uuid, device.address)}
    cards = {card.address: card for card in host.cards}
    for device in devices:
        if device.card not in cards or device.address not in (addresses_of(cards[device.card]) or (None,)):
            detail = f"devices: {host.name} has no card {device.card} with the function {device.address}."
            raise InvalidInput(detail, field="devices")
        for name in filter(None, (device.uuid, device.address)):
            if name in taken:
                raise Conflict(f"Device {name} on {host.name} is already taken.", code="device_taken")
            taken.add(name)
    if agent is not None:
        mine = {device.address or device.uuid for device in devices}
        left = (
            remnant for remnant in remnants if (remnant.device.address or remnant.device.uuid) not in mine
        )
        fleet.put(replace(agent, remnants=tuple(left)))


def _allocations(fleet: Fleet, host: Host, resources: dict[str, int]) -> Allocations:
    """Each amount on the provider with most of it free, and on the next where it spans NUMA nodes."""
    allocations: Allocations = {}
    for resource, amount in sorted(resources.items()):
        free = {
            provider.uuid: provider.inventories[resource].capacity
            - fleet.usage(provider.uuid).get(resource, 0)
            for provider in host.providers
            if resource in provider.inventories
        }
        if amount and not free:
            raise InvalidInput(f"resources: {host.name} has no {resource}.", field="resources")
        order = sorted(free, key=lambda uuid: -free[uuid])
        for uuid in order:
            share = amount if uuid == order[-1] else min(amount, max(free[uuid], 0))
            if share:
                allocations.setdefault(uuid, {})[resource] = share
                amount -= share
    return allocations
