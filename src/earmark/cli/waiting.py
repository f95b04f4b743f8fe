"""Waiting at the terminal for a request to be granted."""

import time
from contextlib import suppress

import typer

from earmark.cli.common import err
from earmark.cli.printing import note_dry_run, say
from earmark.cli.request_views import print_request, progress_text
from earmark.client import Client
from earmark.client.calling import Data
from earmark.core.model.queue import PENDING
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.queue import RequestView
from earmark.errors import EarmarkError, NoFit, Unavailable

_POLL_SECONDS = 10
_RETRY_SECONDS = 2


def ask(
    client: Client, name: str, body: Data, *, wait: bool, dry_run: bool, as_json: bool
) -> list[ClaimView]:
    """The request's claims. If there are none to wait for, it shows the request and ends the command."""
    request = client.request(name, body, dry_run=dry_run)
    if not wait or (dry_run and request.state != "granted"):
        print_request(request, as_json)
        note_dry_run(dry_run)
        raise typer.Exit
    return granted(client, request, cancel_if_interrupted=True).claims


def granted(
    client: Client, request: RequestView, *, cancel_if_interrupted: bool, done: str = "granted"
) -> RequestView:
    """Raises NoFit if the request ends instead. What it waits for is said on standard error."""
    try:
        request = _follow(client, request)
    except KeyboardInterrupt:
        if cancel_if_interrupted:
            _cancel(client, request.name)
        raise
    if request.state not in ("granted", done):
        detail = f"The request {request.name!r} holds nothing: its state is {request.state}."
        raise NoFit(f"{detail} {request.trouble or ''}".rstrip())
    return request


def _follow(client: Client, request: RequestView) -> RequestView:
    said = ""
    news = progress_text(request)
    while request.state in PENDING:
        if news != said:
            say(said := news, "dim", err)
        try:
            request = client.get_request(request.name, wait=_POLL_SECONDS)
            news = progress_text(request)
        except Unavailable as error:
            # The request keeps its place through a restart, and so may whoever waits for it.
            news = f"{error.detail} Trying again."
            time.sleep(_RETRY_SECONDS)
    return request


def _cancel(client: Client, name: str) -> None:
    with suppress(EarmarkError):
        client.cancel(name)
        say(f"Cancelled {name}.", "", err)
        return
    say(f"The request {name} could not be cancelled. `earmark cancel` tries again.", "", err)
