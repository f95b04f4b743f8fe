"""The flags that ask for GPUs, which every command that describes a VM shares."""

from typing import Annotated, Any, NamedTuple, get_args

from earmark.cli import completing
from earmark.cli.flag_groups import flag_group
from earmark.cli.flags import SHAPE, Texts, option, read, switch
from earmark.core.model.device_requests import Series
from earmark.errors import InvalidInput, invalid_field
from earmark.files import amounts

# The entries of a claim's `devices`.
Devices = list[dict[str, Any]] | None
_SERIES = {name.casefold(): name for name in get_args(Series)}
_ABOUT_GPU = "Such as A100-20C or 2xT4-4Q. With commas, the first that fits: L4-24Q,T4-16Q. Repeatable."


class GpuFlags(NamedTuple):
    gpu: Annotated[Texts, option("--gpu", "PROFILE", _ABOUT_GPU, SHAPE, completing.profiles)] = None
    gpu_memory: Annotated[
        str | None, option("--gpu-memory", "SIZE", "The smallest GPU with this much, such as 24G.", SHAPE)
    ] = None
    gpu_count: Annotated[int | None, option("--gpu-count", "N", "This many, of one profile.", SHAPE)] = None
    gpu_model: Annotated[
        Texts, option("--gpu-model", "MODELS", "Only on these cards, such as A100,H100.", SHAPE)
    ] = None
    gpu_series: Annotated[
        Texts, option("--gpu-series", "SERIES", "With --gpu-memory: some of C,Q,MIG,whole.", SHAPE)
    ] = None
    linked: Annotated[bool, switch("--linked", "All within one set of NVLink.", SHAPE)] = False

    def devices(self) -> Devices:
        if self.gpu and self.gpu_memory:
            raise InvalidInput("Give --gpu or --gpu-memory. To narrow a memory by card, add --gpu-model.")
        entries = [read("--gpu", text, amounts.device) for text in self.gpu or ()]
        if self.gpu_memory is not None:
            entries.append(read("--gpu-memory", self.gpu_memory, _by_memory))
        series = [_SERIES.get(name.casefold(), name) for name in _listed(self.gpu_series)]
        given = {"models": _listed(self.gpu_model), "series": series, "linked": self.linked}
        narrowing: dict[str, Any] = {key: value for key, value in given.items() if value}
        if self.gpu_count is not None:
            if len(entries) > 1 or any(entry.get("count", 1) not in (1, self.gpu_count) for entry in entries):
                raise invalid_field("--gpu-count", "Give the count here or beside each GPU, and not both.")
            narrowing["count"] = self.gpu_count
        if narrowing and not entries:
            raise InvalidInput("Say which GPUs, with --gpu or --gpu-memory.")
        return [entry | narrowing for entry in entries]


with_gpu_flags = flag_group("gpu", GpuFlags, GpuFlags.devices)


def _by_memory(text: str) -> dict[str, Any]:
    memory, count = amounts.counted(text)
    return {
        "min_memory_mb": amounts.gpu_memory(memory.removesuffix("+")),
        "count": 1 if count is None else count,
    }


def _listed(texts: Texts) -> list[str]:
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]
