"""NVML, through nvidia-ml-py. It is opened for each call: `sriov-manage` fails while a GPU is held."""

import ctypes
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from earmark.agent.drivers.base import DeviceError, DeviceType, Gpu, Instance, NvidiaName

T = TypeVar("T")


class _Absent(DeviceError):
    """There is no library, no driver or no such GPU."""


class Nvml:
    """`library` is the module `pynvml`, or None on a host that is to do without."""

    def __init__(self, library: Any) -> None:
        self._nvml = library

    @classmethod
    def installed(cls) -> "Nvml":
        try:
            return cls(importlib.import_module("pynvml"))
        except ImportError:
            return cls(None)

    def describe(self, card: str) -> Gpu | None:
        try:
            with self._open(card) as gpu:
                return self._describe(gpu)
        except _Absent:
            return None

    def set_mixed(self, card: str) -> None:
        with self._open(card) as gpu:
            self._nvml.nvmlDeviceSetVgpuHeterogeneousMode(gpu, self._nvml.NVML_FEATURE_ENABLED)

    def instances(self, card: str) -> list[Instance]:
        found = []
        with self._open(card) as gpu:
            for name, profile in self._profiles(gpu).items():
                handles = (self._nvml.c_nvmlGpuInstance_t * profile.instanceCount)()
                count = ctypes.c_uint()
                self._nvml.nvmlDeviceGetGpuInstances(gpu, profile.id, handles, ctypes.pointer(count))
                infos = map(self._nvml.nvmlGpuInstanceGetInfo, handles[: count.value])
                found += [Instance(info.id, name, info.placement.start) for info in infos]
        return found

    def create_instance(self, card: str, profile: str, start: int, size: int) -> None:
        with self._open(card) as gpu:
            known = self._profiles(gpu).get(profile)
            if known is None:
                raise DeviceError(f"NVML lists no profile {profile} on {card}")
            placement = ctypes.pointer(self._nvml.c_nvmlGpuInstancePlacement_t(start, size))
            self._nvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, known.id, placement)

    def destroy_instance(self, card: str, instance: int) -> None:
        with self._open(card) as gpu:
            self._nvml.nvmlGpuInstanceDestroy(self._nvml.nvmlDeviceGetGpuInstanceById(gpu, instance))

    @contextmanager
    def _open(self, card: str) -> Iterator[Any]:
        nvml = self._nvml
        if nvml is None:
            raise _Absent("NVML is needed, and nvidia-ml-py is not installed or is switched off")
        absent = (nvml.NVMLError_LibraryNotFound, nvml.NVMLError_DriverNotLoaded, nvml.NVMLError_NotFound)
        opened = False
        try:
            nvml.nvmlInit()
            try:
                gpu = nvml.nvmlDeviceGetHandleByPciBusId(card)
                opened = True
                yield gpu
            finally:
                nvml.nvmlShutdown()
        except nvml.NVMLError as error:
            kind = _Absent if isinstance(error, absent) and not opened else DeviceError
            raise kind(f"NVML says {error}") from None

    def _optional(self, call: Callable[..., T], *arguments: object) -> T | None:
        """The answer, or None from a card or a driver that is too old for the question."""
        nvml = self._nvml
        try:
            return call(*arguments)
        except (nvml.NVMLError_NotSupported, nvml.NVMLError_FunctionNotFound, nvml.NVMLError_InvalidArgument):
            return None

    def _describe(self, gpu: Any) -> Gpu:
        nvml = self._nvml
        mig = (self._optional(nvml.nvmlDeviceGetMigMode, gpu) or [0])[0]
        mixed = not mig and self._optional(nvml.nvmlDeviceGetVgpuHeterogeneousMode, gpu)
        types = {}
        for type_id in self._optional(nvml.nvmlDeviceGetSupportedVgpus, gpu) or ():
            profile = nvml.nvmlVgpuTypeGetName(type_id).rpartition(" ")[2]
            name = NvidiaName.of(profile)
            if name is None or not name.gib or bool(name.mig) != bool(mig):
                continue
            starts = None
            if mixed:
                places = nvml.nvmlDeviceGetVgpuTypeSupportedPlacements(gpu, type_id)
                starts = tuple(places.placementIds[: places.count])
            most = nvml.nvmlVgpuTypeGetMaxInstances(gpu, type_id)
            types[profile] = DeviceType(str(type_id), most, name.gib, starts)
        if mig:
            return Gpu("mig", types, shapes={n: self._shape(gpu, p) for n, p in self._profiles(gpu).items()})
        if mixed:
            return Gpu("mixed", types)
        series = nvml.NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_PROFILES
        mixes = self._optional(nvml.nvmlDeviceGetVgpuCapabilities, gpu, series)
        return Gpu("equal", types, None if mixes else "profile")

    def _profiles(self, gpu: Any) -> dict[str, Any]:
        """The card's GPU instance profiles, by names such as 3g.20gb."""
        ask = self._nvml.nvmlDeviceGetGpuInstanceProfileInfo
        infos = (self._optional(ask, gpu, n) for n in range(self._nvml.NVML_GPU_INSTANCE_PROFILE_COUNT))
        return {info.name.rpartition(" ")[2]: info for info in infos if info is not None}

    def _shape(self, gpu: Any, profile: Any) -> DeviceType:
        ask = self._nvml.nvmlDeviceGetGpuInstancePossiblePlacements
        count = ctypes.c_uint()
        ask(gpu, profile.id, None, ctypes.pointer(count))
        places = (self._nvml.c_nvmlGpuInstancePlacement_t * count.value)()
        ask(gpu, profile.id, places, ctypes.pointer(count))
        size = max((place.size for place in places), default=1)
        return DeviceType("", profile.instanceCount, size, tuple(place.start for place in places))
