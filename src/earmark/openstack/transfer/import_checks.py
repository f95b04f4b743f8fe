"""What an import would change, and when it is refused."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from earmark.core.model import Event, Fleet
from earmark.errors import Conflict
from earmark.openstack.actions.consumers import IMPORTED
from earmark.openstack.transfer.snapshot import Snapshot, differences, snapshot_of

BY_AN_IMPORT = "by an import"
_NAMED = 3
# From a consumer's uuid to its events, the oldest first
History = Callable[[str], list[Event]]


class Changes(NamedTuple):
    """The consumers, by uuid, that an import adds, gives other allocations, and removes."""

    added: list[str]
    changed: list[str]
    removed: list[str]


def check_import(
    fleet: Fleet, snapshot: Snapshot, history: History, *, replacing: bool, force: bool
) -> Changes:
    present = snapshot_of(fleet, "placement")
    _check_clashes(fleet, snapshot, present)
    changes = _changes(present, snapshot)
    if not force:
        _check_nothing_live_is_undone(present, snapshot, changes, history)
    if present.providers and not replacing and (difference := _first_difference(present, snapshot)):
        raise Conflict(
            f"Earmark has other Placement data already. {difference} "
            "Add --replace to discard it for the source's.",
            code="not_empty",
        )
    return changes


def _changes(present: Snapshot, snapshot: Snapshot) -> Changes:
    ours = present.consumers
    theirs = snapshot.consumers
    changed = [uuid for uuid in ours.keys() & theirs.keys() if ours[uuid].charges != theirs[uuid].charges]
    return Changes(sorted(theirs.keys() - ours.keys()), sorted(changed), sorted(ours.keys() - theirs.keys()))


def _check_nothing_live_is_undone(
    present: Snapshot, snapshot: Snapshot, changes: Changes, history: History
) -> None:
    """Once Earmark has granted or freed anything, it is the one in service, and the source is out of date."""
    if any(consumer.fingerprint != IMPORTED for consumer in present.consumers.values()):
        cause = "Earmark has allocations that no import brought, so it seems to be in service."
    elif present.providers and any(_was_freed_here(history(uuid)) for uuid in changes.added):
        cause = "Earmark has freed allocations that the source still has, so it seems to be in service."
    elif changes.removed and present.providers.keys().isdisjoint(snapshot.providers):
        cause = "The source has none of Earmark's providers, so it seems to be empty or of another cloud."
    else:
        return
    if lost := [*changes.removed, *changes.changed]:
        harm = f"This import would erase or alter the live allocations of {_named(lost)}."
    elif changes.added:
        harm = f"This import would bring back the allocations of {_named(changes.added)}."
    elif difference := _first_difference(present, snapshot):
        harm = f"This import would undo later changes. {difference}"
    else:
        return
    raise Conflict(
        f"{cause} {harm} Nothing was changed. "
        "If the source is right all the same, run `earmark backup` and then add --replace --force.",
        code="not_empty",
    )


def _was_freed_here(events: list[Event]) -> bool:
    return bool(events) and events[-1].action == "released" and events[-1].detail != BY_AN_IMPORT


def _first_difference(present: Snapshot, snapshot: Snapshot) -> str | None:
    """Unused names do not count, as native hosts may have names of their own."""
    ours = replace(present, terms=snapshot.terms)
    return next(differences(snapshot, ours, ("the source", "Earmark"), generations=True), None)


def _named(uuids: list[str]) -> str:
    return ", ".join(uuids[:_NAMED]) + (f" and {len(uuids) - _NAMED:,} more" if len(uuids) > _NAMED else "")


def _check_clashes(fleet: Fleet, snapshot: Snapshot, present: Snapshot) -> None:
    for provider in snapshot.providers.values():
        for uuid in (provider.uuid, fleet.provider_names.uuids.get(provider.name)):
            if uuid in fleet.providers and uuid not in present.providers:
                raise Conflict(
                    f"Provider {provider.name!r} has the name or uuid of a native host or its child."
                )
    for uuid in snapshot.consumers:
        if (claim := fleet.claim_named(uuid)) is not None and claim.native:
            raise Conflict(f"Consumer {uuid} has the name or uuid of a native claim.")
    for uuid in present.providers.keys() - snapshot.providers.keys():
        if any(fleet.claims[holder].native for holder in fleet.holders.get(uuid, ())):
            raise Conflict(f"Native claims draw on {fleet.providers[uuid].name!r}, which the source lacks.")
