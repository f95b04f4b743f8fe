"""Where a named part sits if it asks for no amount, trait or aggregate.

Any provider would pass its tests, and the root is above every card. If it could sit there, `same_subtree`,
`isolate` and the part itself would say nothing of where its devices are. So it sits where its cards are.
"""

from collections.abc import Sequence

from earmark.core.fit.choices import is_bare, lineage
from earmark.core.model import Demand, Fleet, Host, Part


def cards_for(fleet: Fleet, host: Host, part: Part, provider: str) -> tuple[int, ...]:
    """The positions of the cards that a named part on this provider may take its devices from."""
    hung_on = [card.provider or host.uuid for card in host.cards]
    if is_bare(part) and (provider == host.uuid or _count(part) == 1):
        return tuple(at for at, uuid in enumerate(hung_on) if uuid == provider)
    return tuple(at for at, uuid in enumerate(hung_on) if provider in lineage(fleet, uuid))


def sit_lowest(fleet: Fleet, demand: Demand, mappings: dict[str, list[str]], hung_on: Sequence[str]) -> bool:
    """Whether each such part is on the lowest provider above its cards. `hung_on` goes by device."""
    start = 0
    for part in demand.parts:
        own = hung_on[start : start + _count(part)]
        start += len(own)
        if len(own) > 1 and is_bare(part):
            above_all = set.intersection(*[lineage(fleet, uuid) for uuid in own])
            if above_all != lineage(fleet, mappings[part.name][0]):
                return False
    return True


def _count(part: Part) -> int:
    return sum(count for _, count in part.devices)
