"""Writing a snapshot of stock Placement into Earmark's database, in one commit."""

import asyncio
import getpass
from contextlib import closing, suppress

from msgspec.structs import replace

from earmark.core.actions import Turn
from earmark.core.cards.bound import count_as_made
from earmark.core.model import Claim, Fleet, Principal
from earmark.ledger import Ledger
from earmark.ledger.store import Store
from earmark.openstack.actions.consumer_groups import rewritten
from earmark.openstack.actions.consumers import IMPORTED
from earmark.openstack.actions.provider_terms import declare
from earmark.openstack.actions.providers import forget_host
from earmark.openstack.transfer.import_checks import BY_AN_IMPORT, Changes, check_import
from earmark.openstack.transfer.snapshot import Snapshot, names_in_use, snapshot_of


def load_fleet(database: str) -> Fleet:
    with closing(Store.open(database, create=False, any_format=True)) as store:
        return Fleet.of(store.load()[1])


def import_snapshot(database: str, snapshot: Snapshot, *, replacing: bool, force: bool) -> Changes:
    """Servers that are running on the database take it in like any other commit."""
    user = "import"
    with suppress(KeyError, OSError):
        user = f"local:{getpass.getuser()}"

    store = Store.open(database)

    def action(turn: Turn) -> Changes:
        changes = check_import(turn.fleet, snapshot, store.archive.history, replacing=replacing, force=force)
        adopt(turn, snapshot, replacing=replacing)
        return changes

    async def commit() -> Changes:
        ledger = Ledger(store)
        try:
            await ledger.start()
            return await ledger.submit(action, Principal(user, "admin"))
        finally:
            await ledger.close()

    return asyncio.run(commit())


def rehearse_import(database: str, snapshot: Snapshot, *, replacing: bool, force: bool) -> Changes:
    """What `import_snapshot` would change or raise. No database is made."""
    if not Store.exists(database):
        return check_import(Fleet(), snapshot, lambda _: [], replacing=replacing, force=force)
    with closing(Store.open(database, create=False, any_format=True)) as store:
        fleet = Fleet.of(store.load()[1])
        return check_import(fleet, snapshot, store.archive.history, replacing=replacing, force=force)


def adopt(turn: Turn, snapshot: Snapshot, *, replacing: bool) -> None:
    """Make what the Placement API owns equal to `snapshot`. No rule is asked, as these VMs already run.

    What only Earmark knows stays: native hosts and claims, and labels, cards and groups of Placement's.
    """
    fleet = turn.fleet
    present = snapshot_of(fleet, "placement")
    for uuid in present.consumers.keys() - snapshot.consumers.keys():
        turn.note(fleet.claims[uuid], "released", BY_AN_IMPORT)
        fleet.remove(fleet.claims[uuid])
    for uuid in present.providers.keys() - snapshot.providers.keys():
        forget_host(fleet, fleet.providers[uuid])
        fleet.remove(fleet.providers[uuid])
    for provider in snapshot.providers.values():
        fleet.put(replace(provider, updated_at=provider.updated_at or turn.now))
    for consumer in snapshot.consumers.values():
        fleet.put(_merged(turn, consumer))
    _adopt_terms(turn, snapshot, replacing)
    for host in list(fleet.hosts()) if fleet.bound else ():
        count_as_made(fleet, host)


def _adopt_terms(turn: Turn, snapshot: Snapshot, replacing: bool) -> None:
    """In replacing, a trait or class that the source lacks is dropped, unless a native host has it."""
    fleet = turn.fleet
    for vocabulary, names in snapshot.terms.items():
        for name in names:
            declare(turn, vocabulary, name)
    if replacing:
        in_use = names_in_use(fleet.providers.values())
        kept = {vocabulary: {*names, *in_use[vocabulary]} for vocabulary, names in snapshot.terms.items()}
        for term in [term for term in fleet.terms.values() if term.name not in kept[term.vocabulary]]:
            fleet.remove(term)


def _merged(turn: Turn, consumer: Claim) -> Claim:
    consumer = rewritten(turn.fleet, consumer)
    return replace(
        consumer,
        fingerprint=IMPORTED,
        created_at=consumer.created_at or turn.now,
        updated_at=consumer.updated_at or turn.now,
    )
