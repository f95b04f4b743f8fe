"""Columns with a row for each host, so that a whole fleet is narrowed and ranked at once."""

from earmark.core.index.hosts import HostIndex

__all__ = ["HostIndex"]
