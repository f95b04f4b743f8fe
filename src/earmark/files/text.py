"""From a file's bytes to its text, and errors that say where in it."""

import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from earmark import limits
from earmark.errors import InvalidInput, TooLarge

STANDARD_INPUT = "-"
# Code pages cannot be told apart in a short file. This has only the one of Excel's plain CSV in the West.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ADVICE = "save it as UTF-8, or give `apply` or `replay` its --encoding, such as cp1251"
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_FOREIGN_WORD = re.compile(r"\b\w{0,20}[^\0-\x7f]\w{0,20}|[^\0-\x7f]")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP = b"\x1f\x8b"
_FAULTS_SHOWN = 50

_log = logging.getLogger(__name__)


class Place(NamedTuple):
    """A file, a line counted from 1, and a field or a column."""

    file: str
    line: int = 0
    field: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.file, f"line {self.line}" if self.line else "", self.field)))

    def error(self, detail: str) -> InvalidInput:
        return InvalidInput(f"{self}: {detail}", field=self.field or None)


class Faults:
    """Collects what is wrong with some files, so that one run reports it all."""

    def __init__(self) -> None:
        self._found: list[InvalidInput] = []
        self._count = 0

    def add(self, fault: InvalidInput) -> None:
        self._count += 1
        if self._count <= _FAULTS_SHOWN:
            self._found.append(fault)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """A fault ends the block, and the work after it goes on."""
        try:
            yield
        except InvalidInput as fault:
            self.add(fault)

    def raise_any(self) -> None:
        """As one error, with a line for each."""
        if not self._found:
            return
        lines = [fault.detail for fault in self._found]
        if self._count > _FAULTS_SHOWN:
            lines.append(f"There are {self._count:,} faults in all.")
        raise InvalidInput("\n".join(lines), field=self._found[0].field)


def name_of(path: Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def decode_text(
    data: bytes,
    source: str,
    encoding: str | None = None,
    errors: Literal["strict", "replace"] = "strict",
    among: Collection[str] | None = _ENCODINGS,
) -> str:
    """With no `encoding`, it is one of `among`, and any but Unicode gets a warning that names `source`.

    Pass None as `among` for a format that declares its own encoding, as XML does.
    """
    # Most commands read no file, and need not wait for this import.
    from chardet import detect

    taken = encoding or detect(data, max_bytes=len(data) + 1, include_encodings=among)["encoding"] or "utf-8"
    try:
        text = data.decode(taken, errors)
    except LookupError:
        raise InvalidInput(f"--encoding: {taken[:80]!r} is not known. Try utf-8 or cp1251.") from None
    except UnicodeError:
        raise Place(source).error(f"This is not text in the encoding {taken}: {_ADVICE}.") from None
    if not encoding and not taken.lower().startswith("utf") and (word := _FOREIGN_WORD.search(text)):
        _log.warning(
            f"{source} is not Unicode, so its encoding was taken to be {taken}. "
            f"If {word[0]!r} is not what it says, {_ADVICE}."
        )
    return text


def read_text(
    path: Path, encoding: str | None = None, errors: Literal["strict", "replace"] = "strict"
) -> str:
    """The text, with \\n for every line end. The path `-` is standard input. It may be gzipped."""
    place = Place(name_of(path))
    try:
        if str(path) == STANDARD_INPUT:
            data = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise place.error(f"Cannot be read: {error.strerror}.") from None
    if data.startswith(_GZIP) and len(data) <= limits.FILE_BYTES:
        data = _unpacked(data, place)
    if len(data) > limits.FILE_BYTES:
        raise TooLarge(f"{place}: The file is over the limit of {limits.FILE_BYTES} bytes.")
    if data.startswith(_WORKBOOKS):
        raise place.error("This is a workbook or an archive. Save the sheet as CSV.")
    # Some DOS tools end a file with Ctrl-Z, and files that were joined have byte-order marks in the middle.
    text = decode_text(data, place.file, encoding, errors).removesuffix("\x1a").replace("\ufeff", "")
    if "\0" in text:
        raise place.error("This is not a text file.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Text that was copied from a page or a chat may still have its fences.
    return _FENCE.sub("", text) if "```" in text else text


def _unpacked(data: bytes, place: Place) -> bytes:
    """At most one byte more than the limit, however much it would unpack to."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise place.error(f"This gzip file is damaged or cut short: {error}.") from None
