"""The commands and the installed hook, as real processes against a real server."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from earmark import InvalidInput
from earmark.agent.install import install
from earmark.agent.settings import load_settings
from earmark.cli.app import run
from earmark.client.domain_xml import read_domain
from tests.agent.fake_sysfs import A100, FakeSysfs
from tests.agent.rig import definition
from tests.support.fleets import card, host, vm
from tests.support.servers import Server

EARMARK = [sys.executable, "-m", "earmark"]
SETTINGS = """# hôte
host = "h1"

[reserved]
MEMORY_MB = 4096

[[cards]]
match = "*"
caps = { "A100-20C" = 1 }
"""


def call(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


@contextmanager
def running(*command):
    process = subprocess.Popen(command)
    try:
        yield process
    finally:
        process.terminate()
        assert process.wait() == 0


def until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.05)


def test_discover_needs_no_server_and_loads_no_engine(tmp_path, fleet):
    sysfs = FakeSysfs(tmp_path)
    gpu = sysfs.add_gpu("41", A100, "vendor")
    sysfs.make(gpu, "A100-20C", gpu.vfs[0])
    sysfs.put(f"devices/pci/{gpu.vfs[3]}/nvidia/current_vgpu_type", "?")
    done = call(
        sys.executable, "-X", "importtime", *EARMARK[1:], "agent", "discover", "--sysfs", tmp_path, "--json"
    )
    body = json.loads(done.stdout)
    assert (body["available"]["A100-20C"], body["cards"][0]["mode"]) == (1, "equal")
    assert fleet.put_host("h1", body).cards[0].vfs == gpu.vfs[:3]
    assert f"earmark: Skipping function {gpu.vfs[3]}" in done.stderr
    assert not {"numpy", "sqlalchemy"} & set(done.stderr.split())

    shown = call(*EARMARK, "agent", "discover", "--sysfs", tmp_path).stdout.split()
    assert {"VCPU", "64,", "256G", "0000:41:00.0", "A100-40GB", "1xA100-20C"} <= set(shown)


def test_the_agent_and_the_hook_import_no_engine():
    code = "import sys, earmark.agent.hook, earmark.agent.loop, earmark.client.remote; print(*sys.modules)"
    loaded = set(call(sys.executable, "-c", code).stdout.split())
    assert {"httpx", "numpy", "sqlalchemy"} & loaded == {"httpx"}


def test_a_real_agent_and_the_installed_hook_take_a_claim_through_its_life(tmp_path):
    sysfs, settings = FakeSysfs(tmp_path / "sys"), tmp_path / "it's $HOME 100%.toml"
    sysfs.add_function("0000:41:00.0", "0x10de", "0x27b8", driver="vfio-pci")
    _, hook = install(tmp_path, settings)
    with Server(tmp_path / "db", auth="token") as server, server.client() as client:
        (tmp_path / "token").write_text(client.create_token("h1", "host", host="h1").secret + "\r\n")
        paths = {"token_file": tmp_path / "token", "sysfs": sysfs.top, "state_dir": tmp_path / "state"}
        keys = {"url": server.url, "host": "h1", "libvirt": "", **paths}
        settings.write_text("".join(f'{key} = "{value}"\n' for key, value in keys.items()))
        with running(*EARMARK, "agent", "run", "--config", settings) as agent:
            until(lambda: any(client.hosts()), agent)
            client.claim("a", vm(gpu="L4"))
            where = ["--url", server.url, "--token-file", f"{tmp_path}/db.token"]
            xml = call(*EARMARK, "xml", "a", "--into", "-", *where, stdin=definition("a")).stdout
            assert read_domain(xml).sources == ("0000:41:00.0",)
            for operation in ("prepare", "start", "started", "stopped", "release"):
                assert call(hook, "a", operation, "begin", "-", stdin=xml).returncode == 0
            assert client.get_claim("a").state == "active"
            client.release("a")
            until(lambda: client.get_host("h1").available == {"L4": 1}, agent)
        refused = call(hook, "a", "prepare", "begin", "-", stdin=xml)
        assert (refused.returncode, refused.stderr[:24]) == (1, "earmark: h1 has no claim")

    # With no settings at all, the hook still spares what is not its to judge.
    settings.unlink()
    assert call(hook, "a", "reconnect", "begin", "-", stdin=xml).returncode == 0
    assert call(hook, "b", "prepare", "begin", "-", stdin=definition("b")).returncode == 0


NIC = "0000:05:00.0"
USB = "<hostdev mode='subsystem' type='usb'><source><address bus='1' device='2'/></source></hostdev>"


@pytest.fixture
def prepare(with_card, tmp_path):
    """The installed hook, on a host whose VF 0000:41:00.4 is claimed. Gives its exit code and error."""
    machine, settings = with_card(A100, "vendor"), tmp_path / "agent.toml"
    machine.claim("a", "A100-20C")
    machine.settle()
    # There is no token file, so no server is ever called.
    keys = {"url": "http://127.0.0.1", "token_file": tmp_path / "token", "state_dir": tmp_path / "h1/state"}
    settings.write_text("".join(f'{key} = "{value}"\n' for key, value in keys.items()))
    _, hook = install(tmp_path, settings)

    def start(xml=machine.libvirt.defined["a"]):
        done = call(hook, "vm", "prepare", "begin", "-", stdin=xml)
        return done.returncode, done.stderr

    return start


@pytest.mark.parametrize(("broken", "cause"), [("settings", "not valid TOML"), ("token", "No such file")])
def test_a_hook_that_is_not_set_up_still_tells_claimed_devices_from_others(prepare, tmp_path, broken, cause):
    if broken == "settings":
        (tmp_path / "agent.toml").write_text("url: oops")
    assert prepare(definition("b", NIC, "0000:41:00.5")) == (0, "")
    for (code, said), why in (
        (prepare(definition("b", NIC, "0000:41:00.4")), "belongs to the claim a"),
        (prepare(), cause),
    ):
        assert (code, why in said) == (1, True)


def test_with_neither_settings_nor_state_only_what_no_claim_could_hold_starts(prepare, tmp_path):
    (tmp_path / "agent.toml").unlink()
    (tmp_path / "h1/state/journal.json").unlink()
    assert prepare(definition("b").replace("<devices>", f"<devices>{USB}")) == (0, "")
    code, said = prepare(definition("b", NIC))
    assert (code, "agent.toml" in said, f"whether a claim holds {NIC}" in said) == (1, True, True)


@pytest.fixture
def earmark(embedded, tmp_path, capsys):
    """Runs a command in this process, on a fleet of two hosts. Returns its exit code and what it printed."""

    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            run([*map(str, arguments), "--db", str(tmp_path / "earmark.db")])
        return ended.value.code, "".join(capsys.readouterr())

    embedded.put_host("h1", host(cards=[card(vfs=1, attach="pci")]))
    embedded.put_host("h2", host(cards=[card(bus=0x81, vfs=1, attach="pci")]))
    return command


def test_claim_and_move_print_the_xml_of_their_end(earmark, embedded, tmp_path):
    file = tmp_path / "a.xml"
    file.write_text(definition("a"))
    file.write_text(earmark("claim", "a", "--gpu", "A100-20C", "--host", "h1", "--into", file)[1])
    assert read_domain(file.read_text())[2:4] == (embedded.get_claim("a").uuid, ("0000:41:00.4",))
    assert read_domain(earmark("move", "a", "--xml", "--into", file)[1]).sources == ("0000:81:00.4",)
    assert 'bus="0x81"' in earmark("xml", "a", "--moved")[1]
    assert 'bus="0x41"' in earmark("move", "a", "--revert", "--xml")[1]


def test_a_bad_definition_or_flag_leaves_no_claim_behind(earmark, embedded, tmp_path):
    (tmp_path / "bad.xml").write_text("<domain>")
    for flags, cause in (
        (["--into", tmp_path / "bad.xml"], "bad.xml: The domain definition is not well-formed"),
        (["--into", tmp_path / "none.xml"], "No such file"),
        (["--xml", "--json"], "not both"),
        (["b", "--xml"], "takes one claim"),
    ):
        code, printed = earmark("claim", "a", "--vcpu", "1", *flags)
        assert (code, cause in printed) == (2, True)
    assert list(embedded.claims()) == []


def test_a_long_poll_ends_with_a_change_to_its_own_host(embedded):
    for name in ("h1", "h2"):
        embedded.put_host(name, host(cards=[card()]))
    version = embedded.orders("h1").version
    assert embedded.orders("h1", after=version, wait=0.05).version == version
    with ThreadPoolExecutor(1) as pool:
        poll = pool.submit(embedded.orders, "h1", after=version, wait=50)
        embedded.claim("elsewhere", vm(host="h2"))
        embedded.claim("here", vm(host="h1"))
        assert [claim.name for claim in poll.result().claims] == ["here"]


def test_the_unit_quotes_its_paths(tmp_path):
    unit, _ = install(tmp_path, tmp_path / '50% "$x".toml')
    assert f'agent run --config "{tmp_path}/50%% \\"$$x\\".toml"\n' in unit.read_text()


@pytest.mark.parametrize(
    "saved",
    [
        SETTINGS.encode("utf-8-sig"),
        SETTINGS.encode("utf-16"),
        SETTINGS.encode("cp1252"),
        SETTINGS.replace("hôte", "ホスト。").encode("shift_jis"),
        SETTINGS.replace("\n", "\r\n").encode(),
        SETTINGS.replace("\n", "\r").rstrip().encode(),
    ],
)
def test_settings_read_the_same_however_they_were_saved(tmp_path, saved):
    (tmp_path / "clean").write_text(SETTINGS, encoding="utf-8")
    (tmp_path / "saved").write_bytes(saved)
    assert load_settings(tmp_path / "saved") == load_settings(tmp_path / "clean")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ofline_restart = true", "agent.toml: ofline_restart: .*Did you mean 'offline_restart'"),
        ('[[cards]]\nmatch = "*"\nmode = "mixd"', r"cards\[0\].mode: 'mixd' is not one of"),
        ("reserved = { MEMORY = 4096 }", "agent.toml: reserved: .*no MEMORY. Did you mean 'MEMORY_MB'"),
        ("url: https://earmark", "not valid TOML.*line 1"),
        (None, "agent.toml: Cannot be read: No such file"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, text, cause):
    if text:
        (tmp_path / "agent.toml").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        load_settings(tmp_path / "agent.toml")
