"""A table of hosts or of claims, as the trees that YAML would have given."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from earmark import limits
from earmark.files import amounts
from earmark.files.columns import KNOWN, ColumnChoices, Columns, Kind, columns_of
from earmark.files.nodes import Node
from earmark.files.tables import Row, column_name, header_of
from earmark.files.text import Faults


def parse_sheet(
    text: str, file: str, kind: Kind | None, choices: ColumnChoices, faults: Faults
) -> Iterator[tuple[Kind, Node]]:
    header = header_of(text, file, [*KNOWN, *filter(None, map(column_name, choices.meanings))])
    columns = columns_of(header, kind, choices, faults)
    for row in header.rows(columns.names, faults):
        with faults.noting():
            yield columns.kind, _Line(row, columns, faults).node()


class _Line:
    def __init__(self, row: Row, columns: Columns, faults: Faults) -> None:
        self._row = row
        self._kind = columns.kind
        self._columns = columns.of_field
        self._units = columns.units
        self._faults = faults

    def node(self) -> Node:
        kind = self._kind
        fields = {
            "name": self._node("name", self._text("name") or None),
            "resources": Node(self._resources(), self._row.line),
            "labels": self._node("labels", self._labels()),
            "traits": self._list("traits", r"[\s,;]+" if kind == "claims" else r"[\s,;|]+"),
        }
        if self._text("name").startswith("#"):
            detail = "This may be a name or a comment. Put a space after the # to leave the row out."
            raise self._row.error(self._columns["name"], detail)
        if kind == "hosts":
            fields["cards"] = self._node("gpu", self._cards())
            if self._text("kept_for"):
                fields["projects"] = self._list("kept_for")
            # It is a subheading or a cut row, and would strip a known host of its hardware.
            if not (self._prefixed("resource:") or fields["cards"].value):
                raise self._row.error("", "This row gives a host no vcpu, memory, other resource or GPU.")
        else:
            fields["devices"] = self._node("gpu", self._devices())
            fields["groups"] = self._list("groups")
            fields["partitions"] = self._node("partitions", self._pairs("partitions"))
            fields["tags"] = self._node("tags", self._pairs("tags"))
            for field in filter(self._text, ("near_nic", "nic_profile", "pinned", "huge_pages")):
                fields[field] = self._node(field, self._text(field))
            if self._text("ttl"):
                fields["ttl"] = self._node("ttl", repr(self._row.read("ttl", amounts.seconds)))
        for field in filter(self._text, ("state", "reason", "host", "policy", "project", "user")):
            fields[field] = self._node(field, self._text(field))
        return Node(fields, self._row.line)

    def _text(self, field: str) -> str:
        return self._row[self._columns.get(field, "")]

    def _node(self, field: str, value: str | list[Node] | dict[str, Node] | None) -> Node:
        return Node(value, self._row.line, self._columns.get(field, ""))

    def _items(self, field: str, separators: str = r"[,;|\n]") -> list[str]:
        return list(filter(None, map(str.strip, re.split(separators, self._text(field)))))

    def _list(self, field: str, separators: str = r"[,;|\n]") -> Node:
        return self._node(field, [self._node(field, item) for item in self._items(field, separators)])

    def _pairs(self, field: str) -> dict[str, Node]:
        pairs: dict[str, Node] = {}
        for item in self._items(field):
            key, equals, value = map(str.strip, item.partition("="))
            if not equals or key in pairs:
                raise self._row.error(field, f"Expected KEY=VALUE with each key once, and not {item[:80]!r}.")
            pairs[key] = self._node(field, value)
        return pairs

    def _prefixed(self, prefix: str) -> list[tuple[str, str]]:
        return [(f.removeprefix(prefix), f) for f in self._columns if f.startswith(prefix) and self._text(f)]

    def _resources(self) -> dict[str, Node]:
        resources = {}
        for resource, field in self._prefixed("resource:"):
            column = self._columns[field]
            reader = partial(amounts.amount, resource)
            if column in self._units:
                # Exports count disks in MiB. No VM gets less than it has, and no host offers more.
                rounding = math.ceil if self._kind == "claims" else math.floor
                reader = partial(amounts.size, unit=resource[-2], bare=self._units[column], rounding=rounding)
            with self._faults.noting():
                resources[resource] = self._node(field, str(self._row.read(column, reader)))
        return resources

    def _labels(self) -> dict[str, Node] | None:
        """A table with no column of labels leaves a host's labels alone."""
        labels = self._pairs("labels")
        for key, field in self._prefixed("label:"):
            if key in labels:
                raise self._row.error(self._columns[field], f"The label {key!r} is given twice.")
            labels[key] = self._node(field, self._text(field))
        return labels if any(field.startswith("label") for field in self._columns) else None

    def _counted(self, default: int = 1) -> list[tuple[str, int]]:
        """The kinds of GPU, each with its count."""
        kinds = [amounts.counted(item) for item in self._items("gpu") if item not in ("-", "0")]
        column = self._columns.get("gpu_count", "")
        if not self._row[column]:
            return [(name, default if count is None else count) for name, count in kinds]
        count = self._row.whole_number(column)
        if count and not kinds:
            raise self._row.error(column, "There is a count, and no GPU is named.")
        if len(kinds) > 1 or any(given not in (None, count) for _, given in kinds):
            raise self._row.error(column, "Give the count here or beside each GPU's name, and not both.")
        return [(name, count) for name, _ in kinds]

    def _devices(self) -> list[Node]:
        entries = self._by_memory() if self._text("gpu_memory") else self._by_name()
        narrowing: dict[str, object] = {}
        if self._text("linked") and self._row.truth(self._columns["linked"]):
            narrowing["linked"] = True
        if self._text("gpu_series"):
            narrowing["series"] = self._items("gpu_series", r"[\s,;|]+")
        if narrowing and not entries:
            raise self._row.error("", "This row says how its GPUs must be, and asks for none.")
        return [self._tree("gpu", entry | narrowing) for entry in entries]

    def _by_name(self) -> list[dict[str, Any]]:
        items = [item for item in self._items("gpu") if item not in ("-", "0")]
        try:
            entries = [amounts.device(item) for item in items]
        except ValueError as error:
            raise self._row.error(self._columns["gpu"], str(error)) from None
        if self._text("gpu_count"):
            for entry, (_, count) in zip(entries, self._counted(), strict=True):
                entry["count"] = count
        return [entry for entry in entries if entry.get("count", 1)]

    def _by_memory(self) -> list[dict[str, Any]]:
        column = self._columns["gpu_memory"]
        if self._items("gpu"):
            raise self._row.error(column, "Give a GPU's profile or its least memory, and not both.")
        memory = self._row.read(column, amounts.gpu_memory)
        count = self._row.whole_number(self._columns["gpu_count"]) if self._text("gpu_count") else 1
        return [{"min_memory_mb": memory, "count": count}] if memory and count else []

    def _tree(self, field: str, value: object) -> Node:
        if isinstance(value, dict):
            return self._node(field, {key: self._tree(field, each) for key, each in value.items()})
        if isinstance(value, list):
            return self._node(field, [self._tree(field, each) for each in value])
        return self._node(field, str(value))

    def _cards(self) -> list[Node]:
        addresses = self._items("gpu_address", r"[\s,;|]+")
        kinds = self._counted(max(1, len(addresses)) if len(self._items("gpu")) == 1 else 1)
        count = sum(count for _, count in kinds)
        if count > limits.CARDS_IN_HOST:
            raise self._row.error(self._columns["gpu"], f"A host has at most {limits.CARDS_IN_HOST} cards.")
        if addresses and len(addresses) != count:
            detail = f"Expected one address for each of {count} cards, and found {len(addresses)}."
            raise self._row.error(self._columns["gpu_address"], detail)
        models = [model for model, count in kinds for _ in range(count)]
        mode = self._node("gpu_mode", self._text("gpu_mode") or None)
        # Nobody gives the addresses in a fleet that is only being planned.
        addresses = addresses or [f"gpu{at}" for at in range(count)]
        node = partial(self._node, "gpu")
        return [
            node({"address": self._node("gpu_address", at), "model": node(model), "mode": mode})
            for at, model in zip(addresses, models, strict=True)
        ]
