"""What every command shares: where it connects, how it prints, and how it ends."""

import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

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
    OverQuota,
    TooLarge,
    Unauthorized,
)

DEFAULT_DATABASE = "earmark.db"
_WHERE = "Connection"
_HTTP = ("http://", "https://")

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
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")]


class Exit(IntEnum):
    DONE = 0
    REFUSED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    CONFLICT = 4
    DENIED = 5
    FAILED = 6


_EXITS = {
    Exit.REFUSED: (NoFit, OverQuota),
    Exit.BAD_INPUT: (InvalidInput, TooLarge),
    Exit.NOT_FOUND: (NotFound,),
    Exit.CONFLICT: (Conflict,),
    Exit.DENIED: (Unauthorized, Forbidden),
}


def exit_code(error: EarmarkError) -> Exit:
    return next((code for code, kinds in _EXITS.items() if isinstance(error, kinds)), Exit.FAILED)


class Where(NamedTuple):
    """The connection flags. They win over the environment. With neither, the database is earmark.db."""

    db: Db = None
    url: Url = None
    token_file: TokenFile = None
    ca_file: CaFile = None

    def resolved(self) -> tuple[str | None, str | None]:
        """The database and the server, at most one of which is given."""
        db = self.db
        url = self.url
        if db is None and url is None:
            db = os.environ.get("EARMARK_DB") or None
            url = os.environ.get("EARMARK_URL") or None
        if db is not None and url is not None:
            raise InvalidInput("Give a database or a server, and not both.")
        return db, url

    def open(self, *, create: bool = False, timeout: float = 60.0) -> Client:
        """Without `create`, a mistyped path is an error, and not a new and empty fleet."""
        db, url = self.resolved()
        if url is not None:
            if not url.startswith(_HTTP):
                raise InvalidInput(
                    f"--url takes an address that starts with http:// or https://, and not {url!r}."
                )
            return connect(url, token=self.token(), ca_file=self.ca_file, timeout=timeout)
        db = db or DEFAULT_DATABASE
        if db.startswith(_HTTP):
            raise InvalidInput("--db takes a database. Give a server's address with --url.")
        if not create and (absence := _absence(db)):
            raise InvalidInput(
                f"{absence} Name one with --db, name a server with --url, "
                "or start a fleet with `earmark apply`."
            )
        return connect(db)

    @contextmanager
    def open_or_make(self, *, dry_run: bool, timeout: float = 60.0) -> Iterator[Client]:
        """A dry run makes no database. Where there is none yet, it works on an empty one that is not kept."""
        db, url = self.resolved()
        where = self
        with ExitStack() as stack:
            if dry_run and url is None and _would_be_made(db or DEFAULT_DATABASE):
                where = Where(str(Path(stack.enter_context(TemporaryDirectory()), DEFAULT_DATABASE)))
            yield stack.enter_context(where.open(create=True, timeout=timeout))

    def token(self) -> str:
        if self.token_file is None:
            return os.environ.get("EARMARK_TOKEN", "").strip()
        try:
            return Path(self.token_file).read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise InvalidInput(f"Cannot read the token file {self.token_file}: {error}") from None


def _absence(db: str) -> str | None:
    """A sentence, if `db` holds no fleet."""
    from earmark.ledger.store.backends.address import address_of

    address = address_of(db)
    if address.is_missing_file():
        return f"There is no database at {db}."
    if _would_be_made(db):
        return f"There is no Earmark database at {address}: it has none of Earmark's tables."
    return None


def _would_be_made(db: str) -> bool:
    from earmark.ledger.store import Store

    return not db.startswith(_HTTP) and not Store.exists(db)


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the connection flags. It gets them as a `Where`, in its first parameter."""
    own = list(inspect.signature(command).parameters.values())[1:]
    flags = inspect.signature(Where).parameters.values()
    parameters = [*own, *(flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags)]

    @wraps(command)
    def with_flags(**given: Any) -> None:
        command(Where(*(given.pop(name) for name in Where._fields)), **given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """As `connected`, for a command that wants an open `Client` in its first parameter."""

    @wraps(command)
    def opened(where: Where, **given: Any) -> None:
        with where.open() as client:
            command(client, **given)

    return connected(opened)


def catching_signals(handler: Callable[[int, object], None]) -> ExitStack:
    """SIGINT and SIGTERM go to `handler`, until what this returns is closed."""
    caught = ExitStack()
    for number in (signal.SIGINT, signal.SIGTERM):
        caught.callback(signal.signal, number, signal.signal(number, handler))
    return caught


def print_json(value: object) -> None:
    sys.stdout.write(msgspec.json.format(msgspec.json.encode(value)).decode() + "\n")
