"""Carrying a plan out through the API, as a user's script would."""

from itertools import groupby

from tests.support.fleets import vm


def place(fleet, **hosts):
    """`place(fleet, h1={"a": vm(4)})` puts the claim a on h1. A number stands for that many VCPU."""
    for host, claims in hosts.items():
        for name, spec in claims.items():
            fleet.claim(name, {**(vm(spec) if isinstance(spec, int) else spec), "host": host})


def hosts_of(fleet):
    return {claim.name: claim.host for claim in fleet.claims()}


def hops(plan):
    return [(move.claim, move.source, move.to) for move in plan.moves]


def execute(fleet, plan, after_each=lambda: None):
    """No move may be refused, and each step must move exactly the claims that it lists."""
    for _, step in groupby(plan.moves, lambda move: move.step):
        moves, before = list(step), hosts_of(fleet)
        assert all(before[move.claim] == move.source != move.to for move in moves)
        fleet.move(moves[0].claim, {"host": moves[0].to})
        fleet.confirm_move(moves[0].claim)
        assert hosts_of(fleet) == before | {move.claim: move.to for move in moves}
        after_each()
    return plan
