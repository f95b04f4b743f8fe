"""The Containerfiles and the systemd units, as far as they can be tried with no engine and no init."""

import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from suites.deploy.tools import DEPLOY, EARMARK, ROOT, run


@pytest.mark.parametrize("name", ["Containerfile", "kolla/Containerfile"])
def test_a_containerfile_copies_all_that_its_install_needs(name, tmp_path):
    for line in re.findall(r"^COPY (?!--from)(.*)", (DEPLOY / name).read_text(), re.MULTILINE):
        *sources, target = line.split()
        for source in (ROOT / source for source in sources):
            assert source.exists()
            if not target.startswith("/"):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / target)
    run(Path(sys.executable).with_name("uv"), "build", "-q", "--wheel", "-p", sys.executable, cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert "earmark/cli/serve.py" in zipfile.ZipFile(wheel).namelist()


@pytest.mark.parametrize("unit", sorted((DEPLOY / "systemd").iterdir()), ids=lambda unit: unit.name)
def test_systemd_finds_no_fault_in_a_unit_and_earmark_takes_its_flags(unit, tmp_path):
    text = unit.read_text().replace("/opt/earmark/bin/earmark", str(EARMARK))
    (tmp_path / unit.name).write_text(text)
    assert unit.name not in run("systemd-analyze", "verify", tmp_path / unit.name)
    command = re.search(r"^ExecStart=(.*)", text, re.MULTILINE)[1].replace("$OPTIONS", "")
    assert "Usage: earmark serve" in run(*shlex.split(command), "--help")
