"""`earmark book`."""

from typing import Annotated

import typer

from earmark.cli import completing, queue_flags
from earmark.cli.common import AsJson, DryRun, Exit, print_json, with_client
from earmark.cli.flags import RULES, argument, option, switch
from earmark.cli.printing import note_dry_run, print_fields, time_text
from earmark.cli.request_views import print_request
from earmark.cli.shape_flags import ShapeFlags, with_shape_flags
from earmark.client import Client
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.queue import EarliestView
from earmark.errors import InvalidInput

app = typer.Typer()


@app.command(epilog="Example: earmark book demo --gpu 8xH100-80GB --start 2027-01-05T09:00 --duration 8h")
@with_client
@with_shape_flags
def book(
    client: Client,
    names: Annotated[list[str], argument("NAME", "A claim to book. The first also names the booking.")],
    shape: ShapeFlags,
    start: Annotated[
        str | None, option("--start", "WHEN", "Such as 2027-01-05T09:00, in this machine's zone, or +2h.")
    ] = None,
    duration: Annotated[str | None, option("--duration", "TIME", "For how long: 90m, 2d.")] = None,
    earliest: Annotated[
        bool, switch("--earliest", "Book nothing. Say when it would first fit, from --start on.")
    ] = False,
    host: Annotated[str | None, option("--host", "HOST", "Only this host.", RULES, completing.hosts)] = None,
    project: Annotated[str | None, option("--project", "NAME", "The project that it counts for.")] = None,
    user: Annotated[str | None, option("--user", "NAME", "The user that it counts for.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Keep room for VMs at a later time, or find the earliest time at which they fit."""
    claim = shape.body(
        ClaimSpec,
        host=host,
        project=project,
        user=user,
        duration=queue_flags.seconds_from("--duration", duration),
    )
    if claim.get("duration") is None:
        raise InvalidInput("A booking needs a --duration, such as 8h.")
    if start is None and not earliest:
        raise InvalidInput("A booking needs a --start. To find one, give --earliest.")
    body = queue_flags.request_body(names, claim, start=queue_flags.moment_from("--start", start))
    if earliest:
        _print_earliest(client.earliest(body), as_json)
    else:
        print_request(client.request(names[0], body, dry_run=dry_run), as_json)
        note_dry_run(dry_run)


def _print_earliest(found: EarliestView, as_json: bool) -> None:
    if as_json:
        print_json(found)
    else:
        print_fields(
            {
                "Earliest": time_text(found.start) or "not known",
                "Hosts": ", ".join(found.hosts),
                "": found.detail,
            }
        )
    if found.start is None:
        raise typer.Exit(Exit.REFUSED)
