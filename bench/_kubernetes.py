"""A real kube-scheduler, with its API server and an etcd that syncs each commit, all on loopback.

The programs come from conda-forge, through micromamba, and are kept in .cache/kubernetes.
"""

import json
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from bench._varied import Size

PREFIX = Path(__file__).parents[1] / ".cache/kubernetes"
_HOSTNAME = "kubernetes.io/hostname"
_START_SECONDS, _BINDING_SECONDS = 120, 900


def version() -> str:
    """It installs the programs if they are missing."""
    scheduler = PREFIX / "bin/kube-scheduler"
    if not scheduler.exists():
        packages = ["kubernetes-server", "etcd"]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", *packages], check=True
        )
    return subprocess.check_output([scheduler, "--version"], text=True).split()[-1]


def bindings_a_second(folder: Path, hosts: Sequence[Size], vms: Sequence[Size], group_size: int) -> float:
    """The pods wait before the scheduler starts, and the clock runs from its first binding to its last.

    So neither submitting nor starting counts against it. Its limits on calls to the API server are lifted.
    """
    with ExitStack() as running:
        api, config = _start_api(folder, running)
        nodes = [("/api/v1/nodes", _node(n, size)) for n, size in enumerate(hosts)]
        pods = [("/api/v1/namespaces/default/pods", _pod(n, size, group_size)) for n, size in enumerate(vms)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda made: api.post(made[0], json=made[1]).raise_for_status(), nodes + pods))
        query = {"watch": 1, "fieldSelector": "spec.nodeName!=", "timeoutSeconds": _BINDING_SECONDS}
        events = running.enter_context(api.stream("GET", "/api/v1/pods", params=query))
        running.enter_context(_process(folder, "kube-scheduler", {"config": config, "secure-port": 0}))
        times = []
        for line in events.iter_lines():
            if line.startswith('{"type":"ADDED"'):
                times.append(time.perf_counter())
            if len(times) == len(vms):
                return (len(times) - 1) / (times[-1] - times[0])
    raise RuntimeError(f"kube-scheduler bound only {len(times)} of {len(vms)} pods.")


def _start_api(folder: Path, running: ExitStack) -> tuple[httpx.Client, Path]:
    """A client of the API server, and the scheduler's configuration."""
    token, key, port = secrets.token_hex(), folder / "accounts.key", _free_port()
    clients, peers = (f"http://127.0.0.1:{_free_port()}" for _ in range(2))
    subprocess.run(["openssl", "genrsa", "-out", key], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},bench,1,system:masters\n")
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    server = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "bench",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        # No controllers and no kubelets run, so nothing may wait for them.
        "endpoint-reconciler-type": "none",
        "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
        "enable-priority-and-fairness": "false",
        "max-requests-inflight": 0,
        "max-mutating-requests-inflight": 0,
    }
    running.enter_context(_process(folder, "etcd", etcd))
    running.enter_context(_process(folder, "kube-apiserver", server))
    url, headers = f"https://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
    api = running.enter_context(
        httpx.Client(base_url=url, headers=headers, verify=False, timeout=_BINDING_SECONDS, trust_env=False)
    )
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            api.get("/api/v1/namespaces/default").raise_for_status()
            return api, _scheduler_config(folder, url, token)
        time.sleep(0.5)
    raise RuntimeError(
        f"The API server did not start:\n{(folder / 'kube-apiserver.log').read_text()[-2000:]}"
    )


def _scheduler_config(folder: Path, url: str, token: str) -> Path:
    access = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bench", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
        "users": [{"name": "bench", "user": {"token": token}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "current-context": "bench",
    }
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(folder / "access.json"), "qps": 100_000, "burst": 100_000},
    }
    (folder / "access.json").write_text(json.dumps(access))
    (folder / "scheduler.json").write_text(json.dumps(config))
    return folder / "scheduler.json"


def _node(number: int, size: Size) -> dict:
    room = _amounts(size) | {"pods": "250"}
    return {
        "metadata": {"name": f"h{number}", "labels": {_HOSTNAME: f"h{number}"}},
        "status": {"capacity": room, "allocatable": room},
    }


def _pod(number: int, size: Size, group_size: int) -> dict:
    group = {"group": f"g{number // group_size}"}
    apart = {"labelSelector": {"matchLabels": group}, "topologyKey": _HOSTNAME}
    return {
        "metadata": {"name": f"vm{number}", "labels": group},
        "spec": {
            "containers": [{"name": "vm", "image": "none", "resources": {"requests": _amounts(size)}}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        },
    }


def _amounts(size: Size) -> dict[str, str]:
    return {"cpu": str(size[0]), "memory": f"{size[1]}Mi"}


@contextmanager
def _process(folder: Path, name: str, flags: dict[str, object]) -> Iterator[None]:
    command = [PREFIX / "bin" / name, *(f"--{flag}={value}" for flag, value in flags.items())]
    with (
        (folder / f"{name}.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
