"""A fleet and the requests made of it, whichever files they came from."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from earmark import limits
from earmark.core.wire.apply import ApplySpec
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.fields import NAME_PATTERN, PATTERN_MEANINGS
from earmark.errors import InvalidInput
from earmark.files.tables import Row, Table
from earmark.files.text import Place

# A GPU that is shared by the thousandth is a child provider with 1000 of this. A NUMA node is a child too.
GPU_SHARE = "CUSTOM_GPU_MILLI"
WHOLE_GPU = 1000
GPU_CHILD = "gpu"
NUMA_CHILD = "numa"


class Request(NamedTuple):
    """`times` are when it arrives and leaves, if the trace says."""

    name: str
    spec: ClaimSpec
    place: Place
    times: tuple[float, float] | None = None


@dataclass(frozen=True)
class Trace:
    """`fleet` has no claims. `located` adds the file and line to the ledger's complaint about it."""

    fleet: ApplySpec
    requests: list[Request]
    located: Callable[[InvalidInput], InvalidInput] = lambda error: error


def amount(row: Row, column: str, *, most: int = limits.AMOUNT, default: int | None = None) -> int:
    value = row.whole_number(column, default)
    if value > most:
        raise row.error(column, f"Expected at most {most}, and not {value}.")
    return value


def named_rows(table: Table, column: str) -> Iterator[tuple[str, Row]]:
    """Each row with the host's name that it gives."""
    lines: dict[str, int] = {}
    for row in table.rows:
        name = row[column]
        if len(name) > limits.NAME_LENGTH or not re.match(NAME_PATTERN, name):
            raise row.error(column, f"Expected {PATTERN_MEANINGS[NAME_PATTERN]}, and not {name[:60]!r}.")
        if lines.setdefault(name, row.line) != row.line:
            raise row.error(column, f"The host {name!r} is given twice. The first is at line {lines[name]}.")
        yield name, row
