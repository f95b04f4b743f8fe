"""A member's lists. They are in the order of its own names, and no page's end names what it may not see."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from earmark.api.service.claims import claim_size, matches
from earmark.api.service.dispatch import MEMBER_HANDLERS, Call, handles
from earmark.api.service.members.claims import claim_shown
from earmark.api.service.members.groups import group_shown
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import off_the_loop, refusals_for
from earmark.api.service.paging import page_of
from earmark.api.service.views import claim_view, group_view
from earmark.core.actions import Turn
from earmark.core.model import Claim, Fleet, Group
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


async def first_own(
    ledger: Ledger,
    call: Call[None, Any],
    gather: Callable[[Turn, Member], Iterator[T]],
    name_of: Callable[[Member, T], str],
) -> list[tuple[str, T]]:
    """A member may own too much to sort in a turn, so what `gather` gives is drawn and sorted off the loop.

    The fleet goes on meanwhile. Look at each thing again, in the turn that shows it.
    """

    def begin(turn: Turn) -> tuple[Member, Iterator[T]]:
        member = Member(turn.fleet, call.actor)
        return member, gather(turn, member)

    member, things = await ledger.submit(begin, call.actor)
    choose = partial(first_by_name, things, partial(name_of, member), call.query)
    return await off_the_loop(ledger, member.project, choose)


def _claim_filter(turn: Turn, member: Member, call: Call[None, ClaimQuery]) -> Callable[[Claim], bool]:
    query = call.query
    group = None if query.group is None else member.group(query.group).name
    with refusals_for(member, call):
        root = None if query.host is None else turn.host(query.host).uuid

    def wanted(claim: Claim) -> bool:
        is_there = root is None or root in _roots(member.fleet, claim)
        return is_there and matches(claim, query, group) and member.owns(claim.project)

    return wanted


def _roots(fleet: Fleet, claim: Claim) -> Iterable[str]:
    providers = filter(None, map(fleet.providers.get, claim.holding.allocations))
    return claim.hosts or [provider.root for provider in providers]


@handles(LIST_CLAIMS, MEMBER_HANDLERS)
async def list_claims(ledger: Ledger, call: Call[None, ClaimQuery]) -> ClaimPage:
    def gather(turn: Turn, member: Member) -> Iterator[Claim]:
        fleet = turn.fleet
        named = call.query.project
        projects = member.projects() if named is None else [member.project_for(named)]
        uuids = list(chain.from_iterable(fleet.project_claims.get(project, ()) for project in projects))
        return filter(_claim_filter(turn, member, call), filter(None, map(fleet.claims.get, uuids)))

    chosen = await first_own(ledger, call, gather, Member.claim_name)

    def show(turn: Turn) -> ClaimPage:
        fleet = turn.fleet
        member = Member(fleet, call.actor)
        page, following = page_of(
            LIST_CLAIMS, call, chosen, itemgetter(0), size=lambda pair: claim_size(fleet, pair[1])
        )
        standing = filter(None, (fleet.claims.get(claim.uuid) for _, claim in page))
        claims = filter(_claim_filter(turn, member, call), standing)
        return ClaimPage(claims=[claim_shown(member, claim_view(fleet, c)) for c in claims], next=following)

    return await ledger.submit(show, call.actor)


@handles(LIST_GROUPS, MEMBER_HANDLERS)
async def list_groups(ledger: Ledger, call: Call[None, PageQuery]) -> GroupPage:
    def gather(turn: Turn, member: Member) -> Iterator[Group]:
        groups = list(turn.fleet.groups.values())
        return (group for group in groups if member.owns(group.project))

    def name_of(member: Member, group: Group) -> str:
        return member.name_of(member.fleet.groups.get, group.name)

    chosen = await first_own(ledger, call, gather, name_of)

    def show(turn: Turn) -> GroupPage:
        fleet = turn.fleet
        member = Member(fleet, call.actor)
        page, following = page_of(LIST_GROUPS, call, chosen, itemgetter(0))
        standing = filter(None, (fleet.groups.get(group.name) for _, group in page))
        groups = (group for group in standing if member.owns(group.project))
        return GroupPage(groups=[group_shown(member, group_view(fleet, g)) for g in groups], next=following)

    return await ledger.submit(show, call.actor)
