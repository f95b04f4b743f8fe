"""Which provider counts a device, by the PCI address that its name ends with."""

import re
from collections.abc import Iterable

from earmark.core.model import Provider, SeenDevice

# Nova ends an mdev parent's name with pci_0000_81_00_0. A PCI device's, and Cyborg's, end with 0000:81:00.0.
_ADDRESS = re.compile(r"_(?:pci_)?([0-9a-f]{4,8})[_:]([0-9a-f]{2})[_:]([0-9a-f]{2})[_.]([0-7])$", re.I)


def address_of(provider: Provider) -> str | None:
    return address_in(provider.name) if provider.parent else None


def address_in(name: str) -> str | None:
    match = _ADDRESS.search(name)
    return "{}:{}:{}.{}".format(*match.groups()).lower() if match else None


class Addresses:
    """One host's providers that have an inventory, by PCI address."""

    def __init__(self, tree: Iterable[Provider]) -> None:
        self._providers = {address_of(provider): provider for provider in tree if provider.inventories}

    def provider_of(self, device: SeenDevice) -> Provider | None:
        """The provider that counts a device: its VF's if that has one, or else its card's."""
        addresses = (address.lower() for address in (device.address, device.card) if address)
        return next((self._providers[address] for address in addresses if address in self._providers), None)
