"""The handler for accounts. It adds the claims that stand to what the database has of the rest."""

import math
from collections.abc import Container, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from earmark import limits
from earmark.api.service.dispatch import Call, handles
from earmark.api.service.usage_sums import UsageSums
from earmark.core.actions import Turn
from earmark.core.model import Claim
from earmark.core.model.projects import subtree
from earmark.core.quota.accounts import Span, milliseconds, span_until
from earmark.core.wire.usage import GET_USAGE, UsagePage, UsageQuery, UsageRow
from earmark.errors import invalid_field
from earmark.ledger import Ledger
from earmark.ledger.store.accounts import Period

# About 20 ms of work.
_CLAIMS_IN_TURN = 4000


class _Snapshot(NamedTuple):
    """The claims as they were committed at `revision`, and the `projects` that were asked about, if any."""

    revision: int
    now: float
    claims: Sequence[Claim]
    projects: Container[str] | None


@handles(GET_USAGE)
async def get_usage(ledger: Ledger, call: Call[None, UsageQuery]) -> UsagePage:
    query = call.query
    start = None if query.start is None else _seconds("from", query.start)
    end = None if query.end is None else _seconds("to", query.end)
    if start is not None and end is not None and start > end:
        raise invalid_field("from", "It is later than `to`.")
    snapshot = await ledger.submit(partial(_snapshot, query), call.actor)
    period = _period(start, end, query.step, snapshot.now, ledger.settings.retention.usage_seconds)
    sums = UsageSums(query, period, snapshot.projects)
    for first in range(0, len(snapshot.claims), _CLAIMS_IN_TURN):
        some = snapshot.claims[first : first + _CLAIMS_IN_TURN]
        standing = await ledger.submit(partial(_spans, some, snapshot.now), call.actor)
        await ledger.around.aside(partial(sums.add_spans, standing))
    rows, last = await ledger.around.aside(lambda: _page(ledger, sums, period, snapshot.revision))
    following = None
    if last is not None:
        # Later pages are of the same period, though time goes on.
        fixed = replace(query, start=str(period.start / 1000), end=str(period.end / 1000), after=last)
        following = f"{call.origin}{GET_USAGE.path}?{urlencode(msgspec.to_builtins(fixed))}"
    return UsagePage(
        by=query.by,
        start=period.start / 1000,
        end=period.end / 1000,
        step=query.step,
        usage=rows,
        next=following,
    )


def _seconds(field: str, text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        try:
            # The plus of an offset arrives as a space unless it was escaped.
            moment = datetime.fromisoformat(text[:11].upper() + text[11:].upper().replace(" ", "+"))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            seconds = math.nan
    if not math.isfinite(seconds):
        expected = "seconds since 1970, or a time such as 2026-03-01 or 2026-03-01T09:00:00Z"
        raise invalid_field(field, f"Expected {expected}, and not {text[:80]!r}.")
    return seconds


def _period(start: float | None, end: float | None, step: int | None, now: float, kept: float) -> Period:
    """Cut to what is kept and has passed."""
    oldest = max(now - kept, 0)
    first = milliseconds(oldest if start is None else min(max(start, oldest), now))
    last = max(milliseconds(now if end is None else min(max(end, oldest), now)), first)
    period = Period(first, last, step * 1000 if step else last - first + 1)
    if period.steps > limits.USAGE_STEPS:
        raise invalid_field("step", f"A period has at most {limits.USAGE_STEPS} steps. Take longer ones.")
    return period


def _snapshot(query: UsageQuery, turn: Turn) -> _Snapshot:
    fleet = turn.fleet
    projects = None if query.project is None else set(subtree(fleet.subprojects, query.project))
    if projects is None:
        claims = dict(fleet.claims)
    else:
        claims = {
            uuid: fleet.claims[uuid] for name in projects for uuid in fleet.project_claims.get(name, ())
        }
    # What earlier calls of this batch wrote is not in the database yet.
    for kind, uuid, _, old in fleet.changes():
        if isinstance(old, Claim):
            claims[uuid] = old
        elif kind == Claim.kind:
            claims.pop(uuid, None)
    return _Snapshot(turn.revision, turn.now, list(claims.values()), projects)


def _spans(claims: Sequence[Claim], now: float, turn: Turn) -> list[Span]:
    return [span for claim in claims if (span := span_until(turn.fleet, claim, now))]


def _page(
    ledger: Ledger, sums: UsageSums, period: Period, revision: int
) -> tuple[list[UsageRow], str | None]:
    with ledger.store.archive.accounts.sums(period, revision, sums.columns, sums.after) as sources:
        for source in sources:
            with closing(source):
                sums.add_sums(source)
    return sums.page()
