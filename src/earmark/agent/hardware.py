"""All the drivers as one: a survey of the host, and making or removing one device."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from earmark.agent.drivers import Context, DeviceError, DeviceType, Driver, FoundCard, Present
from earmark.agent.iommu import Isolation, isolation_of
from earmark.core.model import Device

# card address and PCI id -> profile -> the type as the card showed it before it was busy
KnownTypes = dict[str, dict[str, DeviceType]]


@dataclass
class Survey:
    """The cards, and what is on each, by address.

    `present` follows as devices are made and removed. `cards` does not, and is then `stale`.
    The cards that are `unavailable` are not among `cards`.
    """

    cards: dict[str, FoundCard] = field(default_factory=dict)
    present: dict[str, list[Present]] = field(default_factory=dict)
    drivers: dict[str, Driver] = field(default_factory=dict)
    unavailable: dict[str, FoundCard] = field(default_factory=dict)
    isolation: Isolation = field(default_factory=Isolation)
    stale: bool = False

    def plain_functions(self) -> list[str]:
        """The whole cards and the VFs that a VM is given as they are."""
        plain = (card for card in self.cards.values() if card.mode in ("passthrough", "vf"))
        return [address for card in plain for address in card.vfs or (card.address,)]

    def everything(self) -> list[Present]:
        return [thing for things in self.present.values() for thing in things]

    def at(self, device: Device) -> list[Present]:
        return [thing for thing in self.present.get(device.card, ()) if thing.stands_at(device)]

    def has(self, device: Device) -> bool:
        if self.absence(device):
            return False
        plain = self.cards[device.card].mode in ("passthrough", "vf")
        return plain or any(thing.fulfils(device) for thing in self.at(device))

    def traces(self, device: Device) -> list[Present]:
        """What is left of a device. Something of another profile in its place is none of it."""
        return [thing for thing in self.at(device) if thing.uuid or thing.profile in (None, device.profile)]

    def absence(self, device: Device) -> str | None:
        """Why the device has no place here, if it has none. Only what passes this reaches a driver."""
        card = self.cards.get(device.card)
        if device.card in self.unavailable:
            return f"card {device.card} is unavailable: {self.unavailable[device.card].unavailable}"
        if card is None:
            return f"card {device.card} is not there"
        addresses = (card.address,) if card.mode == "passthrough" else card.vfs or (None,)
        if device.address not in addresses:
            return f"card {device.card} has no function {device.address}"
        return None

    def make(self, device: Device) -> None:
        failure = self._try("prepare", device)
        if not self.has(device):
            others = sorted(thing.profile or "an unknown type" for thing in self.present[device.card])
            holds = f"The card now holds {', '.join(others) or 'nothing'}"
            raise DeviceError(f"{failure or 'it did not appear'}. {holds}")

    def remove(self, device: Device) -> None:
        if self.traces(device):
            failure = self._try("release", device)
            if self.traces(device):
                raise DeviceError(failure or "it is still there after its removal")

    def _try(self, action: str, device: Device) -> str | None:
        """An errno does not tell a full card from a broken one, or even failure from success. So look."""
        card = self.cards[device.card]
        driver = self.drivers[device.card]
        failure = None
        self.stale = True
        try:
            getattr(driver, action)(card, device)
        except (OSError, DeviceError) as error:
            failure = str(error)
        try:
            self.present[card.address] = driver.observe(card)
        except OSError as error:
            raise DeviceError(f"card {card.address} cannot be read: {error}") from None
        return failure


class Hardware:
    def __init__(self, context: Context, drivers: list[Driver]) -> None:
        self.context = context
        self._drivers = drivers

    def survey(self, known_types: KnownTypes) -> Survey:
        """Look at every card that the settings allow. `known_types` gains the types that they show."""
        survey = Survey()
        seen = set()
        for driver in self._drivers:
            for found in self._discover(driver):
                card = None if found.address in seen else self._ruled(found)
                if card is None:
                    continue
                seen.add(card.address)
                if card.unavailable:
                    self.context.warn(f"Card {card.address} is unavailable: {card.unavailable}.")
                    survey.unavailable[card.address] = card
                    continue
                card = _recalled(card, known_types)
                try:
                    survey.present[card.address] = driver.observe(card)
                except (OSError, DeviceError) as error:
                    self.context.warn(f"Skipping card {card.address}: {error}.")
                    continue
                survey.cards[card.address] = card
                survey.drivers[card.address] = driver
        survey.isolation = isolation_of(self.context, survey.cards)
        return survey

    def _discover(self, driver: Driver) -> list[FoundCard]:
        try:
            return driver.discover()
        except Exception as error:
            self.context.warn(f"Skipping the cards of the driver {type(driver).__name__}: {error}.")
            return []

    def _ruled(self, card: FoundCard) -> FoundCard | None:
        card = replace(card, pci_id=self.context.pci_id(card.address))
        rule = self.context.settings.rule_for(card.address, card.pci_id)
        if rule.ignore or (rule.mode in ("passthrough", "vf") and rule.mode != card.mode):
            return None
        # To the server, a card that lists no functions is one that needs none.
        if card.vfs is not None and not card.vfs:
            self.context.warn(f"Skipping card {card.address}: none of its virtual functions has appeared.")
            return None
        # Sysfs does not show mixed-size mode, so without NVML the operator's word stands.
        described = any(known.size for known in card.types.values())
        if rule.mode == "mixed" and card.mode == "equal" and not described:
            return replace(card, mode="mixed")
        return card


def _recalled(card: FoundCard, known_types: KnownTypes) -> FoundCard:
    key = f"{card.address} {card.pci_id}"
    types = dict(card.types)
    if card.partial:
        for profile, before in known_types.get(key, {}).items():
            now = types.setdefault(profile, before)
            if (before.most or 0) > (now.most or 0):
                types[profile] = replace(now, most=before.most)
    if types:
        known_types[key] = types
    return replace(card, types=types)
