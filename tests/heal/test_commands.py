"""The commands, through openstacksdk and HTTP."""

import json
import os

import msgspec
import pytest
from rich.console import Console
from typer.testing import CliRunner

import earmark
from earmark.cli.app import app
from tests.heal.fake_cloud import BANDWIDTH, BASE, NODE, gpu
from tests.heal.fake_http import clouds_yaml, serving
from tests.support.fleets import host, vm


@pytest.fixture
def command(cloud, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OS_", "EARMARK_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    # So that no real cloud of whoever runs the tests can be found.
    monkeypatch.setattr("openstack.config.loader.CONFIG_FILES", [str(tmp_path / "clouds.yaml")])
    monkeypatch.setenv("OS_CLOUD", "fake")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(cloud) as url:
        (tmp_path / "clouds.yaml").write_text(clouds_yaml(url))
        yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def lost(cloud, tmp_path):
    """A vGPU server with no allocation, and its host's evidence in h1.json."""
    cloud.host("h1", gpus=2)
    server = cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 1): {"VGPU": 1}})
    cloud.hold(server, {})
    (tmp_path / "h1.json").write_bytes(msgspec.json.encode(cloud.evidence("h1")))
    return server


def test_a_heal_shows_its_tree_and_its_journal_undoes_it(cloud, command, lost, tmp_path):
    cloud.servers[lost]["name"] = "[red]web\x1b[2J"
    rehearsal = command("heal", "--evidence", "h1.json", "--dry-run")
    assert (rehearsal.exit_code, cloud.writes, list(tmp_path.glob("*.jsonl"))) == (4, [], [])
    assert "would repair" in rehearsal.stdout

    healed = command("heal", "--evidence", tmp_path, "--os-cloud", "fake")

    assert healed.exit_code == 0
    assert "[red]web" in healed.stdout
    assert "\x1b" not in healed.stdout
    tree = [line.strip("│├└─ ") for line in healed.stdout.splitlines()]
    assert tree[tree.index(gpu("h1", 1)) + 1] == "VGPU 0 -> 1"
    (journal,) = tmp_path.glob("*.jsonl")
    assert f"earmark heal --undo {journal.name}" in healed.stderr
    assert command("heal", "--undo", journal, "--journal", "undone").exit_code == 0
    assert cloud.consumers == {}


def test_json_gives_findings_and_changes(cloud, command, lost):
    result = command("audit", "--json", "--evidence", "h1.json")
    report = json.loads(result.stdout)
    assert [(each["kind"], each["claim"], each["host"]) for each in report["findings"]] == [
        ("missing", lost, "h1")
    ]
    assert report["outcomes"][0]["changes"] == [
        {"consumer": lost, "before": {}, "after": {"h1": BASE, gpu("h1", 1): {"VGPU": 1}}}
    ]
    assert (result.exit_code, command("audit", "--strict").exit_code, cloud.writes) == (0, 3, [])


def test_every_service_is_reached_at_a_version_that_it_has(cloud, command):
    cloud.versions = {"compute": (2, 72), "placement": (1, 31)}
    cloud.page = 1
    cloud.host("h1", PCPU=4)
    cloud.images["image-1"] = {"hw_cpu_policy": "dedicated"}
    cloud.profiles["fpga"] = [{"resources:FPGA": "1"}]
    on = {
        cloud.provider("fpga", "h1", FPGA=2): {"FPGA": 1},
        cloud.provider("br", "h1", **{BANDWIDTH: 9}): {BANDWIDTH: 1},
    }
    for _ in range(2):
        server = cloud.boot("h1", {"accel:device_profile": "fpga"}, root=BASE | {"VCPU": 0, "PCPU": 2}, on=on)
        cloud.port(server, {"resources": {BANDWIDTH: 1}}, None)
        cloud.hold(server, {})
    assert command("heal").exit_code == 0
    assert cloud.held(server) == {"h1": {"PCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}} | on
    assert [port["binding:profile"]["allocation"] for port in cloud.ports.values()] == [cloud.uuids["br"]] * 2


def test_variables_and_a_catalogue_that_lacks_services_are_enough(cloud, command, monkeypatch, tmp_path):
    cloud.versions["compute"] = (2, 90)
    cloud.lacks = {"image", "network", "accelerator", "block_storage"}
    server = cloud.boot(cloud.host("h1"), root={})
    url = json.loads((tmp_path / "clouds.yaml").read_text())["clouds"]["fake"]["auth"]["endpoint"]
    (tmp_path / "clouds.yaml").unlink()
    monkeypatch.delenv("OS_CLOUD")
    unset = command("heal")
    assert "--os-cloud" in unset.stderr
    assert unset.exit_code == 127

    settings = {
        "AUTH_TYPE": "v3password",
        "AUTH_URL": f"{url}/identity/v3",
        "USER_ID": "u1",
        "PASSWORD": "any",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"OS_{name}", value)
    assert command("heal").exit_code == 0
    assert cloud.held(server) == {"h1": BASE}


def test_a_terminal_shows_progress(command, lost, monkeypatch):
    assert command("audit").stderr == ""
    monkeypatch.setattr(
        "earmark.cli.heal.err", Console(stderr=True, force_terminal=True, force_interactive=True)
    )
    assert "Reading providers" in command("audit").stderr


def test_max_count_says_to_call_again_until_all_is_done(cloud, command):
    cloud.host("h1")
    for _ in range(3):
        cloud.boot("h1", root={})
    progress = [(command("heal", "--max-count", 2).exit_code, len(cloud.consumers)) for _ in range(3)]
    assert progress == [(1, 2), (0, 3), (4, 3)]


def test_a_host_or_a_provider_narrows_the_run(cloud, command):
    servers = [cloud.boot(cloud.host(name), root={}) for name in ("h1", "h2")]
    orphans = [cloud.boot(name) for name in ("h1", "h2")]
    for orphan in orphans:
        cloud.delete(orphan, leak=True)
    assert command("heal", "--host", "h2").exit_code == 0
    assert command("audit", "--delete", "--resource_provider", cloud.uuids["h1"]).exit_code == 4
    assert cloud.consumers.keys() == {servers[1], orphans[1]}


def test_a_node_with_no_provider_exits_with_2(cloud, command, lost):
    cloud.update(lost, {NODE: "unknown"})
    assert command("heal").exit_code == 2


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("heal --force", "--force needs --instance"),
        ("heal --max-count 0", "above 0"),
        ("heal --max-count lots", "'lots'"),
        ("heal --cell 1", "--host"),
        ("heal --bogus", "bogus"),
        ("heal --instance", "requires an argument"),
        ("audit stray", "stray"),
        ("heal --host nowhere", "nowhere"),
        ("heal --instance web", "not the UUID"),
        ("heal --instance 0000ffff-0000-4000-8000-000000000000", "no server"),
        ("heal --provider nowhere", "no provider 'nowhere'"),
        ("heal --undo nothing.jsonl", "cannot be read"),
        ("heal --undo h1.json", "not a journal"),
        ("heal --evidence h1.json --journal clouds.yaml", "not a journal"),
        ("heal --undo h1.json --host h1", "--undo"),
        ("heal --evidence clouds.yaml", "not the output of `earmark agent evidence`"),
        ("heal --os-cloud other", "other"),
        ("audit --resource_provider nowhere", "no provider 'nowhere'"),
        ("audit --db nothing.db", "no database"),
        ("audit --db nothing.db --delete", "for OpenStack"),
    ],
)
def test_bad_input_exits_with_127(cloud, command, lost, words, says):
    result = command(*words.split())
    assert (result.exit_code, cloud.writes) == (127, [])
    assert says in result.stderr


def test_a_cloud_that_cannot_be_reached_is_a_failure(command, cloud, tmp_path):
    with serving(cloud) as url:
        (tmp_path / "clouds.yaml").write_text(clouds_yaml(url))
    results = [command(name) for name in ("audit", "heal")]
    assert [result.exit_code for result in results] == [1, 255]
    assert all("Nova cannot be reached" in result.stderr for result in results)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_evidence_saved_on_windows_reads_the_same(command, lost, tmp_path, encoding):
    file = tmp_path / "h1.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), encoding, newline="\r\n")
    assert command("heal", "--evidence", file).exit_code == 0


def test_evidence_from_the_future_is_refused(command, lost, tmp_path):
    file = tmp_path / "h1.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"taken_at": 1.7e12}))
    result = command("heal", "--evidence", file)
    assert (result.exit_code, "clock of h1" in result.stderr) == (127, True)


def test_an_audit_shows_proof_and_repair_and_no_change_of_owner(cloud, command, lost):
    cloud.hold(lost, {"h1": BASE})
    shown = " ".join(command("audit", "--evidence", "h1.json").stdout.split())
    assert "Proof: Nova shows it on h1" in shown
    assert "Repair: `earmark heal` repairs it." in shown
    assert "owner" not in shown


def test_a_native_fleet_is_audited_through_its_api(command):
    with earmark.connect("fleet.db") as client:
        client.put_host("h1", host(vcpu=4))
        client.claim("web", vm(vcpu=4))
        assert command("audit", "--db", "fleet.db").exit_code == 0
        client.put_host("h1", host(vcpu=2))
    result = command("audit", "--db", "fleet.db", "--json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert list(finding) == ["kind", "detail", "host", "claim", "proof", "repair"]
    assert (result.exit_code, finding["kind"], finding["host"]) == (3, "over_capacity", "h1")
