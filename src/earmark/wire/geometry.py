"""Cards and layouts, from what a caller wrote. The server and the agent read them alike."""

from earmark.errors import InvalidInput
from earmark.model import Card, Layout, Profile
from earmark.wire.catalogue import LayoutSpec
from earmark.wire.hosts import CardSpec


def layout_from(spec: LayoutSpec, mode: str, field: str) -> Layout:
    profiles = []
    for name, profile in spec.profiles.items():
        aligned = range(0, spec.slots - profile.size + 1, profile.size)[: profile.max]
        starts = tuple(sorted(set(aligned if profile.starts is None else profile.starts)))
        if not starts or starts[-1] + profile.size > spec.slots:
            where = f"{field}.profiles.{name}"
            raise InvalidInput(
                f"{where}: It must start somewhere, and end within the {spec.slots} slots.", field=where
            )
        profiles.append(Profile(name, profile.size, () if spec.pooled else starts, profile.max))
    return Layout(
        spec.slots, tuple(profiles), spec.lock or ("size" if mode == "equal" else "none"), spec.pooled
    )


def card_of(spec: CardSpec, field: str, provider: str | None = None) -> Card:
    layout = layout_from(spec.layout, spec.mode, f"{field}.layout") if spec.layout else None
    vfs = tuple(spec.vfs) if spec.vfs else None
    offered = None if spec.profiles is None else tuple(sorted(set(spec.profiles)))
    caps = tuple(sorted(spec.caps.items()))
    return Card(
        spec.address, spec.model, spec.mode, vfs, caps, offered, spec.lock, provider, layout, spec.attach
    )
