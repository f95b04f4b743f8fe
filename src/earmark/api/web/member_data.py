"""What the page reads for a member, in the shapes that `data` gives to operators."""

import heapq

import msgspec

from earmark.api.service import dispatch
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import off_the_loop
from earmark.api.web.data import MATCHES, FitQuery, FleetQuery, SearchQuery, nearness
from earmark.core.actions import Turn
from earmark.core.model import Principal
from earmark.core.wire.claims import PUT_CLAIM
from earmark.core.wire.route import Request
from earmark.errors import NoFit, SearchLimit
from earmark.ledger import Ledger


async def fleet(ledger: Ledger, actor: Principal, query: FleetQuery) -> bytes:
    """No hosts and no violations. It tells the page whose view to draw, and when to draw it again."""
    if query.since == ledger.head.revision:
        async with ledger.fair.followers.passed(actor.project):
            await ledger.watch.wait(ledger.head.revision, query.wait)
    summary = {
        "revision": await ledger.submit(lambda turn: turn.revision, actor),
        "whole": True,
        "count": 0,
        "hosts": [],
        "violation_count": 0,
        "violations": [],
        "caller": actor.name,
        "project": actor.project,
    }
    return msgspec.json.encode(summary)


async def search(ledger: Ledger, actor: Principal, query: SearchQuery) -> bytes:
    async with ledger.fair.calls.passed(actor.project):
        return await _search(ledger, actor, query)


async def _search(ledger: Ledger, actor: Principal, query: SearchQuery) -> bytes:
    def gather(turn: Turn) -> tuple[Member, list[str], list[str]]:
        fleet = turn.fleet
        member = Member(fleet, actor)
        projects = set(member.projects())
        uuids = [uuid for project in projects for uuid in fleet.project_claims.get(project, ())]
        return member, uuids, [group.name for group in fleet.groups.values() if group.project in projects]

    member, uuids, groups = await ledger.submit(gather, actor)
    folded = query.text.casefold()

    def match() -> bytes:
        claims = filter(None, map(member.fleet.claims.get, uuids))
        names = {
            "claims": [member.claim_name(claim) for claim in claims],
            "groups": [member.name_of(member.fleet.groups.get, name) for name in groups],
        }
        found = {kind: [n for n in each if folded in n.casefold()] for kind, each in names.items()}
        nearest = {kind: heapq.nsmallest(MATCHES, each, key=nearness) for kind, each in found.items()}
        more = sum(len(found[kind]) - len(nearest[kind]) for kind in found)
        return msgspec.json.encode({**nearest, "released": [], "more": more})

    return await off_the_loop(ledger, member.project, match)


async def fit(ledger: Ledger, actor: Principal, query: FitQuery) -> bytes:
    """The member's own dry run."""

    def unused_name(turn: Turn) -> str:
        member = Member(turn.fleet, actor)
        name = "this VM"
        while member.claim_if_any(name):
            name += "'"
        return name

    path = {"name": await ledger.submit(unused_name, actor)}
    try:
        answer = await dispatch(
            ledger, actor, Request(PUT_CLAIM, path, {"dry_run": "true"}, query.spec.encode())
        )
    except (NoFit, SearchLimit) as refusal:
        return msgspec.json.encode({"refusal": refusal.problem()})
    return msgspec.json.encode({"claim": msgspec.Raw(answer.body)})
