"""Which VFs of an SR-IOV GPU to offer.

Every free VF says that it has room for one mdev until the card is full, and then all say none. So an A100
with 16 VFs seems to hold 16 A100-20C, and holds 2.
"""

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
    is always kept, for its mdev is about to be made. That is asked only if a provider would be removed.
    """
    made_on, free_on = _by_card(made), _by_card(free)
    extra: list[str] = []
    for card, vfs in free_on.items():
        existing = made_on.get(card, [])
        types = {vf.mdev_type for vf in (*vfs, *existing)}
        total = capacity(vfs[0]) if len(types) == 1 else None
        # All that is certain otherwise is that one more fits, since the VF says so.
        room = 1 if total is None else max(total - len(existing), 1)
        for mdev_type in sorted(types):
            names = [vf.name for vf in vfs if vf.mdev_type == mdev_type]
            names.sort(key=lambda name: (not listed(name), name))
            busy = (
                {n for n in names if listed(n) and allocated(n)} if any(map(listed, names[room:])) else set()
            )
            extra += [name for name in names if name not in busy][max(room - len(busy), 0) :]
    return extra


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
