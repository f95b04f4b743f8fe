"""`earmark queue`, `cancel` and `extend`."""

from typing import Annotated

import typer

from earmark import limits
from earmark.cli import queue_flags
from earmark.cli.claim_views import print_claims
from earmark.cli.common import AsJson, DryRun, err, print_json, with_client
from earmark.cli.flags import argument, option, read, switch
from earmark.cli.printing import fetched, note_dry_run, plural, say
from earmark.cli.request_views import print_booking_table, print_request, print_request_table
from earmark.cli.waiting import granted
from earmark.client import Client
from earmark.core.model.queue import RequestState
from earmark.core.wire.queue import QueueView
from earmark.errors import InvalidInput, NotFound
from earmark.files import amounts

app = typer.Typer()


@app.command(epilog="Example: earmark queue, and then: earmark queue train-1 --wait")
@with_client
def queue(
    client: Client,
    name: Annotated[str | None, argument("REQUEST", "Show this one, with why it waits.")] = None,
    wait: Annotated[bool, switch("--wait", "Wait until the request is granted.")] = False,
    deadline: Annotated[
        str | None, option("--deadline", "WHEN", "Have the request give up then: +2h, a time, or never.")
    ] = None,
    project: Annotated[str | None, option("--project", "NAME", "Only this project and those below.")] = None,
    state: Annotated[RequestState | None, typer.Option(help="List all in this state, by name.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=limits.PAGE, help="Show this many.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show who waits, in order and with the reason, and what is booked."""
    if name is not None:
        if project or state:
            raise InvalidInput("--project and --state go with the whole queue, and not with one request.")
        _show_one(client, name, wait, deadline, as_json)
    elif wait or deadline is not None:
        raise InvalidInput("--wait and --deadline need the name of a request.")
    elif state is not None:
        requests = fetched(client.requests(state=state, project=project), "request")
        if as_json:
            print_json({"requests": requests})
        else:
            print_request_table(requests, "There are no such requests.")
    else:
        (print_json if as_json else _print_queue)(client.queue(limit=limit, project=project))


def _show_one(client: Client, name: str, wait: bool, deadline: str | None, as_json: bool) -> None:
    if deadline is None:
        request = client.get_request(name)
    else:
        moment = None if deadline == "never" else queue_flags.moment_from("--deadline", deadline)
        request = client.set_deadline(name, moment)
    print_request(granted(client, request, cancel_if_interrupted=False) if wait else request, as_json)


def _print_queue(line: QueueView) -> None:
    print_request_table(line.requests, "No request waits.")
    if line.requests and line.bookings:
        say("")
    print_booking_table(line.bookings)
    if line.waiting > len(line.requests) or line.booked > len(line.bookings):
        counts = f"{plural(line.waiting, 'request')} and {plural(line.booked, 'booking')}"
        say(f"These are the first of {counts}. --limit shows more.", "dim", err)


@app.command()
@with_client
def cancel(client: Client, names: Annotated[list[str], argument("REQUEST", "Requests or bookings.")]) -> None:
    """Withdraw a request or a booking. Those it was to evict may stay."""
    # All are looked up first, so that a mistyped name stops the command before it has changed anything.
    for name in [client.get_request(name).name for name in dict.fromkeys(names)]:
        client.cancel(name)
        say(f"Cancelled {name}.")


@app.command(epilog="Example: earmark extend train-1 2h")
@with_client
def extend(
    client: Client,
    name: Annotated[str, argument("NAME", "A request or a booking, or else a claim.")],
    by: Annotated[str, argument("TIME", "How much longer: 90m, 2d.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Lengthen a duration, if the room is not promised to another."""
    seconds = read("TIME", by, amounts.seconds)
    if _is_live_request(client, name):
        print_request(client.extend_request(name, seconds, dry_run=dry_run), as_json)
    else:
        print_claims([client.extend_claim(name, seconds, dry_run=dry_run)], as_json)
    note_dry_run(dry_run)


def _is_live_request(client: Client, name: str) -> bool:
    try:
        return client.get_request(name).ended_at is None
    except NotFound:
        return False
