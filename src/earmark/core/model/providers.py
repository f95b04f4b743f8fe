"""Providers and their inventories, as OpenStack Placement defines them."""

from typing import Literal

from earmark import limits
from earmark.core.model.record import Record, Value

SHARING_TRAIT = "MISC_SHARES_VIA_AGGREGATE"


class Inventory(Value, frozen=True):
    total: int
    reserved: int = 0
    allocation_ratio: float = 1.0
    min_unit: int = 1
    max_unit: int = limits.AMOUNT
    step_size: int = 1

    @property
    def capacity(self) -> int:
        """The only place where the ratio is rounded."""
        return int((self.total - self.reserved) * self.allocation_ratio)

    def allows(self, amount: int) -> bool:
        """Whether one claim may hold this amount, however much is free."""
        return self.min_unit <= amount <= self.max_unit and amount % self.step_size == 0

    def rounded_down(self, amount: int) -> int:
        amount = min(amount, self.max_unit)
        return amount - amount % self.step_size


class Provider(Record, frozen=True):
    """A node in a tree. `root` is its own uuid at the top."""

    kind = "provider"
    keyed_by = "uuid"

    uuid: str
    name: str
    root: str
    parent: str | None = None
    generation: int = 0
    inventories: dict[str, Inventory] = {}
    traits: tuple[str, ...] = ()
    aggregates: tuple[str, ...] = ()
    updated_at: float = 0.0

    @property
    def shares(self) -> bool:
        """Whether it lends its inventories to the trees in its aggregates."""
        return SHARING_TRAIT in self.traits


class Term(Record, frozen=True):
    """A custom trait or resource class that someone has declared."""

    kind = "term"

    vocabulary: Literal["trait", "class"]
    name: str
    updated_at: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.vocabulary}/{self.name}"
