"""Listings, a page at a time."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from earmark.core.wire.fields import PageQuery
from earmark.core.wire.route import AnyRoute

T = TypeVar("T")


def page_of(
    route: AnyRoute, query: PageQuery, items: Iterable[T], name: Callable[[T], str]
) -> tuple[list[T], str | None]:
    """The first page of `items`, which follow `query.after` by name, and the path of the next."""
    page = list(islice(items, query.limit + 1))
    if len(page) <= query.limit:
        return page, None
    following = msgspec.to_builtins(query) | {"after": name(page[query.limit - 1])}
    return page[: query.limit], f"{route.path}?{urlencode(following)}"
