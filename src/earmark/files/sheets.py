"""A table of hosts or of claims, as the trees that YAML would have given."""

import re
from functools import partial
from pathlib import PurePath
from typing import Literal

from earmark import limits
from earmark.errors import did_you_mean
from earmark.files import amounts
from earmark.files.nodes import Node
from earmark.files.tables import Row, Table, column_name, parse_table

Kind = Literal["hosts", "claims"]

_SIZES = {
    "memory": "MEMORY_MB",
    "mem": "MEMORY_MB",
    "ram": "MEMORY_MB",
    "disk": "DISK_GB",
}
_SIZE_COLUMNS = {
    f"{word}{suffix}": (resource, suffix[1:2] or None)
    for word, resource in _SIZES.items()
    for suffix in ("", "_mb", "_mib", "_gb", "_gib", "_tb", "_tib")
}
# Each field, with the headings that stand for it.
_SHARED = {
    "vcpu": "vcpus cpu cpus",
    "gpu": "gpus",
    "gpu_count": "num_gpus",
    "traits": "trait",
    "labels": "label",
    "notes": "note remark remarks comment comments description",
}
_OWN: dict[Kind, dict[str, str]] = {
    "hosts": {
        "name": "host hostname",
        "gpu": "gpus gpu_model model card cards",
        "gpu_mode": "mode",
        "gpu_address": "gpu_addresses address addresses pci pci_address",
        "rack": "",
        "zone": "",
        "state": "",
    },
    "claims": {
        "name": "vm claim instance",
        "gpu": "gpus gpu_profile profile vgpu device devices",
        "groups": "group",
        "partitions": "partition",
        "host": "",
        "ttl": "",
        "policy": "",
        "project": "",
        "user": "",
    },
}
_FIELDS = {
    kind: {word: field for field, words in (_SHARED | own).items() for word in (field, *words.split())}
    for kind, own in _OWN.items()
}
_KNOWN = dict.fromkeys(["name", "vcpu", "memory", *_FIELDS["hosts"], *_FIELDS["claims"], *_SIZE_COLUMNS])
_FILE_NAMES: dict[Kind, str] = {"hosts": "host|node|hypervisor", "claims": "claim|vm|instance|request"}
_PREFIXED = re.compile(r"(label|resource)\s*[:.]\s*(.+)", re.IGNORECASE)


def parse_sheet(text: str, file: str, kind: Kind | None = None) -> tuple[Kind, list[Node]]:
    table = parse_table(text, file, _KNOWN)
    kind = kind or _kind_of(table)
    columns = _columns(table, kind)
    return kind, [_Line(row, columns).node(kind) for row in table.rows]


def _kind_of(table: Table) -> Kind:
    """By the columns that only one kind has, or else by the file's name."""
    known = set(table.headings) & (_FIELDS["hosts"].keys() | _FIELDS["claims"].keys())
    if "host" in known:
        return "claims" if any(_FIELDS["claims"].get(column) == "name" for column in known) else "hosts"
    stem = PurePath(table.header.file).stem.casefold()
    by_columns = [kind for kind, fields in _FIELDS.items() if known <= fields.keys()]
    by_name = [kind for kind, words in _FILE_NAMES.items() if re.search(words, stem)]
    for kinds in (by_columns, by_name):
        if len(kinds) == 1:
            return kinds[0]
    raise table.header.error(
        "The columns do not say whether these are hosts or claims. Add --kind hosts or --kind claims, "
        "or put one of those words in the file's name."
    )


def _columns(table: Table, kind: Kind) -> dict[str, str]:
    """Each field's column. The fields of resources and labels are resource:CLASS and label:KEY."""
    columns: dict[str, str] = {}
    for column, heading in table.headings.items():
        field = _field(column, heading, kind)
        if field is None:
            advice = did_you_mean(column, [*_FIELDS[kind], *_SIZE_COLUMNS])
            advice = advice or f" To keep it as a label, call it 'label:{column_name(heading)}'."
            raise table.header.error(f"A table of {kind} has no column {heading[:80]!r}.{advice}")
        if field != "notes" and columns.setdefault(field, column) != column:
            first = table.headings[columns[field]]
            raise table.header.error(f"The columns {first!r} and {heading!r} mean the same.")
    if "name" not in columns:
        table.require("name")
    return columns


def _field(column: str, heading: str, kind: Kind) -> str | None:
    if prefixed := _PREFIXED.fullmatch(heading):
        is_label = prefixed[1].lower() == "label"
        return f"label:{prefixed[2]}" if is_label else f"resource:{amounts.resource_class(prefixed[2])}"
    if column in _SIZE_COLUMNS:
        return f"resource:{_SIZE_COLUMNS[column][0]}"
    field = _FIELDS[kind].get(column)
    if field == "vcpu" or column.startswith("custom_"):
        return f"resource:{(field or column).upper()}"
    return f"label:{field}" if field in ("rack", "zone") else field


class _Line:
    def __init__(self, row: Row, columns: dict[str, str]) -> None:
        self._row = row
        self._columns = columns

    def node(self, kind: Kind) -> Node:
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
            # It is a subheading or a cut row, and would strip a known host of its hardware.
            if not (fields["resources"].value or fields["cards"].value):
                raise self._row.error("", "This row gives a host no vcpu, memory, other resource or GPU.")
        else:
            fields["devices"] = self._node("gpu", self._devices())
            fields["groups"] = self._list("groups")
            fields["partitions"] = self._node("partitions", self._pairs("partitions"))
            if self._text("ttl"):
                fields["ttl"] = self._node("ttl", repr(self._row.read("ttl", amounts.seconds)))
        for field in filter(self._text, ("state", "host", "policy", "project", "user")):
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
            if column in _SIZE_COLUMNS:
                reader = partial(amounts.size, unit=resource[-2], bare=_SIZE_COLUMNS[column][1])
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
        node = partial(self._node, "gpu")
        return [node({"profile": node(name), "count": node(str(n))}) for name, n in self._counted() if n]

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
        return [
            self._node(
                "gpu",
                {"address": self._node("gpu_address", at), "model": self._node("gpu", model), "mode": mode},
            )
            for at, model in zip(addresses or stand_in_addresses(count), models, strict=True)
        ]


def stand_in_addresses(count: int) -> list[str]:
    """For cards whose addresses nobody gave, as in a fleet that is only being planned."""
    return [f"gpu{at}" for at in range(count)]
