"""Discovery of 8 cards with 32 VFs each, the memory of an idle agent, and what a hook adds to a start."""

import importlib.util
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench._load import peak_megabytes
from earmark.agent.install import install
from tests.agent.fake_sysfs import Board, FakeSysfs, Type
from tests.agent.rig import definition
from tests.support.servers import Server

CARDS, VFS, RUNS, IDLE_SECONDS = 8, 32, 5, 25
TARGET_SECONDS, TARGET_MEGABYTES = 1.0, 80
AGENT = [sys.executable, "-I", "-m", "earmark", "agent"]
_LIMITS = {1: 32, 2: 24, 3: 16, 4: 12, 6: 8, 8: 6, 12: 4, 16: 3, 24: 2, 48: 1}
A40 = Board(
    "0x2235",
    tuple(
        Type(500 + 100 * place + gib, f"NVIDIA A40-{gib}{series}", gib, most)
        for place, series in enumerate("QA")
        for gib, most in _LIMITS.items()
    ),
)


class Time(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU)"


def now() -> Time:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Time(time.perf_counter(), used.ru_utime + used.ru_stime)


def timed(command: list[str], stdin: str = "") -> tuple[Time, str]:
    """The median time of a whole process, after one run that compiles it, and what it printed."""
    times = []
    for _ in range(1 + RUNS):
        started = now()
        printed = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout
        times.append(Time(now().wall - started.wall, now().cpu - started.cpu))
    return statistics.median_low(times[1:]), printed


def discovery_seconds(tree: Path, style: str) -> Time:
    sysfs = FakeSysfs(tree)
    for card in range(CARDS):
        sysfs.add_gpu(f"{0x41 + card:02x}", A40, style, vfs=VFS)
    seconds, printed = timed([*AGENT, "discover", "--config", os.devnull, "--sysfs", str(tree), "--json"])
    assert json.loads(printed)["available"]["A40-1Q"] == CARDS * VFS
    return seconds


def idle_agent(scratch: Path, tree: Path, libvirt: str) -> tuple[float, Time]:
    """Its peak memory, and the time that the hook takes to prepare a start on its host."""
    settings = scratch / "agent.toml"
    with Server(scratch / "bench.db", auth="token") as server, server.client() as client:
        (scratch / "token").write_text(client.create_token("h1", "host", host="h1").secret)
        keys = {"url": server.url, "token_file": scratch / "token", "host": "h1", "sysfs": tree}
        keys |= {"state_dir": scratch / "state", "libvirt": libvirt}
        settings.write_text("".join(f'{key} = "{value}"\n' for key, value in keys.items()))
        agent = subprocess.Popen([*AGENT, "run", "--config", settings])
        try:
            time.sleep(IDLE_SECONDS)
            assert len(client.get_host("h1").cards) == CARDS
            megabytes = peak_megabytes(agent.pid)
        finally:
            agent.terminate()
            agent.wait()
        xml = client.domain_xml(client.claim("a", {"resources": {"VCPU": 2}}), definition("a"))
        _, hook = install(scratch, settings)
        return megabytes, timed([str(hook), "a", "prepare", "begin", "-"], xml)[0]


def main() -> int:
    libvirt = "test:///default" if importlib.util.find_spec("libvirt") else ""
    with tempfile.TemporaryDirectory() as scratch:
        seconds = {style: discovery_seconds(Path(scratch, style), style) for style in ("sriov", "vendor")}
        megabytes, hook_seconds = idle_agent(Path(scratch), Path(scratch, "sriov"), libvirt)
    print(
        f"`earmark agent discover` on {CARDS} cards with {VFS} VFs each (target under {TARGET_SECONDS:g} s)"
    )
    print(f"  mdev on VFs {seconds['sriov']}, vendor VFIO {seconds['vendor']}")
    loaded = "with" if libvirt else "without"
    print(f"Idle agent, {loaded} libvirt-python: {megabytes:.0f} MB (target under {TARGET_MEGABYTES})")
    print(f"One call of the hook: {hook_seconds}")
    return int(max(seconds.values()).wall >= TARGET_SECONDS or megabytes >= TARGET_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
