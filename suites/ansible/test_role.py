"""The role, below a directory of the test's own, with a fake sysfs and a fake systemctl."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

from suites.ansible.playing import ROOT
from tests.agent.fake_sysfs import T4, FakeSysfs

IS_FULL = bool(os.environ.get("FULL"))
SYSTEMCTL = """#!/bin/sh
cd "$(dirname "$0")"
case $1 in
  show) echo LoadState=loaded; [ -e "start-$2" ] && echo ActiveState=active || echo ActiveState=inactive ;;
  is-enabled) [ -e "enable-$2" ] && echo enabled || { echo disabled; exit 1; } ;;
  *) : >"$1-$2"; echo "$*" >>calls ;;
esac
"""


@pytest.fixture
def wheel(tmp_path):
    build = [Path(sys.executable).with_name("uv"), "build", "-q", "--wheel", "--out-dir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    return next(tmp_path.glob("*.whl"))


@pytest.fixture
def dependencies(tmp_path):
    """Those that are installed here already, so that pip has only Earmark itself to install."""
    folder = tmp_path / "dependencies"
    folder.mkdir()
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.lower().lstrip("_").startswith(("earmark", "editable", "pip", "setuptools")):
            (folder / each.name).symlink_to(each)
    return folder


def test_the_agent_is_installed_once_and_upgraded(ansible, tmp_path, wheel, dependencies):
    root = tmp_path / "root"
    fakes = tmp_path / "bin"
    fakes.mkdir()
    (fakes / "systemctl").write_text(SYSTEMCTL)
    (fakes / "systemctl").chmod(0o755)
    FakeSysfs(tmp_path / "sys").add_gpu("41", T4)
    settings = {
        "sysfs": str(tmp_path / "sys"),
        "state_dir": str(tmp_path / 'state "é😀"'),
        "libvirt": "",
        "nvml": False,
        "reserved": {"MEMORY_MB": 8192},
        "cards": [{"match": "*", "caps": {"T4-4Q": 2}}],
    }
    variables = {
        "earmark_agent_root": str(root),
        "earmark_agent_url": "http://127.0.0.1:8778",
        "earmark_agent_token": "the-secret",
        "earmark_agent_wheel": str(wheel),
        "earmark_agent_python": sys.executable,
        "earmark_agent_pip_args": "--no-index --no-deps --no-compile",
        "earmark_agent_os_packages": [],
        "earmark_agent_settings": settings,
    }

    def play(*flags, status=0, **changes):
        environment = {"PATH": f"{fakes}:/usr/bin:/bin", "PYTHONPATH": str(dependencies)}
        role = {"roles": ["earmark.fleet.agent"], "vars": variables | changes, "environment": environment}
        outcomes, printed = ansible.play(role, "--diff", *flags, status=status)
        assert "the-secret" not in printed
        return [name for name, outcome in outcomes.items() if outcome in ("changed", "fatal")]

    def calls():
        return (fakes / "calls").read_text().splitlines()

    if IS_FULL:
        assert "See whether they have changed" in play("--check")
        assert not root.exists()
        assert not (fakes / "calls").exists()

    play()
    token = root / "etc/earmark/agent.token"
    written = {"url": "http://127.0.0.1:8778", "host": "gpu-1", "token_file": str(token)} | settings
    assert tomllib.loads((root / "etc/earmark/agent.toml").read_text()) == written
    assert (token.read_text(), token.stat().st_mode & 0o777) == ("the-secret\n", 0o600)
    for path in ("etc/systemd/system/earmark-agent.service", "etc/libvirt/hooks/qemu.d/earmark"):
        assert f"{root}/opt/earmark/venv/bin/python" in (root / path).read_text()
    assert {"daemon-reload", "enable earmark-agent", "start earmark-agent", "start libvirtd"} <= set(calls())

    before = calls()
    assert (play(earmark_agent_token=""), calls()) == ([], before)

    if not IS_FULL:
        return
    # Another build of the same version is installed, and settings with a mistake are not.
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("earmark/newer.py", "")
    assert play(status=2, earmark_agent_settings=settings | {"nmua": True})[-1].startswith(
        "Write the settings"
    )
    assert list(root.glob("opt/earmark/venv/lib/*/site-packages/earmark/newer.py"))
    assert tomllib.loads((root / "etc/earmark/agent.toml").read_text()) == written
