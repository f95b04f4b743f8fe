"""`earmark agent doctor`, and a capture that `discover` replays."""

import json
import shutil
import sys
import uuid
import zipfile
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from earmark.agent.capture import read_capture, replayed, write_capture
from earmark.agent.discovery import discover
from earmark.agent.drivers import DeviceError
from earmark.agent.install import install
from earmark.cli.app import run
from tests.agent.fake_sysfs import A100, L40S, T4, FakeSysfs

CAPTURES = sorted((Path(__file__).parent / "captures").glob("*.zip"))
GPU = "0000:21:00.0"


@pytest.fixture
def agent(capsys):
    """Runs `earmark agent` in this process. Returns its exit code, its output and its errors."""

    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            run(["agent", *map(str, arguments)])
        return ended.value.code or 0, *capsys.readouterr()

    return command


def test_a_capture_replays_without_its_host_and_tells_nothing_private(new_host, tmp_path):
    host = new_host("secret-name", nvml=True, url="https://secret-server", reserved={"VCPU": 2})
    mdev = str(uuid.uuid4())
    host.sysfs.make(host.sysfs.add_gpu("3b", T4), "T4-4Q", uuid=mdev)
    host.sysfs.add_gpu("41", A100, "sriov", mode="mig").instances[1] = ("3g.20gb", 0)
    mixed = host.sysfs.add_gpu("81", L40S, "vendor", mode="mixed")
    host.sysfs.put(f"devices/pci/{mixed.vfs[0]}/nvidia/current_vgpu_type", "?")
    host.sysfs.add_function(GPU, "0x10de", "0x27b8", driver="vfio-pci", group=1)
    host.sysfs.add_function("0000:21:00.1", "0x10de", "0x10f0", "0x040300", group=1)
    host.sysfs.put(f"devices/pci/{GPU}/vpd", "SN secret-serial")
    found = discover(host.hardware, {})
    write_capture(host.hardware, {}, tmp_path / "a.zip")
    shutil.rmtree(host.sysfs.top)

    warnings = []
    assert discover(replayed(read_capture(tmp_path / "a.zip"), None, warnings.append), {}) == found
    assert [card.mode for card in found.cards] == ["passthrough", "equal", "mig", "mixed"]
    assert (set(warnings), host.sysfs.writes) == (set(host.warnings), [])
    text = zipfile.ZipFile(tmp_path / "a.zip").read("capture.json").decode()
    assert ("secret" in text, mdev in text) == (False, False)


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.stem)
def test_a_kept_capture_gives_the_host_that_it_records(path):
    capture = read_capture(path)
    spec = discover(replayed(capture, None, lambda _: None), capture.known_types)
    assert json.loads(msgspec.json.encode(spec)) == capture.found


def test_the_commands_write_and_replay_a_capture_and_refuse_other_files(agent, tmp_path):
    FakeSysfs(tmp_path / "sys").add_gpu("3b", T4)
    archive = tmp_path / "a.zip"
    assert agent("capture", archive, "--sysfs", tmp_path / "sys")[0] == 0
    assert agent("discover", "--capture", archive) == agent("discover", "--sysfs", tmp_path / "sys")
    (tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:-40])
    for arguments, cause in (
        (("capture", archive, "--sysfs", tmp_path / "sys"), "File exists"),
        (("discover", "--capture", tmp_path / "cut.zip"), "is not an archive from"),
        (("discover", "--capture", tmp_path / "none.zip"), "No such file"),
    ):
        code, _, said = agent(*arguments)
        assert (code, cause in said) == (2, True)


@pytest.fixture
def ready(agent, tmp_path, monkeypatch):
    """A host with nothing wrong. `faults()` gives the exit code, and each fault with its fix."""
    host = SimpleNamespace(sysfs=FakeSysfs(tmp_path / "sys"), libvirt=9_000_000, root=tmp_path)
    host.sysfs.add_function(GPU, "0x10de", "0x27b8", driver="vfio-pci", group=1)
    host.sysfs.add_function("0000:02:00.0", "0x1a03", "0x2000", "0x030000", "ast")
    host.settings = tmp_path / "agent.toml"
    host.settings.write_text(
        f'url = "http://127.0.0.1"\ntoken_file = "{tmp_path}/token"\nstate_dir = "{tmp_path}/state"\n'
        f'sysfs = "{host.sysfs.top}"\nreserved = {{ MEMORY_MB = 1024 }}\n'
    )
    (tmp_path / "token").write_text("t")
    host.unit, host.hook = install(tmp_path, host.settings)
    host.sysfs.put(f"../etc/systemd/system/multi-user.target.wants/{host.unit.name}", "")
    connection = SimpleNamespace(getLibVersion=lambda: host.libvirt, close=lambda: None)
    library = SimpleNamespace(registerErrorHandler=lambda *_: None, openReadOnly=lambda _: connection)
    monkeypatch.setitem(sys.modules, "libvirt", library)
    monkeypatch.setattr("earmark.Client.orders", lambda *_: SimpleNamespace(owner="native"))

    def faults():
        code, printed, _ = agent("doctor", "--config", host.settings, "--root", tmp_path, "--json")
        checks = [check for check in json.loads(printed)["checks"] if check["state"] != "ok"]
        return code, [f"{check['subject']}: {check['detail']} {check['fix']}" for check in checks]

    host.faults = faults
    return host


def without_vfs(host):
    host.sysfs.add_function("0000:41:00.0", "0x10de", "0x20f1", driver="nvidia")
    host.sysfs.put("devices/pci/0000:41:00.0/sriov_totalvfs", "16")
    host.sysfs.put("devices/pci/0000:41:00.0/sriov_numvfs", "0")


def under_selinux(host):
    host.sysfs.put("fs/selinux/enforce", "1")
    host.sysfs.put("fs/selinux/booleans/virt_hooks_unconfined", "0 0")


@pytest.mark.parametrize(
    ("harm", "code", "said"),
    [
        (lambda host: shutil.rmtree(host.sysfs.top / "kernel/iommu_groups"), 1, "intel_iommu=on"),
        (
            lambda h: h.sysfs.add_function("0000:22:00.0", "0x1", "0x1", "0x02", "igb", group=1),
            1,
            "driver igb",
        ),
        (without_vfs, 0, "sriov-manage -e 0000:41:00.0"),
        (lambda host: host.sysfs.add_gpu("3b", T4), 0, "NVML: It does not describe card 0000:3b:00.0"),
        (lambda host: host.sysfs.add_gpu("41", A100, "vendor"), 1, "needs 9.7"),
        (lambda host: setattr(host, "libvirt", 6_000_000), 1, "the hook needs 6.5"),
        (lambda host: host.hook.unlink(), 1, "Hook: There is no"),
        (lambda host: host.hook.chmod(0o644), 1, "is not executable"),
        (lambda host: host.hook.write_text("#!/bin/sh\n"), 0, "another version"),
        (lambda host: shutil.rmtree(host.unit.parent / "multi-user.target.wants"), 1, "systemctl enable"),
        (lambda host: (host.root / "token").unlink(), 1, "Server: "),
        (lambda h: h.sysfs.put(f"../etc/mdevctl.d/{GPU}/{uuid.uuid4()}", '{"start": "auto"}'), 0, "--manual"),
        (lambda host: host.sysfs.put("devices/system/cpu/isolated", "0-63"), 1, "offers no VCPU"),
        (under_selinux, 0, "setsebool -P virt_hooks_unconfined on"),
    ],
)
def test_the_doctor_names_each_fault_and_its_fix(ready, harm, code, said):
    assert ready.faults() == (0, [])
    harm(ready)
    ended, faults = ready.faults()
    assert (ended, any(said in fault for fault in faults)) == (code, True), faults


def test_the_doctor_reports_an_nvml_that_does_not_match_its_driver(ready, monkeypatch):
    def mismatched(*_):
        raise DeviceError("NVML says RM has detected an NVML/RM version mismatch")

    monkeypatch.setattr("earmark.agent.nvml.Nvml.describe", mismatched)
    ready.sysfs.add_gpu("3b", T4)
    code, faults = ready.faults()
    assert (code, any("version mismatch" in fault and "reboot" in fault for fault in faults)) == (1, True)


def test_the_doctor_reports_processes_that_it_may_not_read(ready, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Permission denied")

    ready.sysfs.put("../proc/1/comm", "init")
    monkeypatch.setattr("earmark.agent.users._open_files", denied)
    code, [fault] = ready.faults()
    assert (code, "CAP_SYS_PTRACE" in fault) == (1, True)


def test_a_python_that_apparmor_would_deny_gets_its_rule(ready, agent, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/python/bin/python3")
    ready.sysfs.put("module/apparmor/parameters/enabled", "Y")
    ready.sysfs.put("../etc/apparmor.d/usr.sbin.libvirtd", "")
    rule = '"/opt/python/bin/python3" PUx,'
    assert rule in agent("install", "--config", ready.settings, "--root", ready.root)[2]
    assert [rule in fault for fault in ready.faults()[1]] == [True]
    ready.sysfs.put("../etc/apparmor.d/local/usr.sbin.libvirtd", rule)
    assert ready.faults() == (0, [])
