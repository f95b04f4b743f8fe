"""One host's candidates: those that differ in what they take, then those that differ only in mappings."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice, permutations
from typing import NamedTuple, Protocol

from msgspec import Struct

from earmark import limits
from earmark.core.fit.budget import Budget
from earmark.core.fit.solver import Variety
from earmark.core.fit.tree import Fit, fits
from earmark.core.model import Allocations, Demand, Fleet, Host

Mappings = dict[str, list[str]]


class Spelling(Hashable, Protocol):
    def __call__(self, allocations: Allocations) -> Callable[[Mappings], bytes]:
        """A function that writes the candidate with these allocations and any mappings, as JSON."""


class Candidate(Struct, frozen=True, gc=False):
    """`providers` are those that it takes from, and `roots` theirs.

    One that uses sharing providers alone may be found from several hosts, so it has an `identity`.
    """

    text: bytes
    providers: tuple[str, ...]
    roots: tuple[str, ...]
    identity: Hashable = None


class Question(NamedTuple):
    """Unless `nested`, a candidate takes from at most one provider of any tree."""

    demand: Demand
    spelling: Spelling
    nested: bool


def host_candidates(
    fleet: Fleet, host: Host, question: Question, budget: Budget
) -> Iterator[tuple[Candidate | None, Allocations]]:
    """Each with what it takes, in an order that is the same on all twins.

    One None stands between the distinct allocations and the rest.
    """
    demand = question.demand
    found = fits(fleet, host, demand, budget, variety=Variety.ALLOCATIONS, roomy=None, nested=question.nested)
    spelling = question.spelling
    taken: set[Hashable] = set()
    firsts: list[Fit] = []
    repeats: list[Fit] = []
    for fit in found:
        key = _what_it_takes(fit.allocations)
        if key in taken:
            repeats.append(fit)
            # Unlike groups can give one allocation in countless ways, and no answer has room for them all.
            if len(repeats) >= limits.CANDIDATE_REPEATS:
                break
        else:
            taken.add(key)
            firsts.append(fit)
            yield next(_spelled(fleet, fit, spelling, iter([fit.mappings])))
    yield None, {}
    for fit in firsts:
        yield from _spelled(fleet, fit, spelling, islice(_swaps(fit.mappings, fit.alike), 1, None))
    for rest in (repeats, found):
        for fit in rest:
            yield from _spelled(fleet, fit, spelling, _swaps(fit.mappings, fit.alike))


def _what_it_takes(allocations: Allocations) -> Hashable:
    return frozenset([(uuid, *amount) for uuid, amounts in allocations.items() for amount in amounts.items()])


def _spelled(
    fleet: Fleet, fit: Fit, spelling: Spelling, ways: Iterator[Mappings]
) -> Iterator[tuple[Candidate, Allocations]]:
    write = spelling(fit.allocations)
    providers = tuple(fit.allocations)
    roots = tuple({fleet.providers[uuid].root: None for uuid in providers})
    if not fleet.sharers or not all(
        uuid in fleet.sharers for uuids in fit.mappings.values() for uuid in uuids
    ):
        return ((Candidate(write(mappings), providers, roots), fit.allocations) for mappings in ways)
    takes = _what_it_takes(fit.allocations)

    def identity(mappings: Mappings) -> Hashable:
        return takes, frozenset((name, frozenset(uuids)) for name, uuids in mappings.items())

    return ((Candidate(write(way), providers, roots, identity(way)), fit.allocations) for way in ways)


def _swaps(mappings: Mappings, alike: Sequence[tuple[str, ...]]) -> Iterator[Mappings]:
    """Every way for parts that are alike to trade providers, starting with no trade."""
    if not alike:
        yield mappings
        return
    names = alike[0]
    providers = [mappings[name] for name in names]
    for rest in _swaps(mappings, alike[1:]):
        for order in _orders(providers):
            yield rest | dict(zip(names, order, strict=True))


def _orders(items: list[list[str]]) -> Iterator[Sequence[list[str]]]:
    """Each distinct order of items that may repeat, starting with the given one."""
    if len({item[0] for item in items}) == len(items):
        yield from permutations(items)
        return
    for at, item in enumerate(items):
        if item not in items[:at]:
            for order in _orders(items[:at] + items[at + 1 :]):
                yield (item, *order)
