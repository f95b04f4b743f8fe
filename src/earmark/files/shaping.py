"""From a tree of text to a checked body. The body's own types say how to read each scalar."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec import inspect

from earmark import limits
from earmark.core.wire.decoding import convert
from earmark.core.wire.fields import CLASS_PATTERN, PAGE_SIZE_OR_NONE_PATTERN, PAGE_SIZE_PATTERN, DeviceSpec
from earmark.errors import InvalidInput, TooLarge, unknown_key
from earmark.files import amounts
from earmark.files.nodes import Node
from earmark.files.quotas import quota_amount, quota_key
from earmark.files.tables import column_name
from earmark.files.text import Place

T = TypeVar("T")

_type_of: Callable[[type], inspect.Type] = cache(inspect.type_info)
_QUOTAS = ("limit", "guarantee")
_TIMES = ("ttl", "duration", "grace")
plain_key = cache(column_name)
_KEY_SPELLERS: dict[str, Callable[[str], str]] = {
    CLASS_PATTERN: amounts.resource_class,
    PAGE_SIZE_PATTERN: amounts.page_size,
}


@dataclass(frozen=True, slots=True)
class Entry(Generic[T]):
    """A body, with where each of its fields was written."""

    spec: T
    file: str
    node: Node

    def place(self, field: str = "") -> Place:
        return _place(self.file, self.node, field)


class Shaper:
    """Reads the entries of one file."""

    def __init__(self) -> None:
        self._file = ""
        # Aliases let a short file stand for an endless one.
        self._values_left = limits.FILE_VALUES

    def entry(self, node: Node, kind: type[T], file: str) -> Entry[T]:
        self._file = file
        data = self._data(node, _type_of(kind), "")
        try:
            return Entry(convert(data, kind, naming_keys=True), file, node)
        except InvalidInput as error:
            detail = error.detail.removeprefix(f"{error.field}: ")
            raise _place(file, node, error.field or "").error(detail) from None

    def _data(self, node: Node, kind: inspect.Type, path: str) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise TooLarge(f"{self._file}: The file stands for over {limits.FILE_VALUES} values.")
        value = node.value
        kind = _fitting(kind, node)
        if isinstance(kind, inspect.AnyType):
            return None
        if isinstance(kind, inspect.ListType):
            items = value if isinstance(value, list) else [node]
            return [self._data(item, kind.item_type, f"{path}[{at}]") for at, item in enumerate(items)]
        if isinstance(value, dict) and isinstance(kind, inspect.StructType):
            return self._fields(value, kind, path)
        if isinstance(value, dict) and isinstance(kind, inspect.DictType):
            return self._mapping(value, kind, path)
        if isinstance(value, str):
            try:
                return _scalar(value.strip(), kind, path)
            except ValueError as error:
                raise self._error(node, path, str(error)) from None
        # The wrong shape, which `convert` reports.
        return None if value is None else type(value)()

    def _fields(self, given: dict[str, Node], kind: inspect.StructType, path: str) -> dict[str, Any]:
        fields = _fields_of(kind.cls)
        data = dict[str, Any]()
        for key, node in given.items():
            name = plain_key(key)
            where = f"{path}.{name}".lstrip(".")
            if name not in fields:
                raise self._error(node, path, _misplaced_key(key, fields))
            if name in data:
                raise self._error(node, where, "This key is given twice.")
            if node.value is not None:
                data[name] = self._data(node, fields[name], where)
        return data

    def _mapping(self, given: dict[str, Node], kind: inspect.DictType, path: str) -> dict[str, Any]:
        spelt = _KEY_SPELLERS.get(getattr(kind.key_type, "pattern", None) or "", str.strip)
        data: dict[str, Any] = {}
        for key, node in given.items():
            name = spelt(key)
            if path in _QUOTAS:
                name = quota_key(key)
            if name in data:
                raise self._error(node, f"{path}.{name}", "This key is given twice.")
            data[name] = self._data(node, kind.value_type, f"{path}.{name}")
        return data

    def _error(self, node: Node, path: str, detail: str) -> InvalidInput:
        return node.place(self._file, path).error(detail)


@cache
def _fields_of(struct: type) -> dict[str, inspect.Type]:
    kind = _type_of(struct)
    assert isinstance(kind, inspect.StructType)
    return {field.encode_name: field.type for field in kind.fields}


def _misplaced_key(key: str, known: Collection[str]) -> str:
    if "resources" in known and amounts.resource_class(key) in ("VCPU", "MEMORY_MB", "DISK_GB"):
        return f"Unknown key {key!r}. It belongs under 'resources'."
    if "devices" in known and plain_key(key) in ("gpu", "gpus"):
        return f"Unknown key {key!r}. Did you mean 'devices'?"
    return unknown_key(key, known)


def _fitting(kind: inspect.Type, node: Node) -> inspect.Type:
    """The member of a union that has the node's shape."""
    if isinstance(kind, inspect.Metadata):
        return _fitting(kind.type, node)
    if not isinstance(kind, inspect.UnionType):
        return kind
    members = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
    is_mapping = isinstance(node.value, dict)
    mappings = inspect.StructType | inspect.DictType
    return _fitting(next((m for m in members if isinstance(m, mappings) == is_mapping), members[0]), node)


def _scalar(text: str, kind: inspect.Type, path: str) -> object:
    if isinstance(kind, inspect.IntType):
        return _whole(text, path)
    if isinstance(kind, inspect.FloatType):
        field, _, key = path.partition(".")
        if field in _QUOTAS:
            return quota_amount(key, text)
        return amounts.seconds(text) if path in _TIMES else amounts.number(text)
    if isinstance(kind, inspect.BoolType):
        return amounts.truth(text)
    if isinstance(kind, inspect.LiteralType):
        return next((choice for choice in kind.values if plain_key(str(choice)) == plain_key(text)), text)
    if isinstance(kind, inspect.StructType) and kind.cls is DeviceSpec:
        return amounts.device(text)
    if re.search(r"\.any_of\[\d+\]$", path) and (choice := amounts.counted(text))[1] is not None:
        return amounts.alternative(*choice)
    if getattr(kind, "pattern", None) == PAGE_SIZE_OR_NONE_PATTERN:
        return amounts.page_size(text)
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise ValueError("This has half of a surrogate pair, which is not text.")
    return text


def _whole(text: str, path: str) -> int:
    if path.endswith(".min_memory_mb"):
        return amounts.gpu_memory(text)
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if ".cores[" in path:
        # The kernel lists a core's threads as 2,130, which is not a number with a thousands separator.
        raise ValueError(
            f"Write each core as a list of its threads, as in [[2, 130]], and not {text[:80]!r}."
        )
    if path.endswith("priority") and text.startswith("-"):
        return -amounts.whole_number(text[1:])
    resource = re.search(r"resources\.([A-Z0-9_]+)(?:\.\w+)?$", path)
    return amounts.amount(resource[1] if resource else "", text)


def _place(file: str, node: Node, field: str) -> Place:
    """The deepest node on the way to a field."""
    rest = f".{field}"
    while step := next((s for s in _steps(node) if re.match(rf"{re.escape(s[0])}(?:[.\[]|$)", rest)), None):
        rest = rest[len(step[0]) :]
        node = step[1]
    return node.place(file, field)


def _steps(node: Node) -> Iterator[tuple[str, Node]]:
    if isinstance(node.value, list):
        yield from ((f"[{at}]", item) for at, item in enumerate(node.value))
    elif isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from (
                (f".{name}", child)
                for name in (key, plain_key(key), amounts.resource_class(key), quota_key(key))
            )
