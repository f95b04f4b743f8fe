"""The accounts in the database: summing them, and keeping them within their age and their size."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Row,
    Select,
    case,
    delete,
    func,
    inspect,
    literal,
    select,
    tuple_,
)

from earmark.core.quota.accounts import Held, add_held, held_from, milliseconds, text_of
from earmark.ledger.store.backends import Backend
from earmark.ledger.store.schema import days, spans

DAY = 24 * 3600 * 1000
# Claims wait while a trim holds the write lock, so each does about as much as a batch.
_SPANS_TRIMMED = 400
_DAYS_WRITTEN = 800
_DAYS_TRIMMED = 400
_KEYS_AT_ONCE = 200
_SECONDS_BETWEEN_COUNTS = 600
_ROWS_AT_ONCE = 2000
_NAMES = ("claim", "project", "user")

# (the day's start, project, user) -> the mean amounts over that day
_Days = dict[tuple[int, str, str], Held]


class Period(NamedTuple):
    """In milliseconds. It is cut into steps from its start, and the last may be shorter."""

    start: int
    end: int
    step: int

    @property
    def steps(self) -> int:
        return max(-(-(self.end - self.start) // self.step), 1)


class Sum(NamedTuple):
    """Spans with the same names and amounts that begin in the step `first`, and end in `last`.

    Each is cut to the period, and its times are from the period's start. `began` and `ended` are the sums of
    those, and `spans` is how many there are. One that takes back counts against all three.
    """

    claim: str
    project: str
    user: str
    amounts: str
    first: int
    last: int
    spans: int
    began: int
    ended: int


class _Overtaken(Exception):
    """Another replica has trimmed the same spans."""


class Accounts:
    """Past a number of spans, the oldest are merged into a mean for each day, project and user."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._upsert_day = backend.upsert(days, "amounts")
        self._counted_at: float | None = None
        self._merge_up_to = -1  # a revision

    @contextmanager
    def sums(
        self, period: Period, revision: int, names: Sequence[str], after: str | None
    ) -> Iterator[list[Generator[Sum, None, None]]]:
        """Those of the spans as they stood at `revision`, and those of the days. Close each before the next.

        They are told apart by the columns in `names`, and come in the order of the first, from `after` on.
        """
        by_span = _cut(period, names, spans.c, spans.c.ended, spans.c.sign).where(
            spans.c.revision <= revision
        )
        # A day has no claim, and what has no name comes on the first page.
        of_days = [name for name in names if name in days.c]
        by_day = _cut(period, of_days, days.c, days.c.began + DAY, literal(1))
        with self._backend.transaction(writing=False, lengthy=True) as connection:
            if not inspect(connection).has_table(days.name):
                # The first format has no accounts but those of its standing claims.
                yield []
                return
            sources = [_read(connection, by_span, names, after)]
            if after is None or names[0] in days.c:
                sources.append(_read(connection, by_day, of_days, after))
            try:
                yield sources
            finally:
                for source in sources:
                    source.close()

    def trim(self, now: float, seconds: float, most_spans: int) -> bool:
        """Drop some of what is older than `seconds`, and merge some of the spans over `most_spans`.

        True if there may be more.
        """
        oldest = milliseconds(now - seconds)
        with self._backend.transaction(writing=False) as connection:
            self._count(connection, now, most_spans)
            rows = connection.execute(select(spans).order_by(*spans.primary_key).limit(_SPANS_TRIMMED)).all()
            stale = select(days.c.began, days.c.owner).where(days.c.began <= oldest - DAY)
            stale_days = [tuple(row) for row in connection.execute(stale.limit(_DAYS_TRIMMED))]
        taken, merged = self._leading(rows, oldest)
        if taken or stale_days:
            with suppress(_Overtaken), self._backend.transaction(writing=True) as connection:
                self._replace(connection, taken, merged)
                if stale_days:
                    connection.execute(delete(days).where(tuple_(*days.primary_key).in_(stale_days)))
        return bool(taken or stale_days)

    def _count(self, connection: Connection, now: float, most_spans: int) -> None:
        """It walks the table's key, so it is not done at every trim."""
        if self._counted_at is None or abs(now - self._counted_at) >= _SECONDS_BETWEEN_COUNTS:
            newest_first = select(spans.c.revision).order_by(spans.c.revision.desc())
            found = connection.scalar(newest_first.offset(most_spans).limit(1))
            self._merge_up_to = -1 if found is None else found
            self._counted_at = now

    def _leading(self, rows: Sequence[Row[Any]], oldest: int) -> tuple[list[Row[Any]], _Days]:
        """The first few spans that are to go, and what they add to the days that are kept."""
        taken = []
        merged: _Days = {}
        for row in rows:
            if (row.ended > oldest and row.revision > self._merge_up_to) or len(merged) > _DAYS_WRITTEN:
                break
            taken.append(row)
            first = max(row.began, oldest) // DAY * DAY
            for day in range(first, row.ended if row.ended > oldest else first, DAY):
                part = Fraction(min(row.ended, day + DAY) - max(row.began, day), DAY)
                held = merged.setdefault((day, row.project, row.user), {})
                add_held(held, held_from(row.amounts), row.sign * part)
        return taken, merged

    def _replace(self, connection: Connection, taken: Sequence[Row[Any]], merged: _Days) -> None:
        """Every replica takes the oldest spans, so deleting them first lets only one of them go on."""
        if not taken:
            return
        revision = taken[-1].revision
        position = taken[-1].position
        is_taken = (spans.c.revision < revision) | (spans.c.position <= position)
        deleted = connection.execute(delete(spans).where(spans.c.revision <= revision, is_taken))
        if deleted.rowcount != len(taken):
            raise _Overtaken
        by_key = {(day, _owner(project, user)): (day, project, user) for day, project, user in merged}
        keys = list(by_key)
        for first in range(0, len(keys), _KEYS_AT_ONCE):
            known = select(days).where(tuple_(*days.primary_key).in_(keys[first : first + _KEYS_AT_ONCE]))
            for row in connection.execute(known):
                add_held(merged[by_key[row.began, row.owner]], held_from(row.amounts), 1)
        if merged:
            rows = [(*key, *names[1:], text_of(merged[names])) for key, names in by_key.items()]
            self._backend.insert_rows(connection, self._upsert_day, rows)


def _owner(project: str, user: str) -> str:
    """The two names together may be too long for a key."""
    return hashlib.blake2b(ascii((project, user)).encode(), digest_size=16).hexdigest()


def _cut(
    period: Period, names: Sequence[str], columns: Any, ended: ColumnElement[int], sign: ColumnElement[int]
) -> Select[Any]:
    """The rows that overlap the period, cut to it."""
    start, end, step = (literal(number, BigInteger) for number in period)
    since = case((columns.began > start, columns.began - start), else_=literal(0, BigInteger))
    until = case((ended < end, ended - start), else_=end - start)
    return select(
        *(columns[name] for name in names),
        columns.amounts,
        (since // step).label("first_step"),
        ((until - 1) // step).label("last_step"),
        sign.label("sign"),
        since.label("since"),
        until.label("until"),
    ).where(columns.began < end, ended > start)


def _read(
    connection: Connection, query: Select[Any], names: Sequence[str], after: str | None
) -> Generator[Sum, None, None]:
    c = query.subquery().c
    groups = [*(c[name] for name in names), c.amounts, c.first_step, c.last_step]
    sums = (func.sum(c.sign), func.sum(c.sign * c.since), func.sum(c.sign * c.until))
    summed = select(*groups, *sums).group_by(*groups).order_by(groups[0])
    if after is not None:
        summed = summed.where(groups[0] > after)
    with connection.execute(summed.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        for row in rows:
            named = dict(zip(names, row, strict=False))
            amounts, *numbers = row[len(names) :]
            claim, project, user = (named.get(name, "") for name in _NAMES)
            yield Sum(claim, project, user, amounts, *map(int, numbers))
