"""Hours of use, against sums that are made another way."""

import csv
import io

import pytest

import earmark
from earmark.cli.app import run
from tests.projects.account_checks import END, check_accounts
from tests.projects.small_trace import MODELS, add_fleet, jobs
from tests.store.helpers import command
from tests.support.accounts import DAY, START, expected_hours, play, reported_hours, set_clock
from tests.support.fleets import card, host, vm

HOUR = 3600


@pytest.fixture
def clock():
    with set_clock() as clock:
        yield clock


@pytest.fixture
def client(clock, embedded):
    embedded.put_host("h1", host(cards=[card("T4")]))
    embedded.put_host("h2", host(cards=[card("T4")]))
    return embedded


def hours_of(client, by="claim", **query):
    return {row.name: row.hours for row in client.usage(by, **query).usage}


def test_they_equal_an_independent_sum(tmp_path):
    check_accounts(str(tmp_path / "earmark.db"))


def test_steps_filters_and_a_backup(clock, embedded, tmp_path, capsys):
    add_fleet(embedded)
    ran = play(jobs(25, seed=2), clock, lambda _: embedded, END)
    step = 7 * DAY + 5
    for row in embedded.usage("project", start=START, step=step).usage:
        for at, hours in enumerate(row.steps["VCPU"]):
            due = expected_hours(ran, MODELS, "project", at * step, min(at * step + step, END))
            assert hours == due.get(row.name, {}).get("VCPU", 0)
    own = [
        pair for pair in ran if pair[0].spec["project"] in ("lab", "vision") and pair[0].spec["user"] == "u"
    ]
    assert own
    found = reported_hours(embedded, "model", 0, END, project="lab", user="u")
    assert found == expected_hours(own, MODELS, "model", 0, END)

    assert command(capsys, "backup", tmp_path / "b", "--db", tmp_path / "earmark.db")[0] == 0
    assert command(capsys, "restore", tmp_path / "b", "--db", tmp_path / "other.db")[0] == 0
    with earmark.connect(tmp_path / "other.db") as restored:
        assert restored.usage("claim") == embedded.usage("claim")


def test_a_move_counts_once_and_a_resize_at_the_larger_size(client, clock):
    client.claim("vm", vm(2, gpu="T4-4Q"))
    for step in (
        lambda: client.move("vm"),
        lambda: client.confirm_move("vm"),
        lambda: client.move("vm", {"resources": {"VCPU": 8}, "devices": []}),
        lambda: client.confirm_move("vm"),
        lambda: None,
    ):
        clock.now += HOUR
        step()
    due = {"vm": {"VCPU": 2 + 2 + 2 + 8 + 8, "T4": 1, "GPU": 1}}
    assert hours_of(client) == due
    assert hours_of(client, start=START + 4 * HOUR) == {"vm": {"VCPU": 8}}
    client.release("vm")
    clock.now += HOUR
    assert hours_of(client) == due


def test_a_parked_claim_and_a_dry_run_cost_nothing(client, clock):
    client.claim("vm", vm(2))
    client.confirm("vm")
    client.claim("tried", vm(2), dry_run=True)
    for step in (client.park, client.resume, client.release):
        clock.now += HOUR
        step("vm")
    assert hours_of(client) == {"vm": {"VCPU": 4}}


def test_times_are_read_in_each_form_and_bad_ones_are_named(client, clock):
    client.claim("vm", vm())
    clock.now += 2 * DAY
    for start in (START + DAY, "2023-11-16", "2023-11-16T01:00:00+01:00", "2023-11-16t00:00:00z"):
        assert hours_of(client, start=start, end="2099-01-01") == {"vm": {"VCPU": 24}}
    for query, field in [
        ({"start": "soon"}, "from"),
        ({"end": "nan"}, "to"),
        ({"start": 5, "end": 4}, "from"),
        ({"step": 1}, "step"),
    ]:
        with pytest.raises(earmark.InvalidInput) as refusal:
            client.usage(**query)
        assert refusal.value.field == field


def test_the_command_prints_a_table_csv_and_a_plot(client, clock, tmp_path, capsys):
    def printed(*flags):
        with pytest.raises(SystemExit) as ended:
            run(["usage", "--db", str(tmp_path / "earmark.db"), "--from", "2023-11-15", *map(str, flags)])
        assert ended.value.code == 0
        return capsys.readouterr().out

    client.claim("=1+1", vm(2, 2048, "T4-8Q", project='a,"$b$"'))
    clock.now += 10 * HOUR
    assert printed().splitlines()[1].split() == ['a,"$b$"', "5.00", "20.00", "20.00", "5.00"]
    (row,) = csv.DictReader(io.StringIO(printed("--by", "claim", "--csv")))
    assert (row["claim"], row["project"], float(row["GPU_hours"])) == ("'=1+1", 'a,"$b$"', 5)
    printed("--plot", tmp_path / "use.svg")
    assert "GPU in use, by project" in (tmp_path / "use.svg").read_text()
