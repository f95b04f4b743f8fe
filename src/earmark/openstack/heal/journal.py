"""The record of what a run changed: one JSON object a line, on disk before the change is sent."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec

from earmark.errors import InvalidInput
from earmark.openstack.reconcile.findings import Repair

_OPENING = b'{"record":"'


class Intent(msgspec.Struct, tag="intent", tag_field="record"):
    """A change that is about to be sent. `servers` are those that it is about."""

    at: str
    servers: list[str]
    repair: Repair


class Result(msgspec.Struct, tag="result", tag_field="record"):
    """Whether the intent on the line before was carried out. If this line is lacking, nobody knows."""

    made: bool


class Journal:
    """The file is made at the first change, so an idle run leaves none. It is only ever added to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.used = False

    def intend(self, servers: list[str], repair: Repair) -> None:
        self._append(Intent(datetime.now(UTC).isoformat(timespec="seconds"), servers, repair))

    def conclude(self, *, made: bool) -> None:
        self._append(Result(made))

    def _append(self, record: Intent | Result) -> None:
        try:
            with os.fdopen(os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b") as file:
                lead = b"" if self.used else self._lead(file)
                file.write(lead + msgspec.json.encode(record) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            if not self.used:
                _sync(self.path.parent)
        except OSError as error:
            detail = (
                f"The journal {self.path} cannot be written ({error.strerror}), so nothing more is changed."
            )
            raise InvalidInput(detail) from None
        self.used = True

    def _lead(self, file: BinaryIO) -> bytes:
        """What must come before a new line, in a file that an earlier run may have left cut short."""
        file.seek(0)
        if not (start := file.read(len(_OPENING))):
            return b""
        if not _OPENING.startswith(start):
            raise InvalidInput(f"{self.path} exists and is not a journal, so nothing is changed.")
        file.seek(-1, os.SEEK_END)
        return b"" if file.read(1) == b"\n" else b"\n"


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def default_path() -> Path:
    return Path(f"earmark-journal-{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.getpid()}.jsonl")


def changes_in(path: Path) -> list[Intent]:
    """Those that were made, or may have been, the oldest first."""
    try:
        text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise InvalidInput(f"The journal {path} cannot be read: {error.strerror}.") from None
    changes: list[Intent] = []
    previous: Intent | Result | None = None
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = msgspec.json.decode(line, type=Intent | Result)
        except msgspec.DecodeError as error:
            # A crash can cut a line short. An intent that was cut was never sent.
            if "truncated" not in str(error) or not _OPENING.startswith(line[: len(_OPENING)]):
                raise InvalidInput(f"{path}, line {number}: this is not a journal record: {error}.") from None
            record = None
        if isinstance(record, Intent):
            changes.append(record)
        elif record is not None and not record.made and isinstance(previous, Intent):
            changes.pop()
        previous = record
    return changes
