"""What an import would change, and when it is refused."""

from typing import NamedTuple

from earmark.core.model import Fleet
from earmark.errors import Conflict
from earmark.openstack.actions.consumers import IMPORTED
from earmark.openstack.transfer.snapshot import Snapshot, differences, snapshot_of

_NAMED = 3


class Changes(NamedTuple):
    """The consumers, by uuid, that an import adds, gives other allocations, and removes."""

    added: list[str]
    changed: list[str]
    removed: list[str]


def check_import(fleet: Fleet, snapshot: Snapshot, *, replacing: bool, force: bool) -> Changes:
    present = snapshot_of(fleet, "placement")
    _check_clashes(fleet, snapshot, present)
    changes = _changes(present, snapshot)
    if not force:
        _check_nothing_live_is_lost(present, snapshot, changes)
    if present.providers and not replacing:
        present.terms = snapshot.terms
        found = differences(snapshot, present, ("the source", "Earmark"), generations=True)
        if difference := next(found, None):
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


def _check_nothing_live_is_lost(present: Snapshot, snapshot: Snapshot, changes: Changes) -> None:
    """Once Earmark has granted anything, it is the one in service, and the source is out of date."""
    lost = [*changes.removed, *changes.changed]
    if not lost:
        return
    if any(consumer.fingerprint != IMPORTED for consumer in present.consumers.values()):
        cause = "Earmark has allocations that no import brought, so it seems to be in service."
    elif present.providers.keys().isdisjoint(snapshot.providers):
        cause = "The source has none of Earmark's providers, so it seems to be empty or of another cloud."
    else:
        return
    named = ", ".join(lost[:_NAMED]) + (f" and {len(lost) - _NAMED:,} more" if len(lost) > _NAMED else "")
    raise Conflict(
        f"{cause} This import would erase or alter the live allocations of {named}. Nothing was changed. "
        "If the source is right all the same, run `earmark backup` and then add --replace --force.",
        code="not_empty",
    )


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
