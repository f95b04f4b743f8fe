"""Which cores and how many huge pages the claims on a host hold."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from earmark import limits
from earmark.core.model.claims import Claim, Holding
from earmark.core.model.cpus import cpu_bits, read_cpus
from earmark.core.model.fleet import Fleet
from earmark.core.model.topology import Cell, Node, PageCount, Topology

# (node, page size in MiB) -> pages
Pages = dict[tuple[int, int], int]


class NodeUse(NamedTuple):
    """`cpus` has a bit for each thread."""

    cpus: int
    pages: Pages

    def free_cores(self, node: Node) -> list[tuple[int, ...]]:
        return [core for core, cpus in _with_bits(node.cores) if not cpus & self.cpus]

    def free_pages(self, node: Node, page_mb: int) -> int:
        return max(pages_of(node, page_mb) - self.pages.get((node.id, page_mb), 0), 0)


_NOTHING = NodeUse(0, {})


class NodeCores(NamedTuple):
    """A node's dedicated threads, and how many each core has. `width` is 1 where the cores differ."""

    cpus: int
    width: int


@lru_cache(maxsize=1024)
def cores_by_node(topology: Topology) -> tuple[NodeCores, ...]:
    found = []
    for node in topology.nodes:
        widths = set(map(len, node.cores))
        cpus = cpu_bits(cpu for core in node.cores for cpu in core)
        found.append(NodeCores(cpus, widths.pop() if len(widths) == 1 else 1))
    return tuple(found)


@lru_cache(maxsize=1024)
def _with_bits(cores: tuple[tuple[int, ...], ...]) -> list[tuple[tuple[int, ...], int]]:
    return [(core, cpu_bits(core)) for core in cores]


def whole_cores_in(node: Node, cpus: int) -> int:
    return sum([core for _, core in _with_bits(node.cores) if core & cpus == core])


def dedicated_cpus(topology: Topology) -> int:
    return sum(cores.cpus for cores in cores_by_node(topology))


def pages_of(node: Node, page_mb: int) -> int:
    return dict(node.huge_pages).get(page_mb, 0)


def claims_with_cells(fleet: Fleet, root: str) -> Iterator[Claim]:
    for uuid in fleet.holders.get(root, ()):
        claim = fleet.claims[uuid]
        if claim.holding.cells or (claim.move is not None and claim.move.holding.cells):
            yield claim


def use_on(fleet: Fleet, root: str) -> NodeUse:
    """With what is busy."""
    use = use_by(claims_with_cells(fleet, root), root)
    busy = busy_on(fleet, root)
    if busy is _NOTHING:
        return use
    return NodeUse(use.cpus | busy.cpus, Counter(use.pages) + Counter(busy.pages))


def busy_on(fleet: Fleet, root: str) -> NodeUse:
    """The cores and the pages that no claim holds, and that are not free either."""
    agent = fleet.agents.get(root)
    if agent is None or not (agent.busy_cpus or agent.busy_pages):
        return _NOTHING
    return NodeUse(read_cpus(agent.busy_cpus), counted_pages(agent.busy_pages))


def counted_pages(listed: Iterable[PageCount]) -> Counter[tuple[int, int]]:
    return Counter({(each.node, each.page_mb): each.pages for each in listed})


def listed_pages(pages: Pages) -> tuple[PageCount, ...]:
    return tuple(PageCount(*pool, min(count, limits.AMOUNT)) for pool, count in sorted(pages.items()))


def use_by(claims: Iterable[Claim], root: str) -> NodeUse:
    """Where both ends of a resize are on one node, it holds the cores of both and the pages of the larger."""
    cpus = 0
    pages: Pages = {}
    for claim in claims:
        own = use_of(claim.holding.cells) if claim.holding.host == root else _NOTHING
        if claim.move is not None and claim.move.holding.host == root:
            other = use_of(claim.move.holding.cells)
            own = NodeUse(own.cpus | other.cpus, Counter(own.pages) | Counter(other.pages))
        cpus |= own.cpus
        for pool, count in own.pages.items():
            pages[pool] = pages.get(pool, 0) + count
    return NodeUse(cpus, pages)


@lru_cache(maxsize=1 << 14)
def use_of(cells: tuple[Cell, ...]) -> NodeUse:
    pages: Counter[tuple[int, int]] = Counter()
    for cell in cells:
        if cell.page_mb:
            pages[cell.node, cell.page_mb] += cell.pages
    return NodeUse(cpu_bits(cpu for cell in cells for cpu in cell.cpus), dict(pages))


def own_use(credit: Holding, root: str) -> NodeUse:
    """What a claim that is being resized may use again."""
    return use_of(credit.cells if credit.host == root else ())
