"""What the page reads. These answers are private to it, and change with it."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from earmark import limits
from earmark.api.service.survey import Survey, Tile, surveyed
from earmark.api.service.views import claim_view, host_view
from earmark.core.actions import Turn
from earmark.core.actions.claims import grant
from earmark.core.cards.geometry import CardState
from earmark.core.cards.states import card_states
from earmark.core.model import Claim, Fleet, Host, Principal
from earmark.core.rules import Violation
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.decoding import decode
from earmark.core.wire.fields import Body, Text
from earmark.errors import NoFit, SearchLimit
from earmark.ledger import Ledger
from earmark.ledger.long_searches import TimedOperation

_TILES_AT_ONCE = 500
_NAMES_AT_ONCE = 10_000
MATCHES = 8
_VIOLATIONS = 500
_NAMES_IN_VIOLATION = 50


class FleetQuery(Body, kw_only=True):
    """With `since`, only the hosts that changed after that revision, once some have or `wait` is over."""

    since: Annotated[int, Meta(ge=0)] | None = None
    wait: Annotated[float, Meta(ge=0, le=limits.POLL_SECONDS)] = 0


class NameQuery(Body, kw_only=True):
    name: Text


class SearchQuery(Body, kw_only=True):
    text: Annotated[Text, Meta(min_length=1)]


class FitQuery(Body, kw_only=True):
    spec: str


async def fleet(ledger: Ledger, actor: Principal, query: FleetQuery) -> bytes:
    since = query.since
    if since is not None and since == ledger.head.revision:
        await ledger.watch.wait(since, query.wait)

    def read(survey: Survey, turn: Turn) -> tuple[dict[str, Any], list[Tile]]:
        whole = since is None or since > turn.revision
        tiles = list(survey.tiles.values() if whole else survey.changed_after(since or 0))
        broken = survey.violations()
        summary = {
            "revision": turn.revision,
            "whole": whole,
            "count": len(survey.tiles),
            "groups": len(turn.fleet.groups),
            "broken_hosts": list({host for violation in broken for host in violation.hosts}),
            "violation_count": len(broken),
            "violations": _listed(broken),
            "caller": actor.name,
        }
        return summary, tiles

    summary, tiles = await surveyed(ledger, actor, read)
    rows = []
    for at in range(0, len(tiles), _TILES_AT_ONCE):
        rows += [_row(tile) for tile in tiles[at : at + _TILES_AT_ONCE]]
        await asyncio.sleep(0)
    return msgspec.json.encode(summary | {"hosts": rows})


def _listed(violations: list[Violation]) -> list[dict[str, Any]]:
    """The first few, hard ones first."""
    return [
        v._replace(hosts=v.hosts[:_NAMES_IN_VIOLATION], claims=v.claims[:_NAMES_IN_VIOLATION])._asdict()
        for v in sorted(violations, key=lambda v: (not v.hard, v.detail))[:_VIOLATIONS]
    ]


def _row(tile: Tile) -> tuple[object, ...]:
    """In the order in which store.js names the fields."""
    amounts = {resource: (used, capacity) for resource, capacity, used in tile.amounts}
    # A card that is out of service has nothing free, and would pass for a full one.
    cards = [card for card, state in zip(tile.cards, tile.service, strict=True) if state == "up"]
    taken = sum([1 - card.free / card.geometry.slots for card in cards if card.geometry.slots])
    return (
        tile.name,
        tile.state,
        tile.labels,
        amounts,
        (round(taken, 3), len(cards)),
        list(dict.fromkeys(tile.models)),
        sum([number for _, number in tile.claims]),
        [state for state in tile.service if state != "up"],
    )


async def host(ledger: Ledger, actor: Principal, query: NameQuery) -> bytes:
    def read(survey: Survey, turn: Turn) -> bytes:
        fleet = turn.fleet
        host = turn.host(query.name)
        view = host_view(fleet, host)
        claims = sorted(fleet.claims_on(host.uuid), key=lambda claim: claim.label)
        states = card_states(fleet, host)
        devices = list(_devices(fleet, host))
        cards = [
            {
                "address": card.address,
                "model": card.model,
                "mode": card.mode,
                "state": card.status.state,
                "reason": card.status.reason,
                "slots": state.geometry.slots,
                "free": state.free,
                "blocked": state.blocked,
                "devices": _laid_out(state, [d for d in devices if d["card"] == card.address]),
                "room": {profile: room for profile in state.geometry.cuts if (room := state.room(profile))},
            }
            for card, state in zip(host.cards, states, strict=True)
        ]
        return msgspec.json.encode(
            {
                "host": view,
                "state": host.closed or "up",
                "cards": cards,
                "claims": [claim_view(fleet, claim) for claim in claims[: limits.PAGE]],
                "claim_count": len(claims),
                "violations": _listed([v for v in survey.violations() if host.name in v.hosts]),
            }
        )

    return await surveyed(ledger, actor, read)


def _devices(fleet: Fleet, host: Host) -> Iterator[dict[str, Any]]:
    """Everything on the host's cards, with its owner if it has one."""
    for claim in fleet.claims_on(host.uuid):
        for device in claim.devices_on(host.uuid):
            arriving = claim.holding.host != host.uuid or device not in claim.holding.devices
            state = "arriving" if arriving else claim.state
            yield msgspec.structs.asdict(device) | {"claim": claim.label, "state": state}
    for remnant in host.agent.remnants if host.agent else ():
        yield msgspec.structs.asdict(remnant.device) | {"claim": None, "state": remnant.state}
    uuids = {provider.name: provider.uuid for provider in host.providers}
    for bound in host.bound.cards if host.bound else ():
        for binding in bound.bindings:
            provider = uuids.get(binding.provider, "")
            owners = Counter[str | None]()
            for claim in (fleet.claims[uuid] for uuid in fleet.holders.get(provider, ())):
                owners[claim.label] += claim.charges.get(provider, {}).get(binding.resource, 0)
            owners[None] = binding.made - owners.total()
            for owner in islice(owners.elements(), limits.CARD_SLOTS):
                place = {"card": bound.card.address, "profile": binding.profile, "start": None}
                yield place | {"claim": owner, "state": "active" if owner else "idle"}


def _laid_out(card: CardState, devices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each device gets a `size`, and an `at`: its start, or else the first gap that is wide enough."""
    taken = 0
    for device in sorted(devices, key=lambda device: device["start"] is None):
        cut = card.geometry.cuts.get(device["profile"])
        size = cut.size if cut else 1
        at = (device["start"] or 0) * card.geometry.scale
        if device["start"] is None or (cut and cut.shares > 1):
            at = next(at for at in count(at) if not (taken >> at) & ((1 << size) - 1))
        taken |= ((1 << size) - 1) << at
        device |= {"size": size, "at": at}
    return sorted(devices, key=lambda device: device["at"])


async def search(ledger: Ledger, actor: Principal, query: SearchQuery) -> bytes:
    """Claims and groups by any part of their names. The page has every host already."""
    text = query.text

    def read(turn: Turn) -> tuple[Claim | None, list[str], list[str]]:
        fleet = turn.fleet
        return fleet.claim_named(text), list(fleet.claim_names.uuids), list(fleet.groups)

    def live(turn: Turn) -> set[str]:
        return {name for name in recorded if turn.fleet.claim_named(name)}

    exact, claim_names, group_names = await ledger.submit(read, actor)
    claims, claim_count = await _nearest(claim_names, text)
    groups, group_count = await _nearest(group_names, text)
    more = claim_count - len(claims) + group_count - len(groups)
    if exact is not None and exact.label not in claims:
        claims.insert(0, exact.label)
    # History is indexed by the start of a name as it was written, so the usual spellings are tried.
    starts = {text, text.lower(), text.upper(), text.capitalize()}
    recorded = await ledger.around.aside(lambda: ledger.store.archive.names_in_history(starts))
    released = sorted(recorded - await ledger.submit(live, actor), key=nearness)
    more += len(released[MATCHES:])
    found = {"claims": claims, "groups": groups, "released": released[:MATCHES], "more": more}
    return msgspec.json.encode(found)


async def _nearest(names: list[str], text: str) -> tuple[list[str], int]:
    """The shortest few names that contain the text, and how many do. Other calls run between the steps."""
    folded = text.casefold()
    nearest: list[str] = []
    count = 0
    for at in range(0, len(names), _NAMES_AT_ONCE):
        matching = [name for name in names[at : at + _NAMES_AT_ONCE] if folded in name.casefold()]
        count += len(matching)
        nearest = heapq.nsmallest(MATCHES, nearest + matching, key=nearness)
        await asyncio.sleep(0)
    return nearest, count


def nearness(name: str) -> tuple[int, str]:
    return len(name), name


async def fit(ledger: Ledger, actor: Principal, query: FitQuery) -> bytes:
    """A claim's dry run. Unlike the native one it is open to readers, and a refusal is an answer."""
    spec = decode(query.spec.encode(), ClaimSpec)

    def attempt(turn: Turn) -> bytes:
        name = "this VM"
        while turn.fleet.claim_named(name):
            name += "'"
        (claim,), _ = grant(turn, [(name, spec)], preview=True)
        return msgspec.json.encode({"claim": claim_view(turn.fleet, claim)})

    try:
        return await TimedOperation(ledger, attempt, actor, dry_run=True).decide()
    except (NoFit, SearchLimit) as refusal:
        return msgspec.json.encode({"refusal": refusal.problem()})
