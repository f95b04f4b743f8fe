"""What the kernel shows on the cards that a survey left out, so that evidence never calls it gone."""

import re
from collections.abc import Container, Iterator

from earmark.agent.drivers import Present
from earmark.agent.sysfs import MDEV_PARENTS, PCI, Sysfs
from earmark.core.wire.fields import UUID_PATTERN
from earmark.errors import Unavailable


def on_skipped_cards(sysfs: Sysfs, surveyed: Container[str]) -> list[Present]:
    """None of these has a profile. Raises Unavailable if not even the cards can be listed."""
    try:
        return [*_mdevs(sysfs, surveyed), *_vendor_functions(sysfs, surveyed)]
    except OSError as error:
        raise Unavailable(f"There is no evidence, as the host's devices cannot be listed: {error}.") from None


def _mdevs(sysfs: Sysfs, surveyed: Container[str]) -> Iterator[Present]:
    for parent in sysfs.entries(MDEV_PARENTS):
        physical = sysfs.link(f"{MDEV_PARENTS}/{parent}/physfn")
        card = physical or parent
        address = parent if physical else None
        if card in surveyed:
            continue
        try:
            names = sysfs.entries(f"{MDEV_PARENTS}/{parent}")
        except OSError:
            yield Present(kind="vf" if physical else "card", card=card, address=parent)
            continue
        for name in names:
            if re.match(UUID_PATTERN, name):
                yield Present(kind="mdev", card=card, uuid=name, address=address)


def _vendor_functions(sysfs: Sysfs, surveyed: Container[str]) -> Iterator[Present]:
    for address in sysfs.entries(PCI):
        card = sysfs.link(f"{PCI}/{address}/physfn")
        controls = f"{PCI}/{address}/nvidia"
        if card is None or card in surveyed or not sysfs.exists(controls):
            continue
        if sysfs.get(f"{controls}/current_vgpu_type") != "0":
            yield Present(kind="vf", card=card, address=address)
