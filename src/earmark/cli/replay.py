"""`earmark replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from earmark.cli.common import AsJson, print_json
from earmark.cli.flags import Encoding, argument
from earmark.cli.printing import print_table, progress_bar
from earmark.core.wire.claims import Ranking
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.tools.replay import Protocol, ReplayResult, Trace

app = typer.Typer()


@app.command(epilog="Example: earmark replay nodes.csv pods.csv --inflate 1.3 --plot packing.png")
def replay(
    hosts: Annotated[Path, argument("HOSTS.csv", "The fleet, empty.")],
    requests: Annotated[Path, argument("REQUESTS.csv", "The requests, in order of arrival.")],
    racks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The rack of each host, for a trace with NUMA nodes.")
    ] = None,
    policy: Annotated[Ranking, typer.Option(help="How hosts are ranked.")] = "pack",
    inflate: Annotated[
        float | None,
        typer.Option(metavar="TIMES", help="Shuffle, and scale the demand to this many times the capacity."),
    ] = None,
    churn: Annotated[
        float,
        typer.Option(metavar="ROUNDS", help="Then replace the requests at random, this many times over."),
    ] = 0,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of --inflate and --churn.")] = 42,
    departures: Annotated[
        bool, typer.Option("--departures", help="Have requests arrive and leave at the trace's times.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="PLACEMENTS.csv", help="Write a row for each granted request.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Run every policy, and draw allocation against demand: PNG, SVG or PDF."
        ),
    ] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Run a trace through a scratch ledger, and report how well a policy packs it."""
    from earmark.tools.replay import Protocol, read_trace
    from earmark.tools.replay import plot as plots

    protocol = Protocol(inflate, churn, departures, seed)
    _check_outputs([hosts, requests, racks], [out, plot])
    if plot is not None:
        plots.check_plot(plot)
    trace = read_trace(hosts, requests, racks, timed=departures, encoding=encoding)
    outcomes = {name: _run(trace, name, protocol) for name in (get_args(Ranking) if plot else [policy])}
    if out is not None:
        _write(out, outcomes[policy].as_csv().encode())
    if plot is not None:
        _write(plot, plots.plot(list(outcomes.values()), plot))
    if as_json:
        print_json(outcomes[policy].summary())
    else:
        _report(list(outcomes.values()))


def _run(trace: "Trace", policy: Ranking, protocol: "Protocol") -> "ReplayResult":
    from earmark.tools.replay import replay

    with progress_bar() as progress:
        task = progress.add_task(f"Replaying with {policy}", total=None)
        return replay(
            trace, policy, protocol, lambda done, total: progress.update(task, completed=done, total=total)
        )


def _check_outputs(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    taken = [path.resolve() for path in inputs if path is not None]
    for path in filter(None, outputs):
        if path.is_dir() or not path.parent.is_dir():
            raise InvalidInput(f"Cannot write {path}: it must be a file, in a directory that exists.")
        if path.resolve() in taken:
            raise InvalidInput(f"Cannot write {path}: this replay uses that file for something else.")
        taken.append(path.resolve())


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None


def _report(outcomes: list["ReplayResult"]) -> None:
    rows = []
    for outcome in outcomes:
        summary = outcome.summary()
        shares = (
            (summary.gpu_allocated_percent, summary.mean_gpu_allocated_percent),
            (summary.cpu_allocated_percent, summary.mean_cpu_allocated_percent),
            (summary.memory_allocated_percent, summary.mean_memory_allocated_percent),
        )
        allocated = [
            f"{last:.2f}%" + ("" if mean is None else f" (mean {mean:.2f}%)") if capacity else None
            for (last, mean), capacity in zip(shares, outcome.scale.capacity, strict=True)
        ]
        counts = (summary.requests, summary.granted, summary.refused, summary.undecided or None)
        rows.append([summary.policy, *counts, *allocated, f"{summary.seconds:.1f}"])
    print_table(
        ["policy", "requests", "granted", "refused", "undecided", "gpu", "cpu", "memory", "seconds"], rows
    )
