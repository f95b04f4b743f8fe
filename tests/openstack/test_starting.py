"""A start from placement.conf alone, as a deployment tool makes it."""

import json
import re
import subprocess
import sys
from functools import partial

import httpx
import pytest

import earmark
from tests.openstack.small_cloud import earmark_command
from tests.openstack.test_transfer import old_database
from tests.support.databases import free_port, wait_until
from tests.support.fleets import host
from tests.support.servers import Server

ADMIN = {"X-Auth-Token": "admin"}


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    monkeypatch.delenv("EARMARK_DB", raising=False)
    monkeypatch.setenv("OS_PLACEMENT_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return partial(earmark_command, capfd)


@pytest.fixture
def conf(tmp_path):
    """It names a stock database that has providers, and one of Earmark's that does not exist."""
    path = tmp_path / "placement.conf"
    path.write_text(
        f"[api]\nauth_strategy = noauth2\n"
        f"[placement_database]\nconnection = sqlite:///{old_database(tmp_path / 'stock.db')}\n"
        f"[earmark]\ndatabase = {tmp_path / 'own.db'}\nlisten = 127.0.0.1:0\n"
    )
    return path


@pytest.fixture
def run_server():
    """Starts `earmark serve` with only the flags given."""
    started = []
    yield lambda *flags: started.append(subprocess.Popen([sys.executable, "-m", "earmark", "serve", *flags]))
    for process in started:
        process.terminate()
        process.wait()


def test_an_empty_earmark_does_not_start_in_place_of_a_stock_that_has_providers(command, conf, tmp_path):
    status, output = command("serve", "--config-file", conf)
    assert (status, "import-placement" in output, "2 providers" in output) == (4, True, True)
    assert not (tmp_path / "own.db").exists()
    with earmark.connect(tmp_path / "own.db") as client:
        client.put_host("native", host())
    with pytest.raises(RuntimeError, match="import-placement"):
        Server(tmp_path / "own.db", "--config-file", conf)
    with Server(tmp_path / "own.db", "--config-file", conf, "--allow-empty") as server:
        assert f"Serving the database {tmp_path / 'own.db'}" in server.log


def test_a_stock_database_out_of_reach_draws_a_warning_and_stops_nothing(conf, tmp_path):
    (tmp_path / "stock.db").unlink()
    with Server(tmp_path / "own.db", "--config-file", conf) as server:
        assert "not known whether stock Placement has" in server.log


def test_the_file_alone_gives_the_database_the_ports_and_the_log(command, conf, tmp_path, run_server):
    native = free_port()
    log = tmp_path / "placement-api.log"
    with conf.open("a") as file:
        file.write(f"native_listen = 127.0.0.1:{native}\n[DEFAULT]\nlog_file = {log}\nuse_json = true\n")
    assert command("import-placement", "--config-file", conf)[0] == 0
    run_server("--config-file", conf, "--log-requests", "refused")
    wait_until(lambda: log.exists() and "for /v1" in log.read_text(), "the start")
    public = re.search(r"Listening on (http://[\d.:]+)", log.read_text())[1]

    def answers(url):
        paths = ("/resource_providers", "/healthz", "/v1/hosts", "/placement/v1/hosts", "/ui", "/metrics")
        return [httpx.get(url + path, headers=ADMIN).status_code for path in paths]

    assert answers(public) == [200, 200, 404, 404, 404, 404]
    assert answers(f"http://127.0.0.1:{native}") == [200] * 6
    assert len(httpx.get(f"{public}/resource_providers", headers=ADMIN).json()["resource_providers"]) == 2
    httpx.get(f"{public}/emk_{'s' * 30}", headers=ADMIN)
    wait_until(lambda: "emk_" in log.read_text(), "the last line")
    messages = [json.loads(line)["message"] for line in log.read_text().splitlines()]
    assert "path=" in messages[-1] and "status=404" in messages[-1]
    assert "s" * 30 not in log.read_text()
    assert not (tmp_path / "earmark.db").exists()


def test_a_log_file_that_cannot_be_opened_stops_nothing(tmp_path):
    conf = tmp_path / "placement.conf"
    conf.write_text(f"[DEFAULT]\nlog_file = {tmp_path}/absent/api.log\n")
    with Server(tmp_path / "own.db", "--config-file", conf) as server:
        assert "absent/api.log" in server.log


def test_invalid_logging_values_draw_warnings_and_stop_nothing(tmp_path):
    values = {"debug": "true # x", "use_stderr": "maybe", "log_dir": "$state_path", "max_logfile_count": "x"}
    conf = tmp_path / "placement.conf"
    lines = "".join(f"{name} = {value}\n" for name, value in values.items())
    conf.write_text(f"[DEFAULT]\n{lines}")
    with Server(tmp_path / "own.db", "--config-file", conf) as server:
        assert set(re.findall(r"Ignoring \[DEFAULT\] (\w+)", server.log)) == set(values)


def test_a_mistyped_option_is_not_passed_over(command, conf):
    conf.write_text(conf.read_text().replace("\ndatabase =", "\ndatabse ="))
    status, output = command("serve", "--config-file", conf)
    assert (status, "Did you mean 'database'" in output) == (2, True)


def test_the_stand_ins_lead_a_playbook_through_the_switch(command, conf, tmp_path):
    def results():
        status, output = command("placement-status", "upgrade", "check", "--json")
        checks = {each["check"]: each["result"] for each in json.loads(output)["checks"]}
        assert status == max(checks.values())
        return checks["Database"], checks["Import"]

    stock = (tmp_path / "stock.db").read_bytes()
    assert results() == (1, 2)
    assert command("placement-manage", "db", "online_data_migrations")[0] == 3
    for words in (["sync"], ["sync"], ["online_data_migrations", "--max-count", 5], ["version"]):
        assert command("placement-manage", "--config-file", conf, "db", *words)[0] == 0
    assert results() == (0, 2)
    assert command("import-placement", "--config-file", conf)[0] == 0
    assert results() == (0, 0)
    assert (tmp_path / "stock.db").read_bytes() == stock


def test_a_sync_with_no_database_named_makes_none(command, tmp_path):
    status, output = command("placement-manage", "db", "sync")
    assert (status, "[earmark]" in output, list(tmp_path.iterdir())) == (2, True, [])
