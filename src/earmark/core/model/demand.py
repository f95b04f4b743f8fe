"""What a request asks of one host. A demand is hashable, so work is cached by its shape."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from earmark.core.model.device_requests import DeviceRequest
from earmark.core.model.record import Value
from earmark.core.model.topology import Locality

Amounts = tuple[tuple[str, int], ...]
T = TypeVar("T")
_SHAPES = 8192


class Filter(Value, frozen=True):
    """A test on a set of traits or aggregates: one name from each of `required`, none of `forbidden`."""

    required: tuple[tuple[str, ...], ...] = ()
    forbidden: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.required or self.forbidden)

    def accepts(self, names: tuple[str, ...] | frozenset[str] | set[str]) -> bool:
        return not self.bars(names) and all(any(name in names for name in one) for one in self.required)

    def bars(self, names: tuple[str, ...] | frozenset[str] | set[str]) -> bool:
        return any(name in names for name in self.forbidden)


ANYTHING = Filter()


class Part(Value, frozen=True):
    """A request group.

    A named part sits on one provider, and its devices come from cards on or below that provider.
    The unnamed part takes each class from any one provider, its `traits` from those providers together,
    and its devices from any card. `in_tree` is the uuid of a root.
    """

    name: str = ""
    resources: Amounts = ()
    devices: Amounts = ()
    traits: Filter = ANYTHING
    aggregates: Filter = ANYTHING
    in_tree: str | None = None


class Demand(Value, frozen=True, cache_hash=True):
    """`traits` and `labels` test the host. With `isolate`, named parts sit on different providers.

    In each set of `same_subtree`, one part's provider is at or above those of all the others.
    `requests` is empty if all devices are merely named. Otherwise it has every entry of every part's devices,
    in the order of a holding's, and the parts list those that are chosen.
    """

    parts: tuple[Part, ...] = ()
    traits: Filter = ANYTHING
    labels: tuple[tuple[str, str], ...] = ()
    isolate: bool = False
    same_subtree: tuple[tuple[str, ...], ...] = ()
    requests: tuple[DeviceRequest, ...] = ()
    locality: Locality | None = None

    @property
    def resources(self) -> dict[str, int]:
        """The total of each class over all parts."""
        return _totals(self)[0]

    @property
    def devices(self) -> dict[str, int]:
        """The count of each profile over all parts."""
        return _totals(self)[1]

    @property
    def first_open(self) -> int | None:
        """The place of the first request whose profile is yet to be chosen."""
        for at, request in enumerate(self.requests):
            if request.profile is None:
                return at
        return None

    @property
    def is_open(self) -> bool:
        return bool(self.requests) and self.first_open is not None

    @property
    def most_devices(self) -> int:
        return sum(request.most for request in self.requests) or sum(self.devices.values())

    @property
    def all_requests(self) -> tuple[DeviceRequest, ...]:
        """`requests`, even where all devices are merely named."""
        named = (DeviceRequest(*pair, part.name) for part in self.parts for pair in part.devices)
        return self.requests or tuple(named)

    def with_requests(self, requests: Sequence[DeviceRequest]) -> "Demand":
        """They must be in the order of the parts."""
        is_plain = all(request.is_plain for request in requests)
        parts = []
        for part in self.parts:
            pairs = [(r.profile, r.count) for r in requests if r.part == part.name and r.profile is not None]
            devices = _sum([pairs]).items() if is_plain else pairs
            parts.append(replace(part, devices=tuple(devices)))
        return replace(self, parts=tuple(parts), requests=() if is_plain else tuple(requests))

    def with_request(self, at: int, request: DeviceRequest) -> "Demand":
        requests = self.all_requests
        return self.with_requests((*requests[:at], request, *requests[at + 1 :]))

    def with_profile(self, old: str, new: str) -> "Demand":
        return self.with_requests(
            [r.named(new, r.count) if r.profile == old else r for r in self.all_requests]
        )

    def with_count(self, profile: str, count: int) -> "Demand":
        """For a profile that one entry asks for."""
        return self.with_requests(
            [r.chosen(profile, count) if r.profile == profile else r for r in self.all_requests]
        )

    def as_asked(self) -> "Demand":
        """With all that the search chose left open again."""
        return (
            self.with_requests([request.as_asked() for request in self.requests]) if self.requests else self
        )

    def requests_with(self, devices: Sequence[T]) -> Iterator[tuple[DeviceRequest, Sequence[T]]]:
        """Each of `requests`, with the devices that a holding has for it."""
        start = 0
        for request in self.requests:
            yield request, devices[start : start + request.count]
            start += request.count

    def with_less(self, name: str, total: int) -> "Demand":
        """The demand with at most `total` of a class or a profile. The last parts give it up first."""

        def capped(amounts: Amounts) -> Amounts:
            nonlocal total
            kept = []
            for key, amount in amounts:
                if key == name:
                    amount = min(amount, total)
                    total -= amount
                if amount:
                    kept.append((key, amount))
            return tuple(kept)

        if self.requests and name in self.devices:
            counts = ((r, capped(((r.profile or "", r.count),))) for r in self.requests)
            return self.with_requests([replace(r, count=kept[0][1]) for r, kept in counts if kept])
        parts = (replace(p, resources=capped(p.resources), devices=capped(p.devices)) for p in self.parts)
        return replace(self, parts=tuple(parts))

    def without_labels(self, keys: Collection[str]) -> "Demand":
        return replace(self, labels=tuple(pair for pair in self.labels if pair[0] not in keys))

    def labels_lacking_from(self, labels: Mapping[str, str]) -> list[str]:
        """The keys of those that it asks for, and that a host with `labels` does not have."""
        return [key for key, value in self.labels if labels.get(key) != value]

    def accepts(self, traits: tuple[str, ...], labels: Mapping[str, str]) -> bool:
        """Whether a host with these passes its tests."""
        if self.traits is not ANYTHING and not self.traits.accepts(traits):
            return False
        return not self.labels or all(labels.get(key) == value for key, value in self.labels)


@lru_cache(maxsize=_SHAPES)
def shared(demand: Demand) -> Demand:
    """One copy of each demand, as a million claims have a few shapes."""
    return demand


@lru_cache(maxsize=_SHAPES)
def _totals(demand: Demand) -> tuple[dict[str, int], dict[str, int]]:
    return _sum(part.resources for part in demand.parts), _sum(part.devices for part in demand.parts)


def summed(amounts: Iterable[dict[str, int]]) -> dict[str, int]:
    """The total under each name, in the order in which the names first come."""
    return _sum(map(dict.items, amounts))


def _sum(lists: Iterable[Iterable[tuple[str, int]]]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for amounts in lists:
        for name, amount in amounts:
            totals[name] = totals.get(name, 0) + amount
    return totals
