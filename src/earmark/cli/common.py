"""What every command shares: where it connects, how it prints, and how it ends."""

import os
import sys
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console

from earmark.client import Client, connect
from earmark.errors import (
    Conflict,
    EarmarkError,
    Forbidden,
    InvalidInput,
    NoFit,
    NotFound,
    TooLarge,
    Unauthorized,
)

DEFAULT_DATABASE = "earmark.db"
_WHERE = "Connection"

# Names are users' text, so nothing that is printed is read as markup.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="PATH_OR_URL",
        help="A database to open directly. Also EARMARK_DB.",
        rich_help_panel=_WHERE,
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A server. Also EARMARK_URL.", rich_help_panel=_WHERE),
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        envvar="EARMARK_TOKEN_FILE",
        help="A file with the server's token. Or set EARMARK_TOKEN.",
        rich_help_panel=_WHERE,
    ),
]
CaFile = Annotated[
    str | None,
    typer.Option(
        envvar="EARMARK_CA_FILE",
        metavar="PATH",
        help="The CA of the server's certificate.",
        rich_help_panel=_WHERE,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Exit(IntEnum):
    DONE = 0
    REFUSED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    CONFLICT = 4
    DENIED = 5
    FAILED = 6


_EXITS: list[tuple[type[EarmarkError] | tuple[type[EarmarkError], ...], Exit]] = [
    (NoFit, Exit.REFUSED),
    ((InvalidInput, TooLarge), Exit.BAD_INPUT),
    (NotFound, Exit.NOT_FOUND),
    (Conflict, Exit.CONFLICT),
    ((Unauthorized, Forbidden), Exit.DENIED),
]


def exit_code(error: EarmarkError) -> Exit:
    return next((code for kind, code in _EXITS if isinstance(error, kind)), Exit.FAILED)


def open_client(db: str | None, url: str | None, token_file: Path | None, ca_file: str | None) -> Client:
    """Flags win over the environment. With neither, the database is earmark.db in this directory."""
    if db is None and url is None:
        db, url = os.environ.get("EARMARK_DB") or None, os.environ.get("EARMARK_URL") or None
    if db is not None and url is not None:
        raise InvalidInput("Give a database or a server, and not both.")
    if url is None:
        return connect(db or DEFAULT_DATABASE)
    if not url.startswith(("http://", "https://")):
        raise InvalidInput(f"--url takes an address that starts with http:// or https://, and not {url!r}.")
    try:
        token = (
            token_file.read_text(encoding="utf-8-sig") if token_file else os.environ.get("EARMARK_TOKEN", "")
        )
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Cannot read the token file {token_file}: {error}") from None
    return connect(url, token=token.strip(), ca_file=ca_file)


def print_json(value: object) -> None:
    sys.stdout.write(msgspec.json.format(msgspec.json.encode(value)).decode() + "\n")
