"""The rules that stand broken: hardware shrank, a rule was overridden, or the fleet arrived so."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from earmark.core.cards.bound import BoundHost
from earmark.core.cards.states import card_states, device_fault, states_with
from earmark.core.model import HOST_SCOPE, Claim, Fleet, Group, Host, domain_of
from earmark.core.rules.groups import is_about_hosts, suits


class Violation(NamedTuple):
    """`hosts` and `claims` are names."""

    kind: Literal["capacity", "card", "group"]
    detail: str
    hosts: tuple[str, ...]
    claims: tuple[str, ...]
    group: str | None = None
    hard: bool = True


def violations(fleet: Fleet) -> Iterator[Violation]:
    for host in fleet.hosts():
        yield from host_violations(fleet, host)
    for group in fleet.groups.values():
        yield from group_violations(fleet, group)


def host_violations(fleet: Fleet, host: Host) -> Iterator[Violation]:
    for provider in host.providers:
        for resource, used in fleet.usage(provider.uuid).items():
            inventory = provider.inventories.get(resource)
            capacity = inventory.capacity if inventory else 0
            if used > capacity:
                holders = (fleet.claims[uuid] for uuid in fleet.holders[provider.uuid])
                claims = _labels(c for c in holders if resource in c.charges.get(provider.uuid, ()))
                detail = f"{provider.name} has {used} {resource} claimed, and a capacity of {capacity}."
                yield Violation("capacity", detail, (host.name,), claims)
    yield from _card_violations(fleet, host)
    if host.bound is not None:
        yield from _bound_violations(fleet, host)


def _card_violations(fleet: Fleet, host: Host) -> Iterator[Violation]:
    by_card: dict[str, list[Claim]] = {}
    for uuid in fleet.holders.get(host.uuid, ()):
        for card in {device.card for device in fleet.claims[uuid].devices_on(host.uuid)}:
            by_card.setdefault(card, []).append(fleet.claims[uuid])
    if not by_card:
        return
    empty = states_with(fleet, host, ())
    blocked = {
        c.address for c, state in zip(host.cards, card_states(fleet, host), strict=True) if state.blocked
    }
    for card, claims in sorted(by_card.items()):
        devices = [
            device for claim in claims for device in claim.devices_on(host.uuid) if device.card == card
        ]
        fault = device_fault(host, empty, host.remnants, devices)
        if fault is None and card in blocked:
            fault = (
                f"Card {card} of {host.name} has unclaimed devices that do not fit beside the claimed ones."
            )
        if fault is not None:
            yield Violation("card", fault, (host.name,), _labels(claims))


def _bound_violations(fleet: Fleet, host: Host) -> Iterator[Violation]:
    bound = BoundHost(fleet, host)
    for place, card in enumerate(bound.cards):
        counts = bound.counts(place, {})
        if not bound.fits(place, counts):
            providers = [provider for (provider, _), (at, _) in bound.bindings.items() if at == place]
            claims = (fleet.claims[uuid] for node in providers for uuid in fleet.holders.get(node, ()))
            held = ", ".join(f"{count} {profile}" for profile, count in sorted(counts.items()))
            detail = f"Card {card.card.address} of {host.name} cannot hold {held}."
            yield Violation("card", detail, (host.name,), _labels(claims))


def group_violations(fleet: Fleet, group: Group) -> Iterator[Violation]:
    members = [fleet.claims[uuid] for uuid in fleet.members.get(group.name, ())]

    def broken(what: str, seats: list[tuple[Claim, Host]]) -> Violation:
        hosts = tuple(sorted({host.name for _, host in seats}))
        detail = f"{group.policy.capitalize()} group {group.name!r} {what}."
        return Violation("group", detail, hosts, _labels(c for c, _ in seats), group.name, group.hard)

    seats = [
        (claim, host) for claim in members for host in fleet.hosts_of(claim) if host.uuid not in claim.left
    ]
    if is_about_hosts(group):
        if astray := [seat for seat in seats if not suits(group, seat[1])]:
            yield broken("has members on hosts that it does not allow", astray)
        return
    domains: dict[str | None, list[tuple[Claim, Host]]] = {}
    for seat in seats:
        domains.setdefault(domain_of(seat[1], group.scope), []).append(seat)
    if unlabelled := domains.pop(None, None):
        yield broken(f"has members on hosts with no label {group.scope!r}", unlabelled)
    if group.policy == "affinity":
        homes = [seat for here in domains.values() for seat in here if seat[1].record.state != "down"]
        if _is_split(group, homes):
            yield broken(f"is spread over more than one {group.scope}", homes)
        return
    for domain, here in domains.items():
        place = f"on {here[0][1].name}" if group.scope == HOST_SCOPE else f"in {group.scope} {domain}"
        if group.policy == "partition":
            if len({claim.partition_in(group.name) for claim, _ in here}) > 1:
                yield broken(f"has members of different sets {place}", here)
        elif (count := len({claim.member for claim, _ in here})) > group.max_per_domain:
            yield broken(f"has {count} members {place}, and allows {group.max_per_domain}", here)


def _is_split(group: Group, homes: list[tuple[Claim, Host]]) -> bool:
    """A group that moves as one is in two domains and still together: every member is in the same two."""
    domains: dict[str, set[str | None]] = {}
    for claim, host in homes:
        domains.setdefault(claim.member, set()).add(domain_of(host, group.scope))
    return bool(domains) and not set.intersection(*domains.values())


def _labels(claims: Iterable[Claim]) -> tuple[str, ...]:
    return tuple(sorted({claim.label for claim in claims}))
