"""How a guest is divided into NUMA cells. The search and the rule on cores both go by this."""

from collections import Counter
from collections.abc import Sequence

from earmark.core.model import Demand, Fleet, Holding
from earmark.core.model.locality import GuestSize, size_asked, size_held
from earmark.core.model.node_use import cores_by_node, pages_of
from earmark.core.model.topology import Locality, Topology


def divided(size: GuestSize, weights: Sequence[int], width: int, page_mb: int) -> list[GuestSize]:
    """One cell for each weight, in whole cores of `width` threads where that works out, and whole pages."""
    threads = width if size.vcpus % width == 0 and size.vcpus // width >= len(weights) else 1
    step = page_mb or 1
    shares = zip(
        _shares(size.vcpus // threads, weights), _shares(size.memory_mb // step, weights), strict=True
    )
    return [GuestSize(cores * threads, memory * step, threads) for cores, memory in shares]


def most_cells(size: GuestSize, page_mb: int) -> int:
    """Each cell needs a vCPU and some memory."""
    return min(size.vcpus, size.memory_mb // (page_mb or 1))


def fewest_cells(topology: Topology, locality: Locality, size: GuestSize) -> int:
    """For a guest with no device: how many nodes it needs when the host is empty. 0 if it is too large."""
    nodes = list(zip(topology.nodes, cores_by_node(topology), strict=True))
    for count in range(1, min(len(nodes), most_cells(size, locality.page_mb)) + 1):
        vcpus = -(-size.vcpus // count) if locality.pinned else 0
        pages = -(-size.memory_mb // locality.page_mb // count) if locality.page_mb else 0
        able = [
            n
            for n, cores in nodes
            if cores.cpus.bit_count() >= vcpus and pages_of(n, locality.page_mb) >= pages
        ]
        if len(able) >= count:
            return count
    return 0


def kept_cells(fleet: Fleet, demand: Demand, credit: Holding) -> tuple[GuestSize, ...]:
    """The cells that a move must keep, as a guest that migrates live cannot change them.

    One that is resized, that has a whole card or whose host is down starts afresh, and may be divided anew.
    """
    if not credit.cells or size_held(credit) != size_asked(demand):
        return ()
    if Counter(demand.devices) - Counter(device.profile for device in credit.devices):
        return ()
    if any(device.address == device.card for device in credit.devices):
        return ()
    page_mb = demand.locality.page_mb if demand.locality else 0
    if page_mb != credit.cells[0].page_mb or fleet.host(credit.host or "").record.state == "down":
        return ()
    return tuple(GuestSize(cell.vcpus, cell.memory_mb, cell.threads) for cell in credit.cells)


def _shares(total: int, weights: Sequence[int]) -> list[int]:
    """At least one each, and otherwise as near to the weights as whole numbers come."""
    whole = sum(weights)
    shares = [max(total * weight // whole, 1) for weight in weights]
    while missing := total - sum(shares):
        step = 1 if missing > 0 else -1
        able = [at for at, share in enumerate(shares) if share + step > 0]
        shares[max(able, key=lambda at: step * (total * weights[at] - shares[at] * whole))] += step
    return shares
