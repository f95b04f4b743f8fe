"""`earmark replay` of a log of jobs."""

from pathlib import Path
from typing import TYPE_CHECKING

from earmark.cli.common import err, print_json
from earmark.cli.printing import plural, print_fields, print_table, progress_bar, say
from earmark.cli.request_views import span_text

if TYPE_CHECKING:
    from earmark.tools.replay.timed import TimedProtocol, TimedResult, TimedSummary


def run(files: list[Path], protocol: "TimedProtocol", encoding: str | None) -> "TimedResult":
    from earmark.tools.replay.timed import read_timed_trace, replay_timed

    trace = read_timed_trace(files, encoding)
    if trace.fleet.claims:
        say("The claims in the fleet's files are left out: the replay starts from empty hosts.", "", err)
    declared = {project.name for project in trace.fleet.projects}
    if declared and (others := sorted({job.project for job in trace.log.jobs if job.project} - declared)):
        some = ", ".join(map(repr, others[:5]))
        say(f"Some jobs have no quota, as no file declares their project: {some}.", "", err)
    with progress_bar() as progress:
        task = progress.add_task("Replaying", total=None)
        return replay_timed(
            trace, protocol, lambda done, total: progress.update(task, completed=done, total=total)
        )


def report(result: "TimedResult", as_json: bool) -> None:
    summary = result.summary()
    if as_json:
        print_json(summary)
    else:
        _print_totals(summary)
        _print_projects(summary)
    if refused := next((fate for fate in result.fates if fate.ending == "refused"), None):
        first = f"The first is at {refused.job.place}: {refused.detail}"
        say(f"{plural(summary.refused, 'job')} could never run. {first}", "yellow", err)


def _print_totals(summary: "TimedSummary") -> None:
    unit = "GPU" if summary.unit == "GPU" else "processor"
    endings = {"finished": summary.finished, "refused": summary.refused, "still waiting": summary.stuck}
    waits = {
        "mean": summary.mean_wait_seconds,
        "median": summary.median_wait_seconds,
        "95th percentile": summary.p95_wait_seconds,
        "longest": summary.longest_wait_seconds,
    }
    lost = f"{summary.lost_hours:,.1f} {unit}-hours, which is {summary.lost_percent:.2f}%"
    print_fields(
        {
            "Jobs": ", ".join(f"{count:,} {ending}" for ending, count in endings.items() if count),
            "Skipped": (summary.skipped and f"{summary.skipped:,} that never ran or had no {unit}") or None,
            "Wait": ", ".join(f"{name} {span_text(seconds)}" for name, seconds in waits.items()),
            "Slowdown": f"{summary.mean_bounded_slowdown:.2f} (the mean, bounded)",
            "Use": f"{summary.use_percent:.1f}% of {plural(summary.capacity, unit)}",
            "Work lost": f"{lost}, in {plural(summary.evictions, 'eviction')}",
            "Simulated": f"{span_text(summary.simulated_seconds)}, in {summary.seconds:.1f} s",
        }
    )


def _print_projects(summary: "TimedSummary") -> None:
    if len(summary.projects) < 2:
        return
    say("")
    print_table(
        (
            "project",
            "jobs",
            "unfinished",
            "mean wait",
            "longest wait",
            "slowdown",
            "hours",
            "evictions",
            "lost",
        ),
        (
            (
                name,
                waits.jobs,
                waits.jobs - waits.finished or None,
                span_text(waits.mean_wait_seconds),
                span_text(waits.longest_wait_seconds),
                f"{waits.mean_bounded_slowdown:.2f}",
                f"{waits.work_hours:.0f}",
                waits.evictions or None,
                f"{waits.lost_percent:.2f}%" if waits.evictions else None,
            )
            for name, waits in summary.projects.items()
        ),
    )
