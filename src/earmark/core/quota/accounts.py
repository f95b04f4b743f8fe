"""Accounts: how long each claim held what.

A standing claim is taken to have been as it is now ever since it was made, so it needs no entry. The commit
that ends or changes it writes down what it was until then, and takes back that time for what it has become.
Accounts are therefore a sum, over the entries and the standing claims, which no order or restart can alter.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from earmark.core.model import Change, Claim, Fleet
from earmark.core.model.memo import Bounded
from earmark.core.quota.amounts import UNIT, claim_amounts, shares_of

_KINDS_KEPT = 8192

# What a key names: a resource class or the sum of all GPUs, a model of GPU, or a model of another card.
KeyKind = Literal["total", "gpu", "card"]
# (key, kind) -> an amount in whole units, or that times a length of time
Held = dict[tuple[str, KeyKind], Fraction]


class Span(NamedTuple):
    """A claim held `amounts` between two times, in milliseconds. With a `sign` of -1, it is taken back.

    `project` and `user` are empty where it has none. `held_from` reads `amounts`.
    """

    claim: str
    project: str
    user: str
    began: int
    ended: int
    sign: int
    amounts: str


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def spans_of(fleet: Fleet, changes: Iterable[Change], now: float) -> Iterator[Span]:
    """The entries that a commit makes. A new claim makes none."""
    for _, _, new, old in changes:
        if type(old) is not Claim and (type(new) is not Claim or new.created_at >= now):
            continue
        before = span_until(fleet, old, now) if isinstance(old, Claim) else None
        after = span_until(fleet, new, now) if isinstance(new, Claim) else None
        if before == after:
            continue
        if before is not None:
            yield before
        if after is not None:
            yield after._replace(sign=-1)


def span_until(fleet: Fleet, claim: Claim, now: float) -> Span | None:
    """The consumer that holds the source of one of Nova's migrations has none, as the VM counts once."""
    began = milliseconds(claim.created_at)
    ended = milliseconds(now)
    if began >= ended or claim.stands_for is not None:
        return None
    return Span(
        claim.label, claim.project or "", claim.user or "", began, ended, 1, _amounts_text(fleet, claim)
    )


def text_of(held: Held) -> str:
    return msgspec.json.encode(
        [(*key, str(amount)) for key, amount in sorted(held.items()) if amount]
    ).decode()


@lru_cache(maxsize=_KINDS_KEPT)
def held_from(text: str) -> Held:
    """Do not change what it returns."""
    entries = msgspec.json.decode(text, type=list[tuple[str, KeyKind, str]])
    return {(key, kind): Fraction(amount) for key, kind, amount in entries}


def add_held(totals: Held, held: Held, times: int | Fraction) -> None:
    for key, amount in held.items():
        totals[key] = totals.get(key, 0) + amount * times


_texts: Bounded[object, str] = Bounded(_KINDS_KEPT)


def _amounts_text(fleet: Fleet, claim: Claim) -> str:
    """A million claims have a few sizes, so each is written out once."""
    amounts = claim_amounts(fleet, claim)
    size = tuple(amounts.items())
    text = _texts.get(size)
    if text is None:
        shares = (share for end in claim.ends for share in shares_of(fleet, end))
        kinds: dict[str, KeyKind] = {share.model: "gpu" if share.is_gpu else "card" for share in shares}
        held: Held = {
            (key, kinds.get(key, "total")): Fraction(amount, UNIT) for key, amount in amounts.items()
        }
        text = _texts.keep(size, text_of(held))
    return text
