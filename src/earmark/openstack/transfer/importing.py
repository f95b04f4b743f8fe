"""Writing stock Placement's books into Earmark's database, in one commit."""

import asyncio
import getpass
from contextlib import closing, suppress

from msgspec.structs import replace

from earmark.core.actions import Turn
from earmark.core.cards.bound import with_made
from earmark.core.model import Claim, Fleet, Principal
from earmark.errors import Conflict
from earmark.ledger import Ledger
from earmark.ledger.store import Store
from earmark.openstack.actions.consumer_groups import rewritten
from earmark.openstack.actions.provider_terms import declare
from earmark.openstack.transfer.books import Books, books_of, differences, names_in_use


def load_fleet(database: str) -> Fleet:
    with closing(Store.open(database, create=False)) as store:
        return Fleet.of(store.load()[1])


def import_books(database: str, books: Books, *, replacing: bool) -> None:
    """Servers that are running on the database take it in like any other commit."""
    user = "import"
    with suppress(KeyError, OSError):
        user = f"local:{getpass.getuser()}"

    async def commit() -> None:
        ledger = Ledger(Store.open(database))
        try:
            await ledger.start()
            await ledger.submit(
                lambda turn: adopt(turn, books, replacing=replacing), Principal(user, "admin")
            )
        finally:
            await ledger.close()

    asyncio.run(commit())


def adopt(turn: Turn, books: Books, *, replacing: bool) -> None:
    """Make what the Placement API owns equal to `books`. No rule is asked, as these VMs are running already.

    What only Earmark knows stays: native hosts and claims, and labels, cards and groups of Placement's.
    """
    fleet = turn.fleet
    present = books_of(turn.fleet, "placement")
    _check_clashes(fleet, books, present)
    if present.providers and not replacing:
        present.terms = books.terms
        if difference := next(differences(books, present, ("the source", "Earmark"), generations=True), None):
            raise Conflict(
                f"Earmark has other Placement data already. {difference} "
                "Add --replace to discard it for the source's.",
                code="not_empty",
            )
    for uuid in present.consumers.keys() - books.consumers.keys():
        turn.note(fleet.claims[uuid], "released", "by an import")
        fleet.remove(fleet.claims[uuid])
    for uuid in present.providers.keys() - books.providers.keys():
        for record in filter(
            None, (fleet.host_records.get(uuid), fleet.agents.get(uuid), fleet.providers[uuid])
        ):
            fleet.remove(record)
    for provider in books.providers.values():
        fleet.put(replace(provider, updated_at=provider.updated_at or turn.now))
    for consumer in books.consumers.values():
        fleet.put(_merged(turn, consumer))
    _adopt_terms(turn, books, replacing)
    for host in list(fleet.hosts()) if fleet.bound else ():
        if (bound := with_made(fleet, host)) is not None:
            fleet.put(bound)


def _adopt_terms(turn: Turn, books: Books, replacing: bool) -> None:
    """In replacing, a trait or class that the source lacks is dropped, unless a native host has it."""
    fleet = turn.fleet
    for vocabulary, names in books.terms.items():
        for name in names:
            declare(turn, vocabulary, name)
    if replacing:
        in_use = names_in_use(fleet.providers.values())
        kept = {vocabulary: {*names, *in_use[vocabulary]} for vocabulary, names in books.terms.items()}
        for term in [term for term in fleet.terms.values() if term.name not in kept[term.vocabulary]]:
            fleet.remove(term)


def _check_clashes(fleet: Fleet, books: Books, present: Books) -> None:
    for provider in books.providers.values():
        for uuid in (provider.uuid, fleet.provider_names.uuids.get(provider.name)):
            if uuid in fleet.providers and uuid not in present.providers:
                raise Conflict(
                    f"Provider {provider.name!r} has the name or uuid of a native host or its child."
                )
    for uuid in books.consumers:
        if (claim := fleet.claim_named(uuid)) is not None and claim.native:
            raise Conflict(f"Consumer {uuid} has the name or uuid of a native claim.")
    for uuid in present.providers.keys() - books.providers.keys():
        if any(fleet.claims[holder].native for holder in fleet.holders.get(uuid, ())):
            raise Conflict(f"Native claims draw on {fleet.providers[uuid].name!r}, which the source lacks.")


def _merged(turn: Turn, consumer: Claim) -> Claim:
    consumer = rewritten(turn.fleet, consumer)
    return replace(
        consumer, created_at=consumer.created_at or turn.now, updated_at=consumer.updated_at or turn.now
    )
