"""A device is one that its host has, and has one owner. Not even a VM that exists may break this."""

from collections.abc import Iterable

from earmark.core.cards.states import addresses_of, devices_on
from earmark.core.model import Device, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Breach, Condition, Rule, Write, register


def identity_breach(host: Host, present: Iterable[Device], added: Iterable[Device]) -> Breach | None:
    cards = {card.address: card for card in host.cards}
    taken = {name for device in present for name in (device.uuid, device.address)}
    for device in added:
        card = cards.get(device.card)
        if card is None:
            return Breach("no_device", f"{host.name} has no card {device.card}.", host.uuid)
        addresses = addresses_of(card)
        if device.address not in ((None,) if addresses is None else addresses):
            detail = f"Card {device.card} of {host.name} has no function {device.address}."
            return Breach("no_device", detail, host.uuid)
        for name in filter(None, (device.uuid, device.address)):
            if name in taken:
                return Breach("device_taken", f"Device {name} on {host.name} is already taken.", host.uuid)
            taken.add(name)
    return None


@register
class OneOwner(Rule):
    order = 75
    judges = ("grant", "fact")

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        """The search gives each device a new identity, so no host is better than another."""
        return ()

    def breach(self, write: Write) -> Breach | None:
        for host, added in write.gains.items():
            if added and (breach := identity_breach(host, devices_on(write.fleet, host), added)):
                return breach
        return None
