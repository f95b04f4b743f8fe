"""Columns with a row for each host, so that a whole fleet is narrowed and ranked at once."""

from earmark.core.index.deadline import NO_DEADLINE, Deadline, OutOfTime
from earmark.core.index.hosts import EVERY_ROW, Floats, HostIndex, Mask, Rows, Selection

__all__ = [
    "EVERY_ROW",
    "NO_DEADLINE",
    "Deadline",
    "Floats",
    "HostIndex",
    "Mask",
    "OutOfTime",
    "Rows",
    "Selection",
]
