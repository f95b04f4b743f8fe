"""Adding up the spans of the accounts, for one page of an answer."""

import heapq
from collections.abc import Container, Iterable, Iterator
from fractions import Fraction

from earmark import limits
from earmark.core.quota import GPU
from earmark.core.quota.accounts import Span, held_from
from earmark.core.wire.usage import UsageBy, UsageQuery, UsageRow
from earmark.ledger.store.accounts import Period, Sum

_HOUR = 3600 * 1000
# The columns that tell spans apart. Rows are in the order of the first.
_COLUMNS: dict[UsageBy, tuple[str, ...]] = {
    "project": ("project",),
    "user": ("user", "project"),
    "model": ("project",),
    "claim": ("claim", "project", "user"),
}

# A row's name, and for a claim its project and user.
_Row = tuple[str, str, str]


def _sum_of(span: Span, period: Period) -> Sum | None:
    """A standing claim's span, as the database would give it."""
    began = max(span.began, period.start) - period.start
    ended = min(span.ended, period.end) - period.start
    if began >= ended:
        return None
    return Sum(*span[:3], span.amounts, began // period.step, (ended - 1) // period.step, 1, began, ended)


class UsageSums:
    """Times are summed as whole numbers for each size of claim, so the answer does not depend on order.

    It keeps only the names that can be on the page. `projects` are those that were asked about, if any.
    """

    def __init__(self, query: UsageQuery, period: Period, projects: Container[str] | None) -> None:
        self._query = query
        self._by = query.by
        self._period = period
        self._projects = projects
        self._most = max(min(query.limit, limits.USAGE_CELLS // period.steps), 1)
        self.after = None if query.by == "model" else query.after
        # The first name that is known to be on a later page.
        self._beyond: str | None = None
        self._rows_kept = 2 * self._most
        # row -> amounts -> (first step, last step) -> [spans, began, ended]
        self._rows: dict[_Row, dict[str, dict[tuple[int, int], list[int]]]] = {}

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*_COLUMNS[self._by], *(["user"] if self._query.user else [])]))

    def add_spans(self, spans: Iterable[Span]) -> None:
        for span in spans:
            if (each := _sum_of(span, self._period)) is not None:
                self._add(each)

    def add_sums(self, in_order: Iterable[Sum]) -> None:
        """It reads no further than the page needs."""
        for each in in_order:
            if not self._add(each):
                return

    def page(self) -> tuple[list[UsageRow], str | None]:
        """The rows, and the last name if more follow. A row with no name comes first, and is extra."""
        with_steps = self._query.step is not None
        if self._by == "model":
            return self._by_model(with_steps), None
        self._drop_later_pages()
        rows = []
        for row in sorted(self._rows):
            totals = self._totals(row)
            rows.append(_view(row, ((key, steps) for (key, _), steps in totals.items()), with_steps))
        return [row for row in rows if row.hours], None if self._beyond is None else max(self._rows)[0]

    def _add(self, each: Sum) -> bool:
        """False if its name is on a later page."""
        name = "" if self._by == "model" else str(getattr(each, self._by))
        if self._beyond is not None and name >= self._beyond:
            return False
        is_wanted = self._projects is None or each.project in self._projects
        if is_wanted and self._query.user in (None, each.user) and (self.after is None or name > self.after):
            by_amounts = self._rows.setdefault(each[:3] if self._by == "claim" else (name, "", ""), {})
            sums = by_amounts.setdefault(each.amounts, {}).setdefault((each.first, each.last), [0, 0, 0])
            sums[0] += each.spans
            sums[1] += each.began
            sums[2] += each.ended
            if len(self._rows) > self._rows_kept:
                self._drop_later_pages()
        return True

    def _drop_later_pages(self) -> None:
        names = heapq.nsmallest(self._most + 1, {row[0] for row in self._rows} - {""})
        if len(names) > self._most:
            self._beyond = beyond = names[-1]
            self._rows = {row: sums for row, sums in self._rows.items() if row[0] < beyond}
        self._rows_kept = 2 * max(len(self._rows), self._most)

    def _by_model(self, with_steps: bool) -> list[UsageRow]:
        rows = []
        for (model, kind), steps in sorted(self._totals(("", "", "")).items()):
            if kind != "total":
                keys = (model, GPU) if kind == "gpu" else (model,)
                rows.append(_view((model, "", ""), dict.fromkeys(keys, steps).items(), with_steps))
        return [row for row in rows if row.hours]

    def _totals(self, row: _Row) -> dict[tuple[str, str], list[Fraction | int]]:
        """For each key, its amount times milliseconds in each step."""
        totals: dict[tuple[str, str], list[Fraction | int]] = {}
        for amounts, by_steps in self._rows.get(row, {}).items():
            times = list(self._times(by_steps))
            for key, amount in held_from(amounts).items():
                steps = totals.setdefault(key, [0] * self._period.steps)
                factor = amount.numerator if amount.denominator == 1 else amount
                for at, time in times:
                    steps[at] += factor * time
        return totals

    def _times(self, by_steps: dict[tuple[int, int], list[int]]) -> Iterator[tuple[int, int]]:
        """The milliseconds in each step: whole steps from first to last, less what lies beyond the ends."""
        step = self._period.step
        lengths: dict[int, int] = {}
        arrivals: dict[int, int] = {}
        for (first, last), (spans, began, ended) in by_steps.items():
            arrivals[first] = arrivals.get(first, 0) + spans
            arrivals[last + 1] = arrivals.get(last + 1, 0) - spans
            lengths[first] = lengths.get(first, 0) - (began - spans * first * step)
            lengths[last] = lengths.get(last, 0) - (spans * (last + 1) * step - ended)
        present = 0
        for at in range(min(arrivals), max(arrivals)):
            present += arrivals.get(at, 0)
            yield at, present * step + lengths.get(at, 0)


def _view(row: _Row, totals: Iterable[tuple[str, list[Fraction | int]]], with_steps: bool) -> UsageRow:
    by_key: dict[str, list[Fraction | int]] = {}
    for key, steps in sorted(totals):
        if any(steps):
            by_key[key] = list(map(sum, zip(by_key[key], steps, strict=True))) if key in by_key else steps
    return UsageRow(
        name=row[0] or None,
        hours={key: float(sum(steps) / _HOUR) for key, steps in by_key.items()},
        project=row[1] or None,
        user=row[2] or None,
        steps={key: [float(each / _HOUR) for each in steps] for key, steps in by_key.items() if with_steps},
    )
