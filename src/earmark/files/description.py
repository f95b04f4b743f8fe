"""Several files, read as one change to a fleet."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from earmark.core.wire.apply import ApplySpec, NamedGroupSpec, NamedHostSpec, NamedModelSpec
from earmark.core.wire.claims import NamedClaimSpec
from earmark.errors import InvalidInput, did_you_mean
from earmark.files.nodes import Node, parse_json, parse_yaml
from earmark.files.shaping import Entry, Shaper, plain_key
from earmark.files.sheets import Kind, parse_sheet
from earmark.files.text import Place, name_of, read_text

T = TypeVar("T")

_SECTIONS = {
    "models": NamedModelSpec,
    "hosts": NamedHostSpec,
    "groups": NamedGroupSpec,
    "claims": NamedClaimSpec,
}
_FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_ENTRY_FIELD = re.compile(r"(?P<section>\w+)\[(?P<at>\d+)\]\.?(?P<field>.*)", re.DOTALL)


class Description:
    """What has been read so far, and where each entry came from."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, Entry[Any]]] = {section: {} for section in _SECTIONS}

    def read(self, path: Path, kind: Kind | None = None) -> Iterator[tuple[int, int]]:
        """Take in a file. It yields how many of its entries are done, and how many there are."""
        file = name_of(path)
        text = read_text(path)
        nodes = list(_entries(text, file, _format_of(path, text), kind))
        shaper = Shaper(file)
        for done, (section, node) in enumerate(nodes, 1):
            entry: Entry[Any] = shaper.entry(node, _SECTIONS[section])
            first = self._entries[section].setdefault(entry.spec.name, entry)
            if first is not entry:
                detail = f"The name {entry.spec.name!r} is given twice. The first is at {first.place()}."
                raise entry.place("name").error(detail)
            yield done, len(nodes)

    @property
    def spec(self) -> ApplySpec:
        return ApplySpec(
            **{section: [e.spec for e in entries.values()] for section, entries in self._entries.items()}
        )

    def place_of(self, section: str, name: str) -> Place:
        return self._entries[section][name].place()

    def located(self, error: InvalidInput) -> InvalidInput:
        """The ledger's complaint about a field of `spec`, at the file and line where that was written."""
        found = _ENTRY_FIELD.fullmatch(error.field or "")
        if found is None:
            return error
        entry = list(self._entries[found["section"]].values())[int(found["at"])]
        return entry.place(found["field"]).error(error.detail.removeprefix(f"{error.field}: "))


def read_body(path: Path, kind: type[T]) -> T:
    """A YAML or JSON file that holds one body."""
    file = name_of(path)
    text = read_text(path)
    documents = _documents(text, file, _format_of(path, text))
    if len(documents) != 1:
        raise Place(file).error(f"Expected one document, and found {len(documents)}.")
    return Shaper(file).entry(documents[0], kind).spec


def _format_of(path: Path, text: str) -> str:
    if known := _FORMATS.get(path.suffix.lower()):
        return known
    if re.match(r'\s*(?:\{\s*"|\[\s*\{\s*")', text):
        return "json"
    return "yaml" if re.search(r"^(?:---|- |\{|\w+:(?: |$))", text, re.MULTILINE) else "csv"


def _documents(text: str, file: str, form: str) -> list[Node]:
    return [node for node in (parse_json if form == "json" else parse_yaml)(text, file) if node.value]


def _entries(text: str, file: str, form: str, kind: Kind | None) -> Iterator[tuple[str, Node]]:
    if not text.strip():
        raise Place(file).error("The file is empty.")
    if form == "csv":
        kind, rows = parse_sheet(text, file, kind)
        yield from ((kind, row) for row in rows)
        return
    for document in _documents(text, file, form):
        for section, node in _sections(document, file, kind):
            yield from ((section, entry) for entry in _listed(node, Place(file, node.line, section)))


def _sections(document: Node, file: str, kind: Kind | None) -> Iterator[tuple[str, Node]]:
    if isinstance(document.value, list) and kind:
        yield kind, document
        return
    if not isinstance(document.value, dict):
        raise Place(file, document.line).error("Expected the keys hosts, groups or claims at the top.")
    for key, node in document.value.items():
        if plain_key(key) in _SECTIONS:
            yield plain_key(key), node
        # As in Compose files, x- keys are a place to keep anchors.
        elif not key.startswith(("x-", "$schema")):
            advice = did_you_mean(key, _SECTIONS) or f" The keys here are {', '.join(_SECTIONS)}."
            raise Place(file, node.line).error(f"Unknown key {key[:80]!r}.{advice}")


def _listed(section: Node, place: Place) -> list[Node]:
    if isinstance(section.value, str | dict):
        raise place.error("Expected a list, with a name in each entry.")
    return section.value or []
