"""Which VFs of an SR-IOV GPU to offer.

Every free VF says that it has room for one mdev until the card is full, and then all say none. So an A100
with 16 VFs seems to hold 16 A100-20C, and holds 2.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
_LIBVIRT_NAME = re.compile(r"pci_([0-9a-f]{4,})_([0-9a-f]{2})_([0-9a-f]{2})_([0-7])")
_MAX_INSTANCE = re.compile(r"\bmax_instance=(\d+)")
# Such as A100-3-20C. Its count depends on the GPU instances that the operator has made.
_MIG_BACKED = re.compile(r"-\d+-\d+[A-Z]+$")


@dataclass(frozen=True)
class Vf:
    """`name` is libvirt's. `mdev_type` is that of its mdev, or the one that Nova would make on it."""

    name: str
    mdev_type: str


def card_of(name: str) -> str | None:
    """The address of the card that a device is a VF of, if it is one."""
    folder = _folder(name)
    if folder is None or not (folder / "physfn").is_symlink():
        return None
    return (folder / "physfn").readlink().name


def capacity(vf: Vf) -> int | None:
    """How many mdevs of this type alone the card holds, where its driver says so."""
    folder = _folder(vf.name)
    if folder is None:
        return None
    about = folder / "mdev_supported_types" / vf.mdev_type
    try:
        name, description = ((about / file).read_text(errors="replace") for file in ("name", "description"))
    except OSError:
        return None
    stated = _MAX_INSTANCE.search(description)
    return int(stated[1]) if stated and not _MIG_BACKED.search(name.strip()) else None


def surplus(
    free: Iterable[Vf], made: Iterable[Vf], listed: Callable[[str], bool], allocated: Callable[[str], bool]
) -> list[str]:
    """Those of the `free` VFs that their card cannot back, beside the mdevs already `made` on it.

    The choice is stable: `listed` VFs, which have a provider now, are kept before others. An `allocated` one
    is always kept, for its mdev is about to be made. That is asked only where it can change the choice.
    """
    made_on = _by_card(made)
    extra: list[str] = []
    for card, vfs in _by_card(free).items():
        vfs.sort(key=lambda vf: (not listed(vf.name), vf.name))
        # Any one of these fits. With several types, taking one may leave no room for the others.
        one_of_each = list({vf.mdev_type: vf for vf in reversed(vfs)}.values())
        room = _room(vfs, made_on.get(card, []))
        in_doubt = len(one_of_each) > 1 or any(listed(vf.name) for vf in vfs[room:])
        busy = [vf for vf in vfs if in_doubt and listed(vf.name) and allocated(vf.name)]
        if len(one_of_each) > 1:
            kept = busy or one_of_each
        else:
            kept = [*busy, *(vf for vf in vfs if vf not in busy)][: max(room, len(busy))]
        extra += [vf.name for vf in vfs if vf not in kept]
    return extra


def _room(free: list[Vf], made: list[Vf]) -> int:
    """How many more mdevs are certain to fit on one card. One is, since its free VFs say so."""
    total = capacity(free[0]) if len({vf.mdev_type for vf in (*free, *made)}) == 1 else None
    return 1 if total is None else max(total - len(made), 1)


def _by_card(vfs: Iterable[Vf]) -> dict[str, list[Vf]]:
    cards: dict[str, list[Vf]] = {}
    for vf in vfs:
        card = card_of(vf.name)
        if card is not None:
            cards.setdefault(card, []).append(vf)
    return cards


def _folder(name: str) -> Path | None:
    parts = _LIBVIRT_NAME.fullmatch(name)
    return PCI_DEVICES / "{}:{}:{}.{}".format(*parts.groups()) if parts else None
