"""Adding up the spans of the accounts, for one page of an answer."""

import heapq
from collections.abc import Iterable, Iterator
from fractions import Fraction

from earmark.core.quota import GPU
from earmark.core.quota.accounts import Span, held_from
from earmark.core.wire.usage import UsageBy, UsageRow
from earmark.ledger.store.accounts import Period, Sum

_HOUR = 3600 * 1000
# The columns that tell spans apart. Rows are in the order of the first.
COLUMNS: dict[UsageBy, tuple[str, ...]] = {
    "project": ("project",),
    "user": ("user", "project"),
    "model": ("project",),
    "claim": ("claim", "project", "user"),
}

# A row's name, and for a claim its project and user.
_Row = tuple[str, str, str]


def sum_of(span: Span, period: Period) -> Sum | None:
    """A standing claim's span, as the database would give it."""
    began = max(span.began, period.start) - period.start
    ended = min(span.ended, period.end) - period.start
    if began >= ended:
        return None
    return Sum(*span[:3], span.amounts, began // period.step, (ended - 1) // period.step, 1, began, ended)


class UsageSums:
    """Times are summed as whole numbers for each size of claim, so the answer does not depend on order."""

    def __init__(self, by: UsageBy, period: Period) -> None:
        self._by = by
        self._period = period
        # row -> amounts -> (first step, last step) -> [spans, began, ended]
        self._rows: dict[_Row, dict[str, dict[tuple[int, int], list[int]]]] = {}

    def name_of(self, each: Sum) -> str:
        return "" if self._by == "model" else str(getattr(each, self._by))

    def add(self, each: Sum) -> None:
        row = each[:3] if self._by == "claim" else (self.name_of(each), "", "")
        by_steps = self._rows.setdefault(row, {}).setdefault(each.amounts, {})
        sums = by_steps.setdefault((each.first, each.last), [0, 0, 0])
        sums[0] += each.spans
        sums[1] += each.began
        sums[2] += each.ended

    def add_leading(self, in_order: Iterable[Sum], most: int) -> None:
        """Read no further than is needed to know `most` names."""
        names = {""}
        for each in in_order:
            self.add(each)
            names.add(self.name_of(each))
            if len(names) > most:
                return

    def page(self, most: int, *, with_steps: bool) -> tuple[list[UsageRow], str | None]:
        """The rows of the first `most` names, after any with no name, and the last name if more follow."""
        if self._by == "model":
            return self._by_model(with_steps), None
        names = heapq.nsmallest(most + 1, {row[0] for row in self._rows} - {""})
        last = names[:most][-1] if names else ""
        rows = []
        for row in sorted(row for row in self._rows if row[0] <= last):
            totals = self._totals(row)
            rows.append(_view(row, ((key, steps) for (key, _), steps in totals.items()), with_steps))
        return [row for row in rows if row.hours], last if len(names) > most else None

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
