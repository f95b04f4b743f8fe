"""`earmark bound-cards`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, DryRun, Exit, Where, connected, err, print_json, with_client
from earmark.cli.flags import HostName, Texts, argument, option
from earmark.cli.heal import EvidenceFiles
from earmark.cli.printing import fetched, note_dry_run, pairs_text, print_table, say
from earmark.client import Client
from earmark.core.model import Evidence
from earmark.core.wire.bound import BoundCardsSpec, BoundCardsView
from earmark.core.wire.hosts import HostView
from earmark.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from earmark.openstack.card_discovery import Hints

app = typer.Typer(
    name="bound-cards", help="Say which of Nova's providers share a card.", no_args_is_help=True
)


@app.command("set")
@connected
def set_cards(
    where: Where,
    host: HostName,
    file: Annotated[Path, argument("FILE", "The cards and their providers, in YAML or JSON.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Declare a host's cards, in place of any declared before."""
    body = flags.body_from(file, BoundCardsSpec)
    with where.open() as client:
        _print_cards(client.put_bound_cards(host, body, dry_run=dry_run), as_json)
    note_dry_run(dry_run)


@app.command(epilog="Example: earmark bound-cards discover --profile A100-20C --dry-run")
@connected
def discover(
    where: Where,
    hosts: Annotated[Texts, argument("HOST", "Only these hosts.", completing.hosts)] = None,
    evidence: EvidenceFiles = None,
    profile: Annotated[
        Texts,
        option(
            "--profile", "[CLASS_OR_TRAIT=]PROFILE", "What Nova makes where no mdev shows it. Repeatable."
        ),
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Declare the cards of every host of Nova's, from its providers' names and its agent's evidence."""
    from earmark.openstack.card_discovery import Hints, mdev_parents
    from earmark.openstack.heal.evidence import read_evidence

    keyed = flags.pairs_from("--profile", [text for text in profile or () if "=" in text])
    hints = Hints(keyed, [text for text in profile or () if "=" not in text])
    given = sorted(read_evidence(evidence or ()), key=lambda report: report.taken_at)
    declared: list[BoundCardsView] = []
    skipped: dict[str, list[str]] = {}
    with where.open() as client:
        listed = [client.get_host(name) for name in hosts] if hosts else fetched(client.hosts(), "host")
        with_gpus = [
            host for host in listed if host.owner == "placement" and any(mdev_parents(host.children))
        ]
        reports = _by_host(given, [host.name for host in with_gpus])
        for host in with_gpus:
            outcome = _declare(client, host, reports.get(host.name), hints, dry_run)
            if isinstance(outcome, BoundCardsView):
                declared.append(outcome)
            else:
                skipped[host.name] = outcome
    if as_json:
        print_json({"declared": declared, "skipped": skipped})
    else:
        rows = ((view.host, len(view.cards), pairs_text(view.available)) for view in declared)
        print_table(("host", "cards", "available"), rows, empty="No cards were declared.")
        for name, doubts in skipped.items():
            say(f"Skipped {name}. {doubts[0]}", "yellow", err)
    note_dry_run(dry_run)
    raise typer.Exit(Exit.REFUSED if skipped else Exit.DONE)


def _by_host(reports: list[Evidence], hosts: list[str]) -> dict[str, Evidence]:
    """A short name will do for a full one, where only one host has it."""
    short = Counter(name.partition(".")[0] for name in hosts)
    full = {name.partition(".")[0]: name for name in hosts if short[name.partition(".")[0]] == 1}
    return {full.get(report.host, report.host): report for report in reports}


def _declare(
    client: Client, host: HostView, report: Evidence | None, hints: "Hints", dry_run: bool
) -> BoundCardsView | list[str]:
    """What was declared, or why nothing was. A host is declared whole or not at all."""
    from earmark.core.catalogue import built_in_models
    from earmark.openstack import card_discovery

    try:
        report = report or client.evidence(host.name)
    except NotFound:
        return ["No agent has reported from it. Give `earmark agent evidence`'s output to --evidence."]
    found = card_discovery.discover(host, report, hints, built_in_models())
    if found.doubts:
        return found.doubts
    try:
        return client.put_bound_cards(host.name, {"cards": found.cards}, dry_run=dry_run)
    except (InvalidInput, NotFound) as error:
        return [error.detail]


@app.command()
@with_client
def show(client: Client, host: HostName, as_json: AsJson = False) -> None:
    """Show a host's cards, and what more fits on them."""
    _print_cards(client.get_bound_cards(host), as_json)


@app.command()
@with_client
def remove(client: Client, host: HostName) -> None:
    """Forget a host's cards. Its inventories alone then limit it."""
    client.delete_bound_cards(host)
    say(f"Removed the cards of {host}.")


def _print_cards(view: BoundCardsView, as_json: bool) -> None:
    if as_json:
        print_json(view)
        return
    rows = (
        (
            card.address,
            card.model,
            p.name,
            p.resource,
            p.profile,
            p.made,
            "missing" * (p.name in view.missing),
        )
        for card in view.cards
        for p in card.providers
    )
    print_table(("card", "model", "provider", "class", "profile", "made", "note"), rows)
    say(f"Available: {pairs_text(view.available)}")
