"""YAML and JSON as trees of text.

Every scalar stays text until the field that it fills gives it a type. YAML's own guesses would read the
address 41:00.0 as a number in base 60, the zone `no` as false, and the rack 010 as 8.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jsonyx
import yaml
from jsonyx import allow

from earmark.files.text import Place

_DEPTH = 40
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MERGE = "<<"
_JSON = jsonyx.Decoder(
    allow=allow.COMMENTS | allow.TRAILING_COMMA | allow.MISSING_COMMAS | allow.SURROGATES,
    hooks={"int": str, "float": str, "bool": json.dumps, "object": tuple},
)


class Node(NamedTuple):
    """In a mapping, `line` is the key's. In JSON it is 0. `column` is set for a value from a table."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    column: str = ""

    def place(self, file: str, field: str) -> Place:
        return Place(file, self.line, f"column {self.column}" if self.column else field)


def parse_yaml(text: str, file: str) -> list[Node]:
    """One node for each document. Anchors and merge keys work; tags are ignored."""
    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    reader = _YamlReader(events, file)
    try:
        return [reader.node(next(events), 0) for e in events if isinstance(e, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        written = "".join(text.split("\n")[line - 1 : line])
        advice = " Indent with spaces, and not tabs." if re.match(r" *\t", written) else ""
        raise Place(file, line).error(f"This is not valid YAML: {error.problem}.{advice}") from None
    except yaml.YAMLError as error:
        raise Place(file).error(f"This is not valid YAML: {str(error).splitlines()[0]}.") from None


def parse_json(text: str, file: str) -> list[Node]:
    """One node for each value, so JSON Lines works too. Comments and trailing commas are allowed."""
    try:
        # Within brackets, and with commas optional, several documents are one list.
        return [_from_json(value, file, 0) for value in _JSON.loads(f"[{text}\n]")]
    except jsonyx.JSONSyntaxError as error:
        line = min(error.lineno or 1, text.count("\n") + 1)
        raise Place(file, line).error(f"This is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise Place(file).error("This is nested too deeply.") from None


def _from_json(value: Any, file: str, depth: int) -> Node:
    if depth > _DEPTH:
        raise RecursionError
    if isinstance(value, list):
        return Node([_from_json(item, file, depth + 1) for item in value], 0)
    if not isinstance(value, tuple):
        return Node(value, 0)
    mapping: dict[str, Node] = {}
    for key, member in value:
        _add(mapping, key, _from_json(member, file, depth + 1), file)
    return Node(mapping, 0)


def _add(mapping: dict[str, Node], key: str, node: Node, file: str) -> None:
    if key in mapping:
        first = f" The first is on line {mapping[key].line}." if node.line else ""
        raise Place(file, node.line).error(f"The key {key[:80]!r} is given twice.{first}")
    mapping[key] = node


class _YamlReader:
    def __init__(self, events: Iterator[yaml.Event], file: str) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str | None, Node] = {}

    def node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark is not None
        line = event.start_mark.line + 1
        if depth > _DEPTH:
            raise Place(self._file, line).error("This is nested too deeply.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Place(self._file, line).error(f"There is no finished anchor &{event.anchor} above.")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            node = Node(None if not event.style and event.value in _NULLS else event.value, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self._children(depth)), line)
        else:
            node = Node(self._mapping(depth), line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        children = self._children(depth)
        for key in children:
            if not isinstance(key.value, str):
                raise Place(self._file, key.line).error("A key must be text.")
            _add(own, key.value, Node(next(children).value, key.line), self._file)
        if (merged := own.pop(_MERGE, None)) is not None:
            for source in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(source.value, dict):
                    raise Place(self._file, merged.line).error("<< takes a mapping, or a list of them.")
                own = source.value | own
        return own
