"""`earmark card`."""

from typing import Annotated

import typer

from earmark.cli import completing
from earmark.cli.common import AsJson, DryRun, Where, connected, print_json, with_client
from earmark.cli.flags import HostName, Reason, argument, option
from earmark.cli.plans import Exec, Keep, drain_card
from earmark.cli.printing import note_dry_run, print_fields, print_table, time_text
from earmark.cli.selecting import Selector, each_host
from earmark.client import Client
from earmark.core.model.cards import ServiceState
from earmark.core.wire.cards import CardStatusView
from earmark.core.wire.catalogue import CatalogueMode

app = typer.Typer(
    name="card", help="List, cordon and drain cards, and change their mode.", no_args_is_help=True
)

Address = Annotated[str, argument("ADDRESS", "The card's address, such as 0000:41:00.0.")]


@app.command("list")
@with_client
def list_cards(
    client: Client,
    host: Annotated[str | None, option("--host", "HOST", "Only this host's.", None, completing.hosts)] = None,
    selector: Selector = None,
    state: Annotated[ServiceState | None, typer.Option(help="Only those in this state.")] = None,
    as_json: AsJson = False,
) -> None:
    """List cards, with their claims and why any is out of service."""
    cards = [
        card for name in each_host(client, host, selector) for card in client.cards(host=name, state=state)
    ]
    if as_json:
        print_json({"cards": cards})
        return
    rows = ((c.host, c.address, c.model, c.mode, c.state, ", ".join(c.claims), c.reason) for c in cards)
    headings = ("host", "card", "model", "mode", "state", "claims", "reason")
    print_table(
        headings, rows, empty="There are no such cards." if host or selector or state else "No cards yet."
    )


@app.command()
@with_client
def show(client: Client, host: HostName, address: Address, as_json: AsJson = False) -> None:
    """Show a card's state and its claims."""
    _print_card(client.get_card(host, address), as_json)


@app.command(epilog="Example: earmark card cordon gpu-1 0000:41:00.0 --reason 'Its fan rattles.'")
@with_client
def cordon(
    client: Client,
    host: HostName,
    address: Address,
    reason: Reason = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Place nothing new on a card. Its claims stay."""
    _print_card(client.update_card(host, address, state="cordoned", reason=reason, dry_run=dry_run), as_json)
    note_dry_run(dry_run)


@app.command()
@with_client
def up(
    client: Client, host: HostName, address: Address, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Put a card that is cordoned, or that has failed, back into service."""
    _print_card(client.update_card(host, address, state="up", dry_run=dry_run), as_json)
    note_dry_run(dry_run)


@app.command(
    epilog="Where {from} and {to} are the same, the command must restart the VM with its new devices."
)
@connected
def drain(
    where: Where,
    host: HostName,
    address: Address,
    command: Exec = None,
    keep: Keep = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Cordon a card and move its VMs away, one by one. Without --exec, only show the plan."""
    drain_card(where, host, address, command, keep, reason, as_json)


@app.command()
@with_client
def mode(
    client: Client,
    host: HostName,
    address: Address,
    mode: Annotated[CatalogueMode, argument("MODE", "equal, mixed or mig.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Change the mode of an empty card. It takes nothing until its agent has done so."""
    _print_card(client.update_card(host, address, mode=mode, dry_run=dry_run), as_json)
    note_dry_run(dry_run)


def _print_card(card: CardStatusView, as_json: bool) -> None:
    if as_json:
        print_json(card)
        return
    print_fields(
        {
            "Card": f"{card.address} of {card.host}",
            "Model": card.model,
            "Mode": card.mode,
            "State": card.state,
            "Reason": card.reason,
            "Cordoned": card.cordon and f"by {card.cordon.author}, {time_text(card.cordon.at)}",
            "Claims": ", ".join(card.claims),
        }
    )
