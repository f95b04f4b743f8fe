"""From a fit to the claim that holds it, with an identity for each device."""

from collections.abc import Callable

from msgspec.structs import replace

from earmark.model import Claim, Device, Fleet, Holding, Move, Site
from earmark.rules.cards import addresses_of, devices_on
from earmark.search.devices import Slice
from earmark.search.tree import Fit
from earmark.search.want import Want


def claim_at(fleet: Fleet, want: Want, site: Site, fit: Fit, new_uuid: Callable[[], str]) -> Claim:
    holding = Holding(site.uuid, fit.allocations, _devices(fleet, want, site, fit, new_uuid))
    if want.unit.move_id is None:
        return replace(want.claim, holding=holding)
    return replace(want.claim, move=Move(want.unit.move_id, holding, want.demand))


def _devices(
    fleet: Fleet, want: Want, site: Site, fit: Fit, new_uuid: Callable[[], str]
) -> tuple[Device, ...]:
    if not fit.devices:
        return ()
    taken = {name for device in devices_on(fleet, site) for name in (device.uuid, device.address)}
    # An mdev keeps its uuid on another host, unless one that is still being cleaned has it there.
    inherited = [device for device in want.credit.devices if device.uuid not in taken]
    devices = []
    for piece in fit.devices:
        if not isinstance(piece, Slice):
            devices.append(piece)
            continue
        card = site.cards[piece.card]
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
