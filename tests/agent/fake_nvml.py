"""libnvidia-ml for the fake cards. NVIDIA's own `pynvml` runs above it, as it does on a host."""

import ctypes

import pynvml

from tests.agent.fake_sysfs import INSTANCES

OK = pynvml.NVML_SUCCESS
PROFILES = {
    pynvml.NVML_GPU_INSTANCE_PROFILE_1_SLICE: "1g.5gb",
    pynvml.NVML_GPU_INSTANCE_PROFILE_3_SLICE: "3g.20gb",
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
        monkeypatch.setattr(pynvml, "_LoadNvmlLibrary", lambda: None)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", lambda name: getattr(self, name))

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
        set_handle(target(out), list(self.sysfs.gpus).index(address.value.decode()) + 1)
        return OK

    def nvmlDeviceGetMigMode(self, handle, current, pending):
        if not any(each.instance for each in self.gpu(handle).board.types):
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        target(current).value = self.gpu(handle).mode == "mig"
        return OK

    def nvmlDeviceGetVgpuHeterogeneousMode(self, handle, out):
        target(out).mode = self.gpu(handle).mode == "mixed"
        return OK if self.gpu(handle).vfs else pynvml.NVML_ERROR_NOT_SUPPORTED

    def nvmlDeviceSetVgpuHeterogeneousMode(self, handle, wanted):
        if self.gpu(handle).vgpus:
            return pynvml.NVML_ERROR_IN_USE
        self.gpu(handle).mode = "mixed" if target(wanted).mode else "equal"
        self.sysfs.show(self.gpu(handle))
        return OK

    def nvmlDeviceGetVgpuCapabilities(self, handle, capability, out):
        assert capability.value == pynvml.NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_PROFILES
        target(out).value = self.gpu(handle).series_mix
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
        target(out).count = len(self.type(type_id).starts)
        for place, start in enumerate(self.type(type_id).starts):
            target(out).placementIds[place] = start
        return OK

    def nvmlDeviceGetGpuInstanceProfileInfoV(self, handle, index, out):
        if index not in PROFILES:
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        info, (profile_id, _, starts) = target(out), INSTANCES[PROFILES[index]]
        info.id, info.instanceCount, info.name = profile_id, len(starts), f"MIG {PROFILES[index]}"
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
        target(out).placement.start = self.gpu(handle).instances[number(handle) // 256][1]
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

    def nvmlGpuInstanceDestroy(self, handle):
        gpu, instance = self.gpu(handle), number(handle) // 256
        if any(vgpu.instance == instance for vgpu in gpu.vgpus.values()):
            return pynvml.NVML_ERROR_IN_USE
        del gpu.instances[instance]
        self.sysfs.show(gpu)
        return OK
