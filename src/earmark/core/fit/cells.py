"""The cores and the huge pages of a fit, on the nodes of its GPUs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, permutations, product

from earmark.core.cards.cells import divided, fewest_cells, kept_cells, most_cells
from earmark.core.cards.places import places_of
from earmark.core.cards.states import card_states
from earmark.core.fit.budget import Budget
from earmark.core.model import Demand, Fleet, Holding, Host
from earmark.core.model.cpus import cpu_bits
from earmark.core.model.locality import GuestSize, size_asked
from earmark.core.model.node_use import NodeUse, cores_by_node, own_use, use_on
from earmark.core.model.topology import Cell, Locality, Topology

# Each cell's node and size.
_Division = Sequence[tuple[int, GuestSize]]


class CellChooser:
    """`credit` is what the claim holds now. `roomy` tries the emptiest nodes first."""

    def __init__(
        self,
        fleet: Fleet,
        host: Host,
        demand: Demand,
        credit: Holding,
        roomy: bool | None,
        topology: Topology,
    ) -> None:
        self._topology = topology
        self._locality = demand.locality or Locality()
        self._size = size_asked(demand)
        self._kept = kept_cells(fleet, demand, credit)
        self._widths = {n.id: c.width for n, c in zip(topology.nodes, cores_by_node(topology), strict=True)}
        own = own_use(credit, host.uuid)
        use = use_on(fleet, host.uuid)
        others = NodeUse(use.cpus & ~own.cpus, use.pages)
        page_mb = self._locality.page_mb
        self._cores = {node.id: others.free_cores(node) for node in topology.nodes}
        self._pages = {
            node.id: use.free_pages(node, page_mb) + own.pages.get((node.id, page_mb), 0)
            for node in topology.nodes
        }
        for cores in self._cores.values() if own.cpus else ():
            cores.sort(key=lambda core: not cpu_bits(core) & own.cpus)
        homes = {cell.node for cell in credit.cells} if credit.host == host.uuid else set()
        cards = zip(places_of(host), card_states(fleet, host), strict=True)
        with_gpus = {place.node for place, state in cards if state.free and not place.is_nic}
        sign = -1 if roomy else 1

        def rank(node: int) -> tuple[bool, bool, int]:
            """Its own node, then one whose cores no GPU needs, then by what is left."""
            left = len(self._cores[node]) if self._locality.pinned else self._pages[node]
            return node not in homes, node in with_gpus, sign * left

        self.nodes = sorted(self._cores, key=rank)

    def ways(self, anchors: Counter[int | None], budget: Budget) -> Iterator[tuple[Cell, ...]]:
        """`anchors` counts the claim's GPUs by node."""
        known = Counter({node: count for node, count in anchors.items() if node is not None})
        if None in anchors:
            return
        for division in self._as_kept(known, budget) if self._kept else self._anew(known):
            budget.spend(len(division))
            if (cells := self._cells(division)) is not None:
                yield cells

    def _has_some(self, node: int) -> bool:
        has_cores = bool(self._cores[node]) or not self._locality.pinned
        return has_cores and (self._pages[node] > 0 or not self._locality.page_mb)

    def _anew(self, anchors: Counter[int]) -> Iterator[_Division]:
        if anchors:
            nodes = sorted(
                node for node, _ in anchors.most_common(most_cells(self._size, self._locality.page_mb))
            )
            yield self._divided(nodes, [anchors[node] for node in nodes])
        elif count := fewest_cells(self._topology, self._locality, self._size):
            for some in combinations(filter(self._has_some, self.nodes), count):
                yield self._divided(sorted(some), [1] * count)

    def _divided(self, nodes: list[int], weights: list[int]) -> _Division:
        widths = {self._widths[node] for node in nodes}
        width = widths.pop() if self._locality.pinned and len(widths) == 1 else 1
        return list(zip(nodes, divided(self._size, weights, width, self._locality.page_mb), strict=True))

    def _as_kept(self, anchors: Counter[int], budget: Budget) -> Iterator[_Division]:
        """Each cell on a node of its own if that can be, and else several on one."""
        count = len(self._kept)
        nodes = sorted(anchors) or list(filter(self._has_some, self.nodes))
        # A guest that has more GPUs than vCPUs has no cell on some of their nodes.
        needed = min(len(anchors), most_cells(self._size, self._locality.page_mb))
        sharing = (some for some in product(nodes, repeat=count) if len(set(some)) < count)
        for some in chain(permutations(nodes, count), sharing):
            budget.spend()
            if len(set(some)) >= needed:
                yield list(zip(some, self._kept, strict=True))

    def _cells(self, division: _Division) -> tuple[Cell, ...] | None:
        page_mb = self._locality.page_mb
        cores = {node: iter(self._cores[node]) for node, _ in division}
        pages = {node: self._pages[node] for node, _ in division}
        cells = []
        for node, size in division:
            cpus: list[int] = []
            while self._locality.pinned and len(cpus) < size.vcpus:
                if (core := next(cores[node], None)) is None:
                    return None
                cpus += core
            cell = Cell(node, size.vcpus, size.memory_mb, tuple(cpus), size.threads, page_mb)
            pages[node] -= cell.pages
            if pages[node] < 0:
                return None
            cells.append(cell)
        return tuple(cells)
