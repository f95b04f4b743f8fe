"""The capacity rule: no write may take a provider further past its inventory."""

from collections.abc import Iterable, Sequence

from earmark.core.model import Claim, Fleet, Provider
from earmark.core.rules.breach import Breach


def net_draws(olds: Iterable[Claim], news: Iterable[Claim]) -> dict[tuple[str, str], int]:
    """How the usage of each (provider, class) changes when `news` replace `olds`."""
    draws: dict[tuple[str, str], int] = {}
    for sign, claims in ((1, news), (-1, olds)):
        for claim in claims:
            for provider, amounts in claim.charges.items():
                for resource, amount in amounts.items():
                    draws[provider, resource] = draws.get((provider, resource), 0) + sign * amount
    return draws


def capacity_breach(
    fleet: Fleet, olds: Sequence[Claim], news: Sequence[Claim], draws: dict[tuple[str, str], int]
) -> Breach | None:
    # An amount that was already held stays valid, whoever holds it now and however the limits have changed.
    held = set(_amounts(olds)) if olds else ()
    for uuid, resource, amount in _amounts(news):
        draw = draws[uuid, resource]
        unchanged = (uuid, resource, amount) in held
        if unchanged and draw <= 0:
            continue
        provider = fleet.providers.get(uuid)
        inventory = provider.inventories.get(resource) if provider else None
        if provider is None or inventory is None:
            name = provider.name if provider else uuid
            return Breach("inventory", f"{name} has no inventory of {resource}.", uuid, resource)
        if not unchanged and not inventory.allows(amount):
            return unit_breach(provider, resource, amount)
        if draw > (left := fleet.free(provider, resource)):
            detail = f"{provider.name} has {left} {resource} free, and {draw} is needed."
            return Breach("capacity", detail, uuid, resource)
    return None


def unit_breach(provider: Provider, resource: str, amount: int) -> Breach:
    inventory = provider.inventories[resource]
    detail = (
        f"{provider.name} gives {resource} in steps of {inventory.step_size} from "
        f"{inventory.min_unit} to {inventory.max_unit}, and not {amount}."
    )
    return Breach("unit", detail, provider.uuid, resource)


def _amounts(claims: Iterable[Claim]) -> list[tuple[str, str, int]]:
    return [
        (provider, resource, amount)
        for claim in claims
        for end in claim.ends
        for provider, amounts in end.allocations.items()
        for resource, amount in amounts.items()
    ]
