"""Listings, a page at a time."""

from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from earmark import limits
from earmark.api.service.dispatch import Call
from earmark.core.wire.fields import PageQuery
from earmark.core.wire.route import AnyRoute

T = TypeVar("T")


def page_of(
    route: AnyRoute,
    call: Call[None, PageQuery],
    items: Iterable[T],
    name: Callable[[T], str],
    wanted: Callable[[T], bool] = lambda item: True,
    size: Callable[[T], int] = lambda item: 1,
) -> tuple[list[T], str | None]:
    """The first page of `items`, which follow the query's `after` by name, and the URL of the next.

    A page ends early once it has cost a turn's work: one for each item passed over, and `size` for the rest.
    """
    page: list[T] = []
    work = 0
    last = None
    for item in items:
        is_wanted = wanted(item)
        if last is not None and (work >= limits.PAGE_WORK or (is_wanted and len(page) == call.query.limit)):
            following = msgspec.to_builtins(call.query) | {"after": name(last)}
            return page, f"{call.origin}{route.path}?{urlencode(following)}"
        if is_wanted:
            page.append(item)
        work += size(item) if is_wanted else 1
        last = item
    return page, None
