"""Whether a domain keeps to the cores, the pages and the size of its claim."""

from collections.abc import Iterator

from earmark.agent.hypervisor import Guest
from earmark.agent.state import AgentState
from earmark.client.domain_xml import Domain
from earmark.core.model.cpus import cpu_bits, list_cpus, read_cpus
from earmark.core.model.locality import GuestSize, excess_words
from earmark.core.wire.agents import ClaimOrder, Orders, Report
from earmark.core.wire.topology import GuestView
from earmark.errors import Conflict

_ADVICE = "`earmark xml --into` writes the claim's own into a definition."


def check_cores(orders: Orders, domain: Domain) -> None:
    """Refuse a domain that names a dedicated core which is not its claim's."""
    own = 0
    for claim in orders.claims:
        if claim.uuid == domain.claim:
            own = _cpus_of(claim)
        elif shared := domain.pinning.cpus & _cpus_of(claim):
            detail = f"The domain {domain.name} uses the CPUs {list_cpus(shared)}, which belong to the claim"
            raise Conflict(f"{detail} {claim.name}. {_ADVICE if domain.claim else ''}".strip())
    if stray := domain.pinning.cpus & read_cpus(orders.dedicated_cpus) & ~own:
        detail = (
            f"The domain {domain.name} uses the CPUs {list_cpus(stray)}, which are kept for pinned claims."
        )
        raise Conflict(f"{detail} {_ADVICE if domain.claim else 'Make a claim for it, or pin it elsewhere.'}")


def occupy_cores(state: AgentState, domain: Domain) -> None:
    """The books can be wrong about what runs, as after a restore or when a host that was set down returns."""
    wanted = domain.pinning.cpus & read_cpus(state.orders.dedicated_cpus)
    for uuid, holder in state.holders.items() if wanted else ():
        if uuid != domain.uuid and holder.is_on_cpus and (shared := wanted & read_cpus(holder.cpus)):
            raise Conflict(f"The domain {holder.name} still runs on the CPUs {list_cpus(shared)}.")
    state.holders[domain.uuid].is_on_cpus = True


def note_busy_cpus(state: AgentState, guests: list[Guest] | None, report: Report) -> None:
    """Say which dedicated CPUs a domain runs on without a claim to them. With no `guests`, none is idle."""
    orders = state.orders
    topology = report.hardware.topology if report.hardware else None
    dedicated = cpu_bits(
        cpu for node in (topology.nodes if topology else ()) for core in node.cores for cpu in core
    )
    dedicated |= read_cpus(orders.dedicated_cpus)
    users = [(guest.domain.claim, guest.domain.pinning.cpus) for guest in guests or () if guest.running]
    users += [(holder.claim, read_cpus(holder.cpus)) for holder in state.holders.values()]
    busy = 0
    for uuid, cpus in users if dedicated else ():
        claim = state.claim(uuid or "")
        busy |= cpus & dedicated & ~(_cpus_of(claim) if claim else 0)
    report.busy_cpus = list_cpus(busy)
    report.idle_cpus = "" if guests is None else list_cpus(read_cpus(orders.busy_cpus) & ~busy)


def check_placement(orders: Orders, claim: ClaimOrder, domain: Domain, isolated: int) -> None:
    """Refuse a domain that could drift onto dedicated cores, or that would take another node's pages."""
    pinning = domain.pinning
    exposed = read_cpus(orders.dedicated_cpus) & ~_cpus_of(claim) & ~isolated
    if pinning.floats and exposed:
        raise Conflict(
            f"The domain {domain.name} may run on any CPU, and {list_cpus(exposed)} are kept for "
            f"pinned claims. {_ADVICE}"
        )
    paged = [guest for guest in claim.guests if guest.cells and guest.cells[0].page_mb]
    own_nodes = [cpu_bits(cell.node for cell in guest.cells) for guest in paged]
    if paged and pinning.has_huge_pages and pinning.nodes not in own_nodes:
        raise Conflict(
            f"The domain {domain.name} takes huge pages from node {list_cpus(pinning.nodes) or 'any'}, and "
            f"the claim {claim.name} has its pages on node {list_cpus(own_nodes[-1])}. {_ADVICE}"
        )


def mismatches(claim: ClaimOrder, domain: Domain) -> Iterator[str]:
    """What is wrong with a domain that may start all the same."""
    size = GuestSize(domain.pinning.vcpus, domain.memory_mb)
    excesses = [excess_words(size, GuestSize(guest.vcpus, guest.memory_mb)) for guest in claim.guests]
    if excesses and all(excesses):
        yield f"The domain {domain.name} is larger than the claim {claim.name}: {excesses[-1]}."
    if claim.guests and not any(_uses_its_cells(guest, domain) for guest in claim.guests):
        yield f"The domain {domain.name} does not use the cores or the pages of the claim {claim.name}."


def _uses_its_cells(guest: GuestView, domain: Domain) -> bool:
    cpus = cpu_bits(cpu for cell in guest.cells for cpu in cell.cpus)
    if cpus and not cpus & domain.pinning.cpus:
        return False
    return domain.pinning.has_huge_pages or not any(cell.page_mb for cell in guest.cells)


def _cpus_of(claim: ClaimOrder) -> int:
    return cpu_bits(cpu for guest in claim.guests for cell in guest.cells for cpu in cell.cpus)
