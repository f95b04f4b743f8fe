"""`earmark watch`."""

import sys
from typing import Annotated

import msgspec
import typer

from earmark.cli.common import err, with_client
from earmark.cli.flags import option, switch
from earmark.cli.printing import say, time_text
from earmark.client import Client
from earmark.core.wire.changes import CommitView

app = typer.Typer()


@app.command()
@with_client
def watch(
    client: Client,
    after: Annotated[str | None, option("--after", "CURSOR", "Resume after this commit.")] = None,
    once: Annotated[bool, switch("--once", "Stop when there is nothing newer.")] = False,
    as_json: Annotated[bool, switch("--json", "Print each commit as a line of JSON.")] = False,
) -> None:
    """Print changes as they are committed."""
    cursor = after or client.cursor()
    try:
        for commit in client.changes(cursor, follow=not once):
            if as_json:
                sys.stdout.write(msgspec.json.encode(commit).decode() + "\n")
            else:
                _print_commit(commit)
            sys.stdout.flush()
            cursor = commit.cursor
    finally:
        say(f"Resume with --after {cursor}", "dim", err)


def _print_commit(commit: CommitView) -> None:
    when = time_text(commit.at)
    for item in (item for item in commit.changed if item.kind != "claim"):
        what = "removed" if item.removed else f"changed, and is {item.state}" if item.state else "changed"
        say(f"{when}  {item.kind} {item.name or item.id} {what}")
    for project in commit.projects:
        say(f"{when}  project {project.name} {'removed' if project.removed else 'changed'}")
    for event in commit.events:
        detail = f": {event.detail}" if event.detail else ""
        say(f"{when}  claim {event.name} {event.action} by {event.actor}{detail}")
