"""Several files, read as one change to a fleet."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from earmark.core.wire.apply import ApplySpec, NamedGroupSpec, NamedHostSpec, NamedModelSpec
from earmark.core.wire.claims import NamedClaimSpec
from earmark.core.wire.projects import NamedProjectSpec
from earmark.errors import InvalidInput, unknown_key
from earmark.files.columns import ColumnChoices, Kind
from earmark.files.nodes import Node, parse_json, parse_yaml
from earmark.files.shaping import Entry, Shaper, plain_key
from earmark.files.sheets import parse_sheet
from earmark.files.text import Faults, Place, name_of, read_text

T = TypeVar("T")

_SECTIONS = {
    "models": NamedModelSpec,
    "hosts": NamedHostSpec,
    "groups": NamedGroupSpec,
    "projects": NamedProjectSpec,
    "claims": NamedClaimSpec,
}
_FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_ENTRY_FIELD = re.compile(r"(?P<section>\w+)\[(?P<at>\d+)\]\.?(?P<field>.*)", re.DOTALL)


class _Found(NamedTuple):
    """An entry as it was written. JSON has no lines to point at, so there `source` says which entry it is."""

    section: str
    node: Node
    source: str


class Description:
    """What has been read so far, and where each entry came from."""

    def __init__(self, encoding: str | None = None, columns: ColumnChoices | None = None) -> None:
        self._encoding = encoding
        self._columns = columns or ColumnChoices()
        self._faults = Faults()
        self._entries: dict[str, dict[str, Entry[Any]]] = {section: {} for section in _SECTIONS}

    def read(self, path: Path, kind: Kind | None = None) -> Iterator[tuple[int, int]]:
        """Take in a file. It yields how many of its entries are done, and how many there are."""
        found: list[_Found] = []
        with self._faults.noting():
            found.extend(self._found_in(path, kind))
        shaper = Shaper()
        for done, (section, node, source) in enumerate(found, 1):
            with self._faults.noting():
                self._add(section, shaper.entry(node, _SECTIONS[section], source))
            yield done, len(found)

    @property
    def spec(self) -> ApplySpec:
        """Raises if any file was at fault, with every fault that was found."""
        self._faults.raise_any()
        if unused := self._columns.unused:
            raise InvalidInput(f"No table has a column {', '.join(map(repr, unused))}.")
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

    def _add(self, section: str, entry: Entry[Any]) -> None:
        first = self._entries[section].setdefault(entry.spec.name, entry)
        if first is not entry:
            detail = f"The name {entry.spec.name!r} is given twice. The first is at {first.place()}."
            raise entry.place("name").error(detail)

    def _found_in(self, path: Path, kind: Kind | None) -> Iterator[_Found]:
        file = name_of(path)
        text = read_text(path, self._encoding)
        if not text.strip():
            raise Place(file).error("The file is empty.")
        form = _format_of(path, text)
        if form == "csv":
            rows = parse_sheet(text, file, kind, self._columns, self._faults)
            yield from (_Found(section, row, file) for section, row in rows)
            return
        counts = Counter[str]()
        for document in _documents(text, file, form):
            for section, node in _sections(document, file, kind):
                for entry in _listed(node, Place(file, node.line, section)):
                    yield _Found(
                        section, entry, file if entry.line else f"{file}, {section}[{counts[section]}]"
                    )
                    counts[section] += 1


def read_body(path: Path, kind: type[T]) -> T:
    """A YAML or JSON file that holds one body."""
    file = name_of(path)
    text = read_text(path)
    documents = _documents(text, file, _format_of(path, text))
    if len(documents) != 1:
        raise Place(file).error(f"Expected one document, and found {len(documents)}.")
    return Shaper().entry(documents[0], kind, file).spec


def _format_of(path: Path, text: str) -> str:
    if known := _FORMATS.get(path.suffix.lower()):
        return known
    if re.match(r'\s*(?:\{\s*"|\[\s*\{\s*")', text):
        return "json"
    return "yaml" if re.search(r"^(?:---|- |\{|\w+:(?: |$))", text, re.MULTILINE) else "csv"


def _documents(text: str, file: str, form: str) -> list[Node]:
    return [node for node in (parse_json if form == "json" else parse_yaml)(text, file) if node.value]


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
            raise Place(file, node.line).error(unknown_key(key, _SECTIONS))


def _listed(section: Node, place: Place) -> list[Node]:
    if isinstance(section.value, str | dict):
        raise place.error("Expected a list, with a name in each entry.")
    return section.value or []
