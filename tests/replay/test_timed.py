"""Logs of jobs through the queue. The logs are small enough to work the answers out by hand."""

import csv
import gzip
from pathlib import Path

import pytest

from tests.cli.conftest import shell  # noqa: F401

HEADER = "job_id,submission_time,duration,num_gpu"
PROJECTS = "projects:\n- {name: a, guarantee: {GPU: 8}}\n- {name: b, guarantee: {GPU: 8}}\n"


@pytest.fixture
def earmark(shell):  # noqa: F811
    return shell


def swf(*jobs, header="; MaxProcs: 10\n"):
    """Each job is (submitted, runs, processors, stated)."""
    lines = (
        f"{number} {at} -1 {runs} {size} -1 -1 {size} {stated} -1 1 {number} 1 -1 -1 -1 -1 -1\n"
        for number, (at, runs, size, stated) in enumerate(jobs, 1)
    )
    return header + "".join(lines)


def column(name):
    with Path("out.csv").open() as file:
        return [row[name] for row in csv.DictReader(file)]


def test_a_short_job_backfills_and_a_long_one_does_not_delay_the_first_in_line(earmark):
    log = swf(
        (0, 100, 6, 100), (1, 50, 10, 50), (2, 500, 4, 500), (3, 20, 4, 30), (4, -1, 4, 30), (5, 9, 11, 9)
    )
    Path("log.swf.gz").write_bytes(gzip.compress(log.encode()))
    ended = earmark("replay log.swf.gz --out out.csv --json")
    assert column("started") == ["0", "100", "150", "3", ""]
    summary = ended.json
    assert (summary["finished"], summary["refused"], summary["skipped"]) == (4, 1, 1)
    assert summary["mean_wait_seconds"] == (99 + 148) / 4
    assert summary["mean_bounded_slowdown"] == pytest.approx((1 + 149 / 50 + 648 / 500 + 1) / 4, abs=0.001)
    assert summary["use_percent"] == pytest.approx(100 * (600 + 500 + 2000 + 80) / 6500, abs=0.001)
    assert "line 7: It is larger than the fleet" in ended.err


@pytest.mark.parametrize(
    ("options", "lost", "finished", "started"),
    [
        ("", "1000", "6100", "1000"),
        ("--checkpoint 400", "200", "5300", "1000"),
        ("--stopping 30", "1030", "6130", "1030"),
    ],
)
def test_a_borrower_is_evicted_for_a_guarantee_and_does_its_work_again(
    earmark, options, lost, finished, started
):
    Path("a.csv").write_text(f"{HEADER}\n=gang,0,5000,16\n")
    Path("b.csv").write_text(f"{HEADER}\nowner,1000,100,8\n")
    Path("projects.yaml").write_text(PROJECTS)
    ended = earmark(f"replay projects.yaml a.csv b.csv --size 16 --preemptible --out out.csv {options}")
    assert column("job") == ["'=gang", "owner"]
    assert (column("lost")[0], column("finished")[0], column("started")[1]) == (lost, finished, started)
    assert "in 1 eviction" in ended.out


def test_an_operators_own_fleet_priorities_and_limits(earmark):
    card = "{address: '0000:41:00.0', model: T4}"
    Path("fleet.yaml").write_text(
        f"hosts:\n- {{name: h, resources: {{VCPU: 8}}, cards: [{card}]}}\n"
        f"projects:\n- {{name: c, limit: {{T4: 0.25}}}}\n"
    )
    rows = ["low;0;1h;4;a;-1;no", "next;1;10;4;a;;", "high;2;10;4;a;3;", "over;3;10;2;c;;"]
    Path("jobs.csv").write_text(
        "\n".join([f"{HEADER},project,priority,preemptible".replace(",", ";"), *rows])
    )
    assert "Say with --gpu" in earmark("replay fleet.yaml jobs.csv", code=2).err
    ended = earmark("replay fleet.yaml jobs.csv --gpu T4-4Q --out out.csv")
    assert "no file declares their project: 'a'" in ended.err
    assert column("started") == ["0", "3610", "3600", ""]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.swf", swf((0, 1, 1, 1)) + "2 0 -1\n", "a.swf, line 3: A job has 18 numbers"),
        ("a.swf", swf((0, "nan", 1, 1)), "line 2, field 4: Expected a number"),
        ("a.swf", swf((0, 1, 1, 1), header=""), "does not say how large"),
        ("a.swf", "; MaxProcs: 10\n", "no job here"),
        ("a.swf.gz", gzip.compress(swf((0, 1, 1, 1)).encode())[:-9], "damaged or cut short"),
        ("a.csv", f"{HEADER}\nx,0,-5,1\n", "line 2, column duration"),
        ("a.csv", "job_id,submission_time,duration\nx,0,5\n", "'num_gpu' is missing"),
        ("a.yaml", PROJECTS, "None of these files is a log"),
    ],
    ids=range(8),
)
def test_a_bad_log_is_refused_with_its_place(earmark, name, content, complaint):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert complaint in earmark(f"replay {name}", code=2).err
