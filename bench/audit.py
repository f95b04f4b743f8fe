"""`earmark audit` over HTTP, on simulated OpenStack clouds of 5,000 to 50,000 servers, 1% damaged."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from tests.heal.fake_cloud import BANDWIDTH, FakeCloud, gpu
from tests.heal.fake_http import clouds_yaml, serving

SIZES = (5000, 15_000, 50_000)
SERVERS_ON_HOST = 25
TARGET_MEGABYTES = 1000
# The most that a server may cost in the largest cloud, against the smallest.
TARGET_GROWTH = 1.5


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    calls: int
    providers: int


def build(servers: int) -> FakeCloud:
    """Each server has a port. One host in ten has two GPUs and a bridge, which its servers draw on."""
    cloud = FakeCloud()
    for number in range(servers):
        place, seat = divmod(number, SERVERS_ON_HOST)
        host, nested = f"h{place}", place % 10 == 0
        if seat == 0:
            cloud.host(host, gpus=2 * nested, slots=16)
            if nested:
                cloud.provider(f"{host}-br", host, **{BANDWIDTH: 1000})
        if nested:
            on = {gpu(host, seat % 2): {"VGPU": 1}, f"{host}-br": {BANDWIDTH: 10}}
            server = cloud.boot(host, {"resources1:VGPU": "1"}, on=on)
            cloud.port(server, {"resources": {BANDWIDTH: 10}}, f"{host}-br")
        else:
            server = cloud.boot(host)
            cloud.port(server, None, None)
        if number % 100 == 0:
            cloud.hold(server, {})
    return cloud


def serve(servers: int, pipe: Connection) -> None:
    cloud = build(servers)
    with serving(cloud) as url:
        pipe.send(url)
        pipe.recv()
    pipe.send((len(cloud.calls), len(cloud.providers)))


def measure(servers: int) -> Run:
    """The cloud has a process of its own: a child's peak memory would start from this one's."""
    ours, theirs = multiprocessing.Pipe()
    cloud = multiprocessing.Process(target=serve, args=(servers, theirs), daemon=True)
    cloud.start()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        Path(folder, "clouds.yaml").write_text(clouds_yaml(ours.recv()))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
        command = [sys.executable, "-m", "earmark", "audit", "--os-cloud", "fake", "--json"]
        started = time.monotonic()
        audit = subprocess.Popen(command, cwd=folder, env=environment, stdout=output)
        _, status, usage = os.wait4(audit.pid, 0)
        seconds = time.monotonic() - started
        output.seek(0)
        report = json.load(output)
    assert (status, report["checked"], len(report["findings"])) == (0, servers, servers // 100), report[
        "errors"
    ]
    ours.send("done")
    calls, providers = ours.recv()
    cloud.join()
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, calls, providers)


def main() -> int:
    print("servers  providers   calls  seconds  CPU seconds  peak MB")
    idle = measure(0)
    runs = []
    for servers in SIZES:
        runs.append(run := measure(servers))
        print(
            f"{servers:7}  {run.providers:9}  {run.calls:6}  {run.seconds:7.1f}  {run.cpu_seconds:11.1f}"
            f"  {run.megabytes:7.0f}",
            flush=True,
        )
    small, large = ((runs[at].cpu_seconds - idle.cpu_seconds) / SIZES[at] for at in (0, -1))
    print(f"CPU time for each server, less {idle.cpu_seconds:.1f} s to start: {small * 1e3:.2f} ms, then")
    print(f"{large * 1e3:.2f} ms. That is {large / small:.2f} times as much; the target is {TARGET_GROWTH}.")
    # Three calls for each provider, and two pages for each 1,000 servers.
    by_page = all(run.calls <= 3 * run.providers + n // 500 + 20 for n, run in zip(SIZES, runs, strict=True))
    return 0 if by_page and large / small <= TARGET_GROWTH and runs[-1].megabytes < TARGET_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
