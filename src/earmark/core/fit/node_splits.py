"""Every way to split a demand's GPUs among NUMA nodes, over the fewest nodes first.

Cores and pages depend only on how many GPUs each node gives. Settling that first spares the search the many
ways to cut cards on nodes that lack them.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from earmark.core.fit.budget import Budget
from earmark.core.model import Amounts


def node_splits(
    wanted: Amounts, nodes: Sequence[int], room: Mapping[tuple[str, int], int], budget: Budget
) -> Iterator[tuple[int, ...]]:
    """The node of each device. `room` is by profile and node, and the first of `nodes` are preferred."""
    nodes = [node for node in nodes if any(room.get((profile, node)) for profile, _ in wanted)]
    for count in range(1, min(len(nodes), sum(n for _, n in wanted)) + 1):
        for some in combinations(nodes, count):
            yield from (split for split in _splits(wanted, some, room, budget) if len(set(split)) == count)


def _splits(
    wanted: Amounts, nodes: tuple[int, ...], room: Mapping[tuple[str, int], int], budget: Budget
) -> Iterator[tuple[int, ...]]:
    if not wanted:
        yield ()
        return
    profile, count = wanted[0]
    for first in shares_of(count, [(node, room.get((profile, node), 0)) for node in nodes], budget):
        for rest in _splits(wanted[1:], nodes, room, budget):
            yield first + rest


def shares_of(count: int, sources: Sequence[tuple[int, int]], budget: Budget) -> Iterator[tuple[int, ...]]:
    """Each way to take `count` things from sources that each have so many, the most even first."""
    budget.spend()
    if not count:
        yield ()
    elif sum(most for _, most in sources) >= count:
        source, most = sources[0]
        even = -(-count // len(sources))
        for taken in sorted(range(min(count, most) + 1), key=lambda taken: abs(taken - even)):
            for rest in shares_of(count - taken, sources[1:], budget):
                yield (source,) * taken + rest
