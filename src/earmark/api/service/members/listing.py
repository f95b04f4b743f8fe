"""A member's lists. They are in the order of its own names, and no page's end names what it may not see."""

import heapq
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import TypeVar

from earmark.api.service.claims import claim_size, matches
from earmark.api.service.dispatch import MEMBER_HANDLERS, Call, handles
from earmark.api.service.members.claims import claim_shown
from earmark.api.service.members.groups import group_shown
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import off_the_loop, refusals_for
from earmark.api.service.paging import page_of
from earmark.api.service.views import claim_view, group_view
from earmark.core.actions import Turn
from earmark.core.model import Claim, Group
from earmark.core.wire.claims import LIST_CLAIMS, ClaimPage, ClaimQuery
from earmark.core.wire.fields import PageQuery
from earmark.core.wire.groups import LIST_GROUPS, GroupPage
from earmark.ledger import Ledger

T = TypeVar("T")


def first_by_name(things: Iterable[T], name_of: Callable[[T], str], query: PageQuery) -> list[tuple[str, T]]:
    """Enough for a page, and to tell whether another follows."""
    after = query.after or ""
    named = ((name, thing) for thing in things if (name := name_of(thing)) > after)
    return heapq.nsmallest(query.limit + 1, named, key=itemgetter(0))


@handles(LIST_CLAIMS, MEMBER_HANDLERS)
async def list_claims(ledger: Ledger, call: Call[None, ClaimQuery]) -> ClaimPage:
    """A project's claims may be too many to sort in a turn. Each is looked at again as it is shown."""
    query = call.query

    def gather(turn: Turn) -> tuple[Member, Callable[[Claim], bool], list[str]]:
        fleet = turn.fleet
        member = Member(fleet, call.actor)
        projects = member.projects() if query.project is None else [member.project_for(query.project)]
        group = None if query.group is None else member.group(query.group).name
        with refusals_for(member, call):
            root = None if query.host is None else turn.host(query.host).uuid

        def wanted(claim: Claim) -> bool:
            is_there = root is None or any(host == root for host in _roots(turn, claim))
            return is_there and matches(claim, query, group) and member.owns(claim.project)

        uuids: list[str] = []
        for project in projects:
            uuids += fleet.project_claims.get(project, ())
        return member, wanted, uuids

    member, wanted, uuids = await ledger.submit(gather, call.actor)

    def choose() -> list[tuple[str, Claim]]:
        claims = filter(None, map(member.fleet.claims.get, uuids))
        return first_by_name(filter(wanted, claims), member.claim_name, query)

    chosen = await off_the_loop(ledger, member.project, choose)

    def show(turn: Turn) -> ClaimPage:
        fleet = turn.fleet
        now = Member(fleet, call.actor)
        page, following = page_of(
            LIST_CLAIMS, call, chosen, itemgetter(0), size=lambda p: claim_size(fleet, p[1])
        )
        claims = filter(None, (fleet.claims.get(claim.uuid) for _, claim in page))
        views = [claim_shown(now, claim_view(fleet, claim)) for claim in claims if wanted(claim)]
        return ClaimPage(claims=views, next=following)

    return await ledger.submit(show, call.actor)


def _roots(turn: Turn, claim: Claim) -> Iterable[str]:
    providers = filter(None, map(turn.fleet.providers.get, claim.holding.allocations))
    return claim.hosts or [provider.root for provider in providers]


@handles(LIST_GROUPS, MEMBER_HANDLERS)
def list_groups(turn: Turn, call: Call[None, PageQuery]) -> GroupPage:
    fleet = turn.fleet
    member = Member(fleet, call.actor)
    projects = set(member.projects())

    def name_of(group: Group) -> str:
        return member.name_of(fleet.groups.get, group.name)

    own = (group for group in fleet.groups.values() if group.project in projects)
    page, following = page_of(LIST_GROUPS, call, first_by_name(own, name_of, call.query), itemgetter(0))
    return GroupPage(
        groups=[group_shown(member, group_view(fleet, group)) for _, group in page], next=following
    )
