"""`earmark bound-cards`."""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import flags
from earmark.cli.common import AsJson, DryRun, Where, connected, print_json
from earmark.cli.flags import HostName, argument
from earmark.cli.printing import note_dry_run, pairs_text, print_table, say
from earmark.core.wire.bound import BoundCardsSpec, BoundCardsView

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


@app.command()
@connected
def show(where: Where, host: HostName, as_json: AsJson = False) -> None:
    """Show a host's cards, and what more fits on them."""
    with where.open() as client:
        _print_cards(client.get_bound_cards(host), as_json)


@app.command()
@connected
def remove(where: Where, host: HostName) -> None:
    """Forget a host's cards. Its inventories alone then limit it."""
    with where.open() as client:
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
