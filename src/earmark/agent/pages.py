"""The huge pages that are in use on the host, and not by the claims that hold them."""

from collections import Counter
from contextlib import suppress

from earmark.agent.hypervisor import Guest
from earmark.agent.resources import NODES
from earmark.agent.state import AgentState
from earmark.agent.sysfs import Sysfs
from earmark.core.model.node_use import Pages, listed_pages, use_of
from earmark.core.model.topology import page_mb_of
from earmark.core.wire.agents import Report
from earmark.core.wire.topology import TopologySpec


def note_busy_pages(sysfs: Sysfs, state: AgentState, guests: list[Guest] | None, report: Report) -> None:
    """The kernel's count also shows a VM whose claim was released, one that never had any, and DPDK."""
    if report.hardware is None or guests is None:
        return
    # A VM that is starting has taken some of its pages, and nothing says how many.
    if any(_pages_of(state, h.claim) for h in state.holders.values() if h.phase != "running"):
        return
    busy = Counter(_taken(sysfs, report.hardware.topology or TopologySpec()))
    for claim in _claims_on_pages(state, guests):
        busy -= Counter(_pages_of(state, claim))
    report.busy_pages = listed_pages(+busy)
    report.checked_pages = state.orders.busy_pages


def _taken(sysfs: Sysfs, topology: TopologySpec) -> Pages:
    """How many fewer are free than are offered."""
    taken = {}
    for node in topology.nodes:
        for size, offered in node.huge_pages.items():
            page_mb = page_mb_of(size)
            pool = f"{NODES}/node{node.id}/hugepages/hugepages-{page_mb * 1024}kB"
            with suppress(OSError):
                taken[node.id, page_mb] = offered - sysfs.number(f"{pool}/free_hugepages")
    return taken


def _claims_on_pages(state: AgentState, guests: list[Guest]) -> set[str]:
    """Where libvirt does not show a domain, the hook's word stands."""
    running = {guest.domain.uuid: guest.domain for guest in guests if guest.running}
    seen = {domain.claim for domain in running.values() if domain.claim and domain.pinning.has_huge_pages}
    return seen | {holder.claim for uuid, holder in state.holders.items() if uuid not in running}


def _pages_of(state: AgentState, uuid: str) -> Pages:
    claim = state.claim(uuid)
    return use_of(tuple(claim.guests[0].cells)).pages if claim and claim.guests else {}
