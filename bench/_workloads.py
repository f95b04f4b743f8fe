"""Small fleets and their requests, on which to hold one policy against another."""

import random
from dataclasses import replace as changed

import msgspec
from msgspec.structs import replace

from bench._traces import Traces
from earmark.core.wire.apply import ApplySpec
from earmark.core.wire.claims import ClaimSpec
from earmark.files.text import Place
from earmark.tools.replay import Request, Trace, read_trace
from earmark.tools.replay.trace import GPU_SHARE, WHOLE_GPU
from tests.support.fleets import cards, host, vm

MIG = {"1g.5gb": 1, "1g.10gb": 2, "2g.10gb": 2, "3g.20gb": 4, "4g.20gb": 4, "7g.40gb": 8}
VGPU = {f"L40S-{size}Q": size / 6 for size in (2, 4, 6, 8, 12, 16, 24, 48)}


def gpu_trace(traces: Traces, name: str) -> Trace:
    """On every eighth host."""
    return _thinned(read_trace(*traces.gpu(name)), 8)


def remixed(traces: Traces, sort: str, part: float, seed: int) -> Trace:
    """The default trace, drawn anew so that requests of one sort make this part of it."""
    trace, draws = gpu_trace(traces, "default"), random.Random(seed)
    chosen = [r for r in trace.requests if _sort_of(r.spec) == sort]
    others = [r for r in trace.requests if _sort_of(r.spec) != sort]
    requests = draws.choices(chosen, k=round(len(others) * part / (1 - part)))
    return changed(trace, requests=others + requests)


def made_up_shares(seed: int) -> Trace:
    """Each seed draws three sizes of host and forty shapes of request, with nothing from any trace."""
    draws, hosts, shapes = random.Random(seed), [], []
    for gpus in (8, draws.choice((4, 8)), draws.choice((1, 2, 4))):
        cpus = gpus * draws.choice((24, 32, 48))
        children = {f"gpu{n}": {"resources": {GPU_SHARE: WHOLE_GPU}} for n in range(gpus)}
        hosts += [host(cpus, cpus * draws.choice((4096, 8192)), children=children)] * 50
    sizes = [(1, 25 * draws.randint(2, 38)) for _ in range(8)] + [(n, WHOLE_GPU) for n in (0, 1, 1, 1, 2, 8)]
    for count, share in draws.choices(sizes, k=40):
        cpus = round(max(count * share / WHOLE_GPU, 0.25) * draws.triangular(4, 48, 16))
        parts = {f"gpu{n}": {"resources": {GPU_SHARE: share}} for n in range(count)}
        shapes.append(vm(cpus, cpus * draws.choice((2048, 4096, 6144)), parts=parts, isolate=count > 1))
    weights = [draws.expovariate(1) / (len(shape["parts"]) or 1) for shape in shapes]
    return _made(hosts, draws.choices(shapes, weights, k=1000))


def made_up_models(seed: int) -> Trace:
    """The same with four models of GPU, unevenly many. Some requests accept only one of them, or two."""
    trace, draws = made_up_shares(seed), random.Random(-seed)
    models = [f"CUSTOM_MODEL_{n}" for n in range(4)]
    supply, demand = ([draws.expovariate(1) + 0.2 for _ in models] for _ in range(2))
    choosy = draws.uniform(0.2, 0.6)
    hosts = [replace(spec, traits=draws.choices(models, supply)) for spec in trace.fleet.hosts]

    def asked(spec: ClaimSpec) -> ClaimSpec:
        accepted = sorted(set(draws.choices(models, demand, k=draws.choice((1, 1, 2)))))
        return replace(spec, traits=["|".join(accepted)]) if spec.parts and draws.random() < choosy else spec

    return Trace(ApplySpec(hosts=hosts), [r._replace(spec=asked(r.spec)) for r in trace.requests])


def made_up_large(seed: int) -> Trace:
    """Six hundred hosts, and a long tail of shapes. Most ask for a share of a GPU, in one of twenty sizes."""
    draws, hosts, shapes = random.Random(seed), [], []
    for gpus in (8, draws.choice((2, 4, 8)), draws.choice((1, 2, 4))):
        cpus = gpus * draws.choice((24, 32, 48))
        children = {f"gpu{n}": {"resources": {GPU_SHARE: WHOLE_GPU}} for n in range(gpus)}
        hosts += [host(cpus, cpus * draws.choice((4096, 8192)), children=children)] * 200
    sizes = [(1, 10 * draws.randint(5, 95)) for _ in range(20)]
    sizes += [(n, WHOLE_GPU) for n in draws.choice([(0,), (0, 1, 1, 1, 1), (0, 1, 1, 1, 1, 1, 1, 2, 4, 8)])]
    weights = []
    for count, share in sizes:
        weight = draws.lognormvariate(0, 1.2) / (count or 1) ** 2
        for _ in range(5):
            cpus = round(max(count * share / WHOLE_GPU, 0.25) * draws.triangular(4, 48, 16))
            parts = {f"gpu{n}": {"resources": {GPU_SHARE: share}} for n in range(count)}
            shapes.append(vm(cpus, cpus * draws.choice((2048, 4096, 6144)), parts=parts, isolate=count > 1))
            weights.append(weight * draws.expovariate(1))
    return _made(hosts, draws.choices(shapes, weights, k=2000))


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


def _sort_of(spec: ClaimSpec) -> str:
    shares = [part.resources[GPU_SHARE] for part in spec.parts.values()]
    if len(shares) != 1:
        return "several GPUs" if shares else "no GPU"
    return "one GPU" if shares == [WHOLE_GPU] else "a share"


def _thinned(trace: Trace, step: int) -> Trace:
    return changed(trace, fleet=replace(trace.fleet, hosts=trace.fleet.hosts[::step]))


def _made(hosts: list[dict], claims: list[dict]) -> Trace:
    fleet = msgspec.convert({"hosts": [{"name": f"h{n}", **spec} for n, spec in enumerate(hosts)]}, ApplySpec)
    return Trace(
        fleet,
        [Request(str(n), msgspec.convert(c, ClaimSpec), Place("made up")) for n, c in enumerate(claims)],
    )
