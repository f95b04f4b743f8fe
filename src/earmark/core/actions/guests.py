"""What a claim's domain is to have on a host, as the hook and `--into` are told it."""

from earmark.core.model import Holding, Host
from earmark.core.model.cpus import cpu_bits, list_cpus, read_cpus
from earmark.core.model.locality import size_held
from earmark.core.model.topology import Cell, Topology, page_size
from earmark.core.wire.topology import GuestView


def guest_view(host: Host, holding: Holding) -> GuestView:
    topology = host.record.topology or Topology()
    size = size_held(holding)
    guest = GuestView(vcpus=size.vcpus, memory_mb=size.memory_mb, cells=list(holding.cells))
    if not (holding.cells or any(node.cores or node.reserved_cpus for node in topology.nodes)):
        return guest
    own = {cell.node for cell in holding.cells}
    everywhere = sum(read_cpus(node.shared_cpus) for node in topology.nodes)
    shared = sum(read_cpus(node.shared_cpus) for node in topology.nodes if node.id in own) or everywhere
    if dedicated := cpu_bits(cpu for cell in holding.cells for cpu in cell.cpus):
        guest.emulator_cpus = list_cpus(shared or dedicated)
    else:
        guest.cpus = list_cpus(shared)
    return guest


def cell_words(cell: Cell) -> str:
    cpus = f"CPUs {list_cpus(cpu_bits(cell.cpus))}" if cell.cpus else ""
    pages = f"{cell.pages} x {page_size(cell.page_mb)} pages" if cell.page_mb else ""
    return f"{' and '.join(filter(None, (cpus, pages)))} of node {cell.node}"
