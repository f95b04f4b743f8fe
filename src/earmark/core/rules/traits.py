"""A claim arrives only on a host with the traits and labels that it asks for."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from earmark.core.index import HostIndex, Mask, Selection, measures
from earmark.core.model import Demand, Filter, Fleet
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Breach, Condition, HostTest, Relaxation, Rule, Write, register


class _Droppable(HostTest):
    def without(self, demand: Demand) -> tuple[str, Demand]:
        """What it is called, and the demand that no longer asks for it."""
        raise NotImplementedError

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation:
        name, demand = self.without(request.demand)
        return Relaxation(f"drop the {name}", replace(request, demand=demand))


@dataclass(frozen=True)
class _HasTrait(_Droppable):
    cause = "trait"

    any_of: tuple[str, ...]

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = np.any([index.column(measures.has_trait, name)[rows] for name in self.any_of], axis=0)
        return allowed

    def words(self) -> str:
        return f"lacks the trait {' or '.join(self.any_of)}"

    def title(self) -> str:
        return f"The trait {' or '.join(self.any_of)}"

    def without(self, demand: Demand) -> tuple[str, Demand]:
        required = tuple(names for names in demand.traits.required if names != self.any_of)
        traits = replace(demand.traits, required=required)
        return f"trait {'|'.join(self.any_of)}", replace(demand, traits=traits)


@dataclass(frozen=True)
class _LacksTrait(_Droppable):
    cause = "forbidden_trait"

    name: str

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(measures.has_trait, self.name)[rows] == 0
        return allowed

    def words(self) -> str:
        return f"has the forbidden trait {self.name}"

    def title(self) -> str:
        return f"The forbidden trait {self.name}"

    def without(self, demand: Demand) -> tuple[str, Demand]:
        forbidden = tuple(name for name in demand.traits.forbidden if name != self.name)
        return f"trait !{self.name}", replace(demand, traits=replace(demand.traits, forbidden=forbidden))


@dataclass(frozen=True)
class _HasLabel(_Droppable):
    cause = "label"

    key: str
    value: str

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.label_codes(self.key)[rows] == index.label_code(self.value)
        return allowed

    def words(self) -> str:
        return f"lacks the label {self.key}={self.value}"

    def title(self) -> str:
        return f"The label {self.key}"

    def without(self, demand: Demand) -> tuple[str, Demand]:
        return f"label {self.key}", demand.without_labels([self.key])


def host_tests(traits: Filter, labels: Iterable[tuple[str, str]]) -> list[Condition]:
    return [
        *map(_HasTrait, traits.required),
        *map(_LacksTrait, traits.forbidden),
        *[_HasLabel(key, value) for key, value in labels],
    ]


@register
class TraitsAndLabels(Rule):
    order = 30

    def concerns(self, demand: Demand) -> bool:
        return bool(demand.traits or demand.labels)

    def breach(self, write: Write) -> Breach | None:
        for claim in write.claims:
            demand = claim.demand if claim.move is None else claim.move.demand
            root = claim.ends[-1].host
            if demand is None or root is None or not (demand.traits or demand.labels):
                continue
            host = write.fleet.host(root)
            if host in write.gains and not demand.accepts(host.root.traits, host.labels):
                return Breach("trait", f"{host.name} lacks the traits or labels of {claim.label!r}.", root)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        demand = request.demand
        return host_tests(demand.traits, demand.labels) if demand.traits or demand.labels else ()
