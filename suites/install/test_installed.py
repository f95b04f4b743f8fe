"""Earmark, installed outside the checkout with no extras, does its main job."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.servers import Server

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).parent / "uv"
# Nothing of the checkout or of its environment may be found.
CLEAN = {
    k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "VIRTUAL_ENV", "EARMARK_", "GIT_"))
}


def run(*command, cwd, code=0, **environment):
    ended = subprocess.run(
        list(map(str, command)), cwd=cwd, env=CLEAN | environment, capture_output=True, text=True
    )
    assert ended.returncode == code, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit of it would be, so that a file which git ignores is missing here too."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run("git", *author, "commit", "-qm", "Snapshot", cwd=copy)
    return copy


@pytest.fixture(scope="module", params=["wheel", "git"])
def home(request, repository, tmp_path_factory):
    """A directory with Earmark in venv/. The wheel is built from the source archive, so that is tried too."""
    home = tmp_path_factory.mktemp(request.param)
    source = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        run(UV, "build", "-q", "-p", sys.executable, "--out-dir", home, repository, cwd=home)
        (source,) = home.glob("*.whl")
    run(UV, "venv", "-q", "-p", sys.executable, "venv", cwd=home)
    run(UV, "pip", "install", "-q", "-p", "venv/bin/python", "-c", ROOT / "constraints.txt", source, cwd=home)
    shutil.copytree(repository / "examples", home / "examples")
    return home


def test_every_file_of_the_package_is_installed(home, repository):
    def files(package):
        return {p.relative_to(package) for p in package.rglob("*") if p.is_file() and p.suffix != ".pyc"}

    (installed,) = home.glob("venv/lib/*/site-packages/earmark")
    assert files(installed) == files(repository / "src/earmark")


def test_it_places_the_examples_and_serves_them(home):
    earmark = home / "venv/bin/earmark"
    applied = json.loads(
        run(earmark, "apply", "examples/fleet.yaml", "examples/vms.yaml", "--json", cwd=home, code=1)
    )
    assert (len(applied["claims"]), len(applied["refused"])) == (15, 1)
    with Server(
        home / "earmark.db", auth="token", python=home / "venv/bin/python", cwd=home, env=CLEAN
    ) as server:
        line = (
            "claim",
            "db-1",
            "--vcpu",
            8,
            "--gpu",
            "A100-20C",
            "--group",
            "db",
            "--json",
            "--url",
            server.url,
        )
        claim = json.loads(run(earmark, *line, cwd=home, EARMARK_TOKEN=server.token))
        with server.http() as http:
            assert http.get(f"/allocations/{claim['uuid']}").json()["allocations"]
            assert 'earmark_claims{state="held"} 16' in http.get("/metrics").text
            files = re.findall(r'"(ui/[\w.]+)"', http.get("/ui").text)
        assert {httpx.get(f"{server.url}/{file}").status_code for file in files} == {200}


@pytest.mark.parametrize("home", ["git"], indirect=True)
def test_the_demo_can_be_run_twice(home):
    for _ in range(2):
        shown = run("examples/demo", home, cwd=home)
        assert "Refused etcd-4" in shown
        assert "A100-20C on card" in shown
        assert "/ui" in shown.splitlines()[-1]
