"""Cards and layouts, from what a caller wrote. The server and the agent read them alike."""

import re
from math import lcm

from earmark import limits
from earmark.core.model import Card, Layout, Profile
from earmark.core.wire.catalogue import LayoutSpec
from earmark.core.wire.hosts import CardSpec
from earmark.errors import invalid_field

_PCI = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", re.IGNORECASE)


def as_sysfs_spells(address: str) -> str:
    """lspci says af:00.0 and nvidia-smi 00000000:AF:00.0. Under two spellings a card would be sold twice."""
    found = _PCI.fullmatch(address)
    return f"{int(found[1] or '0', 16):04x}:{found[2].lower()}" if found else address


def layout_from(spec: LayoutSpec, mode: str, field: str) -> Layout:
    profiles = []
    for name, profile in spec.profiles.items():
        aligned = range(0, spec.slots - profile.size + 1, profile.size)[: profile.max]
        starts = aligned if profile.starts is None else sorted(set(profile.starts))
        if not starts or starts[-1] + profile.size > spec.slots:
            detail = f"It must start somewhere, and end within the {spec.slots} slots."
            raise invalid_field(f"{field}.profiles.{name}", detail)
        if spec.pooled and profile.shares > 1:
            where = f"{field}.profiles.{name}.shares"
            raise invalid_field(where, "Devices of a pooled card have no slots to share.")
        rules = (profile.max, profile.shares, profile.most_in_vm, profile.alone)
        profiles.append(Profile(name, profile.size, () if spec.pooled else tuple(starts), *rules))
        # Choosing a start weighs each against all the others.
        if sum(len(each.starts) for each in profiles) > limits.CARD_STARTS:
            detail = f"They have over {limits.CARD_STARTS} starts in all. List fewer, or set `pooled`."
            raise invalid_field(f"{field}.profiles", detail)
    if spec.slots * lcm(*(profile.shares for profile in profiles)) > limits.CARD_SLOTS:
        detail = f"Their `shares` divide the card into over {limits.CARD_SLOTS} parts."
        raise invalid_field(f"{field}.profiles", detail)
    return Layout(
        spec.slots, tuple(profiles), spec.lock or ("size" if mode == "equal" else "none"), spec.pooled
    )


def card_of(spec: CardSpec, field: str, provider: str | None = None) -> Card:
    layout = layout_from(spec.layout, spec.mode, f"{field}.layout") if spec.layout else None
    address = as_sysfs_spells(spec.address)
    vfs = tuple(map(as_sysfs_spells, spec.vfs)) if spec.vfs else None
    offered = None if spec.profiles is None else tuple(sorted(set(spec.profiles)))
    caps = tuple(sorted(spec.caps.items()))
    return Card(address, spec.model, spec.mode, vfs, caps, offered, spec.lock, provider, layout, spec.attach)
