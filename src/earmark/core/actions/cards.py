"""A card's life: what an operator orders for it, and what its agent finds wrong with it."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.cards.bound import claims_on_card
from earmark.core.cards.states import layout_of
from earmark.core.catalogue import boards, built_in_models
from earmark.core.model import Card, Fleet, Host, HostRecord, Mode
from earmark.core.model.cards import NO_STATUS, CardStatus
from earmark.core.model.iommu import attached_with
from earmark.core.model.maintenance import Cordon
from earmark.core.wire.agents import Report
from earmark.core.wire.cards import CardPatch
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.core.wire.hosts import CardSpec
from earmark.errors import Conflict, NotFound, invalid_field

_NAMED = 5
_GONE = "The agent no longer finds it."
_LEFT_OUT = "The host was written without it, and its agent has not reported since."
_DISPUTED = "It was written otherwise than its agent found it, and the agent has not reported since."
_LONGEST_FAILURE = 1000


def card_at(host: Host, address: str) -> Card:
    wanted = as_sysfs_spells(address)
    for card in host.cards:
        if card.address == wanted:
            return card
    others = ", ".join(card.address for card in host.cards) or "none"
    raise NotFound(f"{host.name} has no card {address!r}. It has {others}.")


def patch_card(turn: Turn, host: Host, card: Card, patch: CardPatch) -> None:
    if patch.state == "cordoned":
        _check_goes_by_itself(host, card)
    status = _as_operator_says(turn, card.status, patch, "reason")
    if patch.state == "up" and status.unavailable == _GONE:
        # Nothing is left to keep it listed for, so the next report forgets it.
        status = CardStatus(unavailable=_GONE, faults=status.faults)
    card = _with(card, status)
    if patch.mode is not None and (patch.mode != card.mode or card.status.ordered not in (None, card.mode)):
        card = _ordered_into(turn.fleet, host, card, patch.mode)
    put_card(turn.fleet, host.uuid, card)


def as_written(
    turn: Turn, before: Sequence[Card], cards: Sequence[Card], specs: Sequence[CardSpec]
) -> tuple[Card, ...]:
    """The cards that an operator wrote. Each keeps its status, but for what its spec says."""
    statuses = {card.address: card.status for card in before}
    written = []
    for at, (card, spec) in enumerate(zip(cards, specs, strict=True)):
        status = _as_operator_says(turn, statuses.get(card.address, NO_STATUS), spec, f"cards[{at}].reason")
        written.append(_with(card, status))
    return tuple(written)


def as_written_over_an_agents(
    turn: Turn,
    before: Sequence[Card],
    cards: Sequence[Card],
    specs: Sequence[CardSpec],
    providers: Collection[str],
) -> tuple[Card, ...]:
    """The agent's next report replaces these cards, so what must outlast it goes into their status.

    A limit that is written back as it was read may be the agent's own, and is not taken for the operator's.
    """
    left_out = {card.address: card for card in before}
    written = []
    for card in as_written(turn, before, cards, specs):
        old = left_out.pop(card.address, None)
        status = card.status
        if old is None or card.profiles != old.profiles:
            status = replace(status, profiles=card.profiles)
        if old is None or card.caps != old.caps:
            status = replace(status, caps=card.caps)
        if old is not None and _overrules_the_agent(old, card):
            status = replace(status, unavailable=status.unavailable or _DISPUTED)
        written.append(_with(card, status))
    kept = (card for card in left_out.values() if _has_status_to_lose(card))
    return (*written, *_as_absent(kept, providers, _LEFT_OUT))


def as_reported(
    fleet: Fleet, host: HostRecord, cards: Sequence[Card], unread: Collection[str], providers: Collection[str]
) -> tuple[Card, ...]:
    """The cards that an agent found. One that it missed stays if it has a status to lose."""
    before = {card.address: card for card in host.cards}
    in_use = fleet.devices.get(host.uuid, ())
    after = []
    for card in cards:
        old = before.pop(card.address, None)
        if old is None:
            after.append(_without_late_types(fleet, card))
        elif card.address in unread or (card.address in in_use and _only_renamed(old, card)):
            after.append(replace(old, provider=card.provider))
        else:
            found = _with(_without_late_types(fleet, card), _still_standing(old, card))
            after.append(_within_operators_limits(fleet, found))
    kept = (card for card in before.values() if card.address in unread or _has_status_to_lose(card))
    return (*after, *_as_absent(kept, providers, _GONE))


def confirm_modes(fleet: Fleet, host: Host, *, outdated: bool) -> None:
    """An `outdated` report confirms nothing: its agent may yet carry out an order that was taken back."""
    for card in host.cards:
        status = card.status
        if status.ordered is not None:
            changing = card.mode != status.ordered or (status.changing and outdated)
            put_card(fleet, host.uuid, _with(card, replace(status, changing=changing)))


def note_health(turn: Turn, root: str, report: Report) -> None:
    """A fault takes its card out once. After an operator has dismissed it, only a new one does."""
    fleet = turn.fleet
    host = fleet.host(root)
    found = {as_sysfs_spells(card.address) for card in report.hardware.cards} if report.hardware else None
    for card in host.cards:
        status = card.status
        if card.address in report.unavailable:
            status = replace(status, unavailable=report.unavailable[card.address])
        elif found is not None:
            status = replace(status, unavailable=None if card.address in found else _GONE)
        faults = {_digest(report.boot_id, fault): fault for fault in _faults_of(host, card, report)}
        new = [fault for digest, fault in faults.items() if digest not in status.faults]
        # A card that cannot be read shows none of its faults, which are not new when it shows them again.
        if new or status.unavailable is None:
            status = replace(status, faults=tuple(faults))
        if new and status.failed is None:
            status = replace(status, failed=" ".join(new))
            for claim in claims_on_card(fleet, host, card.address):
                turn.note(claim, "card_failed", f"Card {card.address} of {host.name}: {status.failed}")
        elif status.failed is not None and len(status.failed) < _LONGEST_FAILURE:
            # An operator dismisses all the faults at once, and so must be shown the later ones too.
            later = [fault for fault in new if fault not in status.failed]
            status = replace(status, failed=" ".join([status.failed, *later]))
        if status != card.status:
            put_card(fleet, root, _with(card, status))


def _faults_of(host: Host, card: Card, report: Report) -> Iterator[str]:
    """A claim on the card gets the other cards of its IOMMU group too, and so their faults."""
    yield from report.faults.get(card.address, ())
    for other in attached_with(host.record.iommu_groups, card.address) if card.profiles != () else ():
        yield from (f"On {other}, which goes with it: {fault}" for fault in report.faults.get(other, ()))


def _check_goes_by_itself(host: Host, card: Card) -> None:
    group = attached_with(host.record.iommu_groups, card.address)
    for other in host.cards:
        if other.address in group and other.profiles != () and other.status.cordoned is None:
            raise Conflict(
                f"Card {card.address} of {host.name} goes to the VM that gets {other.address}, as they share "
                "an IOMMU group. Cordon that card.",
                code="card_in_group",
            )


def _overrules_the_agent(old: Card, written: Card) -> bool:
    was_withheld = old.profiles == () and old.status.profiles != ()
    return written.mode != old.mode or (was_withheld and written.profiles != ())


def _has_status_to_lose(card: Card) -> bool:
    return replace(card.status, unavailable=None, faults=()) != NO_STATUS


def _as_absent(cards: Iterable[Card], providers: Collection[str], why: str) -> Iterator[Card]:
    for card in cards:
        provider = card.provider if card.provider in providers else None
        status = replace(card.status, unavailable=card.status.unavailable or why)
        yield replace(card, provider=provider, status=status)


def _still_standing(old: Card, new: Card) -> CardStatus:
    """A card that has gone over to another driver has no mode to order."""
    if new.mode in ("passthrough", "vf"):
        return replace(old.status, ordered=None, changing=False)
    return old.status


def _within_operators_limits(fleet: Fleet, card: Card) -> Card:
    """A limit on profiles that the card does not have in its present mode says nothing of those it has."""
    status = card.status
    if status.profiles is None and not status.caps:
        return card
    names = _profile_names(fleet, card)
    caps = dict(card.caps)
    for name, cap in status.caps:
        if name in names:
            caps[name] = min(cap, caps.get(name, cap))
    profiles = card.profiles
    allowed = tuple(name for name in status.profiles or () if name in names)
    if allowed or status.profiles == ():
        profiles = tuple(name for name in allowed if card.profiles is None or name in card.profiles)
    return replace(card, profiles=profiles, caps=tuple(sorted(caps.items())))


def _without_late_types(fleet: Fleet, card: Card) -> Card:
    """An agent that lists no profiles vouches for all that it knows of, and an older one knows fewer."""
    board = boards().get(card.model)
    if board is None or not board.late or card.profiles is not None or card.layout is not None:
        return card
    names = _profile_names(fleet, card)
    if set(names).isdisjoint(board.late) or not fleet.models[card.model].built_in:
        return card
    return replace(card, profiles=tuple(sorted(set(names) - set(board.late))))


def _profile_names(fleet: Fleet, card: Card) -> list[str]:
    layout = layout_of(card, fleet.models)
    return [profile.name for profile in layout.profiles] if layout else []


def _as_operator_says(turn: Turn, status: CardStatus, said: CardPatch | CardSpec, field: str) -> CardStatus:
    if said.state == "up":
        return replace(status, cordoned=None, cordon=None, failed=None)
    if said.state is None and status.cordoned is None:
        if said.reason:
            raise invalid_field(field, "A reason goes with the state cordoned.")
        return status
    reason = (status.cordoned or "") if said.reason is None else said.reason
    if reason == status.cordoned:
        return status
    return replace(status, cordoned=reason, cordon=Cordon(turn.actor.name, turn.now, reason))


def _ordered_into(fleet: Fleet, host: Host, card: Card, mode: Mode) -> Card:
    where = f"Card {card.address} of {host.name}"
    if not host.record.native:
        raise Conflict(f"{where} is divided by Nova. Declare it anew in its new mode.", code="fixed_mode")
    if card.mode in ("passthrough", "vf"):
        raise Conflict(f"{where} is in the mode {card.mode}, which depends on its driver.", code="fixed_mode")
    # The geometry of a card that the agent describes for itself is known only in the mode that it is in.
    model = fleet.models.get(card.model) or built_in_models().get(card.model)
    if model is None and host.agent is None:
        raise invalid_field("mode", f"Add the model {card.model!r} to the catalogue first.")
    if model is not None and mode not in model.layouts and not (host.agent and card.layout):
        raise invalid_field("mode", f"{card.model} has the modes {', '.join(model.layouts)}.")
    users = sorted(claim.label for claim in claims_on_card(fleet, host, card.address))
    if users and mode != card.mode:
        names = ", ".join(users[:_NAMED]) + (", ..." if len(users) > _NAMED else "")
        raise Conflict(f"{where} still has claims: {names}. Drain it first.", code="card_in_use")
    if host.agent is not None or model is None:
        return _with(card, replace(card.status, ordered=mode, changing=True))
    fleet.put(model)
    offered = {profile.name for profile in model.layouts[mode].profiles}
    caps = tuple((profile, cap) for profile, cap in card.caps if profile in offered)
    profiles = tuple(name for name in card.profiles or () if name in offered)
    narrowed = profiles or (() if card.profiles == () else None)
    return replace(card, mode=mode, layout=None, lock=None, caps=caps, profiles=narrowed)


def _only_renamed(old: Card, new: Card) -> bool:
    """Whether an agent now knows a board that it had named by its PCI id or its prefix.

    The claims on it hold devices in the old terms, so those stand until the card is empty.
    """
    if old.model == new.model or old.mode != new.mode or (old.vfs, old.attach) != (new.vfs, new.attach):
        return False
    for board in boards().values():
        if new.model in (board.name, board.like):
            prefixes = board.prefixes if old.layout else []
            if old.model in (*prefixes, *(f"10de-{device}" for device in board.pci)):
                return True
    return False


def _with(card: Card, status: CardStatus) -> Card:
    """Equal cards must be stored alike, and only the default object itself is left out of the JSON."""
    if status == card.status:
        return card
    return replace(card, status=NO_STATUS if status == NO_STATUS else status)


def put_card(fleet: Fleet, root: str, card: Card) -> None:
    host = fleet.host(root)
    if host.bound is None:
        cards = tuple(card if other.address == card.address else other for other in host.cards)
        fleet.put(replace(host.record, cards=cards))
    else:
        bound = (replace(b, card=card) if b.card.address == card.address else b for b in host.bound.cards)
        fleet.put(replace(host.bound, cards=tuple(bound)))


def _digest(boot_id: str, fault: str) -> str:
    """Counters start again at a boot, so the same words are then a new fault."""
    return hashlib.blake2b(f"{boot_id} {fault}".encode(), digest_size=8).hexdigest()
