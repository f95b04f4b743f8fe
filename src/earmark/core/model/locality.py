"""A demand with dedicated cores or huge pages counts its vCPUs or its memory in classes of their own."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from earmark import limits
from earmark.core.model.claims import Holding
from earmark.core.model.demand import Demand, summed
from earmark.core.model.topology import DEDICATED_CPU, MEMORY, SHARED_CPU, Locality, page_size
from earmark.errors import invalid_field

ANYWHERE = Locality()


class GuestSize(NamedTuple):
    """Of a whole guest, or of one of its cells."""

    vcpus: int
    memory_mb: int
    threads: int = 1


def size_asked(demand: Demand) -> GuestSize:
    locality = demand.locality or ANYWHERE
    memory = demand.resources.get(locality.memory_class, 0)
    return GuestSize(demand.resources.get(locality.cpu_class, 0), memory * (locality.page_mb or 1))


def size_held(holding: Holding) -> GuestSize:
    if holding.cells:
        return GuestSize(sum(c.vcpus for c in holding.cells), sum(c.memory_mb for c in holding.cells))
    return size_of_amounts(summed(holding.allocations.values()))


def size_of_amounts(amounts: dict[str, int]) -> GuestSize:
    """A host may count PCPU without naming its cores."""
    return GuestSize(amounts.get(SHARED_CPU, 0) + amounts.get(DEDICATED_CPU, 0), amounts.get(MEMORY, 0))


def without_locality(demand: Demand) -> Demand:
    """The demand in VCPU and MEMORY_MB, with no locality."""
    locality = demand.locality
    if locality is None:
        return demand
    size = size_asked(demand)
    amounts = dict(demand.parts[0].resources)
    if locality.has_cells:
        amounts.pop(locality.cpu_class, None)
        amounts.pop(locality.memory_class, None)
        amounts |= {SHARED_CPU: size.vcpus, MEMORY: size.memory_mb}
    return _with(demand, amounts, None)


def with_locality(demand: Demand, locality: Locality) -> Demand:
    """`demand` is in VCPU and MEMORY_MB."""
    if locality.nic_profile is not None and locality.near_nic is None:
        raise invalid_field("nic_profile", "It needs `near_nic`, which is switch or node.")
    amounts = dict(demand.parts[0].resources)
    if locality.has_cells:
        _check_sizes(demand, locality)
        vcpus = amounts.pop(SHARED_CPU)
        memory = amounts.pop(MEMORY) // (locality.page_mb or 1)
        amounts |= {locality.cpu_class: vcpus, locality.memory_class: memory}
    return _with(demand, amounts, None if locality == ANYWHERE else locality)


def looser_localities(demand: Demand) -> Iterator[tuple[str, Demand]]:
    """For a hint: the demand with one wish less, in words too."""
    locality = demand.locality or ANYWHERE
    options = {
        "ask for NICs on the GPU's NUMA node (near_nic: node)": replace(
            locality, near_nic=locality.near_nic and "node"
        ),
        "ask for any NIC": replace(locality, nic_profile=None),
        "ask for no huge pages": replace(locality, page_mb=0),
        "ask for shared vCPUs in place of pinned ones": replace(locality, pinned=False),
        "ask for no NIC": replace(locality, near_nic=None, nic_profile=None),
    }
    for words, looser in options.items():
        if looser != locality:
            yield words, with_locality(without_locality(demand), looser)


def _with(demand: Demand, amounts: dict[str, int], locality: Locality | None) -> Demand:
    unnamed, *named = demand.parts
    unnamed = replace(unnamed, resources=tuple(sorted(amounts.items())))
    return replace(demand, parts=(unnamed, *named), locality=locality)


def _check_sizes(demand: Demand, locality: Locality) -> None:
    field = "pinned" if locality.pinned else "huge_pages"
    amounts = dict(demand.parts[0].resources)
    for resource in (SHARED_CPU, MEMORY):
        if demand.resources.get(resource) != amounts.get(resource):
            raise invalid_field(field, f"Give {resource} in `resources`, and in none of the `parts`.")
        if resource not in amounts:
            raise invalid_field(
                field, f"It needs VCPU and MEMORY_MB in `resources`, and {resource} is missing."
            )
    for resource in filter(locality.counts_by_node, demand.resources):
        raise invalid_field(field, f"It counts {resource} itself. Ask for VCPU and MEMORY_MB only.")
    if amounts[SHARED_CPU] > limits.CPUS_IN_HOST:
        raise invalid_field(field, f"A VM has at most {limits.CPUS_IN_HOST} vCPUs.")
    if locality.page_mb and (over := amounts[MEMORY] % locality.page_mb):
        less = amounts[MEMORY] - over
        sizes = " or ".join(str(size) for size in (less, less + locality.page_mb) if size)
        pages = f"whole pages of {page_size(locality.page_mb)}"
        raise invalid_field("huge_pages", f"{amounts[MEMORY]} MEMORY_MB are not {pages}. Ask for {sizes}.")


def excess_words(domain: GuestSize, claim: GuestSize) -> str:
    """By how much a domain is larger than its claim, if it is. A size that was not claimed sets no bound."""
    sizes = ((domain.vcpus, claim.vcpus, "vCPUs"), (domain.memory_mb, claim.memory_mb, "MiB of memory"))
    return " and ".join(
        f"{has} {unit} where {held} are claimed" for has, held, unit in sizes if 0 < held < has
    )
