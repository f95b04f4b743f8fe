"""The rules that stand broken: hardware shrank, a rule was overridden, or the fleet arrived so."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from earmark.model import HOST_SCOPE, Claim, Fleet, Group, Site, domain_of
from earmark.rules.bound import BoundSite
from earmark.rules.cards import card_states, device_fault, states_with
from earmark.rules.groups import is_about_hosts, suits


class Violation(NamedTuple):
    """`hosts` and `claims` are names."""

    kind: Literal["capacity", "card", "group"]
    detail: str
    hosts: tuple[str, ...]
    claims: tuple[str, ...]
    group: str | None = None
    hard: bool = True


def violations(fleet: Fleet) -> Iterator[Violation]:
    for site in fleet.sites():
        yield from site_violations(fleet, site)
    for group in fleet.groups.values():
        yield from group_violations(fleet, group)


def site_violations(fleet: Fleet, site: Site) -> Iterator[Violation]:
    for provider in site.providers:
        for resource, used in fleet.usage(provider.uuid).items():
            inventory = provider.inventories.get(resource)
            capacity = inventory.capacity if inventory else 0
            if used > capacity:
                holders = (fleet.claims[uuid] for uuid in fleet.holders[provider.uuid])
                claims = _labels(c for c in holders if resource in c.charges.get(provider.uuid, ()))
                detail = f"{provider.name} has {used} {resource} claimed, and a capacity of {capacity}."
                yield Violation("capacity", detail, (site.name,), claims)
    yield from _card_violations(fleet, site)
    if site.bound is not None:
        yield from _bound_violations(fleet, site)


def _card_violations(fleet: Fleet, site: Site) -> Iterator[Violation]:
    by_card: dict[str, list[Claim]] = {}
    for uuid in fleet.holders.get(site.uuid, ()):
        for card in {device.card for device in fleet.claims[uuid].devices_on(site.uuid)}:
            by_card.setdefault(card, []).append(fleet.claims[uuid])
    if not by_card:
        return
    empty = states_with(fleet, site, ())
    blocked = {
        c.address for c, state in zip(site.cards, card_states(fleet, site), strict=True) if state.blocked
    }
    for card, claims in sorted(by_card.items()):
        devices = [
            device for claim in claims for device in claim.devices_on(site.uuid) if device.card == card
        ]
        fault = device_fault(site, empty, site.remnants, devices)
        if fault is None and card in blocked:
            fault = (
                f"Card {card} of {site.name} has unclaimed devices that do not fit beside the claimed ones."
            )
        if fault is not None:
            yield Violation("card", fault, (site.name,), _labels(claims))


def _bound_violations(fleet: Fleet, site: Site) -> Iterator[Violation]:
    bound = BoundSite(fleet, site)
    for place, card in enumerate(bound.cards):
        counts = bound.counts(place, {})
        if not bound.fits(place, counts):
            providers = [provider for (provider, _), (at, _) in bound.bindings.items() if at == place]
            claims = (fleet.claims[uuid] for node in providers for uuid in fleet.holders.get(node, ()))
            held = ", ".join(f"{count} {profile}" for profile, count in sorted(counts.items()))
            detail = f"Card {card.card.address} of {site.name} cannot hold {held}."
            yield Violation("card", detail, (site.name,), _labels(claims))


def group_violations(fleet: Fleet, group: Group) -> Iterator[Violation]:
    members = [fleet.claims[uuid] for uuid in fleet.members.get(group.name, ())]

    def broken(what: str, seats: list[tuple[Claim, Site]]) -> Violation:
        hosts = tuple(sorted({site.name for _, site in seats}))
        detail = f"{group.policy.capitalize()} group {group.name!r} {what}."
        return Violation("group", detail, hosts, _labels(c for c, _ in seats), group.name, group.hard)

    seats = [
        (claim, site) for claim in members for site in fleet.sites_of(claim) if site.uuid not in claim.left
    ]
    if is_about_hosts(group):
        if astray := [seat for seat in seats if not suits(group, seat[1])]:
            yield broken("has members on hosts that it does not allow", astray)
        return
    domains: dict[str | None, list[tuple[Claim, Site]]] = {}
    for seat in seats:
        domains.setdefault(domain_of(seat[1], group.scope), []).append(seat)
    if unlabelled := domains.pop(None, None):
        yield broken(f"has members on hosts with no label {group.scope!r}", unlabelled)
    if group.policy == "affinity":
        homes = [seat for here in domains.values() for seat in here if seat[1].host.state != "down"]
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


def _is_split(group: Group, homes: list[tuple[Claim, Site]]) -> bool:
    """A group that moves as one is in two domains and still together: every member is in the same two."""
    domains: dict[str, set[str | None]] = {}
    for claim, site in homes:
        domains.setdefault(claim.member, set()).add(domain_of(site, group.scope))
    return bool(domains) and not set.intersection(*domains.values())


def _labels(claims: Iterable[Claim]) -> tuple[str, ...]:
    return tuple(sorted({claim.label for claim in claims}))
