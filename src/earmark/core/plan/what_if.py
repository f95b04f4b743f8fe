"""Hosts added to, or lost from, the copy of the fleet."""

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.demands import demand_of
from earmark.core.actions.hosts import put_host
from earmark.core.actions.moves import end_move
from earmark.core.cards.bound import with_bindings
from earmark.core.fit.budget import out_of_steps
from earmark.core.index import OutOfTime
from earmark.core.model import Host
from earmark.core.model.cards import NO_STATUS
from earmark.core.plan.child_traits import apply_child_traits
from earmark.core.plan.evacuation import evacuate, residents_of
from earmark.core.plan.naming import roots_of
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.stuck import why_stuck
from earmark.core.wire.capacity import CapacitySpec, WhatIf
from earmark.core.wire.plans import Stuck
from earmark.errors import InvalidInput, invalid_field

_REMOVE = ("remove", "remove_selector")


def suppose(box: Sandbox, spec: WhatIf) -> list[Stuck]:
    """Returns the claims of removed hosts that fit nowhere else. They are gone from the copy."""
    if len(spec.add) + sum(spec.add_like.values()) > limits.ADDED_HOSTS:
        raise InvalidInput(f"At most {limits.ADDED_HOSTS} hosts can be added.", field="add_like")
    # A selector is not to match the hosts that are added, which may be copies of those that it means.
    roots = [] if spec.remove_selector is None else roots_of(box, spec.remove, spec.remove_selector, _REMOVE)
    all_are_novas = bool(spec.add and box.fleet.trees) and not any(
        host.record.native for host in box.fleet.hosts()
    )
    for added in spec.add:
        if added.name in box.fleet.provider_names.uuids:
            raise invalid_field("add", f"There is a host {added.name!r} already.")
        put_host(box.turn, added.name, added)
        if all_are_novas:  # One native host would turn the question away from all of Nova's.
            box.fleet.put(replace(box.turn.host(added.name).record, native=False))
    for name, count in spec.add_like.items():
        host = box.turn.host(name, field="add_like")
        for number in range(1, count + 1):
            _add_copy(box, host, f" (copy {number})")
    if spec.remove_selector is None:
        roots = roots_of(box, spec.remove, None, _REMOVE)
    try:
        left = lose(box, roots)
    except OutOfTime:
        raise out_of_steps() from None
    displaced = why_stuck(box, left, box.every_row())
    for uuid in left:
        box.fleet.remove(box.fleet.claims[uuid])
    box.steps.clear()
    if isinstance(spec, CapacitySpec):
        apply_child_traits(box.fleet, demand_of(spec.shape))
    return displaced


def lose(box: Sandbox, roots: list[str], *, thorough: bool = True) -> list[str]:
    """Set hosts down and place their claims elsewhere. Returns those that found no host."""
    fleet = box.fleet
    for root in roots:
        fleet.put(replace(fleet.host(root).record, state="down"))
    for uuid in residents_of(box, roots):
        claim = fleet.claims.get(uuid)
        if claim is not None and claim.move is not None:
            end_move(box.turn, claim, confirm=claim.holding.host in roots)
        elif claim is not None and box.pinned_by(uuid) == "move_in_progress":
            # Nova's instance holds its other end.
            fleet.remove(claim)
    return evacuate(box, roots, box.every_row(), thorough=thorough) if roots else []


def _add_copy(box: Sandbox, host: Host, suffix: str) -> None:
    uuids = {provider.uuid: box.turn.new_uuid() for provider in host.providers}
    root = uuids[host.uuid]
    for p in host.providers:
        parent = uuids.get(p.parent or "")
        box.fleet.put(replace(p, uuid=uuids[p.uuid], name=p.name + suffix, root=root, parent=parent))
    cards = tuple(
        replace(card, provider=uuids.get(card.provider or ""), status=NO_STATUS) for card in host.cards
    )
    box.fleet.put(replace(host.record, uuid=root, state="up", cards=cards))
    if host.bound is not None:
        bound = with_bindings(host.bound, lambda b: replace(b, provider=b.provider + suffix, made=0))
        in_service = tuple(replace(card, card=replace(card.card, status=NO_STATUS)) for card in bound.cards)
        box.fleet.put(replace(bound, host=host.name + suffix, cards=in_service))
