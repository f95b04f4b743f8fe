"""`earmark usage`."""

import csv
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, Where, connected, err, print_json
from earmark.cli.flags import option, switch
from earmark.cli.printing import print_table, say, time_text
from earmark.core.wire.usage import UsageBy, UsagePage, UsageRow
from earmark.errors import InvalidInput
from earmark.files import amounts

app = typer.Typer()

_WAIT_SECONDS = 600.0
_DAY = 24 * 3600
_PLOTTED_DAYS = 30
_PLOTTED_STEPS = 120
_STEPS = (1, 10, 60, 600, 3600, 6 * 3600, _DAY, 7 * _DAY, 30 * _DAY)
_FIRST_KEYS = ("GPU", "VCPU", "MEMORY_MB")
_MB_IN_GB = 1024
_AGO = re.compile(r"[\d.]+ ?[a-z]+")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@app.command(epilog="Example: earmark usage --by user --from 2026-03-01 --to 2026-04-01 --csv")
@connected
def usage(
    where: Where,
    by: Annotated[UsageBy, typer.Option(help="What each row is.")] = "project",
    start: Annotated[
        str | None, option("--from", "TIME", "A date in UTC, RFC 3339, or how long ago: 30d.")
    ] = None,
    end: Annotated[str | None, option("--to", "TIME", "The same. The default is now.")] = None,
    project: Annotated[
        str | None, option("--project", "NAME", "Only it and those below it.", None, completing.projects)
    ] = None,
    user: Annotated[str | None, option("--user", "NAME", "Only this user's claims.")] = None,
    plot: Annotated[
        Path | None, option("--plot", "FILE", "Also draw the use over time, as .png, .svg or .pdf.")
    ] = None,
    key: Annotated[
        str | None, option("--key", "KEY", "What to draw. The default is GPU, or else VCPU.")
    ] = None,
    as_csv: Annotated[bool, switch("--csv", "Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show who used what: GPU-hours, vCPU-hours and memory."""
    if as_csv and as_json:
        raise InvalidInput("Give --csv or --json, and not both.")
    if plot is not None:
        from earmark.tools.replay.plot import check_plot

        check_plot(plot)
        start = start or (None if end else f"{_PLOTTED_DAYS}d")
    with where.open(timeout=_WAIT_SECONDS) as client:
        found = client.usage(
            by, start=_moment("--from", start), end=_moment("--to", end), project=project, user=user
        )
        if plot is not None:
            step = next((s for s in _STEPS if found.end - found.start <= s * _PLOTTED_STEPS), _STEPS[-1])
            _draw(
                client.usage(by, start=found.start, end=found.end, project=project, user=user, step=step),
                key,
                plot,
            )
    if as_json:
        print_json(found)
    elif as_csv:
        _print_csv(found)
    else:
        _print_hours(found)


def _moment(flag: str, text: str | None) -> str | float | None:
    if text is not None and _AGO.fullmatch(text):
        return time.time() - flags.read(flag, text, amounts.seconds)
    return text


def _draw(found: UsagePage, key: str | None, path: Path) -> None:
    from earmark.files.quotas import quota_key
    from earmark.tools.usage_plot import plot_usage

    keys = _keys(found.usage)
    key = quota_key(key) if key else next(iter(keys), _FIRST_KEYS[0])
    if keys and key not in keys:
        raise InvalidInput(f"--key: Nothing of {key!r} was used. There is {', '.join(keys)}.")
    try:
        path.write_bytes(plot_usage(found, key, path.suffix[1:].lower()))
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}") from None


def _keys(rows: Sequence[UsageRow]) -> list[str]:
    keys = {key for row in rows for key in row.hours}
    return [key for key in _FIRST_KEYS if key in keys] + sorted(keys - set(_FIRST_KEYS))


def _names(found: UsagePage, row: UsageRow) -> list[str]:
    names = (row.name, row.project, row.user) if found.by == "claim" else (row.name,)
    return [name or "" for name in names]


def _name_headings(found: UsagePage) -> list[str]:
    return ["claim", "project", "user"] if found.by == "claim" else [found.by]


def _print_csv(found: UsagePage) -> None:
    """Memory is in MiB-hours here, as in the API."""
    keys = _keys(found.usage)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*_name_headings(found), *(_as_text(f"{key}_hours") for key in keys)])
    for row in found.usage:
        hours = (f"{row.hours.get(key, 0):.6f}" for key in keys)
        writer.writerow([*map(_as_text, _names(found, row)), *hours])


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name such as =1+1 as a formula. A bare carriage return would end its row."""
    return ("'" + cell if cell.startswith(_FORMULA_STARTS) else cell).replace("\r", " ")


def _print_hours(found: UsagePage) -> None:
    keys = _keys(found.usage)
    if found.by == "model":
        rows = [[row.name, _hours("", row.hours.get(row.name or "", 0))] for row in found.usage]
        print_table(("model", "card-hours"), rows, empty="No card was used in this period.")
    else:
        rows = [
            [*_names(found, row), *(_hours(key, row.hours.get(key)) for key in keys)] for row in found.usage
        ]
        for row in rows:
            row[0] = row[0] or ("(earlier claims)" if found.by == "claim" else f"(no {found.by})")
        if len(rows) > 1:
            totals = (_hours(key, sum(row.hours.get(key, 0) for row in found.usage)) for key in keys)
            rows.append(["(total)", *[""] * (len(_name_headings(found)) - 1), *totals])
        headings = [f"{'memory GiB' if key == 'MEMORY_MB' else key}-hours" for key in keys]
        print_table([*_name_headings(found), *headings], rows, empty="Nothing was used in this period.")
    say(f"From {time_text(found.start)} to {time_text(found.end)}.", "dim", err)


def _hours(key: str, hours: float | None) -> str:
    return "" if hours is None else f"{hours / (_MB_IN_GB if key == 'MEMORY_MB' else 1):,.2f}"
