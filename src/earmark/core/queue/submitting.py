"""Taking a request in."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from earmark import limits
from earmark.core.actions.claims import check_not_promised
from earmark.core.actions.turn import Turn
from earmark.core.model.queue import PENDING, Member, QueuedRequest
from earmark.core.queue.bookings import book
from earmark.core.queue.granting import expected_run
from earmark.core.queue.hopeless import refuse_if_hopeless
from earmark.core.queue.members import claim_requests
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.queue import MemberSpec, RequestSpec
from earmark.errors import Conflict, invalid_field

# A caller's clock may be this far behind.
_LATE_SECONDS = 60
_CANONICAL = msgspec.json.Encoder(order="deterministic")


def submit(turn: Turn, name: str, spec: RequestSpec) -> tuple[QueuedRequest, bool]:
    """Put a request in line or book it, or raise. Also says whether it is new. `wake` does the rest."""
    fleet = turn.fleet
    request = record_of(turn, name, spec)
    existing = fleet.requests.get(name)
    if existing is not None and existing.ended_at is None:
        if existing.fingerprint != request.fingerprint:
            detail = f"A different request named {name!r} exists. Cancel it, or choose another name."
            raise Conflict(detail, code="request_exists")
        return existing, False
    _check_times(turn, request)
    if sum(fleet.line.states[state] for state in PENDING) >= limits.PENDING_REQUESTS:
        raise Conflict(f"{limits.PENDING_REQUESTS} requests are waiting already.", code="queue_full")
    check_not_promised(fleet, [member.name for member in request.members])
    requests = claim_requests(turn, request)
    if sum(each.demand.most_devices for each in requests) > limits.DEVICES_IN_BATCH:
        raise invalid_field("claims", f"A request asks for at most {limits.DEVICES_IN_BATCH} devices.")
    refuse_if_hopeless(turn, requests)
    if request.start is not None:
        book(turn, request, requests)
    fleet.put(request)
    return request, True


def record_of(turn: Turn, name: str, spec: RequestSpec) -> QueuedRequest:
    """Its times must be numbers by now."""
    assert not isinstance(spec.start, str) and not isinstance(spec.deadline, str)
    common = {field: _common(spec, field) for field in ("project", "priority", "preemptible", "duration")}
    duration = common.pop("duration")
    common = {field: value for field, value in common.items() if value}
    names = names_of(name, spec.claims)
    claims = [_claim_spec(member, common, spec.user) for member in spec.claims]
    texts = [_CANONICAL.encode(claim).decode() for claim in claims]
    start = None if spec.start is None else round(spec.start, 3)
    return QueuedRequest(
        name,
        tuple(Member(each, turn.new_uuid(), text) for each, text in zip(names, texts, strict=True)),
        shape=_digest([replace(claim, user=None, tags={}, ttl=None, grace=None) for claim in claims]),
        fingerprint=_digest((names, texts, start, duration, spec.requeue)),
        serial=turn.fleet.line.last_serial + 1,
        created_at=turn.now,
        state="waiting" if start is None else "booked",
        user=claims[0].user,
        requeue=spec.requeue,
        start=start,
        duration=duration,
        expected=expected_run(turn.fleet, common.get("project"), claims[0].user, duration),
        deadline=spec.deadline,
        **common,
    )


def _common(spec: RequestSpec, field: str) -> Any:
    """What the request says, or else what its claims say."""
    own = getattr(spec, field)
    values = {value for member in spec.claims if (value := getattr(member, field))}
    if own is not None:
        values.add(own)
    if len(values) > 1:
        raise invalid_field(field, f"The claims of a request have one {field}. Give it on the request alone.")
    return next(iter(values), None)


def names_of(name: str, members: Sequence[MemberSpec]) -> list[str]:
    if len(members) == 1:
        return [members[0].name or name]
    names = [member.name or f"{name}-{number}" for number, member in enumerate(members, 1)]
    if max(map(len, names)) > limits.NAME_LENGTH:
        raise invalid_field("claims", "The request's name is too long to number. Give each claim a name.")
    return names


def _claim_spec(member: MemberSpec, common: dict[str, Any], user: str | None) -> ClaimSpec:
    fields: dict[str, Any] = asdict(member) | common | {"duration": None, "user": member.user or user}
    del fields["name"]
    return ClaimSpec(**fields)


def _check_times(turn: Turn, request: QueuedRequest) -> None:
    if request.deadline is not None and request.deadline <= turn.now:
        raise invalid_field(
            "deadline", "That time has passed. It is a time, and not a number of seconds to wait."
        )
    if request.start is None:
        return
    if request.duration is None:
        raise invalid_field("duration", "A booking needs a duration as well as a start.")
    if request.start < turn.now - _LATE_SECONDS or request.start + request.duration <= turn.now:
        raise invalid_field("start", "That time has passed. Leave it out to start as soon as there is room.")
    for field in ("deadline", "requeue"):
        if getattr(request, field):
            raise invalid_field(field, "A booking does not wait in line, so this means nothing with `start`.")


def _digest(value: object) -> str:
    return hashlib.blake2b(_CANONICAL.encode(value), digest_size=10).hexdigest()
