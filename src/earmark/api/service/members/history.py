"""A member's part of the history, and of the stream of changes."""

import asyncio
import re
from functools import partial

from msgspec.structs import replace

from earmark.api.service import changes
from earmark.api.service.dispatch import MEMBER_HANDLERS, Call, handles
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import member_now, off_the_loop
from earmark.api.service.views import event_view
from earmark.core.actions import Turn
from earmark.core.model import CardModel, Change, Claim, Event, Group, Project
from earmark.core.model.queue import QueuedRequest
from earmark.core.wire.changes import LIST_CHANGES, ChangedView, ChangePage, ChangeQuery, CommitView
from earmark.core.wire.claims import CLAIM_HISTORY, EventView, History
from earmark.errors import NotFound
from earmark.ledger import Ledger
from earmark.ledger.store import Head
from earmark.ledger.store.archive import Logged
from earmark.ledger.store.entries import decode_entry

# The detail of these is about the claim itself. That of an action which is not listed here is left out.
_ABOUT_ITSELF = {"claimed", "moving", "moved", "reverted", "parked", "resumed"}
_ABOUT_ITSELF |= {"granted", "extended", "reprieved", "overstayed"}
_NOTICES = {"evicting", "evicted", "ended"}
_FOR_WHOM = re.compile(r"""^For .*['"]\. """)
_JOININGS = {"joined", "left"}
# How long a follower rests after commits that were not its own, so that it reads the next few together.
_REST_SECONDS = 0.1


def _is_own(member: Member, event: Event) -> bool:
    """Events from before projects were recorded are known by their claim, for as long as that stands."""
    claim = member.fleet.claims.get(event.claim)
    return member.owns(claim.project if claim else event.project)


def _event_shown(member: Member, event: EventView) -> EventView:
    detail = ""
    if event.action in _ABOUT_ITSELF:
        detail = member.text(event.detail.partition(", overriding ")[0])
    elif event.action in _NOTICES:
        # The request may be gone by now, and then nothing says whose it was.
        detail = member.text(_FOR_WHOM.sub("", event.detail))
    elif event.action in _JOININGS:
        detail = member.group_name(event.detail.partition(", by force: ")[0]) or ""
    return replace(event, name=_claim_name(member, event.claim, event.name), detail=detail)


def _claim_name(member: Member, uuid: str, full_name: str) -> str:
    claim = member.fleet.claims.get(uuid)
    return member.claim_name(claim) if claim else member.short(full_name)


@handles(CLAIM_HISTORY, MEMBER_HANDLERS)
async def claim_history(ledger: Ledger, call: Call) -> History:
    def names(member: Member) -> list[str]:
        claim = member.claim_if_any(call.name)
        return [claim.label] if claim else member.full_names(call.name)

    member = await member_now(ledger, call)

    def read() -> list[EventView]:
        for name in names(member):
            if events := [event for event in ledger.store.archive.history(name) if _is_own(member, event)]:
                events = [event for event in events if event.claim == call.name] or events
                return [_event_shown(member, event_view(event)) for event in events]
        return []

    events = await off_the_loop(ledger, member.project, read)
    if not events and member.claim_if_any(call.name) is None:
        raise NotFound(f"No claim is known to have been called {call.name!r}.")
    return History(events=events)


@handles(LIST_CHANGES, MEMBER_HANDLERS)
async def list_changes(ledger: Ledger, call: Call[None, ChangeQuery]) -> ChangePage:
    """The cursor passes the commits of others too, so an answer may have none and yet move on."""
    query = call.query
    ends = ledger.around.stopwatch() + query.wait
    after = None if query.after is None else changes.head_of(query.after)

    def look(turn: Turn) -> tuple[Member, Head]:
        return Member(turn.fleet, call.actor), ledger.head

    while True:
        member, head = await ledger.submit(look, call.actor)
        commits, after = await _next_own(ledger, member, head if after is None else after, head)
        left = ends - ledger.around.stopwatch()
        if commits or query.after is None or left <= 0 or ledger.watch.is_closed:
            return ChangePage(commits=commits, cursor=changes.cursor_of(after))
        await asyncio.sleep(min(left, _REST_SECONDS))
        await ledger.watch.wait(head.revision, max(left - _REST_SECONDS, 0))


async def _next_own(ledger: Ledger, member: Member, after: Head, head: Head) -> tuple[list[CommitView], Head]:
    """The first few of its own commits up to `head`, and how far the log was read for them."""
    commits: list[CommitView] = []
    while after != head and not commits:
        read = partial(changes.logged_between, ledger, after, head)
        logged = await ledger.fair.threads.run(member.project, read)
        commits = await off_the_loop(ledger, member.project, partial(_own_commits, member, logged))
        after = logged[-1].head
    return commits, after


def _own_commits(member: Member, logged: list[Logged]) -> list[CommitView]:
    views = []
    for commit in logged:
        events = [event for event in commit.events if _is_own(member, event)]
        released = {event.claim for event in events}
        own = [seen for change in decode_entry(commit.entry) if (seen := _as_seen(member, change, released))]
        if own or events:
            view = changes.commit_view(commit._replace(events=events), own, member.fleet.providers.get)
            view.changed = [_changed_shown(member, changed) for changed in view.changed]
            view.events = [_event_shown(member, event) for event in view.events]
            for request in view.requests:
                request.name = member.name_of(member.fleet.requests.get, request.name)
            views.append(view)
    return views


def _as_seen(member: Member, change: Change, released: set[str]) -> Change | None:
    """A group that was given to another project is, to this member, removed."""
    kind, key, record, old = change
    if isinstance(record, Claim | Group | QueuedRequest) and member.owns(record.project):
        return change
    if isinstance(record, Project) and member.owns(record.name):
        return change
    if isinstance(old, Group) and member.owns(old.project):
        return change._replace(record=None)
    is_released = kind == Claim.kind and record is None and key in released
    return change if is_released or kind == CardModel.kind else None


def _changed_shown(member: Member, view: ChangedView) -> ChangedView:
    if view.kind == "claim":
        return replace(view, name=view.name and _claim_name(member, view.id, view.name))
    if view.kind == "group":
        name = member.name_of(member.fleet.groups.get, view.id)
        return replace(view, id=name, name=name)
    return view
