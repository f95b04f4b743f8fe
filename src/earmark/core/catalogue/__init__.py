"""The built-in card models, expanded from models.yaml."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from earmark.core.catalogue.spelling import spelling_of
from earmark.core.model import CardModel, Layout, Profile

# What a model that is `like` another does not take from it.
_OWN_KEYS = ("prefixes", "pci", "also")


class Board(msgspec.Struct, forbid_unknown_fields=True):
    """An entry of models.yaml, which explains the fields."""

    name: str
    memory: int
    sizes: dict[int, int]
    series: dict[str, int | list[int]]
    prefixes: list[str]
    shared_prefix: bool = False
    mixed: bool = False
    mixed_1g: tuple[int, ...] | None = None
    spread: bool = False
    mig_slots: int = 0
    mig: dict[str, tuple[int, tuple[int, ...], int]] = {}
    like: str | None = None
    pci: list[str] = []
    also: list[str] = []
    late: list[str] = []


@cache
def boards() -> Mapping[str, Board]:
    text = files(__name__).joinpath("models.yaml").read_bytes()
    entries = msgspec.yaml.decode(text, type=dict[str, dict[str, Any]])
    found = {}
    for name, entry in entries.items():
        original = entries.get(entry.get("like", ""), {})
        figures = {key: value for key, value in original.items() if key not in _OWN_KEYS}
        found[name] = msgspec.convert({"name": name, "prefixes": [name], **figures, **entry}, Board)
    return found


@cache
def built_in_models() -> Mapping[str, CardModel]:
    return {name: CardModel(name, _layouts(board), built_in=True) for name, board in boards().items()}


def board_spelt(name: str) -> Board | None:
    """The board that nvidia-smi or a person means by this name."""
    return _by_spelling().get(spelling_of(name))


def board_of(pci_id: str | None, prefix: str | None = None) -> Board | None:
    """The board with this PCI id, as 10de:20f1, and with profiles of this prefix if it shows any."""
    fitting = [board for board in boards().values() if prefix is None or prefix in board.prefixes]
    for board in fitting:
        if pci_id in [f"10de:{device}" for device in board.pci]:
            return board
    return next((board for board in fitting if prefix and not board.shared_prefix), None)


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


@cache
def _by_spelling() -> Mapping[tuple[str, ...], Board]:
    return {
        spelling_of(name): board
        for board in boards().values()
        for name in (board.name, f"{board.name} {board.memory}GB", *board.also)
    }


def _layouts(board: Board) -> dict[str, Layout]:
    types = [
        (f"{prefix}-{size}{letter}", size, most)
        for prefix in board.prefixes
        for size, most in board.sizes.items()
        for letter, sizes in board.series.items()
        if (size >= sizes if isinstance(sizes, int) else size in sizes)
    ]
    equal = (Profile(name, size, _starts(board, "equal", size), most) for name, size, most in types)
    layouts = {"equal": Layout(board.memory, tuple(equal), "size")}
    if board.mixed:
        mixed = (Profile(name, size, _starts(board, "mixed", size)) for name, size, _ in types)
        layouts["mixed"] = Layout(board.memory, tuple(mixed))
    if board.mig:
        layouts["mig"] = Layout(board.mig_slots, tuple(Profile(p, *shape) for p, shape in board.mig.items()))
    return layouts


def _starts(board: Board, mode: str, size: int) -> tuple[int, ...]:
    most = board.sizes[size]
    if board.spread:
        return tuple(board.memory * place // most for place in range(most))
    if mode == "equal":
        return tuple(range(0, size * most, size))
    if size == 1 and board.mixed_1g:
        return board.mixed_1g
    return mixed_starts(board.memory, size, most)
