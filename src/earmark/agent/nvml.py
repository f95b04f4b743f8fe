"""NVML, through nvidia-ml-py. It is opened for each call: `sriov-manage` fails while a GPU is held."""

import ctypes
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec.structs import replace

from earmark.agent.drivers.base import DeviceError, DeviceType, Gpu, Instance, Wiring
from earmark.core.cards.names import NvidiaName
from earmark.core.model import Mode
from earmark.core.wire.geometry import as_sysfs_spells

T = TypeVar("T")

OFF_THE_BUS = "It has fallen off the bus."
_MISMATCH = (
    "NVML does not match the NVIDIA driver that is loaded, as after an upgrade. "
    "Reload the driver, or reboot the host"
)
# By NVML's number for the action. It has more, which are given by number.
_RESET = 1
_RECOVERY = {
    _RESET: "a reset",
    2: "a reboot",
    3: "its peers' traffic to be drained",
    4: "a drain and a reset",
    6: "a reset of its bus",
    7: "a reboot of the whole system",
}


class _Absent(DeviceError):
    """There is no library, no driver or no such GPU."""


class _Broken(DeviceError):
    """NVML will not serve the GPU because of this `fault`."""

    def __init__(self, message: str, fault: str) -> None:
        super().__init__(message)
        self.fault = fault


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

    def faults(self, card: str) -> list[str]:
        """A sick card may fail one question, which must not hide its answers to the others."""
        found: list[str] = []
        unanswered = None
        for ask in (self._ecc_faults, self._remapping_faults, self._recovery_faults):
            try:
                with self._open(card) as gpu:
                    found += ask(gpu)
            except _Absent:
                break
            except _Broken as error:
                return [*found, error.fault]
            except DeviceError as error:
                unanswered = error
        if unanswered is not None and not found:
            raise unanswered
        return found

    def wiring(self, card: str) -> Wiring | None:
        try:
            with self._open(card) as gpu:
                module = self._optional(self._nvml.nvmlDeviceGetModuleId, gpu)
                return Wiring(module, tuple(sorted(set(self._peers(gpu)))))
        except _Absent:
            return None

    def set_mode(self, card: str, mode: Mode) -> None:
        nvml = self._nvml
        with self._open(card) as gpu:
            # The two modes exclude each other, so the one that goes is switched off first.
            if mode != "mixed" and self._mode(gpu) == "mixed":
                nvml.nvmlDeviceSetVgpuHeterogeneousMode(gpu, nvml.NVML_FEATURE_DISABLED)
            if mode != "mig" and any(self._mig(gpu)):
                for instance in self._instances(gpu) if self._mode(gpu) == "mig" else ():
                    self._destroy(gpu, instance.id)
                self._switch_mig(gpu, nvml.NVML_DEVICE_MIG_DISABLE)
        # Switching MIG may reset the card, after which NVML must be asked for it again.
        with self._open(card) as gpu:
            if mode == "mig":
                self._switch_mig(gpu, nvml.NVML_DEVICE_MIG_ENABLE)
            if mode == "mixed":
                nvml.nvmlDeviceSetVgpuHeterogeneousMode(gpu, nvml.NVML_FEATURE_ENABLED)

    def instances(self, card: str) -> list[Instance]:
        with self._open(card) as gpu:
            return self._instances(gpu)

    def create_instance(self, card: str, profile: str, start: int, size: int) -> None:
        with self._open(card) as gpu:
            known = self._profiles(gpu).get(profile)
            if known is None:
                raise DeviceError(f"NVML lists no profile {profile} on {card}")
            placement = ctypes.pointer(self._nvml.c_nvmlGpuInstancePlacement_t(start, size))
            self._nvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, known.id, placement)

    def add_compute_instance(self, card: str, instance: int) -> None:
        with self._open(card) as gpu:
            handle = self._nvml.nvmlDeviceGetGpuInstanceById(gpu, instance)
            profiles = self._compute_profiles(handle)
            if profiles and not self._compute_instances(handle):
                whole = max(profiles, key=lambda profile: (profile.sliceCount, profile.multiprocessorCount))
                self._nvml.nvmlGpuInstanceCreateComputeInstance(handle, whole.id)

    def destroy_instance(self, card: str, instance: int) -> None:
        with self._open(card) as gpu:
            self._destroy(gpu, instance)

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
        except nvml.NVMLError_LibRmVersionMismatch:
            raise DeviceError(_MISMATCH) from None
        except nvml.NVMLError_GpuIsLost:
            raise _Broken("NVML has lost the card", OFF_THE_BUS) from None
        except nvml.NVMLError_ResetRequired:
            raise _Broken("NVML will not read it before a reset", _asks_for(_RESET)) from None
        except nvml.NVMLError_InsufficientPower:
            raise _Broken("it lacks power", "Its power cables are not properly attached.") from None
        except nvml.NVMLError_IrqIssue:
            raise _Broken("its interrupts fail", "Its driver found a fault with its interrupts.") from None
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

    def _peers(self, gpu: Any) -> Iterator[str]:
        nvml = self._nvml
        for link in range(nvml.NVML_NVLINK_MAX_LINKS):
            if not self._optional(nvml.nvmlDeviceGetNvLinkState, gpu, link):
                continue
            # A driver that is too old to say what is at the far end still gives its address.
            kind = self._optional(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, gpu, link)
            if kind in (None, nvml.NVML_NVLINK_DEVICE_TYPE_GPU):
                far_end = self._optional(nvml.nvmlDeviceGetNvLinkRemotePciInfo, gpu, link)
                if far_end is not None:
                    yield as_sysfs_spells(far_end.busId)

    def _mig(self, gpu: Any) -> tuple[bool, bool]:
        """Whether MIG is on now, and whether it will be after a reset."""
        current, pending = self._optional(self._nvml.nvmlDeviceGetMigMode, gpu) or (0, 0)
        return bool(current), bool(pending)

    def _mode(self, gpu: Any) -> Mode:
        if self._mig(gpu)[0]:
            return "mig"
        return "mixed" if self._optional(self._nvml.nvmlDeviceGetVgpuHeterogeneousMode, gpu) else "equal"

    def _switch_mig(self, gpu: Any, setting: int) -> None:
        activation = self._nvml.nvmlDeviceSetMigMode(gpu, setting)
        if activation != self._nvml.NVML_SUCCESS:
            why = self._nvml.NVMLError(activation)
            raise DeviceError(f"the change is pending until the card is reset or the host reboots ({why})")

    def _describe(self, gpu: Any) -> Gpu:
        nvml = self._nvml
        mode = self._mode(gpu)
        shapes = (
            {p.id: self._shape(gpu, name, p) for name, p in self._profiles(gpu).items()}
            if mode == "mig"
            else {}
        )
        parts_combine = self._can(gpu, nvml.NVML_DEVICE_VGPU_CAP_FRACTIONAL_MULTI_VGPU)
        types = {}
        series_mix = self._can(gpu, nvml.NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_PROFILES)
        for type_id in self._optional(nvml.nvmlDeviceGetSupportedVgpus, gpu) or ():
            profile = nvml.nvmlVgpuTypeGetName(type_id).rpartition(" ")[2]
            name = NvidiaName.of(profile)
            if name is None or not name.gib or bool(name.slices) != (mode == "mig"):
                continue
            if mode == "mig":
                known = self._on_instance(type_id, shapes)
            else:
                known = self._time_sliced(gpu, type_id, name, mode)
            if known is None:
                continue
            types[profile] = self._with_vm_limits(type_id, known, parts_combine is not False)
            if known.most != 1 and self._type_is(type_id, nvml.NVML_VGPU_CAP_EXCLUSIVE_TYPE):
                series_mix = False
        current, pending = self._mig(gpu)
        return Gpu(mode, types, "profile" if mode == "equal" and not series_mix else None, current != pending)

    def _type_is(self, type_id: int, capability: int) -> bool:
        return bool(self._optional(self._nvml.nvmlVgpuTypeGetCapabilities, type_id, capability))

    def _can(self, gpu: Any, capability: int) -> bool | None:
        answer = self._optional(self._nvml.nvmlDeviceGetVgpuCapabilities, gpu, capability)
        return None if answer is None else bool(answer)

    def _time_sliced(self, gpu: Any, type_id: int, name: NvidiaName, mode: Mode) -> DeviceType | None:
        most = self._nvml.nvmlVgpuTypeGetMaxInstances(gpu, type_id)
        if mode == "equal":
            return DeviceType(str(type_id), most, name.gib) if most else None
        exclusive = (self._nvml.NVML_VGPU_CAP_EXCLUSIVE_TYPE, self._nvml.NVML_VGPU_CAP_EXCLUSIVE_SIZE)
        if most > 1 and any(self._type_is(type_id, capability) for capability in exclusive):
            return None
        # A type may take more slots than its name has GiB, and some have no place in this mode.
        places = self._optional(self._nvml.nvmlDeviceGetVgpuTypeSupportedPlacements, gpu, type_id)
        if places is None or not places.count:
            return None
        return DeviceType(
            str(type_id), most, places.placementSize, tuple(places.placementIds[: places.count])
        )

    def _on_instance(self, type_id: int, shapes: dict[int, DeviceType]) -> DeviceType | None:
        """A card has several instance profiles of one size, and a type's name does not say which it needs."""
        shape = shapes.get(self._nvml.nvmlVgpuTypeGetGpuInstanceProfileId(type_id))
        if shape is None:
            return None
        # Fewer may fit than the instance has memory for. A driver that cannot say has one to an instance.
        shares = self._optional(self._nvml.nvmlVgpuTypeGetMaxInstancesPerGpuInstance, type_id) or 1
        return replace(shape, id=str(type_id), most=(shape.most or 1) * shares, shares=shares)

    def _with_vm_limits(self, type_id: int, known: DeviceType, parts_combine: bool) -> DeviceType:
        nvml = self._nvml
        is_part = known.most != 1 and known.instance is None
        if is_part and not parts_combine:
            return replace(known, most_in_vm=1, alone=True)
        most = self._optional(nvml.nvmlVgpuTypeGetMaxInstancesPerVm, type_id)
        alone = self._type_is(type_id, nvml.NVML_VGPU_CAP_MULTI_VGPU_EXCLUSIVE)
        return replace(known, most_in_vm=most or None, alone=alone)

    def _profiles(self, gpu: Any) -> dict[str, Any]:
        """The card's GPU instance profiles, by names such as 3g.20gb."""
        ask = self._nvml.nvmlDeviceGetGpuInstanceProfileInfo
        infos = (self._optional(ask, gpu, n) for n in range(self._nvml.NVML_GPU_INSTANCE_PROFILE_COUNT))
        return {info.name.rpartition(" ")[2]: info for info in infos if info is not None}

    def _shape(self, gpu: Any, name: str, profile: Any) -> DeviceType:
        ask = self._nvml.nvmlDeviceGetGpuInstancePossiblePlacements
        count = ctypes.c_uint()
        ask(gpu, profile.id, None, ctypes.pointer(count))
        places = (self._nvml.c_nvmlGpuInstancePlacement_t * count.value)()
        ask(gpu, profile.id, places, ctypes.pointer(count))
        size = max((place.size for place in places), default=1)
        return DeviceType("", profile.instanceCount, size, tuple(place.start for place in places), name)

    def _instances(self, gpu: Any) -> list[Instance]:
        nvml = self._nvml
        found = []
        for name, profile in self._profiles(gpu).items():
            handles = (nvml.c_nvmlGpuInstance_t * profile.instanceCount)()
            count = ctypes.c_uint()
            nvml.nvmlDeviceGetGpuInstances(gpu, profile.id, handles, ctypes.pointer(count))
            infos = map(nvml.nvmlGpuInstanceGetInfo, handles[: count.value])
            found += [Instance(info.id, name, info.placement.start, info.placement.size) for info in infos]
        return found

    def _destroy(self, gpu: Any, instance: int) -> None:
        """A GPU instance cannot go while it has a compute instance."""
        handle = self._nvml.nvmlDeviceGetGpuInstanceById(gpu, instance)
        for compute in self._compute_instances(handle):
            self._nvml.nvmlComputeInstanceDestroy(compute)
        self._nvml.nvmlGpuInstanceDestroy(handle)

    def _compute_profiles(self, instance: Any) -> list[Any]:
        nvml = self._nvml
        ask = nvml.nvmlGpuInstanceGetComputeInstanceProfileInfo
        shared = nvml.NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED
        infos = (
            self._optional(ask, instance, n, shared) for n in range(nvml.NVML_COMPUTE_INSTANCE_PROFILE_COUNT)
        )
        return [info for info in infos if info is not None]

    def _compute_instances(self, instance: Any) -> list[Any]:
        found = []
        for profile in self._compute_profiles(instance):
            handles = (self._nvml.c_nvmlComputeInstance_t * profile.instanceCount)()
            count = ctypes.c_uint()
            self._nvml.nvmlGpuInstanceGetComputeInstances(
                instance, profile.id, handles, ctypes.pointer(count)
            )
            found += handles[: count.value]
        return found

    def _ecc_faults(self, gpu: Any) -> Iterator[str]:
        nvml = self._nvml
        counter = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
        if errors := self._optional(nvml.nvmlDeviceGetTotalEccErrors, gpu, *counter):
            yield f"Uncorrectable ECC errors: {errors}."

    def _remapping_faults(self, gpu: Any) -> Iterator[str]:
        """A remapping that is only pending harms no work."""
        *_, remapping_failed = self._optional(self._nvml.nvmlDeviceGetRemappedRows, gpu) or (0,)
        if remapping_failed:
            yield "A bad row of its memory could not be remapped."

    def _recovery_faults(self, gpu: Any) -> Iterator[str]:
        nvml = self._nvml
        fields = self._optional(
            nvml.nvmlDeviceGetFieldValues, gpu, [nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION]
        )
        if fields and fields[0].nvmlReturn == nvml.NVML_SUCCESS and (action := fields[0].value.uiVal):
            yield _asks_for(action)


def _asks_for(action: int) -> str:
    return f"Its driver asks for {_RECOVERY.get(action, f'the recovery action {action}')}."
