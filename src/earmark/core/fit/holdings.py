"""From a fit to the claim that holds it, with an identity for each device."""

from collections.abc import Callable

from msgspec.structs import replace

from earmark.core.cards.states import addresses_of, devices_on
from earmark.core.fit.devices import Slice
from earmark.core.fit.tree import Fit
from earmark.core.model import Claim, Device, Fleet, Holding, Host, Move
from earmark.core.model.request import ClaimRequest


def claim_at(fleet: Fleet, request: ClaimRequest, host: Host, fit: Fit, new_uuid: Callable[[], str]) -> Claim:
    return claim_with(
        request, Holding(host.uuid, fit.allocations, _devices(fleet, request, host, fit, new_uuid))
    )


def claim_with(request: ClaimRequest, holding: Holding) -> Claim:
    if request.joint.move_id is None:
        return replace(request.claim, holding=holding, demand=request.demand)
    return replace(request.claim, move=Move(request.joint.move_id, holding, request.demand))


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
