"""What each column of a table of hosts or of claims stands for."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import Literal

from earmark.files import amounts
from earmark.files.tables import Header, column_name, speller
from earmark.files.text import Faults

Kind = Literal["hosts", "claims"]

_SIZES = {"memory": "MEMORY_MB", "mem": "MEMORY_MB", "ram": "MEMORY_MB", "disk": "DISK_GB"}
_UNITS = ("kb", "kib", "mb", "mib", "gb", "gib", "tb", "tib")
_SIZE_COLUMNS = _SIZES | {f"{word}_{unit}": resource for word, resource in _SIZES.items() for unit in _UNITS}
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
        "kept_for": "dedicated_to",
        "reason": "",
    },
    "claims": {
        "name": "vm claim instance",
        "gpu": "gpus gpu_profile profile vgpu device devices",
        "gpu_memory": "",
        "gpu_series": "",
        "linked": "nvlink",
        "near_nic": "",
        "nic_profile": "",
        "pinned": "",
        "huge_pages": "hugepages",
        "groups": "group",
        "partitions": "partition",
        "host": "",
        "ttl": "",
        "policy": "",
        "project": "",
        "user": "",
        "tags": "tag",
    },
}
_FIELDS = {
    kind: {word: field for field, words in (_SHARED | own).items() for word in (field, *words.split())}
    for kind, own in _OWN.items()
}
KNOWN = dict.fromkeys(["name", "vcpu", "memory", *_FIELDS["hosts"], *_FIELDS["claims"], *_SIZE_COLUMNS])
_spelt = speller(KNOWN)
_FILE_NAMES: dict[Kind, str] = {"hosts": "host|node|hypervisor", "claims": "claim|vm|instance|request"}
_PREFIXED = re.compile(r"(label|resource)\s*[:.]\s*(.+)", re.IGNORECASE)
IGNORED = "notes"


@dataclass
class ColumnChoices:
    """What the user said of the columns. `meanings` gives a heading the name of the column to read it as."""

    meanings: dict[str, str] = field(default_factory=dict)
    ignore_unknown: bool = False
    _seen: set[str] = field(default_factory=set)

    def meaning_of(self, heading: str) -> str:
        self._seen.add(heading.casefold())
        given = (meaning for key, meaning in self.meanings.items() if key.casefold() == heading.casefold())
        return next(given, heading)

    @property
    def unused(self) -> list[str]:
        return [heading for heading in self.meanings if heading.casefold() not in self._seen]


@dataclass
class Columns:
    """`names` has a name for each column, by position, and `of_field` the name of each field's column.

    The fields of resources and labels are resource:CLASS and label:KEY. A column of sizes is in `units`,
    with the unit that its heading gives to plain numbers, if any.
    """

    kind: Kind
    names: list[str] = field(default_factory=list)
    of_field: dict[str, str] = field(default_factory=dict)
    units: dict[str, str | None] = field(default_factory=dict)


def columns_of(header: Header, kind: Kind | None, choices: ColumnChoices, faults: Faults) -> Columns:
    """A column that is at fault is left unread, so that the rows can still be checked."""
    meanings = [choices.meaning_of(heading) for heading in header.headings]
    columns = Columns(kind or _kind_of(header, meanings))
    unknown = []
    first_heading: dict[str, str] = {}
    for at, (heading, meaning) in enumerate(zip(header.headings, meanings, strict=True)):
        name = _spelt(heading)
        if heading and (not name or name in columns.names):
            name = f"{name} {at + 1}".strip()
        columns.names.append(name)
        meant = _field(meaning, columns.kind) if heading else IGNORED
        if meant is None and meaning != heading:
            detail = f"--column: A table of {columns.kind} has no column {meaning[:80]!r}."
            faults.add(header.place.error(detail + _correction(meaning, columns.kind)))
        elif meant is None:
            unknown.append(heading)
        elif meant in first_heading:
            detail = f"The columns {first_heading[meant]!r} and {heading!r} mean the same."
            faults.add(header.place.error(f"{detail} Remove one, or leave it out with --ignore-column."))
        elif meant != IGNORED:
            first_heading[meant] = heading
            columns.of_field[meant] = name
            if _spelt(meaning) in _SIZE_COLUMNS:
                columns.units[name] = _unit_in(_spelt(meaning)) or _unit_in(heading)
    if unknown and not choices.ignore_unknown:
        faults.add(header.place.error(_about_unknown(unknown, columns.kind)))
    if "name" not in columns.of_field:
        raise header.place.error("The column 'name' is missing. Say which it is with --column HEADING=name.")
    return columns


def _unit_in(heading: str) -> str | None:
    words = re.findall(r"[a-z]+", heading.casefold()) + column_name(heading).split("_")
    return next((word for word in words if word in _UNITS), None)


def _kind_of(header: Header, meanings: list[str]) -> Kind:
    """By the columns that only one kind has, or else by the file's name."""
    known = set(map(_spelt, meanings)) & (_FIELDS["hosts"].keys() | _FIELDS["claims"].keys())
    if "host" in known:
        return "claims" if any(_FIELDS["claims"].get(column) == "name" for column in known) else "hosts"
    stem = PurePath(header.place.file).stem.casefold()
    by_columns = [kind for kind, fields in _FIELDS.items() if known <= fields.keys()]
    by_name = [kind for kind, words in _FILE_NAMES.items() if re.search(words, stem)]
    for kinds in (by_columns, by_name):
        if len(kinds) == 1:
            return kinds[0]
    raise header.place.error(
        "The columns do not say whether these are hosts or claims. Add --kind hosts or --kind claims, "
        "or put one of those words in the file's name."
    )


def _field(heading: str, kind: Kind) -> str | None:
    if prefixed := _PREFIXED.fullmatch(heading):
        is_label = prefixed[1].lower() == "label"
        return f"label:{prefixed[2]}" if is_label else f"resource:{amounts.resource_class(prefixed[2])}"
    column = _spelt(heading)
    if column in _SIZE_COLUMNS:
        return f"resource:{_SIZE_COLUMNS[column]}"
    meant = _FIELDS[kind].get(column)
    if meant == "vcpu" or column.startswith("custom_"):
        return f"resource:{(meant or column).upper()}"
    return f"label:{meant}" if meant in ("rack", "zone") else meant


def _about_unknown(headings: list[str], kind: Kind) -> str:
    corrections = {heading: _correction(heading, kind) for heading in headings}
    sentences = [f"A table of {kind} has no column {h[:80]!r}.{c}" for h, c in corrections.items() if c]
    if others := [repr(heading[:80]) for heading, correction in corrections.items() if not correction]:
        sentences.append(f"A table of {kind} has no column {', '.join(others)}.")
    # A claim's labels choose its host, so a column of notes that became a label would refuse every claim.
    example = "label:KEY" if kind == "hosts" else "memory"
    sentences.append(
        f"Say what a column holds, as in --column HEADING={example}, "
        "and leave others out with --ignore-column HEADING or --ignore-unknown-columns."
    )
    return " ".join(sentences)


def _correction(heading: str, kind: Kind) -> str:
    """Only for a slip of the keys. `Disks`, `vRAM` and `Active Memory` are near a size, and are not it."""
    words = column_name(heading)[:80].split("_")
    for known in (*_FIELDS[kind], *_SIZE_COLUMNS):
        known_words = known.split("_")
        differing = [pair for pair in zip(words, known_words, strict=False) if pair[0] != pair[1]]
        if len(words) == len(known_words) and len(differing) == 1 and _is_slip(*differing[0]):
            return f" Did you mean {known!r}?"
    return ""


def _is_slip(word: str, known: str) -> bool:
    if len(known) < 4 or known in word or word in known:
        return False
    return sorted(word) == sorted(known) or SequenceMatcher(None, word, known).ratio() > 0.8
