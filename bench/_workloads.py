"""Small fleets and their requests, on which to hold one policy against another."""

import random
from dataclasses import replace as changed

import msgspec
from msgspec.structs import replace

from bench._traces import Traces
from earmark.files.text import Place
from earmark.replay import Request, Trace, read_trace
from earmark.wire.apply import ApplySpec
from earmark.wire.claims import ClaimSpec
from tests.support.fleets import cards, host, vm

MIG = {"1g.5gb": 1, "1g.10gb": 2, "2g.10gb": 2, "3g.20gb": 4, "4g.20gb": 4, "7g.40gb": 8}
VGPU = {f"L40S-{size}Q": size / 6 for size in (2, 4, 6, 8, 12, 16, 24, 48)}


def gpu_trace(traces: Traces, name: str) -> Trace:
    """On every eighth host."""
    return _thinned(read_trace(*traces.gpu(name)), 8)


def gpu_trace_by_time(traces: Traces) -> Trace:
    """On few enough hosts for the trace's own load to fill them."""
    return _thinned(read_trace(*traces.gpu("default"), timed=True), 152)


def gpu_trace_without_gpus(traces: Traces) -> Trace:
    trace = gpu_trace(traces, "default")
    hosts = [replace(spec, children={}) for spec in trace.fleet.hosts]
    requests = [r._replace(spec=ClaimSpec(resources=r.spec.resources)) for r in trace.requests]
    return Trace(ApplySpec(hosts=hosts), requests)


def numa_trace_without_groups(traces: Traces) -> Trace:
    trace = _thinned(read_trace(*traces.groups()), 12)
    return changed(
        trace, requests=[r._replace(spec=replace(r.spec, groups=[], partitions={})) for r in trace.requests]
    )


def flavours(sizes: list[tuple[int, int]], seed: int) -> Trace:
    """A hundred hosts of these (CPUs, GiB), and VMs of 2 to 32 CPUs with 2, 4 or 8 GiB for each."""
    draws = random.Random(seed)
    shapes = [vm(cpus, cpus * gib * 1024) for cpus in (2, 4, 8, 16, 32) for gib in (2, 4, 8)]
    weights = [draws.expovariate(1) / shape["resources"]["VCPU"] for shape in shapes]
    hosts = [host(cpus, gib * 1024) for cpus, gib in sizes] * (100 // len(sizes))
    return _made(hosts, draws.choices(shapes, weights, k=1000))


def sliced(model: str, mode: str, eighths: dict[str, float], seed: int) -> Trace:
    """Sixty hosts of four cards. Each seed draws its own mix of profiles, and CPUs to go with them."""
    draws = random.Random(seed)
    shapes = [
        vm(cpus := max(round(size * lean), 1), cpus * 4096, profile)
        for profile, size in eighths.items()
        for lean in (1, 2, 3)
    ]
    hosts = [host(72, 393216, cards=cards(4, model, mode=mode))] * 60
    return _made(hosts, draws.choices(shapes, [draws.expovariate(1) for _ in shapes], k=1000))


def _thinned(trace: Trace, step: int) -> Trace:
    return changed(trace, fleet=replace(trace.fleet, hosts=trace.fleet.hosts[::step]))


def _made(hosts: list[dict], claims: list[dict]) -> Trace:
    fleet = msgspec.convert({"hosts": [{"name": f"h{n}", **spec} for n, spec in enumerate(hosts)]}, ApplySpec)
    return Trace(
        fleet,
        [Request(str(n), msgspec.convert(c, ClaimSpec), Place("made up")) for n, c in enumerate(claims)],
    )
