"""Hosts, by their names or by their labels."""

from typing import Annotated

import typer

from earmark.cli import completing
from earmark.cli.flags import Texts, argument
from earmark.client import Client
from earmark.core.wire.hosts import HostView
from earmark.errors import InvalidInput, NotFound

Hosts = Annotated[Texts, argument("HOST", "Hosts' names, unless --selector is given.", completing.hosts)]
Selector = Annotated[
    str | None,
    typer.Option(
        "--selector",
        "-l",
        metavar="TESTS",
        help="Hosts by their labels, such as rack=r1 or 'row in (a,b),!retired'.",
        show_default=False,
    ),
]


def chosen_hosts(client: Client, names: Texts, selector: str | None) -> list[HostView]:
    """All of them first, so that a mistyped name stops a command before it has changed anything."""
    if bool(names) == (selector is not None):
        raise InvalidInput("Name the hosts, or give --selector, and not both.")
    if selector is None:
        return [client.get_host(name) for name in dict.fromkeys(names or ())]
    if hosts := list(client.hosts(selector=selector)):
        return hosts
    raise NotFound(f"No host matches {selector!r}.")


def chosen_names(client: Client, names: Texts, selector: str | None) -> list[str]:
    """Names are passed on as they are, as some commands take those of Nova's compute services."""
    if names and selector is None:
        return names
    return [host.name for host in chosen_hosts(client, names, selector)]


def each_host(client: Client, name: str | None, selector: str | None) -> list[str | None]:
    """The values for a listing's filter `host`. None stands for the whole fleet."""
    if selector is None:
        return [name]
    if name is not None:
        raise InvalidInput("Give --host or --selector, and not both.")
    return [host.name for host in client.hosts(selector=selector)]
