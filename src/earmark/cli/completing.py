"""Shell completion of the names in the fleet that the command line, or the environment, points at."""

from collections.abc import Callable, Iterable
from itertools import islice

import typer

from earmark.cli.common import Where
from earmark.client import Client
from earmark.core.wire.claims import LIST_CLAIMS
from earmark.core.wire.groups import LIST_GROUPS
from earmark.core.wire.hosts import LIST_HOSTS
from earmark.core.wire.projects import LIST_PROJECTS
from earmark.core.wire.route import AnyRoute
from earmark.errors import EarmarkError

_MOST = 200
_WAIT_SECONDS = 2.0


def _completer(names: Callable[[Client, str], Iterable[str]]) -> Callable[[typer.Context, str], list[str]]:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        where = Where(*map(ctx.params.get, Where._fields))
        try:
            with where.open(timeout=_WAIT_SECONDS) as client:
                return list(islice((n for n in names(client, incomplete) if n.startswith(incomplete)), _MOST))
        except EarmarkError:
            return []

    return complete


def _profiles(client: Client, _: str) -> list[str]:
    layouts = (layout for model in client.models() for layout in model.modes.values())
    return sorted({profile for layout in layouts for profile in layout.profiles})


def _listed(route: AnyRoute, noun: str) -> Callable[[Client, str], Iterable[str]]:
    """One page, from just before the names that start so: a fleet may have a million."""

    def names(client: Client, start: str) -> Iterable[str]:
        before = start[:-1] + chr(ord(start[-1]) - 1) + "\U0010ffff" if start[-1:] > " " else start[:-1]
        page = client._call(route, query={"after": before, "limit": _MOST})
        return (item.name for item in getattr(page, noun))

    return names


claims = _completer(_listed(LIST_CLAIMS, "claims"))
hosts = _completer(_listed(LIST_HOSTS, "hosts"))
groups = _completer(_listed(LIST_GROUPS, "groups"))
projects = _completer(_listed(LIST_PROJECTS, "projects"))
models = _completer(lambda client, _: (model.name for model in client.models()))
tokens = _completer(lambda client, _: (token.name for token in client.tokens()))
profiles = _completer(_profiles)
