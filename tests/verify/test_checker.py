"""Small histories whose verdict is plain."""

import pytest

from earmark.tools.verify.checker import Step, first_fault
from earmark.tools.verify.model import CARDS, UNITS, Answer, Held, RacedCall, Seat, vfs_of

HOSTS = ("a", "b")
SMALL, LARGE = "earmark-verify-small", "earmark-verify-large"


def device(host, start=0, vf=0, uuid=None):
    return Seat(host, CARDS[0], start, vfs_of(CARDS[0])[vf], uuid or f"{host}{start}{vf}")


def held(name, seat="a", units=1, profile=None, rule=None, target=None):
    return Held(name, units, profile, rule, Seat(seat) if isinstance(seat, str) else seat, target)


def claim(one, code="ok", host=None):
    return RacedCall("claim", one.name, host, *one[1:4], one.team), Answer(
        code, frozenset([one] if code == "ok" else [])
    )


def do(kind, name, code="ok", shows=None):
    return RacedCall(kind, name), Answer(code, frozenset([shows] if shows else []))


def listing(host, *shows):
    return RacedCall("list", host=host), Answer("ok", frozenset(shows))


def verdict(*moments):
    """Each moment is one call, or a list of calls that overlap."""
    together = [moment if isinstance(moment, list) else [moment] for moment in moments]
    history = [Step(*step, at, at + 0.5) for at, steps in enumerate(together) for step in steps]
    fault = first_fault(HOSTS, history)
    return fault and fault.why.partition(":")[0]


X, FULL_A, FULL_B = held("x"), held("fa", "a", UNITS), held("fb", "b", UNITS)
MOVING = held("x", rule="apart", target=Seat("b"))
ON_CARD = held("x", device("a"), profile=SMALL)

TEAM_A, TEAM_B = held("ta", "a", 4)._replace(team="a"), held("tb", "b", 4)._replace(team="b")

CASES = {
    "past a shared limit": ("over quota", [claim(TEAM_A), claim(TEAM_B)]),
    "refused at the limit": (None, [claim(TEAM_A), claim(TEAM_B, "over_quota")]),
    "refused within the limit": (
        "false refusal",
        claim(TEAM_A),
        claim(TEAM_B._replace(units=3), "over_quota"),
    ),
    "over capacity": ("double booking", claim(FULL_A), claim(X)),
    "over capacity in either order": ("double booking", [claim(FULL_A), claim(X)]),
    "one VF twice": ("double booking", claim(ON_CARD), claim(held("y", device("a", 1), profile=SMALL))),
    "one slot twice": ("double booking", claim(ON_CARD), claim(held("y", device("a", 0, 1), profile=SMALL))),
    "two sizes on a card": (
        "double booking",
        claim(ON_CARD),
        claim(held("y", device("a", 2, 1), profile=LARGE)),
    ),
    "one uuid twice": (
        "double booking",
        claim(ON_CARD),
        claim(held("y", device("b", uuid="a00"), profile=SMALL)),
    ),
    "neighbours on a card": (None, claim(ON_CARD), claim(held("y", device("a", 1, 1), profile=SMALL))),
    "affinity split": (
        "broken rule",
        claim(held("x", rule="together")),
        claim(held("y", "b", rule="together")),
    ),
    "a move's destination counts": (
        "broken rule",
        claim(held("x", rule="apart")),
        do("move", "x", shows=MOVING),
        claim(held("y", "b", rule="apart")),
    ),
    "a claim vanishes": ("lost claim", claim(X), do("read", "x", "absent")),
    "a listing is stale": ("lost claim", claim(X), listing("a")),
    "a read during the claim": (None, [claim(X), do("read", "x", "absent"), listing("a", X)]),
    "a released claim returns": ("wrong answer", claim(X), do("release", "x"), listing("a", X)),
    "released twice": ("wrong answer", claim(X), [do("release", "x"), do("release", "x")]),
    "refused with room": ("false refusal", claim(FULL_A), claim(X, "no_fit")),
    "refused where pinned": (None, claim(FULL_A), claim(X, "no_fit", host="a")),
    "refused after a release": (
        "false refusal",
        claim(FULL_A),
        claim(FULL_B),
        do("release", "fa"),
        claim(X, "no_fit"),
    ),
    "refused during a release": (
        None,
        claim(FULL_A),
        claim(FULL_B),
        [do("release", "fa"), claim(X, "no_fit")],
    ),
    "an unknown claim is released": (None, claim(X, "unknown"), do("release", "x")),
    "an unknown claim never lands": (None, claim(X, "unknown"), do("read", "x", "absent")),
    "an unknown claim lands late": (
        None,
        claim(ON_CARD, "unknown"),
        do("read", "x", "absent"),
        do("read", "x", shows=ON_CARD),
    ),
    "an unknown claim lands, and cannot unland": (
        "lost claim",
        claim(X, "unknown"),
        do("read", "x", shows=X),
        do("read", "x", "absent"),
    ),
    "an unseen claim explains a refusal": (
        None,
        claim(FULL_A),
        claim(FULL_B, "unknown"),
        claim(X, "no_fit"),
        do("release", "fb"),
    ),
    "but not if it never landed": (
        "false refusal",
        claim(FULL_A),
        claim(FULL_B, "unknown"),
        claim(X, "no_fit"),
        do("read", "fb", "absent"),
    ),
    "an unknown release makes room": (None, claim(FULL_A), do("release", "fa", "unknown"), claim(X)),
    "an unknown release is not undone": (
        "wrong answer",
        claim(X),
        do("release", "x", "unknown"),
        listing("a"),
        do("read", "x", shows=X),
    ),
    "a refused claim appears": (
        "wrong answer",
        claim(FULL_A),
        claim(FULL_B),
        claim(X, "no_fit"),
        do("release", "fa"),
        listing("a", X),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_on(case):
    due, *moments = CASES[case]
    assert verdict(*moments) == due
