"""Hosts of one build that are partly used: one search serves them all.

The search is of a host of that build with endless room. Each real host has those of its candidates that it
has room for.
"""

from collections.abc import Iterable
from functools import partial
from itertools import compress, islice

import numpy as np
from msgspec.structs import replace

from earmark import limits
from earmark.core.fit.budget import Budget
from earmark.core.model import Fleet, Host, Inventory
from earmark.core.model.memo import Memo
from earmark.errors import SearchLimit
from earmark.openstack.candidates.on_host import Question, host_candidates
from earmark.openstack.candidates.twins import Build, Outline, Stencil, Twins

# A wide tree has far more candidates than any answer, and is better searched host by host, as far as needed.
_MOST_CANDIDATES = 96
_MOST_STEPS = 1000
# Hosts with many small providers have ever new patterns of free room.
_CHOICES_KEPT = 1024


class Menu:
    """`needs` has a line for each stencil, with what it takes from each slot of the build."""

    def __init__(self, stencils: list[Stencil | None], needs: list[list[int]]) -> None:
        self._stencils = stencils
        self._needs = np.array(needs, np.int64)
        self._twins: Memo[bytes, Twins] = Memo(partial(_twins_with, stencils), _CHOICES_KEPT)

    def __len__(self) -> int:
        return len(self._stencils)

    def twins_of(self, outlines: Iterable[Outline]) -> list[Twins]:
        rooms = np.array([outline.room for outline in outlines], np.int64)
        served = (rooms[:, None] >= self._needs).all(axis=2)
        choices: list[bytes] = served.view(f"V{len(self)}").ravel().tolist()
        return [self._twins[choice] for choice in choices]


def _twins_with(stencils: list[Stencil | None], choice: bytes) -> Twins:
    served = list(compress(stencils, choice))
    return Twins(served if served[-1] else served[:-1], ended=True)


def menu_for(example: Host, build: Build, question: Question) -> Menu | None:
    """None if there are too many candidates, or if more than room decides which of them a host has."""
    if (
        example.bound is not None
        or example.root.shares
        or any(part.in_tree for part in question.demand.parts)
    ):
        return None
    fleet, host = _with_endless_room(example)
    uuids = tuple(provider.uuid for provider in host.providers)
    try:
        items = list(
            islice(host_candidates(fleet, host, question, Budget(_MOST_STEPS)), _MOST_CANDIDATES + 1)
        )
    except SearchLimit:
        return None
    if len(items) > _MOST_CANDIDATES:
        return None
    return Menu(
        [None if item is None else Stencil(item, uuids) for item, _ in items],
        [[taken.get(uuids[at], {}).get(resource, 0) for at, resource in build.slots] for _, taken in items],
    )


def _with_endless_room(example: Host) -> tuple[Fleet, Host]:
    """Its providers have names that no request group can have, and that keep their order."""
    names = {provider.uuid: f"<{place:06}>" for place, provider in enumerate(example.providers)}
    fleet = Fleet()
    for provider in example.providers:
        inventories = {
            resource: Inventory(limits.AMOUNT, min_unit=inventory.min_unit, step_size=inventory.step_size)
            for resource, inventory in provider.inventories.items()
        }
        name = names[provider.uuid]
        parent = names.get(provider.parent or "")
        root = names[example.uuid]
        fleet.put(replace(provider, uuid=name, name=name, root=root, parent=parent, inventories=inventories))
    return fleet, fleet.host(names[example.uuid])
