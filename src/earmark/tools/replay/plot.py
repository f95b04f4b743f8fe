"""Allocation against demand, a line for each policy."""

import importlib.util
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from earmark.errors import InvalidInput
from earmark.tools.replay.outcome import ReplayResult
from earmark.tools.replay.sizes import MEASURES

_FORMATS = (".png", ".svg", ".pdf")
# Told apart in grey too, and by those who confuse red and green.
_STYLES = (("#0072b2", "-"), ("#d55e00", ":"), ("#009e73", "--"))
_POINTS = 600


def check_plot(path: Path) -> None:
    """Fail before the replays, and not after them."""
    if path.suffix.lower() not in _FORMATS:
        raise InvalidInput(f"--plot takes a file that ends in {', '.join(_FORMATS)}, and not {path.name!r}.")
    if importlib.util.find_spec("matplotlib") is None:
        raise InvalidInput('--plot needs matplotlib. In a clone, run: pip install ".[plot]"')


def plot(outcomes: Sequence[ReplayResult], path: Path) -> bytes:
    """The picture, in the format that the path names. Its second half enlarges where the policies part."""
    from matplotlib.figure import Figure

    main = outcomes[0].scale.main
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    whole, detail = figure.subplots(1, 2)
    for at, outcome in enumerate(outcomes):
        shown = np.unique(
            np.linspace(0, len(outcome.demand) - 1, min(_POINTS, len(outcome.demand)), dtype=int)
        )
        demand = outcome.demand[shown]
        allocation = outcome.allocation[shown, main]
        colour, dashes = _STYLES[at % len(_STYLES)]
        label = f"{outcome.policy}: {allocation[-1:].sum().round(3):.2f}%"
        for axes in (whole, detail):
            axes.plot(demand, allocation, color=colour, linestyle=dashes, label=label)
    peaks = [float(outcome.allocation[:, main].max(initial=1)) for outcome in outcomes]
    whole.set(xlim=(0, None), ylim=(0, 100), title="The whole replay")
    detail.set(
        xlim=(0.9 * min(peaks), None), ylim=(0.9 * min(peaks), 1.02 * max(peaks)), title="Near the top"
    )
    for axes in (whole, detail):
        axes.set_xlabel(f"{MEASURES[main]} demand so far, % of capacity")
        axes.set_ylabel(f"{MEASURES[main]} allocated, % of capacity")
        axes.grid(alpha=0.3)
    whole.legend(loc="lower right")
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=110)
    return picture.getvalue()
