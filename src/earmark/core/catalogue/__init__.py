"""The built-in card models, expanded from models.yaml."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import msgspec

from earmark.core.model import CardModel, Layout, Profile


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    memory: int
    sizes: dict[int, int]
    series: dict[str, int | list[int]]
    prefix: str | None = None
    mixed: bool = False
    mixed_1g: tuple[int, ...] | None = None
    mig_slots: int = 0
    mig: dict[str, tuple[int, tuple[int, ...], int]] = {}


@cache
def built_in_models() -> Mapping[str, CardModel]:
    entries = msgspec.yaml.decode(
        files(__name__).joinpath("models.yaml").read_bytes(), type=dict[str, _Entry]
    )
    return {name: CardModel(name, _layouts(name, entry), built_in=True) for name, entry in entries.items()}


def mixed_starts(slots: int, size: int, most: int) -> tuple[int, ...]:
    """Where NVIDIA's driver lets a size start in mixed-size mode, given its equal-size limit.

    The row is halved until there is a part for each instance, up to a power of two. A left half aligns to
    its start and a right half to its end.
    """
    parts = [(0, slots, False)]
    while len(parts) * 2 <= most:
        parts = [
            half
            for start, end, _ in parts
            for half in ((start, (start + end) // 2, False), ((start + end) // 2, end, True))
        ]
    return tuple(end - size if right else start for start, end, right in parts)


def _layouts(name: str, entry: _Entry) -> dict[str, Layout]:
    types = [
        (f"{entry.prefix or name}-{size}{letter}", size, most)
        for size, most in entry.sizes.items()
        for letter, sizes in entry.series.items()
        if (size >= sizes if isinstance(sizes, int) else size in sizes)
    ]
    equal = (
        Profile(profile, size, tuple(range(0, size * most, size)), most) for profile, size, most in types
    )
    layouts = {"equal": Layout(entry.memory, tuple(equal), "size")}
    if entry.mixed:
        mixed = (
            Profile(profile, size, (size == 1 and entry.mixed_1g) or mixed_starts(entry.memory, size, most))
            for profile, size, most in types
        )
        layouts["mixed"] = Layout(entry.memory, tuple(mixed))
    if entry.mig:
        layouts["mig"] = Layout(entry.mig_slots, tuple(Profile(p, *shape) for p, shape in entry.mig.items()))
    return layouts
