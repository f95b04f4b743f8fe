"""YAML and JSON as trees that remember their lines.

Every scalar stays text until the field that it fills gives it a type. YAML's own guesses would read the
address 41:00.0 as a number in base 60, the zone `no` as false, and the rack 010 as 8.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from earmark.files.text import Place

_DEPTH = 40
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MERGE = "<<"
_JSON_TOKEN = re.compile(r'\s+|//[^\n]*|/\*.*?\*/|("(?:[^"\\\n]|\\.)*+"|[\w.+-]+|.)', re.DOTALL)
_JSON_SCALAR = re.compile(r"true|false|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
_CLOSERS = {"{": "}", "[": "]"}


class Node(NamedTuple):
    """In a mapping, `line` is the key's. `column` is set where the value came from a table."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    column: str = ""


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
    reader = _JsonReader(text, file)
    documents = []
    while token := reader.take():
        documents.append(reader.node(token, 0))
    return documents


def _add(mapping: dict[str, Node], key: str, node: Node, file: str) -> None:
    if key in mapping:
        raise Place(file, node.line).error(
            f"The key {key[:80]!r} is given twice. The first is on line {mapping[key].line}."
        )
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


class _JsonReader:
    def __init__(self, text: str, file: str) -> None:
        self._tokens = _JSON_TOKEN.finditer(text)
        self._file = file
        self._line = 1

    def take(self) -> str:
        """The next token, or nothing at the end."""
        for found in self._tokens:
            if found[1]:
                return found[1]
            self._line += found[0].count("\n")
        return ""

    def node(self, token: str, depth: int) -> Node:
        line = self._line
        if depth > _DEPTH:
            raise Place(self._file, line).error("This is nested too deeply.")
        if token == "[":
            return Node([self.node(first, depth + 1) for first in self._members(token)], line)
        if token == "{":
            mapping: dict[str, Node] = {}
            for first in self._members(token):
                key = self._string(first, "a key in double quotes")
                key_line = self._line
                if (colon := self.take()) != ":":
                    raise self._unexpected(colon, "':'")
                _add(mapping, key, Node(self.node(self.take(), depth + 1).value, key_line), self._file)
            return Node(mapping, line)
        if token == "null":
            return Node(None, line)
        return Node(token if _JSON_SCALAR.fullmatch(token) else self._string(token, "a value"), line)

    def _members(self, opener: str) -> Iterator[str]:
        """The first token of each member. The caller reads the rest."""
        closer = _CLOSERS[opener]
        while (token := self.take()) != closer:
            yield token
            if (token := self.take()) == closer:
                return
            if token != ",":
                raise self._unexpected(token, f"',' or {closer!r}")

    def _string(self, token: str, expected: str) -> str:
        if len(token) < 2 or token[0] != '"':
            raise self._unexpected(token, expected)
        try:
            return str(json.loads(token)) if "\\" in token else token[1:-1]
        except ValueError:
            raise self._unexpected(token, "text with valid escapes") from None

    def _unexpected(self, token: str, expected: str) -> Exception:
        found = repr(token[:60]) if token else "the end of the file"
        return Place(self._file, self._line).error(
            f"This is not valid JSON: expected {expected}, and found {found}."
        )
