"""Claims for VMs that exist already. They are facts, so they are recorded whether or not they fit."""

from collections import Counter

from msgspec.structs import asdict, replace

from earmark.core.actions.claims import describe, owned_by_placement
from earmark.core.actions.demands import demand_of
from earmark.core.actions.iommu_groups import check_groups_are_held_whole
from earmark.core.actions.turn import Turn
from earmark.core.model import Allocations, Claim, Device, Fleet, Holding, Host
from earmark.core.rules import take
from earmark.core.wire.agents import Adoptee
from earmark.core.wire.claims import ShapeSpec
from earmark.core.wire.fields import DeviceSpec
from earmark.errors import Conflict, invalid_field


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
    check_groups_are_held_whole(host.record, devices, field="devices")
    _stop_counting_as_foreign(fleet, host, devices)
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
    if breach := take(fleet, [claim], kind="fact"):
        if breach.cause == "device_taken":
            raise Conflict(breach.detail, code="device_taken")
        raise invalid_field("devices", breach.detail)
    turn.note(claim, "adopted", describe(fleet, claim.holding))
    return claim


def _stop_counting_as_foreign(fleet: Fleet, host: Host, devices: tuple[Device, ...]) -> None:
    agent = fleet.agents.get(host.uuid)
    if agent is not None:
        adopted = {device.address or device.uuid for device in devices}
        left = (
            remnant
            for remnant in agent.remnants
            if remnant.state != "foreign" or (remnant.device.address or remnant.device.uuid) not in adopted
        )
        fleet.put(replace(agent, remnants=tuple(left)))


def _allocations(fleet: Fleet, host: Host, resources: dict[str, int]) -> Allocations:
    """Each amount on the provider with most of it free, and on the next where it spans NUMA nodes."""
    allocations: Allocations = {}
    for resource, amount in sorted(resources.items()):
        free = {
            provider.uuid: provider.inventories[resource].capacity
            - fleet.usage(provider.uuid).get(resource, 0)
            for provider in host.providing(resource)
        }
        if amount and not free:
            raise invalid_field("resources", f"{host.name} has no {resource}.")
        order = sorted(free, key=lambda uuid: -free[uuid])
        for uuid in order:
            share = amount if uuid == order[-1] else min(amount, max(free[uuid], 0))
            if share:
                allocations.setdefault(uuid, {})[resource] = share
                amount -= share
    return allocations
