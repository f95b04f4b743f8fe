"""From a fit to the claim that holds it, with an identity for each device."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from earmark.core.cards.states import addresses_of, devices_on
from earmark.core.fit.devices import Slice
from earmark.core.fit.tree import Fit
from earmark.core.model import Claim, Demand, Device, DeviceRequest, Fleet, Holding, Host, Move
from earmark.core.model.demand import shared
from earmark.core.model.request import ClaimRequest


def claim_at(fleet: Fleet, request: ClaimRequest, host: Host, fit: Fit, new_uuid: Callable[[], str]) -> Claim:
    holding = Holding(
        host.uuid, fit.allocations, _devices(fleet, request, host, fit, new_uuid), cells=fit.cells
    )
    if len(request.demand.parts) > 1:
        parts = ((name, providers[0]) for name, providers in sorted(fit.mappings.items()) if name)
        holding = replace(holding, parts=tuple(parts))
    return claim_with(request, holding)


def claim_with(request: ClaimRequest, holding: Holding) -> Claim:
    if request.demand.requests and request.demand.is_open:
        request = replace(request, demand=_as_chosen(request.demand, holding))
    if request.joint.move_id is None:
        return replace(request.claim, holding=holding, demand=request.demand)
    return replace(request.claim, move=Move(request.joint.move_id, holding, request.demand))


def _as_chosen(demand: Demand, holding: Holding) -> Demand:
    """The choices that a holding shows, for one that an earlier search found for this open demand."""
    profiles = [device.profile for device in holding.devices]

    def read(requests: tuple[DeviceRequest, ...], start: int) -> Iterator[tuple[DeviceRequest, ...]]:
        if not requests:
            yield ()
        elif start < len(profiles):
            first = requests[0]
            options = first.any_of or [(first.profile or profiles[start], first.count)]
            for profile, count in sorted(options, key=lambda option: -option[1]):
                if profiles[start : start + count] == [profile] * count:
                    for rest in read(requests[1:], start + count):
                        yield first.chosen(profile, count), *rest

    chosen = next(read(demand.requests, 0), None)
    return demand if chosen is None else shared(demand.with_requests(chosen))


def _devices(
    fleet: Fleet, request: ClaimRequest, host: Host, fit: Fit, new_uuid: Callable[[], str]
) -> tuple[Device, ...]:
    if not fit.devices:
        return ()
    present = devices_on(fleet, host)
    taken = {device.address for device in present}
    # An mdev keeps its uuid on another host, unless one that is still being cleaned has it there.
    inherited = [device for device in request.credit.devices if all(device.uuid != d.uuid for d in present)]
    devices = []
    for piece in fit.devices:
        if not isinstance(piece, Slice):
            devices.append(piece)
            continue
        card = host.cards[piece.card]
        address = next((address for address in addresses_of(card) or () if address not in taken), None)
        if address is not None:
            taken.add(address)
        heir = next((device for device in inherited if device.profile == piece.profile), None)
        if heir is not None:
            inherited.remove(heir)
        devices.append(
            Device(piece.profile, card.address, heir.uuid if heir else new_uuid(), address, piece.start)
        )
    return tuple(devices)
