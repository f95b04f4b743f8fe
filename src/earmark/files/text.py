"""From a file's bytes to its text, and errors that say where in it."""

import codecs
import re
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from earmark import limits
from earmark.errors import InvalidInput, TooLarge

STANDARD_INPUT = "-"
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Place(NamedTuple):
    """A file, a line counted from 1, and a field or a column."""

    file: str
    line: int = 0
    field: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.file, f"line {self.line}" if self.line else "", self.field)))

    def error(self, detail: str) -> InvalidInput:
        return InvalidInput(f"{self}: {detail}", field=self.field or None)


def name_of(path: Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def read_text(path: Path, errors: Literal["strict", "replace"] = "strict") -> str:
    """The text in any usual encoding, with \\n for every line end. The path `-` is standard input.

    `errors` is for the bytes of a file that is neither Unicode nor Windows-1252.
    """
    place = Place(name_of(path))
    try:
        if str(path) == STANDARD_INPUT:
            data = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise place.error(f"Cannot be read: {error.strerror}.") from None
    if len(data) > limits.FILE_BYTES:
        raise TooLarge(f"{place}: The file is over the limit of {limits.FILE_BYTES} bytes.")
    if data.startswith(_WORKBOOKS):
        raise place.error("This is a workbook or an archive. Save the sheet as CSV.")
    try:
        text = _decoded(data, errors)
    except UnicodeDecodeError as error:
        raise place.error(f"This is not text in {error.encoding}. Save it as UTF-8.") from None
    if "\0" in text:
        raise place.error("This is not a text file.")
    # Files that were joined have marks in the middle, and some DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Text that was copied from a page or a chat may still have its fences.
    return _FENCE.sub("", text) if "```" in text else text


def _decoded(data: bytes, errors: str) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if len(data) > 1 and data[:2].count(0) == 1:
        return data.decode("utf-16-le" if data[0] else "utf-16-be")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        # What Excel's plain "CSV" is in Western locales.
        return data.decode("cp1252", errors)
