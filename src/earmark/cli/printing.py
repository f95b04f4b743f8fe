"""Tables, sizes, refusals and progress, for people. Rows are never wrapped or cut, so they can be piped."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style

from earmark.cli.common import err, out
from earmark.errors import Reason

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

NOTHING = "-"
_UNITS = "MGTP"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_COLOURS = {
    "active": "green",
    "up": "green",
    "held": "cyan",
    "starting": "yellow",
    "cordoned": "yellow",
    "reconciling": "yellow",
    "down": "red",
    "silent": "red",
}


def styled(text: str, style: str, console: Console = out) -> str:
    """Names made through the Placement API may hold anything, and none of it may drive the terminal."""
    text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    return Style.parse(style).render(text) if style and console.is_terminal and not console.no_color else text


def say(text: str, style: str = "", console: Console = out) -> None:
    console.file.write(styled(text, style, console) + "\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> None:
    """A column that is empty in every row is left out."""
    cells = [["" if cell is None else styled(str(cell), "") for cell in row] for row in rows]
    if not cells:
        if empty:
            say(empty, "dim", err)
        return
    shown = [at for at in range(len(headings)) if any(row[at] for row in cells)]
    widths = {at: max(cell_len(row[at]) for row in (headings, *cells)) for at in shown}
    for number, row in enumerate(([heading.upper() for heading in headings], *cells)):
        line = ""
        for at in shown:
            text = row[at] or NOTHING
            style = "bold" if number == 0 else _COLOURS.get(text, "") if headings[at] == "state" else ""
            line += styled(text, style) + " " * (widths[at] - cell_len(text) + 2)
        sys.stdout.write(line.rstrip() + "\n")


def print_fields(fields: Mapping[str, object]) -> None:
    shown = {name: str(value) for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, shown))
    for name, text in shown.items():
        colour = _COLOURS.get(text, "") if name == "State" else ""
        sys.stdout.write(f"{styled(name.ljust(width), 'bold')}  {styled(text, colour)}\n")


def print_refusal(detail: str, reasons: Sequence[Reason], hint: str | None, console: Console = err) -> None:
    # The detail quotes the main reasons, for callers that show nothing else.
    for reason in reasons:
        detail = detail.replace(f" {reason.detail}", "")
    say(detail, "bold red", console)
    for reason in sorted(reasons, key=lambda reason: -reason.count):
        say(f"  - {reason.detail}", "", console)
    if hint:
        say(f"  Hint: {hint}", "yellow", console)


def note_dry_run(dry_run: bool) -> None:
    if dry_run:
        say("This was a dry run. Nothing has changed.", "dim", err)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount_text(resource: str, amount: int) -> str:
    """32768 of MEMORY_MB is 32G. A size that does not divide evenly is rounded to one decimal."""
    if not resource.endswith(("_MB", "_GB")) or not amount:
        return str(amount)
    value = float(amount)
    unit = _UNITS.index(resource[-2])
    while value >= 1024 and unit < len(_UNITS) - 1:
        value /= 1024
        unit += 1
    return f"{round(value, 1):g}{_UNITS[unit]}"


def amounts_text(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{resource} {amount_text(resource, amount)}" for resource, amount in amounts.items())


def counts_text(names: Iterable[str]) -> str:
    return ",".join(name if count == 1 else f"{count}x{name}" for name, count in Counter(names).items())


def pairs_text(pairs: Mapping[str, object]) -> str:
    return ",".join(f"{key}={value}" for key, value in pairs.items())


def time_text(seconds: float | None) -> str:
    return "" if seconds is None else time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """On standard error, only if that is a terminal, and gone when it ends."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=err,
        transient=True,
        disable=not err.is_terminal,
        redirect_stdout=False,
    ) as progress:
        yield progress


def fetched(items: Iterable[T], noun: str) -> list[T]:
    """All of a listing, with a count of it on the way."""
    if not err.is_terminal:
        return list(items)
    found: list[T] = []
    with progress_bar() as progress:
        task = progress.add_task(f"Listing {noun}s", total=None)
        for item in items:
            found.append(item)
            if len(found) % 1000 == 0:
                progress.update(task, description=f"Listed {plural(len(found), noun)}")
    return found
