"""The flags that ask for NICs, cores and huge pages, and how those are shown."""

from typing import Annotated, Any, NamedTuple

import typer

from earmark.cli.flag_groups import flag_group
from earmark.cli.flags import SHAPE, option, switch
from earmark.cli.printing import amount_text, print_table, say
from earmark.core.model.cpus import cpu_bits, list_cpus
from earmark.core.model.topology import Cell, page_size
from earmark.core.wire.claims import ClaimView, MoveView
from earmark.core.wire.hosts import HostView
from earmark.core.wire.topology import NearNic, NodeSpec, NodeView
from earmark.files import amounts

# The fields of a claim's body that the flags gave.
Locality = dict[str, Any] | None
_WHERE = {"switch": "below one PCIe switch", "node": "on one NUMA node", None: "not near each other"}


class LocalityFlags(NamedTuple):
    near_nic: Annotated[
        NearNic | None,
        typer.Option("--near-nic", help="Give each GPU a NIC this near.", rich_help_panel=SHAPE),
    ] = None
    nic: Annotated[str | None, option("--nic", "PROFILE", "With --near-nic: only such NICs.", SHAPE)] = None
    pinned: Annotated[
        bool | None, switch("--pinned/--no-pinned", "Whole cores of its own, beside its GPUs.", SHAPE)
    ] = None
    huge_pages: Annotated[
        str | None, option("--huge-pages", "SIZE", "Memory in pages of 2M or 1G, beside its GPUs.", SHAPE)
    ] = None

    def fields(self) -> Locality:
        pages = self.huge_pages and amounts.page_size(self.huge_pages)
        given = {
            "near_nic": self.near_nic,
            "nic_profile": self.nic,
            "pinned": self.pinned,
            "huge_pages": pages,
        }
        return {field: value for field, value in given.items() if value is not None}


with_locality_flags = flag_group("locality", LocalityFlags, LocalityFlags.fields)


def locality_fields(end: ClaimView | MoveView, prefix: str = "") -> dict[str, str]:
    """A claim's NICs and cells, as lines of `earmark show`."""
    fields = {
        f"NIC of GPU {number}": f"{pair.nic} and {pair.gpu} are {_WHERE[pair.distance]}"
        for number, pair in enumerate(end.nics, 1)
    }
    if end.guest is not None:
        fields |= {f"NUMA cell {number}": _cell_text(cell) for number, cell in enumerate(end.guest.cells)}
        fields["Shared CPUs" if not prefix else "shared CPUs"] = end.guest.cpus
    return {f"{prefix}{title}": text for title, text in fields.items()}


def print_nodes(host: HostView) -> None:
    if host.topology is None or not host.topology.nodes:
        return
    free = {node.id: node for node in host.free_on_nodes}
    say("")
    print_table(
        ("node", "dedicated cpus", "free", "busy", "shared", "reserved", "free huge pages", "cards"),
        (_node_row(node, free.get(node.id)) for node in host.topology.nodes),
    )
    for name, cards in host.topology.switches.items():
        say(f"Below the PCIe switch {name}: {', '.join(cards)}")


def _node_row(node: NodeSpec, free: NodeView | None) -> tuple[str, ...]:
    pools = free.free_huge_pages.items() if free else ()
    return (
        str(node.id),
        list_cpus(cpu_bits(cpu for core in node.cores for cpu in core)),
        free.free_cpus if free else "",
        _busy_text(free) if free else "",
        node.shared_cpus,
        node.reserved_cpus,
        ", ".join(f"{left}/{node.huge_pages[size]} of {size}" for size, left in pools),
        ",".join(node.cards),
    )


def _busy_text(node: NodeView) -> str:
    pages = (f"{count} x {size} pages" for size, count in node.busy_huge_pages.items())
    return ", ".join(filter(None, (node.busy_cpus, *pages)))


def _cell_text(cell: Cell) -> str:
    cpus = f" on CPUs {list_cpus(cpu_bits(cell.cpus))}" if cell.cpus else ""
    pages = f" in pages of {page_size(cell.page_mb)}" if cell.page_mb else ""
    return f"{cell.vcpus} vCPUs{cpus}, {amount_text('MEMORY_MB', cell.memory_mb)}{pages}, on node {cell.node}"
