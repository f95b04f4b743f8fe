"""Sets of a host's CPUs: as the kernel lists them, such as 0-3,8, and as numbers with one bit for each."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from earmark import limits

_SPAN = re.compile(r"(\^?)([0-9]{1,5})(?:-([0-9]{1,5}))?")


def cpu_bits(cpus: Iterable[int]) -> int:
    bits = 0
    for cpu in cpus:
        bits |= 1 << cpu
    return bits


@lru_cache(maxsize=1024)
def read_cpus(listing: str) -> int:
    """In libvirt's lists, ^3 takes a CPU out of those before it. Raises ValueError."""
    bits = 0
    for item in filter(None, "".join(listing.split()).split(",")):
        span = _SPAN.fullmatch(item)
        if span is None or not int(span[2]) <= int(span[3] or span[2]) < limits.CPUS_IN_HOST:
            most = limits.CPUS_IN_HOST - 1
            raise ValueError(f"Expected CPUs from 0 to {most}, listed like 0-3,8, and not {item[:40]!r}.")
        some = (2 << int(span[3] or span[2])) - (1 << int(span[2]))
        bits = bits & ~some if span[1] else bits | some
    return bits


@lru_cache(maxsize=1024)
def list_cpus(bits: int) -> str:
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in _runs(bits))


def each_cpu(bits: int) -> list[int]:
    return [cpu for first, last in _runs(bits) for cpu in range(first, last + 1)]


def _runs(bits: int) -> Iterator[tuple[int, int]]:
    for run in re.finditer("1+", f"{bits:b}"[::-1]):
        yield run.start(), run.end() - 1
