"""Commands that follow a claim from its grant to its release."""

from collections.abc import Iterable
from typing import Annotated

import typer

from earmark.cli import completing
from earmark.cli.claim_views import print_claim_table, print_claims
from earmark.cli.common import AsJson, DryRun, print_json, with_client
from earmark.cli.flags import ClaimName, ClaimNames, Texts, argument, option, pairs_from
from earmark.cli.printing import fetched, note_dry_run, print_table, say, time_text
from earmark.cli.selecting import Selector, each_host
from earmark.client import Client
from earmark.core.model import State
from earmark.core.wire.claims import ClaimView

app = typer.Typer()


def _looked_up(client: Client, names: Iterable[str]) -> list[ClaimView]:
    """All of them first, so that a mistyped name stops the command before it has changed anything."""
    return list({claim.uuid: claim for claim in map(client.get_claim, names)}.values())


@app.command()
@with_client
def start(client: Client, names: ClaimNames, as_json: AsJson = False) -> None:
    """Say that a VM is about to start, so that its claim cannot expire."""
    print_claims([client.start(claim.uuid) for claim in _looked_up(client, names)], as_json)


@app.command()
@with_client
def confirm(client: Client, names: ClaimNames, as_json: AsJson = False) -> None:
    """Say that a VM is running, which makes its claim active."""
    print_claims([client.confirm(claim.uuid) for claim in _looked_up(client, names)], as_json)


@app.command()
@with_client
def abort(client: Client, name: ClaimName) -> None:
    """Say that a start failed. A claim that was never active is released."""
    claim = client.get_claim(name)
    client.abort(claim.uuid)
    say(f"{claim.name} has been active, so it is kept." if claim.state == "active" else f"Released {name}.")


@app.command()
@with_client
def release(client: Client, names: ClaimNames, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Give back all that a claim holds."""
    claims = _looked_up(client, names)
    for claim in claims:
        if not dry_run:
            client.release(claim.uuid)
        if not as_json:
            say(f"{'Would release' if dry_run else 'Released'} {claim.name} from {claim.host}.")
    if as_json:
        print_claims(claims, as_json)
    note_dry_run(dry_run)


@app.command("claims")
@with_client
def list_claims(
    client: Client,
    host: Annotated[str | None, option("--host", "HOST", "Only those here.", None, completing.hosts)] = None,
    selector: Selector = None,
    group: Annotated[str | None, option("--group", "GROUP", "Only members.", None, completing.groups)] = None,
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    project: Annotated[str | None, option("--project", "NAME", "Only this project's.")] = None,
    user: Annotated[str | None, option("--user", "NAME", "Only this user's.")] = None,
    tag: Annotated[str | None, option("--tag", "KEY[=VALUE]", "Only those with this tag.")] = None,
    as_json: AsJson = False,
) -> None:
    """List claims."""
    found = (
        claim
        for name in each_host(client, host, selector)
        for claim in client.claims(host=name, group=group, state=state, project=project, user=user, tag=tag)
    )
    # A claim that is moving is found on both of its hosts.
    claims = list({claim.uuid: claim for claim in fetched(found, "claim")}.values())
    if as_json:
        print_json({"claims": claims})
    else:
        is_filtered = any((host, selector, group, state, project, user, tag))
        print_claim_table(claims, "There are no such claims." if is_filtered else "No claims yet.")


@app.command("tag", epilog="Example: earmark tag db-1 env=prod --remove trial")
@with_client
def tag_claim(
    client: Client,
    name: ClaimName,
    tags: Annotated[Texts, argument("KEY=VALUE", "The tags to set.")] = None,
    remove: Annotated[Texts, option("--remove", "KEY", "A tag to remove.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set or remove a claim's tags, which are labels of your own."""
    print_claims([client.tag(name, {**dict.fromkeys(remove or ()), **pairs_from("tags", tags)})], as_json)


@app.command()
@with_client
def show(client: Client, name: ClaimName, as_json: AsJson = False) -> None:
    """Show a claim, with its exact devices."""
    print_claims([client.get_claim(name)], as_json)


@app.command()
@with_client
def history(client: Client, name: ClaimName, as_json: AsJson = False) -> None:
    """Show who did what to a claim, and when. A released claim has a history too."""
    events = client.history(name)
    if as_json:
        print_json({"events": events})
    else:
        rows = ((time_text(event.at), event.actor, event.action, event.detail) for event in events)
        print_table(("when", "who", "what", "detail"), rows, empty="Nothing is recorded.")
