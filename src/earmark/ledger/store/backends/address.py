"""Reading `--db`. No error or name made here shows a password."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from earmark.errors import InvalidInput

_KINDS = {
    "sqlite": "sqlite",
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
}
# The password ends at the last `@` before the query, so that one with `@` or `/` in it needs no escaping.
_URL = re.compile(
    r"(?:(?P<user>[^:/@]*)(?::(?P<password>[^?]*))?@)?(?P<hosts>[^/?@]*)(?:/(?P<name>[^?@]*))?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[(?P<six>[0-9A-Za-z:.%]+)\]|(?P<name>[^:\[\]\s]+))(?::(?P<port>[0-9]{1,5}))?")
_UNREADABLE = (
    "The database's URL cannot be read. Its form is SCHEME://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME, "
    "with any ? or % in the password written as %3F or %25."
)


class Address(NamedTuple):
    """`name` is SQLite's file, or the database on a server. `hosts` are tried in order."""

    kind: str
    name: str
    hosts: tuple[tuple[str, int | None], ...] = ()
    user: str | None = None
    password: str | None = None
    options: tuple[tuple[str, str], ...] = ()

    def is_missing_file(self) -> bool:
        try:
            return self.kind == "sqlite" and not Path(self.name).exists()
        except OSError as error:
            raise InvalidInput(f"Cannot open the database {self}: {error.strerror}.") from None

    def __repr__(self) -> str:
        if self.kind == "sqlite":
            return self.name
        hosts = (
            (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "") for host, port in self.hosts
        )
        return f"{self.kind}://{self.user + '@' if self.user else ''}{','.join(hosts)}/{self.name}"


def address_of(database: str) -> Address:
    scheme, is_url, rest = database.partition("://")
    if not is_url:
        return _file(database)
    # OpenStack's files name the driver too, as in mysql+pymysql.
    kind = _KINDS.get(scheme.strip().lower().partition("+")[0])
    if kind is None:
        raise InvalidInput(
            f"Earmark cannot keep its data at {scheme[:40]}://. Give a path, postgresql://... or mysql://..."
        )
    if kind == "sqlite":
        return _file(rest.removeprefix("/"))
    parts = _URL.fullmatch(rest.strip())
    if parts is None:
        raise InvalidInput(_UNREADABLE)
    if not parts["name"]:
        raise InvalidInput(f"The URL names no database. End it with one, as in {kind}://HOST/earmark.")
    hosts = tuple(_host(host) for host in parts["hosts"].split(",") if host)
    user, password = (text and unquote(text) for text in (parts["user"], parts["password"]))
    return Address(
        kind, unquote(parts["name"]), hosts, user, password, tuple(parse_qsl(parts["query"] or ""))
    )


def _file(name: str) -> Address:
    if name in ("", ":memory:"):
        raise InvalidInput("A database needs a file, as nothing that Earmark acknowledges may be lost.")
    # Path.expanduser raises for a user that does not exist.
    return Address("sqlite", str(Path(os.path.expanduser(name)).absolute()))  # noqa: PTH111


def _host(text: str) -> tuple[str, int | None]:
    parts = _HOST.fullmatch(text)
    if parts is None or int(parts["port"] or 0) > 65535:
        raise InvalidInput(_UNREADABLE)
    return parts["six"] or unquote(parts["name"]), int(parts["port"]) if parts["port"] else None
