"""libnvidia-ml for the fake cards. NVIDIA's own `pynvml` runs above it, as it does on a host."""

import ctypes
from functools import partial

import pynvml

from tests.agent.fake_sysfs import INSTANCES

OK = pynvml.NVML_SUCCESS
PROFILES = {
    "0x20f1": {
        pynvml.NVML_GPU_INSTANCE_PROFILE_1_SLICE: "1g.5gb",
        pynvml.NVML_GPU_INSTANCE_PROFILE_3_SLICE: "3g.20gb",
    },
    "0x2bb5": {
        pynvml.NVML_GPU_INSTANCE_PROFILE_1_SLICE: "1g.24gb",
        pynvml.NVML_GPU_INSTANCE_PROFILE_1_SLICE_GFX: "1g.24gb+gfx",
    },
}
COMPUTE_SLICES = {
    pynvml.NVML_COMPUTE_INSTANCE_PROFILE_1_SLICE: 1,
    pynvml.NVML_COMPUTE_INSTANCE_PROFILE_3_SLICE: 3,
}
BY_ID = {number: profile for profile, (number, _, _) in INSTANCES.items()}


def target(reference):
    return reference._obj if hasattr(reference, "_obj") else reference.contents


def number(handle):
    return ctypes.cast(handle, ctypes.c_void_p).value


def set_handle(handle, value):
    ctypes.c_void_p.from_buffer(handle).value = value


class FakeLibrary:
    """Each method is the C function of its name. A handle is a card's place, or that and an instance's id."""

    def __init__(self, sysfs, monkeypatch):
        self.sysfs, self.open, self.failure, self._last_instance = sysfs, 0, OK, 0
        self.ecc_errors = 0
        self.remap_pending = False
        self.remap_failed = False
        self.recovery = 0
        self.lost = set()
        self.mig_activation = OK
        self.parts_combine = True
        self.most_in_vm = 16
        self.exclusive = set()
        self.exclusive_on_card = set()
        self.mig_pending = None
        self.handle_failure = OK
        self.remapping_failure = OK
        self.modules = {}
        self.links = {}  # card -> for each link the far end's address, "switch", or None while it is down
        monkeypatch.setattr(pynvml, "_LoadNvmlLibrary", lambda: None)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", self.function)

    def function(self, name):
        # pynvml sets `restype` on some functions, which a bound method does not allow.
        return partial(getattr(self, name))

    def gpu(self, handle):
        return list(self.sysfs.gpus.values())[number(handle) % 256 - 1]

    def type(self, type_id):
        return next(t for gpu in self.sysfs.gpus.values() for t in gpu.board.types if t.id == type_id)

    def nvmlInitWithFlags(self, flags):
        self.open += self.failure == OK
        return self.failure

    def nvmlShutdown(self):
        self.open -= 1
        return OK

    def nvmlDeviceGetHandleByPciBusId_v2(self, address, out):
        if address.value.decode() not in self.sysfs.gpus:
            return pynvml.NVML_ERROR_NOT_FOUND
        if address.value.decode() in self.lost:
            return pynvml.NVML_ERROR_GPU_IS_LOST
        set_handle(target(out), list(self.sysfs.gpus).index(address.value.decode()) + 1)
        return self.handle_failure

    def nvmlDeviceGetModuleId(self, handle, out):
        target(out).value = self.modules.get(self.gpu(handle).address, 0)
        return OK if self.modules else pynvml.NVML_ERROR_NOT_SUPPORTED

    def nvmlDeviceGetNvLinkState(self, handle, link, out):
        links = self.links.get(self.gpu(handle).address, [])
        if link >= len(links):
            return pynvml.NVML_ERROR_INVALID_ARGUMENT if links else pynvml.NVML_ERROR_NOT_SUPPORTED
        target(out).value = links[link] is not None
        return OK

    def nvmlDeviceGetNvLinkRemoteDeviceType(self, handle, link, out):
        is_switch = self.links[self.gpu(handle).address][link] == "switch"
        target(out).value = (
            pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH if is_switch else pynvml.NVML_NVLINK_DEVICE_TYPE_GPU
        )
        return OK

    def nvmlDeviceGetNvLinkRemotePciInfo_v2(self, handle, link, out):
        target(out).busId = f"0000{self.links[self.gpu(handle).address][link].upper()}"
        return OK

    def nvmlDeviceGetMigMode(self, handle, current, pending):
        if not any(each.instance for each in self.gpu(handle).board.types):
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        target(current).value = self.gpu(handle).mode == "mig"
        target(pending).value = target(current).value if self.mig_pending is None else self.mig_pending
        return OK

    def nvmlDeviceGetVgpuHeterogeneousMode(self, handle, out):
        target(out).mode = self.gpu(handle).mode == "mixed"
        return OK if self.gpu(handle).vfs else pynvml.NVML_ERROR_NOT_SUPPORTED

    def nvmlDeviceSetVgpuHeterogeneousMode(self, handle, wanted):
        if self.gpu(handle).vgpus or self.gpu(handle).mode == "mig":
            return pynvml.NVML_ERROR_IN_USE
        self.gpu(handle).mode = "mixed" if target(wanted).mode else "equal"
        self.sysfs.show(self.gpu(handle))
        return OK

    def nvmlDeviceGetVgpuCapabilities(self, handle, capability, out):
        target(out).value = {
            pynvml.NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_PROFILES: self.gpu(handle).series_mix,
            pynvml.NVML_DEVICE_VGPU_CAP_FRACTIONAL_MULTI_VGPU: self.parts_combine,
        }[capability.value]
        return OK

    def nvmlVgpuTypeGetCapabilities(self, type_id, capability, out):
        types = {
            pynvml.NVML_VGPU_CAP_MULTI_VGPU_EXCLUSIVE: self.exclusive,
            pynvml.NVML_VGPU_CAP_EXCLUSIVE_TYPE: self.exclusive_on_card,
            pynvml.NVML_VGPU_CAP_EXCLUSIVE_SIZE: (),
        }[capability.value]
        target(out).value = type_id in types
        return OK

    def nvmlVgpuTypeGetMaxInstancesPerGpuInstance(self, out):
        wanted = self.type(target(out).vgpuTypeId)
        target(out).maxInstancePerGI = wanted.shares
        return OK if wanted.instance.endswith("+gfx") else pynvml.NVML_ERROR_NOT_SUPPORTED

    def nvmlVgpuTypeGetMaxInstancesPerVm(self, type_id, out):
        target(out).value = self.most_in_vm
        return OK

    def nvmlVgpuTypeGetGpuInstanceProfileId(self, type_id, out):
        target(out).value = INSTANCES[self.type(type_id).instance][0]
        return OK

    def nvmlDeviceSetMigMode(self, handle, wanted, activation):
        gpu = self.gpu(handle)
        if not any(each.instance for each in gpu.board.types):
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        if gpu.vgpus or gpu.instances or gpu.mode == "mixed":
            return pynvml.NVML_ERROR_IN_USE
        self.mig_pending = None
        if bool(wanted) == (gpu.mode == "mig"):
            return OK
        target(activation).value = self.mig_activation
        if self.mig_activation != OK:
            self.mig_pending = wanted
        else:
            gpu.mode = "mig" if wanted else "equal"
            self.sysfs.show(gpu)
        return OK

    def nvmlErrorString(self, code):
        return f"error {code}".encode()

    def nvmlDeviceGetTotalEccErrors(self, handle, kind, counter, out):
        corrected = kind.value == pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED
        target(out).value = (
            1000 if corrected or counter.value != pynvml.NVML_VOLATILE_ECC else self.ecc_errors
        )
        return OK

    def nvmlDeviceGetRemappedRows(self, handle, corrected, uncorrected, pending, failed):
        if self.gpu(handle).instances:
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        target(pending).value = self.remap_pending
        target(failed).value = self.remap_failed
        return self.remapping_failure

    def nvmlDeviceGetFieldValues(self, handle, count, fields):
        (field,) = target(fields)
        assert field.fieldId == pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
        field.value.uiVal = self.recovery
        return OK

    def nvmlDeviceGetSupportedVgpus(self, handle, count, ids):
        types = self.gpu(handle).board.types
        target(count).value = len(types)
        if ids is None:
            return pynvml.NVML_ERROR_INSUFFICIENT_SIZE
        ids[:] = [each.id for each in types]
        return OK

    def nvmlVgpuTypeGetName(self, type_id, name, size):
        name.value = self.type(type_id).name.encode()
        return OK

    def nvmlVgpuTypeGetMaxInstances(self, handle, type_id, out):
        target(out).value = self.type(type_id).most
        return OK

    def nvmlDeviceGetVgpuTypeSupportedPlacements(self, handle, type_id, out):
        target(out).placementSize = self.type(type_id).slots or self.type(type_id).gib
        target(out).count = len(self.type(type_id).starts)
        for place, start in enumerate(self.type(type_id).starts):
            target(out).placementIds[place] = start
        return OK

    def nvmlDeviceGetGpuInstanceProfileInfoV(self, handle, index, out):
        profile = PROFILES[self.gpu(handle).board.pci_device].get(index)
        if profile is None:
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        info = target(out)
        info.id = INSTANCES[profile][0]
        info.instanceCount = len(INSTANCES[profile][2])
        info.name = f"MIG {profile}"
        return OK

    def nvmlDeviceGetGpuInstancePossiblePlacements_v2(self, handle, profile_id, places, count):
        _, size, starts = INSTANCES[BY_ID[profile_id]]
        target(count).value = len(starts)
        if places is not None:
            places[:] = [pynvml.c_nvmlGpuInstancePlacement_t(start, size) for start in starts]
        return OK

    def nvmlDeviceGetGpuInstances(self, handle, profile_id, handles, count):
        found = [i for i, (profile, _) in self.gpu(handle).instances.items() if profile == BY_ID[profile_id]]
        target(count).value = len(found)
        for place, instance in enumerate(found):
            handles[place] = ctypes.cast(instance * 256 + number(handle), pynvml.c_nvmlGpuInstance_t)
        return OK

    def nvmlGpuInstanceGetInfo(self, handle, out):
        target(out).id = number(handle) // 256
        profile, start = self.gpu(handle).instances[number(handle) // 256]
        target(out).placement = pynvml.c_nvmlGpuInstancePlacement_t(start, INSTANCES[profile][1])
        return OK

    def nvmlDeviceCreateGpuInstanceWithPlacement(self, handle, profile_id, placement, out):
        gpu, wanted, (_, size, starts) = self.gpu(handle), target(placement), INSTANCES[BY_ID[profile_id]]
        taken = {start + n for profile, start in gpu.instances.values() for n in range(INSTANCES[profile][1])}
        if wanted.size != size or wanted.start not in starts:
            return pynvml.NVML_ERROR_INVALID_ARGUMENT
        if not taken.isdisjoint(range(wanted.start, wanted.start + size)):
            return pynvml.NVML_ERROR_INSUFFICIENT_RESOURCES
        self._last_instance = max([self._last_instance, *gpu.instances]) + 1
        gpu.instances[self._last_instance] = (BY_ID[profile_id], wanted.start)
        self.sysfs.show(gpu)
        return OK

    def nvmlDeviceGetGpuInstanceById(self, handle, instance, out):
        set_handle(target(out), instance * 256 + number(handle))
        return OK

    def slices(self, handle):
        return int(self.gpu(handle).instances[number(handle) // 256][0][0])

    def nvmlGpuInstanceGetComputeInstanceProfileInfoV(self, handle, index, engine, out):
        if COMPUTE_SLICES.get(index, 9) > self.slices(handle):
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        info = target(out)
        info.id = index
        info.sliceCount = COMPUTE_SLICES[index]
        info.instanceCount = self.slices(handle) // info.sliceCount
        return OK

    def nvmlGpuInstanceCreateComputeInstance(self, handle, profile_id, out):
        assert COMPUTE_SLICES[profile_id] == self.slices(handle), (
            "The guest would get only part of its instance."
        )
        if number(handle) // 256 in self.gpu(handle).computing:
            return pynvml.NVML_ERROR_INSUFFICIENT_RESOURCES
        self.gpu(handle).computing.add(number(handle) // 256)
        self.sysfs.show(self.gpu(handle))
        return OK

    def nvmlGpuInstanceGetComputeInstances(self, handle, profile_id, handles, count):
        has_one = number(handle) // 256 in self.gpu(handle).computing
        target(count).value = has_one and COMPUTE_SLICES[profile_id] == self.slices(handle)
        handles[0] = ctypes.cast(number(handle), pynvml.c_nvmlComputeInstance_t)
        return OK

    def nvmlComputeInstanceDestroy(self, handle):
        gpu = self.gpu(handle)
        if any(vgpu.instance == number(handle) // 256 for vgpu in gpu.vgpus.values()):
            return pynvml.NVML_ERROR_IN_USE
        gpu.computing.remove(number(handle) // 256)
        return OK

    def nvmlGpuInstanceDestroy(self, handle):
        gpu, instance = self.gpu(handle), number(handle) // 256
        if instance in gpu.computing:
            return pynvml.NVML_ERROR_IN_USE
        del gpu.instances[instance]
        self.sysfs.show(gpu)
        return OK
