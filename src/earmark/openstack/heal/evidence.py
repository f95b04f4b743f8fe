"""Reads the files that `earmark agent evidence` writes."""

import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from earmark.core.model import Evidence
from earmark.errors import InvalidInput, TooLarge
from earmark.files.text import read_text

_CLOCK_SKEW_SECONDS = 300


def read_evidence(paths: Iterable[Path]) -> list[Evidence]:
    """A folder stands for the `*.json` files in it."""
    reports: list[Evidence] = []
    for path in paths:
        files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        if not files:
            raise InvalidInput(f"The folder {path} has no .json file.")
        reports += map(_read, files)
    return reports


def _read(path: Path) -> Evidence:
    try:
        report = msgspec.json.decode(read_text(path), type=Evidence)
    except TooLarge as error:
        raise InvalidInput(error.detail) from None
    except msgspec.DecodeError as error:
        raise InvalidInput(f"{path} is not the output of `earmark agent evidence`: {error}.") from None
    # It would pass for fresh whatever had happened to its servers since.
    if report.taken_at > time.time() + _CLOCK_SKEW_SECONDS:
        raise InvalidInput(f"{path} is dated in the future. Check the clock of {report.host}.")
    return report
