"""FGD (Weng et al., USENIX ATC 2023), to compare with on mixes for which it has no published figure.

It is told the mix beforehand, and puts each request where the GPU that this mix cannot use grows least.
"""

import random
from collections import Counter
from collections.abc import Iterable

import numpy as np

from earmark.core.wire.claims import ClaimSpec
from earmark.tools.replay import Trace
from earmark.tools.replay.trace import GPU_SHARE, WHOLE_GPU

_COVERED = 0.95


def allocated_percent(trace: Trace, arrivals: Iterable[int]) -> float:
    """Of the GPUs, once the requests at these positions of a trace of GPU shares have arrived."""
    hosts = random.Random(0).sample(trace.fleet.hosts, len(trace.fleet.hosts))
    cpu, memory = np.array([[h.resources["VCPU"], h.resources["MEMORY_MB"]] for h in hosts]).T
    counts = np.array([len(h.children) for h in hosts])
    gpus = WHOLE_GPU * (np.arange(counts.max()) < counts[:, None])
    shapes = [_shape(request.spec) for request in trace.requests]
    allowed = {
        models: np.array([not models or bool(models.intersection(h.traits)) for h in hosts])
        for models in {shape[-1] for shape in shapes}
    }
    usual, weights = _commonest(shapes)
    cpus, numbers, shares = np.array([shape[:3] for shape in usual]).T
    welcome = np.array([allowed[shape[-1]] for shape in usual]).T & (numbers > 0)

    def unusable(rows: np.ndarray, cpu: np.ndarray, gpus: np.ndarray) -> np.ndarray:
        enough = gpus[..., None] >= shares
        runs = welcome[rows] & (cpu[:, None] >= cpus) & (enough.sum(axis=1) >= numbers)
        return gpus.sum(axis=1) - (np.einsum("hg,hgs->hs", gpus, enough) * runs) @ weights

    now = unusable(np.arange(len(hosts)), cpu, gpus)
    for at in arrivals:
        (cores, number, share, models), megabytes = shapes[at], trace.requests[at].spec.resources["MEMORY_MB"]
        enough = gpus >= share
        fits = allowed[models] & (cpu >= cores) & (memory >= megabytes) & (enough.sum(axis=1) >= number)
        if 0 < share < WHOLE_GPU:
            rows, chosen = np.nonzero(enough & fits[:, None])
            taken = np.arange(gpus.shape[1]) == chosen[:, None]
        else:
            rows = np.flatnonzero(fits)
            taken = enough[rows] & (enough[rows].cumsum(axis=1) <= number)
        if len(rows):
            left = gpus[rows] - share * taken
            then = unusable(rows, cpu[rows] - cores, left)
            # The coarse score, with ties to the first of one random order, is much of FGD's gain.
            best = np.floor(100 / (1 + np.exp((then - now[rows]) / WHOLE_GPU))).argmax()
            row = rows[best]
            cpu[row], memory[row] = cpu[row] - cores, memory[row] - megabytes
            gpus[row], now[row] = left[best], then[best]
    return 100 * (1 - gpus.sum() / (WHOLE_GPU * counts.sum()))


def _shape(spec: ClaimSpec) -> tuple[int, int, int, frozenset[str]]:
    shares = [part.resources[GPU_SHARE] for part in spec.parts.values()]
    models = frozenset(model for choice in spec.traits for model in choice.split("|"))
    return spec.resources["VCPU"], len(shares), max(shares, default=0), models


def _commonest(shapes: list[tuple]) -> tuple[list[tuple], np.ndarray]:
    usual, counts = zip(*Counter(shapes).most_common(), strict=True)
    kept = np.cumsum(counts).searchsorted(_COVERED * len(shapes)) + 1
    return list(usual[:kept]), np.array(counts[:kept]) / sum(counts[:kept])
