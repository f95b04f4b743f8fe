"""The format of Alibaba's GPU trace: hosts with GPUs of one model, and requests for thousandths of them."""

import math
from collections import defaultdict

from earmark import limits
from earmark.core.wire.apply import ApplySpec, NamedHostSpec
from earmark.core.wire.claims import ClaimSpec, PartSpec
from earmark.core.wire.hosts import ChildSpec
from earmark.files.tables import Row, Table
from earmark.tools.replay.trace import GPU_CHILD, GPU_SHARE, WHOLE_GPU, Request, Trace, amount, named_rows

HOST_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
REQUEST_COLUMNS = (
    "name",
    "cpu_milli",
    "memory_mib",
    "num_gpu",
    "gpu_milli",
    "gpu_spec",
    "creation_time",
    "deletion_time",
)


def read(hosts: Table, requests: Table, *, timed: bool) -> Trace:
    hosts.require(*HOST_COLUMNS[:4])
    requests.require(*REQUEST_COLUMNS[:5], *(REQUEST_COLUMNS[-2:] if timed else ()))
    # A model's name may be any text, and a trait's may not.
    traits: defaultdict[str, str] = defaultdict(lambda: f"CUSTOM_GPU_MODEL_{len(traits)}")
    fleet = ApplySpec(hosts=[_host(name, row, traits) for name, row in named_rows(hosts, "sn")])
    return Trace(
        fleet,
        [
            Request(_name(row), _spec(row, traits), row.place(), _times(row) if timed else None)
            for row in requests.rows
        ],
    )


def _host(name: str, row: Row, traits: defaultdict[str, str]) -> NamedHostSpec:
    gpus = range(amount(row, "gpu", most=limits.CARDS_IN_HOST))
    return NamedHostSpec(
        name=name,
        resources={"VCPU": amount(row, "cpu_milli"), "MEMORY_MB": amount(row, "memory_mib")},
        traits=[traits[row["model"].casefold()]] if row["model"] else [],
        children={f"{GPU_CHILD}{at}": ChildSpec(resources={GPU_SHARE: WHOLE_GPU}) for at in gpus},
    )


def _name(row: Row) -> str:
    if not row["name"]:
        raise row.error("name", "Expected a name, and not nothing.")
    return row["name"]


def _spec(row: Row, traits: defaultdict[str, str]) -> ClaimSpec:
    count = amount(row, "num_gpu", most=limits.PARTS)
    share = amount(row, "gpu_milli", most=WHOLE_GPU, default=None if count else 0)
    if bool(count) != bool(share):
        raise row.error("gpu_milli", f"A share of {share} makes no sense with {count} in num_gpu.")
    models = [model.strip().casefold() for model in row["gpu_spec"].split("|") if model.strip()]
    return ClaimSpec(
        resources={"VCPU": amount(row, "cpu_milli"), "MEMORY_MB": amount(row, "memory_mib")},
        traits=["|".join(traits[model] for model in models)] if models else [],
        parts={f"{GPU_CHILD}{at}": PartSpec(resources={GPU_SHARE: share}) for at in range(count)},
        isolate=count > 1,
    )


def _times(row: Row) -> tuple[float, float]:
    arrives = row.number("creation_time")
    leaves = row.number("deletion_time", math.inf)
    if leaves < arrives:
        raise row.error("deletion_time", "This is before creation_time.")
    return arrives, leaves
