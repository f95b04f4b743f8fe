"""The handler for the stream of changes. It reads the database's log, so a cursor works on any replica."""

import asyncio
import re
from collections.abc import Callable, Iterator
from weakref import WeakValueDictionary

import msgspec

from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.views import event_view
from earmark.core.model import Agent, CardModel, Change, Claim, Group, HostRecord, Project, Provider
from earmark.core.model.queue import QueuedRequest
from earmark.core.wire.changes import (
    LIST_CHANGES,
    ChangedView,
    ChangePage,
    ChangeQuery,
    CommitView,
    ProjectChangeView,
    RequestChangeView,
)
from earmark.errors import Conflict, invalid_field
from earmark.ledger import Ledger
from earmark.ledger.store import Head
from earmark.ledger.store.archive import Logged
from earmark.ledger.store.entries import decode_entry

_COMMITS = 200
_CURSOR = re.compile(r"([0-9]{1,18})-([0-9a-f]{0,32})")
# A provider's uuid to the provider, if it still exists.
_LookUp = Callable[[str], Provider | None]


class _SharedPage:
    """The commits after one cursor, read and encoded once for all the followers that wait for them."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.encoded: msgspec.Raw | None = None


# A page lasts for as long as a follower holds it.
_pages: WeakValueDictionary[tuple[Ledger, Head], _SharedPage] = WeakValueDictionary()


@handles(LIST_CHANGES)
async def list_changes(ledger: Ledger, call: Call[None, ChangeQuery]) -> ChangePage | Reply[ChangePage]:
    query = call.query
    head = await ledger.submit(lambda turn: ledger.head, call.actor)
    after = head if query.after is None else head_of(query.after)
    if after == head and query.after is not None and query.wait:
        await ledger.watch.wait(head.revision, query.wait)
        head = await ledger.submit(lambda turn: ledger.head, call.actor)
    if after == head:
        return ChangePage(commits=[], cursor=cursor_of(head))
    page = _pages.setdefault((ledger, after), _SharedPage())
    # The lock also lets followers go one at a time, with other calls between them.
    async with page.lock:
        if page.encoded is None:
            page.encoded = msgspec.Raw(msgspec.json.encode(await _read(ledger, after, head)))
        return Reply(200, page.encoded)


async def _read(ledger: Ledger, after: Head, head: Head) -> ChangePage:
    logged = await logged_between(ledger, after, head)
    providers = ledger.fleet.providers
    commits = await ledger.around.aside(
        lambda: [commit_view(commit, decode_entry(commit.entry), providers.get) for commit in logged]
    )
    return ChangePage(commits=commits, cursor=commits[-1].cursor)


async def logged_between(ledger: Ledger, after: Head, head: Head) -> list[Logged]:
    # No further than this replica has got, so that it knows the hosts that the commits name.
    most = max(min(_COMMITS, head.revision - after.revision), 0)
    logged = await ledger.around.aside(lambda: ledger.store.archive.commits_after(after.revision, most))
    if not logged or logged[0].base != after:
        raise Conflict(
            "The log no longer follows on from this cursor: it was compacted, or the database was restored. "
            "Take a new cursor, then read the fleet afresh.",
            code="cursor_expired",
        )
    return logged


def cursor_of(head: Head) -> str:
    return f"{head.revision}-{head.hash}"


def head_of(cursor: str) -> Head:
    found = _CURSOR.fullmatch(cursor)
    if found is None:
        raise invalid_field("after", "Expected the cursor of an earlier answer.")
    return Head(int(found[1]), found[2])


def commit_view(commit: Logged, changes: list[Change], standing: _LookUp) -> CommitView:
    written = {change.key: change.record for change in changes if isinstance(change.record, Provider)}
    names = {event.claim: event.name for event in commit.events}

    def provider(uuid: str) -> Provider | None:
        return written.get(uuid) or standing(uuid)

    changed = [*_hosts(changes, provider), *_others(changes, provider, names)]
    return CommitView(
        revision=commit.head.revision,
        cursor=cursor_of(commit.head),
        at=commit.at,
        changed=changed,
        events=[event_view(event) for event in commit.events],
        requests=[
            RequestChangeView(name=record.name, state=record.state, project=record.project)
            for _, _, record, _ in changes
            if isinstance(record, QueuedRequest)
        ],
        projects=[
            ProjectChangeView(name=key, removed=record is None)
            for kind, key, record, _ in changes
            if kind == Project.kind
        ],
    )


def _host_name(uuid: str | None, provider: _LookUp) -> str | None:
    node = provider(uuid or "")
    root = node and provider(node.root)
    return root.name if root else None


def _hosts(changes: list[Change], provider: _LookUp) -> list[ChangedView]:
    """A host is several records, and is listed once."""
    hosts: dict[str, ChangedView] = {}
    for kind, key, record, _ in changes:
        if kind not in (Provider.kind, HostRecord.kind, Agent.kind) or (
            record is None and kind == Agent.kind
        ):
            continue
        root = record.root if isinstance(record, Provider) else key
        view = hosts.setdefault(root, ChangedView(kind="host", id=root, name=_host_name(root, provider)))
        view.removed |= record is None and kind == Provider.kind
        if isinstance(record, HostRecord):
            view.state = record.state
    # The log keeps only the key of what was removed, so nothing else tells a root from a child.
    roots = {change.key for change in changes if change.kind == HostRecord.kind}
    for view in hosts.values():
        view.kind = "provider" if view.removed and view.id not in roots else "host"
    return list(hosts.values())


def _others(changes: list[Change], provider: _LookUp, names: dict[str, str]) -> Iterator[ChangedView]:
    """Tokens, and the records that only Earmark itself reads, are left out."""
    for kind, key, record, _ in changes:
        if isinstance(record, Claim):
            drawn_on = (uuid for uuid in record.holding.allocations if (p := provider(uuid)) and not p.shares)
            yield ChangedView(
                kind="claim",
                id=key,
                name=record.label,
                state=record.state,
                host=_host_name(record.holding.host or next(drawn_on, None), provider),
                moving_to=_host_name(record.move.holding.host, provider) if record.move else None,
            )
        elif kind == Claim.kind:
            yield ChangedView(kind="claim", id=key, name=names.get(key), removed=True)
        elif kind == Group.kind:
            yield ChangedView(kind="group", id=key, name=key, removed=record is None)
        elif kind == CardModel.kind:
            yield ChangedView(kind="model", id=key, name=key, removed=record is None)
