"""CSV as spreadsheets save it: any usual delimiter, a title above the header, blank rows, any letter case."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from earmark.errors import InvalidInput, did_you_mean
from earmark.files import amounts
from earmark.files.text import Faults, Place, name_of, read_text

T = TypeVar("T")

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_INVISIBLE = " \t\n\u00a0\u200b\u200e\u200f\u202f\u2060\u3000"
_FORMULA_TEXT = re.compile(r'="(.*)"', re.DOTALL)
_TOTALS = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    """`cells` has every column, under its `column_name`. `decimal` is the decimal mark, if that is known."""

    file: str
    line: int
    cells: dict[str, str]
    decimal: str | None

    def __getitem__(self, column: str) -> str:
        """A cell's text, which is empty if the table has no such column."""
        return self.cells.get(column, "")

    def place(self, column: str = "") -> Place:
        return Place(self.file, self.line, column and f"column {column}")

    def error(self, column: str, detail: str) -> InvalidInput:
        return self.place(column).error(detail)

    def read(self, column: str, reader: Callable[..., T], default: T | None = None) -> T:
        """A cell through a reader of `amounts`. An empty cell is an error, unless there is a default."""
        if not self[column] and default is not None:
            return default
        try:
            return reader(self[column], decimal=self.decimal)
        except ValueError as error:
            raise self.error(column, str(error)) from None

    def whole_number(self, column: str, default: int | None = None) -> int:
        return self.read(column, amounts.whole_number, default)

    def number(self, column: str, default: float | None = None) -> float:
        return self.read(column, amounts.number, default)

    def truth(self, column: str) -> bool:
        return self.read(column, lambda text, decimal: amounts.truth(text))


@dataclass(frozen=True, slots=True)
class Table:
    """`headings` gives each column's name as it was written."""

    header: Place
    headings: dict[str, str]
    rows: list[Row]

    def require(self, *columns: str) -> None:
        for column in (column for column in columns if column not in self.headings):
            advice = did_you_mean(column, self.headings).replace("Did you mean", "Is it")
            raise self.header.error(f"The column {column!r} is missing.{advice}")


def column_name(heading: str) -> str:
    """`Memory (MB)`, `memoryMB` and `MEMORY-MB` are all memory_mb."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", heading))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def speller(known: Collection[str]) -> Callable[[str], str]:
    """As `column_name`, but `GPUCount` and `gpucount` too are gpu_count if that is among the `known`."""
    spellings = {name.replace("_", ""): name for name in known}

    def spelt(heading: str) -> str:
        name = column_name(heading)
        return spellings.get(name.replace("_", ""), name)

    return spelt


@dataclass(frozen=True, slots=True)
class Header:
    """The row of headings in `text`, as they were written."""

    place: Place
    headings: list[str]
    text: str
    delimiter: str

    def rows(self, names: list[str], faults: Faults) -> list[Row]:
        """`names` has a name for each heading. A row that is at fault is left out."""
        file = self.place.file
        decimal = "." if self.delimiter == "," else None
        rows = []
        for line, cells in _records(self.text, self.delimiter, file):
            if line > self.place.line and cells != self.headings and not _is_comment(cells):
                with faults.noting():
                    rows.append(Row(file, line, _by_column(names, cells, Place(file, line)), decimal))
        if len(rows) > 1 and _TOTALS.fullmatch(next(filter(None, rows[-1].cells.values()), "")):
            faults.add(rows.pop().error("", "This looks like a row of totals. Remove it."))
        return rows


def read_table(path: Path, known: Collection[str], encoding: str | None = None) -> Table:
    return parse_table(read_text(path, encoding), name_of(path), known)


def parse_table(text: str, file: str, known: Collection[str]) -> Table:
    """Columns other than the `known` are kept too."""
    header = header_of(text, file, known)
    names = list(map(speller(known), header.headings))
    faults = Faults()
    headings: dict[str, str] = {}
    for name, heading in zip(names, header.headings, strict=True):
        if name in headings:
            faults.add(header.place.error(f"The column {heading!r} is given twice."))
        if name:
            headings[name] = heading
    rows = header.rows(names, faults)
    faults.raise_any()
    return Table(header.place, headings, rows)


def header_of(text: str, file: str, known: Collection[str]) -> Header:
    """The header is the first row with the most of the `known` column names."""
    spelt = speller(known)
    best = 0
    for delimiter in _DELIMITERS:
        above: list[tuple[int, int]] = []
        for line, cells in islice(_records(text[:65536], delimiter, file, strict=False), _ROWS_ABOVE_HEADER):
            score = len(set(map(spelt, cells)).intersection(known))
            if score > best:
                best = score
                found = (delimiter, Place(file, line), above[:-1])
            if not _is_comment(cells):
                above.append((line, score))
    if not best:
        some = ", ".join(islice(known, 6))
        raise Place(file).error(f"No header row was found. Expected one with columns such as {some}.")
    delimiter, place, above = found
    # A title is passed over. An earlier table, which has fewer of the known columns, must not be.
    for line, score in above:
        if score > 1:
            raise place.error(f"A table has begun on line {line} already. Give each a file of its own.")
    headings = next(cells for at, cells in _records(text, delimiter, file) if at >= place.line)
    return Header(place, headings, text, delimiter)


def _records(text: str, delimiter: str, file: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    # An unclosed quote would swallow the rest of the file. This last line shows whether one has.
    ending = "\n\x1a" if strict else ""
    reader = csv.reader(io.StringIO(text + ending), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if strict and record and record[-1].endswith(ending):
                raise Place(file, line).error("A quote that opens here is never closed.")
            cells = [_cleaned(cell) for cell in record]
            if any(cells) and cells != ["\x1a"]:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Place(file, line).error(f"This row cannot be read: {error}. Is a quote left open?") from None


def _cleaned(cell: str) -> str:
    cell = cell.strip(_INVISIBLE)
    # ="007" is how an export stops a spreadsheet from turning text into a number.
    formula = _FORMULA_TEXT.fullmatch(cell) if cell.startswith("=") else None
    return formula[1] if formula else cell


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:]))


def _by_column(names: list[str], cells: list[str], place: Place) -> dict[str, str]:
    row = dict.fromkeys(filter(None, names), "")
    for at, cell in enumerate(cells):
        if at < len(names) and names[at]:
            row[names[at]] = cell
        # A first column with no heading is a data frame's index.
        elif cell and not (at == 0 and cell.isdigit()):
            raise place.error(
                f"{cell[:60]!r} is under no heading. A cell that holds the delimiter needs quotes."
            )
    return row
