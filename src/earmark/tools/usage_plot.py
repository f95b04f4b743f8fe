"""Use over time, with a band for each of the largest users."""

import io
from datetime import UTC, datetime

import numpy as np

from earmark.core.wire.usage import UsagePage

# Told apart by those who confuse red and green. The last is for all the rest.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_LABEL_LENGTH = 32
_HOUR = 3600


def plot_usage(found: UsagePage, key: str, form: str) -> bytes:
    """`found` must have steps. The height of a band is the mean amount that was held in each."""
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure

    assert found.step is not None
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplots()
    bands = _bands(found, key)
    if bands:
        edges = np.append(found.start + found.step * np.arange(len(bands[0][1])), found.end)
        times = [datetime.fromtimestamp(edge, UTC) for edge in edges]
        means = [hours * _HOUR / np.diff(edges) for _, hours in bands]
        heights = [np.append(mean, mean[-1]) for mean in means]
        drawn = axes.stackplot(times, heights, colors=_COLOURS, step="post")  # type: ignore[arg-type]
        legend = figure.legend(drawn[::-1], [name for name, _ in bands][::-1], loc="outside right upper")
        for text in legend.get_texts():
            text.set_parse_math(False)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        axes.margins(x=0)
    axes.set_title(f"{key} in use, by {found.by}", parse_math=False)
    axes.set_xlabel("Time, in UTC")
    axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format=form, dpi=110)
    return picture.getvalue()


def _bands(found: UsagePage, key: str) -> list[tuple[str, np.ndarray]]:
    rows = sorted((row for row in found.usage if key in row.steps), key=lambda row: -row.hours[key])
    named = rows if len(rows) <= len(_COLOURS) else rows[: len(_COLOURS) - 1]
    bands = [((row.name or f"(no {found.by})")[:_LABEL_LENGTH], np.array(row.steps[key])) for row in named]
    if rest := rows[len(named) :]:
        bands.append((f"({len(rest)} others)", np.sum([row.steps[key] for row in rest], axis=0)))
    return bands
