"""The indexes over requests, held room, and the claims that will end or can be evicted."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeVar

from sortedcontainers import SortedList

from earmark import limits
from earmark.core.model.claims import Claim
from earmark.core.model.names import Names
from earmark.core.model.queue import Hold, QueuedRequest

Key = TypeVar("Key")
# The claims that one request may evict are those of some of these: a project, and a priority.
Rank = tuple[str | None, int]


class Alarm(NamedTuple):
    """At this time, the claim with the uuid `key` needs attention, or the request with that name."""

    at: float
    kind: Literal["claim", "request"]
    key: str


class Line:
    """All of it follows from the records, through writes and undoing alike.

    `stirred` says that something has changed which could let a request in, or break a hold, and `arrived`
    that a request has joined the line. `changed` names the requests in line that were written, and `emptied`
    those that lost their last claim. The queue clears all four.
    """

    def __init__(self) -> None:
        # Until the fleet has had a request, or a claim that can end or be evicted, claims cost nothing here.
        self.follows_claims = False
        self.names = Names()
        self.states: Counter[str] = Counter()
        self.promised: dict[str, str] = {}  # a claim's name -> the pending request that will make it
        self.of_project: dict[str, dict[str, None]] = {}  # project -> its requests
        self.granted: dict[str, dict[str, None]] = {}  # request -> its claims
        self.victims: dict[str, dict[str, None]] = {}  # request -> the claims under notice for it
        self.noticed: dict[str, None] = {}  # all claims under notice
        self.preemptible: dict[Rank, dict[str, None]] = {}  # those not under notice
        self.holds_on: dict[str, dict[str, None]] = {}  # root -> requests
        self.holds_in: dict[str, dict[str, None]] = {}  # group -> requests
        self.holds_for: dict[str, dict[str, None]] = {}  # purpose -> requests
        self.troubled: dict[str, None] = {}  # bookings that have no room
        self.near: dict[str, None] = {}  # bookings that are about to start, or should have
        self.ending = 0  # how many claims have a time to leave
        self.alarms: SortedList[Alarm] = SortedList()
        self.last_serial = 0
        # For the rule on held room to keep what it works out for a root, until anything there changes.
        self.timelines: dict[str, object] = {}
        self.held_quota: object = None  # the same for the quota that is held, until a hold or a host changes
        self.rules_version = 0  # it grows when a project or a group changes
        self.hosts_version = 0  # and this when a host does, apart from its claims
        # The queue names here the projects whose claims could take a first in line to its limit.
        self.watched: set[str] = set()
        self.stirred = False
        self.arrived = False
        self.changed: dict[str, None] = {}
        self.emptied: dict[str, None] = {}

    def copy(self) -> "Line":
        twin = Line()
        twin.names.uuids = self.names.uuids.copy()
        for name in ("states", "promised", "noticed", "troubled", "near", "alarms"):
            setattr(twin, name, getattr(self, name).copy())
        for name in ("of_project", "granted", "victims", "preemptible", "holds_on", "holds_in", "holds_for"):
            setattr(twin, name, {key: inner.copy() for key, inner in getattr(self, name).items()})
        twin.follows_claims = self.follows_claims
        twin.ending = self.ending
        twin.last_serial = self.last_serial
        return twin

    @property
    def has_times(self) -> bool:
        """Whether any room is known to come free at some time."""
        return bool(self.ending) or "booking" in self.holds_for

    def rules_changed(self) -> None:
        self.rules_version += 1
        self.stirred = True

    def hosts_changed(self) -> None:
        self.hosts_version += 1
        self.held_quota = None
        self.stirred = True

    def alarms_from(self, time: float) -> Iterator[Alarm]:
        return iter(self.alarms.irange(Alarm(time, "claim", "")))

    def claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        self.follows_claims = True
        if old is not None:
            self._index_claim(old, False)
        if new is not None:
            self._index_claim(new, True)
        if old is not None and old.request is not None and old.request not in self.granted:
            self.emptied[old.request] = None
        # A trial that takes a claim away and puts it back must leave nothing due, or the queue never rests.
        if new is not None and new.request is not None:
            self.emptied.pop(new.request, None)
        if old is None:
            # A firm claim that arrives makes room for no one. One that is adopted may take what is held.
            is_watched = new is not None and new.project in self.watched
            self.stirred |= is_watched or (new is not None and (new.preemptible or new.state != "held"))
        else:
            self.stirred |= new is None or bool(self.near) or _bearing(old) != _bearing(new)

    def request_changed(self, old: QueuedRequest | None, new: QueuedRequest | None) -> None:
        self.follows_claims = True
        if old is not None:
            self._index_request(old, False)
        if new is not None:
            self._index_request(new, True)
            self.arrived |= new.is_in_line and new.state == "waiting"
            self.last_serial = max(self.last_serial, new.serial)
            if new.state == "granted" and new.name not in self.granted:
                self.emptied[new.name] = None

    def hold_changed(self, old: Hold | None, new: Hold | None) -> list[str]:
        """Returns the roots on which it makes a difference."""
        for hold, is_in in ((old, False), (new, True)):
            if hold is None:
                continue
            if hold.purpose != "first":
                self.held_quota = None
            _set(self.holds_for, hold.purpose, hold.request, is_in)
            for root in hold.roots:
                _set(self.holds_on, root, hold.request, is_in)
            for place in hold.places:
                for group in place.groups:
                    _set(self.holds_in, group, hold.request, is_in)
        self.stirred = True
        roots = _roots_changed(old, new)
        for root in roots:
            self.timelines.pop(root, None)
        return roots

    def _index_claim(self, claim: Claim, is_in: bool) -> None:
        uuid = claim.uuid
        eviction = claim.eviction
        if self.timelines:
            for root in (*claim.hosts, *claim.charges):
                self.timelines.pop(root, None)
        if claim.request is not None:
            _set(self.granted, claim.request, uuid, is_in)
        if eviction is None:
            if claim.preemptible:
                _set(self.preemptible, (claim.project, claim.priority), uuid, is_in)
            if claim.ends_at is not None:
                self._set_alarm(Alarm(claim.ends_at, "claim", uuid), is_in)
            return
        _flag(self.noticed, uuid, is_in)
        if eviction.request is not None:
            _set(self.victims, eviction.request, uuid, is_in)
        if not eviction.overdue:
            self._set_alarm(Alarm(eviction.deadline, "claim", uuid), is_in)

    def _index_request(self, request: QueuedRequest, is_in: bool) -> None:
        name = request.name
        if request.is_in_line:
            self.changed[name] = None
        self.states[request.state] += 1 if is_in else -1
        (self.names.add if is_in else self.names.discard)(name, name)
        if request.project is not None:
            _set(self.of_project, request.project, name, is_in)
        if request.is_pending:
            for member in request.members:
                if is_in:
                    self.promised[member.name] = name
                elif self.promised.get(member.name) == name:
                    del self.promised[member.name]
            if request.is_near:
                _flag(self.near, name, is_in)
            if request.trouble:
                _flag(self.troubled, name, is_in)
        if (at := _next_alarm(request)) is not None:
            self._set_alarm(Alarm(at, "request", name), is_in)

    def _set_alarm(self, alarm: Alarm, is_in: bool) -> None:
        if alarm.kind == "claim":
            self.ending += 1 if is_in else -1
        (self.alarms.add if is_in else self.alarms.discard)(alarm)


def _roots_changed(old: Hold | None, new: Hold | None) -> list[str]:
    if old is None or new is None or not (old.kept and new.kept and old.start == new.start):
        return [root for hold in (old, new) if hold is not None for root in hold.roots]
    before = {kept.host: kept for kept in old.kept}
    after = {kept.host: kept for kept in new.kept}
    return [root for root in before | after if before.get(root) != after.get(root)]


def _bearing(claim: Claim) -> object:
    """What the queue sees of a claim. Most changes, such as its start, are not among it."""
    return (
        claim.holding,
        claim.move,
        claim.groups,
        claim.ends_at,
        claim.eviction,
        claim.project,
        claim.priority,
    )


def _next_alarm(request: QueuedRequest) -> float | None:
    if request.ended_at is not None:
        return request.ended_at + limits.ENDED_REQUEST_SECONDS
    if not request.is_pending:
        return None
    if request.start is None or request.duration is None:
        return request.deadline
    if request.state == "booked":
        return request.start if request.is_near else request.start - request.lead
    return request.start + request.duration


def _flag(members: dict[str, None], member: str, is_in: bool) -> None:
    if is_in:
        members[member] = None
    else:
        members.pop(member, None)


def _set(index: dict[Key, dict[str, None]], key: Key, member: str, is_in: bool) -> None:
    members = index.setdefault(key, {})
    _flag(members, member, is_in)
    if not members:
        del index[key]
