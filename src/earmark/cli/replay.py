"""`earmark replay`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from earmark.cli import replay_waits
from earmark.cli.common import AsJson, print_json
from earmark.cli.flags import Encoding, argument, option, switch
from earmark.cli.printing import print_table, progress_bar
from earmark.cli.queue_flags import seconds_from
from earmark.core.wire.claims import Ranking
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.tools.replay import Protocol, ReplayResult, Trace

app = typer.Typer()
_JOBS = "For a log of jobs"


@app.command(epilog="Example: earmark replay nodes.csv pods.csv --inflate 1.3 --plot packing.png")
def replay(
    files: Annotated[
        list[Path],
        argument(
            "FILE", "The empty fleet and then the requests. Or logs of jobs, with any hosts and projects."
        ),
    ],
    racks: Annotated[
        Path | None, option("--racks", "FILE", "The rack of each host, for a trace with NUMA nodes.")
    ] = None,
    policy: Annotated[Ranking, typer.Option(help="How hosts are ranked.")] = "pack",
    inflate: Annotated[
        float | None,
        option("--inflate", "TIMES", "Shuffle, and scale the demand to this many times the capacity."),
    ] = None,
    churn: Annotated[
        float,
        typer.Option(metavar="ROUNDS", help="Then replace the requests at random, this many times over."),
    ] = 0,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of --inflate and --churn.")] = 42,
    departures: Annotated[
        bool, switch("--departures", "Have requests arrive and leave at the trace's times.")
    ] = False,
    out: Annotated[
        Path | None, option("--out", "PLACEMENTS.csv", "Write a row for each granted request.")
    ] = None,
    plot: Annotated[
        Path | None,
        option("--plot", "FILE", "Run every policy, and draw allocation against demand: PNG, SVG or PDF."),
    ] = None,
    size: Annotated[
        int | None,
        option("--size", "N", "With no file of hosts: N processors, or N GPUs on hosts of 8.", _JOBS),
    ] = None,
    gpu: Annotated[str | None, option("--gpu", "PROFILE", "What one GPU of a job is.", _JOBS)] = None,
    preemptible: Annotated[bool, switch("--preemptible", "Jobs may borrow, and be evicted.", _JOBS)] = False,
    stopping: Annotated[
        str | None, option("--stopping", "TIME", "How long an evicted job takes to leave.", _JOBS)
    ] = None,
    checkpoint: Annotated[
        str | None,
        option("--checkpoint", "TIME", "How often a job saves its work. By default, never.", _JOBS),
    ] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Try a trace: how well a policy packs its requests, or how long its jobs wait in the queue."""
    from earmark.tools.replay import Protocol
    from earmark.tools.replay.timed import TimedProtocol, is_job_log

    protocol = Protocol(inflate, churn, departures, seed)
    leaving = seconds_from("--stopping", stopping) or 0.0
    timed = TimedProtocol(size, gpu, preemptible, leaving, seconds_from("--checkpoint", checkpoint))
    _check_outputs([*files, racks], [out, plot])
    if len(files) == 2 and timed == TimedProtocol() and not any(is_job_log(f, encoding) for f in files):
        _pack(files, racks, policy, protocol, (out, plot), encoding, as_json)
        return
    if racks or plot or inflate is not None or churn or departures:
        raise InvalidInput(
            "--racks, --inflate, --churn, --departures and --plot go with files of hosts and requests. "
            "They do not go with a log of jobs, or with its options."
        )
    result = replay_waits.run(files, replace(timed, policy=policy), encoding)
    if out is not None:
        _write(out, result.as_csv().encode())
    replay_waits.report(result, as_json)


def _pack(
    files: list[Path],
    racks: Path | None,
    policy: Ranking,
    protocol: "Protocol",
    outputs: tuple[Path | None, Path | None],
    encoding: str | None,
    as_json: bool,
) -> None:
    from earmark.tools.replay import plot as plots
    from earmark.tools.replay import read_trace

    hosts, requests = files
    out, plot = outputs
    if plot is not None:
        plots.check_plot(plot)
    trace = read_trace(hosts, requests, racks, timed=protocol.departures, encoding=encoding)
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
