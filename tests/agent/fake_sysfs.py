"""A sysfs that behaves. It is a real directory tree, whose writes follow NVIDIA's rules.

The rules are written here afresh, from NVIDIA's driver and from hardware captures. They share no code or
table with Earmark's, so each checks the other.
"""

import errno
import os
import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path

from earmark.agent.sysfs import Sysfs


@dataclass(frozen=True)
class Type:
    id: int
    name: str
    gib: int
    most: int
    starts: tuple = ()
    instance: str | None = None
    shares: int = 1
    slots: int | None = None


@dataclass(frozen=True)
class Board:
    pci_device: str
    types: tuple


T4 = Board("0x1eb8", (
    Type(230, "GRID T4-1Q", 1, 16), Type(231, "GRID T4-2Q", 2, 8), Type(232, "GRID T4-4Q", 4, 4),
    Type(233, "GRID T4-8Q", 8, 2), Type(234, "GRID T4-16Q", 16, 1), Type(319, "GRID T4-4C", 4, 4),
))  # fmt: skip
P40 = Board("0x1b38", (Type(47, "GRID P40-2Q", 2, 12), Type(51, "GRID P40-8Q", 8, 3)))
A100 = Board("0x20f1", (
    Type(471, "GRID A100-10C", 10, 4), Type(472, "GRID A100-20C", 20, 2), Type(473, "GRID A100-40C", 40, 1),
    Type(474, "GRID A100-1-5C", 5, 7, instance="1g.5gb"),
    Type(476, "GRID A100-3-20C", 20, 2, instance="3g.20gb"),
))  # fmt: skip
L40S = Board("0x26b9", (
    Type(1150, "NVIDIA L40S-4Q", 4, 12, (0, 8, 12, 20, 24, 32, 36, 44)),
    Type(1153, "NVIDIA L40S-12Q", 12, 4, (0, 12, 24, 36)),
    Type(1155, "NVIDIA L40S-24Q", 24, 2, (0, 24)),
    Type(1156, "NVIDIA L40S-48Q", 48, 1, (0,)),
))  # fmt: skip
RTX_PRO = Board(
    "0x2bb5",
    (
        Type(1519, "NVIDIA RTX Pro 6000 Blackwell DC-2B", 2, 32, tuple(range(0, 96, 3)), slots=3),
        Type(1528, "NVIDIA RTX Pro 6000 Blackwell DC-16Q", 16, 6, tuple(range(0, 96, 16))),
        Type(1551, "NVIDIA RTX Pro 6000 Blackwell DC-1-4Q", 4, 24, instance="1g.24gb+gfx", shares=6),
        Type(1558, "NVIDIA RTX Pro 6000 Blackwell DC-1-12Q", 12, 8, instance="1g.24gb+gfx", shares=2),
        Type(1562, "NVIDIA RTX Pro 6000 Blackwell DC-1-24A", 24, 4, instance="1g.24gb+gfx"),
        Type(1561, "NVIDIA RTX Pro 6000 Blackwell DC-1-24Q", 24, 4, instance="1g.24gb+gfx"),
    ),
)
# profile -> NVML's id, slots, starts
INSTANCES = {
    "1g.5gb": (19, 1, (0, 1, 2, 3, 4, 5, 6)),
    "3g.20gb": (9, 4, (0, 4)),
    "1g.24gb": (14, 3, (0, 3, 6, 9)),
    "1g.24gb+gfx": (47, 3, (0, 3, 6, 9)),
}


@dataclass
class Vgpu:
    type: Type
    parent: str
    start: int = 0
    instance: int | None = None
    going: bool = False


def refuse(number):
    raise OSError(number, os.strerror(number))


@dataclass
class Gpu:
    """`style` is classic, sriov or vendor. `vgpus` goes by mdev UUID, or by VF under vendor VFIO."""

    address: str
    board: Board
    style: str
    vfs: list
    mode: str = "equal"
    series_mix: bool = True
    vgpus: dict = field(default_factory=dict)
    instances: dict = field(default_factory=dict)  # id -> (profile, start)
    computing: set = field(default_factory=set)  # the instances that have a compute instance

    def room(self, wanted):
        made = list(self.vgpus.values())
        if (self.mode == "mig") != bool(wanted.instance):
            return 0
        if self.mode == "mig":
            return len(self.free_instances(wanted))
        if self.mode == "mixed":
            return len(self.free_starts(wanted))
        if any(v.type.gib != wanted.gib or (v.type != wanted and not self.series_mix) for v in made):
            return 0
        return wanted.most - len(made)

    def free_starts(self, wanted):
        taken = {slot for v in self.vgpus.values() for slot in range(v.start, v.start + v.type.gib)}
        return [start for start in wanted.starts if taken.isdisjoint(range(start, start + wanted.gib))]

    def free_instances(self, wanted):
        def has_room(instance):
            there = [vgpu.type for vgpu in self.vgpus.values() if vgpu.instance == instance]
            return instance in self.computing and set(there) <= {wanted} and len(there) < wanted.shares

        return [i for i, (profile, _) in self.instances.items() if profile == wanted.instance and has_room(i)]

    def busy(self, parent):
        return self.style != "classic" and any(vgpu.parent == parent for vgpu in self.vgpus.values())

    def create(self, key, wanted, parent):
        if self.busy(parent) or not self.room(wanted):
            refuse(errno.EIO)
        start = self.free_starts(wanted)[0] if self.mode == "mixed" else 0
        instance = self.free_instances(wanted)[0] if self.mode == "mig" else None
        self.vgpus[key] = Vgpu(wanted, parent, start, instance)

    def move(self, key, start):
        # The new range is reserved before the old one is given up.
        if self.mode != "mixed" or start not in self.free_starts(self.vgpus[key].type):
            refuse(errno.EINVAL)
        self.vgpus[key].start = start


class FakeSysfs(Sysfs):
    """`held` has the devices that are held open, and `broken` the parents where nothing can be made."""

    def __init__(self, root):
        super().__init__(root)
        self.top = Path(root)
        self.gpus, self.held, self.broken, self.writes = {}, set(), set(), []
        self._files, self._kernel = {}, threading.Lock()
        self._groups = {}
        self.put("devices/system/cpu/online", "0-63")
        self.add_node(0, "0-63", 256)

    def put(self, path, text):
        if self._files.get(path) != text:
            self._files[path] = text
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            (self.top / path).write_text(f"{text}\n")

    def add_node(self, number, cpus, gib):
        self.put(f"devices/system/node/node{number}/cpulist", cpus)
        self.put(f"devices/system/node/node{number}/meminfo", f"Node {number} MemTotal:  {gib << 20} kB")

    def add_function(
        self, address, vendor, device, kind="0x030200", driver=None, card=None, node=0, group=None
    ):
        """It has an IOMMU group of its own, unless `group` names one to share."""
        for name, text in {"vendor": vendor, "device": device, "class": kind, "numa_node": node}.items():
            self.put(f"devices/pci/{address}/{name}", text)
        self._link(f"bus/pci/devices/{address}", f"../../../devices/pci/{address}")
        group = group or self._groups.setdefault(address, 100 + len(self._groups))
        self._link(f"devices/pci/{address}/iommu_group", f"../../../kernel/iommu_groups/{group}")
        self._link(f"kernel/iommu_groups/{group}/devices/{address}", f"../../../../devices/pci/{address}")
        if driver:
            self._link(f"devices/pci/{address}/driver", f"../../../bus/pci/drivers/{driver}")
        if card:
            count = len(list((self.top / f"devices/pci/{card}").glob("virtfn*")))
            self._link(f"devices/pci/{card}/virtfn{count}", f"../{address}")
            self._link(f"devices/pci/{address}/physfn", f"../{card}")

    def add_gpu(self, bus, board, style="classic", vfs=4, node=0, **traits):
        address = f"0000:{bus}:00.0"
        count = 0 if style == "classic" else vfs
        functions = [f"0000:{bus}:{n // 8:02x}.{n % 8}" for n in range(4, 4 + count)]
        gpu = self.gpus[address] = Gpu(address, board, style, functions, **traits)
        self.add_function(address, "0x10de", board.pci_device, driver="nvidia", node=node)
        self.enable(gpu)
        return gpu

    def enable(self, gpu):
        """As `sriov-manage -e`, or the loading of the driver."""
        for vf in gpu.vfs:
            self.add_function(vf, "0x10de", gpu.board.pci_device, driver="nvidia", card=gpu.address)
        for parent in (gpu.vfs or [gpu.address]) if gpu.style != "vendor" else ():
            self._link(f"class/mdev_bus/{parent}", f"../../devices/pci/{parent}")
        self.show(gpu)

    def reboot(self):
        """Every vGPU, instance and function is lost, and so is mixed-size mode."""
        self.held.clear()
        for gpu in self.gpus.values():
            for key in list(gpu.vgpus):
                self._destroy(gpu, key)
            gpu.instances.clear()
            gpu.computing.clear()
            gpu.mode = "equal" if gpu.mode == "mixed" else gpu.mode
            self.show(gpu)
            for count, vf in enumerate(gpu.vfs):
                self._erase(f"devices/pci/{vf}", f"bus/pci/devices/{vf}", f"class/mdev_bus/{vf}")
                self._erase(f"devices/pci/{gpu.address}/virtfn{count}")

    def make(self, gpu, profile, parent=None, uuid=None):
        """Make a device as another tool would."""
        wanted = next(t for t in gpu.board.types if t.name.endswith(f" {profile}"))
        gpu.create(uuid or parent, wanted, parent or gpu.address)
        self.show(gpu)

    def unmake(self, gpu, key):
        self._destroy(gpu, key)
        self.show(gpu)

    def close(self, key):
        """The holder lets go, and a removal that waited for that ends."""
        self.held.discard(key)
        for gpu in self.gpus.values():
            if key in gpu.vgpus and gpu.vgpus[key].going:
                self.unmake(gpu, key)

    def devices(self):
        """The profile of every vGPU that exists."""
        return {k: v.type.name.split()[-1] for gpu in self.gpus.values() for k, v in gpu.vgpus.items()}

    def log(self, seconds, message):
        """Add a record to /dev/kmsg."""
        path = self.top.parent / "dev/kmsg"
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as log:
            log.write(f"4,{seconds},{seconds * 1_000_000},-;{message}\n SUBSYSTEM=pci\n")

    def write(self, path, value, seconds=None):
        with self._kernel:
            if not (self.top / path).is_file():
                refuse(errno.ENOENT)
            self.writes.append((path, value))
            parent, *rest = (self.top / path).resolve().relative_to(self.top.resolve() / "devices/pci").parts
            gpu = next(gpu for gpu in self.gpus.values() if parent in (gpu.address, *gpu.vfs))
            try:
                self._store(gpu, parent, rest, value.strip())
            finally:
                self.show(gpu)

    def _store(self, gpu, parent, rest, value):
        key = parent if gpu.style == "vendor" else rest[0]
        if rest[-1] == "create":
            if value in self.devices():
                refuse(errno.EEXIST)
            self._create(gpu, value, rest[1].removeprefix("nvidia-"), parent)
        elif rest[-1] == "current_vgpu_type" and value != "0":
            self._create(gpu, parent, value, parent)
        elif rest[-1] in ("remove", "current_vgpu_type"):
            self._remove(gpu, key)
        elif rest[-1] == "placement_id":
            gpu.move(key, int(value))
        elif rest[-1] == "gpu_instance_id" and int(value) in gpu.free_instances(gpu.vgpus[key].type):
            gpu.vgpus[key].instance = int(value)
        else:
            refuse(errno.EINVAL)

    def _create(self, gpu, key, type_id, parent):
        wanted = next((t for t in gpu.board.types if str(t.id) == type_id), None)
        if wanted is None or parent in self.broken:
            refuse(errno.EINVAL)
        gpu.create(key, wanted, parent)

    def _remove(self, gpu, key):
        if key in self.held and gpu.style == "vendor":
            refuse(errno.EPERM)
        if key in self.held:
            gpu.vgpus[key].going = True
            self._erase(*self._entries_of(gpu, key), f"devices/pci/{gpu.vgpus[key].parent}/{key}/remove")
            raise TimeoutError("the write has not returned")
        if key in gpu.vgpus:
            self._destroy(gpu, key)

    def _destroy(self, gpu, key):
        home = f"devices/pci/{gpu.vgpus[key].parent}"
        if gpu.style == "vendor":
            self._erase(f"{home}/nvidia/placement_id", f"{home}/nvidia/gpu_instance_id")
        else:
            self._erase(*self._entries_of(gpu, key), f"{home}/{key}")
        del gpu.vgpus[key]

    def _entries_of(self, gpu, key):
        vgpu = gpu.vgpus[key]
        home = f"devices/pci/{vgpu.parent}"
        listed = f"{home}/mdev_supported_types/nvidia-{vgpu.type.id}/devices/{key}"
        return f"bus/mdev/devices/{key}", f"{home}/{key}/mdev_type", listed

    def show(self, gpu):
        """Bring the files into line with the card."""
        for parent in gpu.vfs or [gpu.address]:
            (self._show_vendor if gpu.style == "vendor" else self._show_types)(gpu, parent)
        for key, vgpu in gpu.vgpus.items():
            home = f"devices/pci/{vgpu.parent}"
            if gpu.style != "vendor" and not vgpu.going:
                on_bus, its_type, listed = self._entries_of(gpu, key)
                self.put(f"{home}/{key}/remove", "")
                self._link(on_bus, f"../../../{home}/{key}")
                self._link(its_type, f"../mdev_supported_types/nvidia-{vgpu.type.id}")
                self._link(listed, f"../../../{key}")
            controls = f"{home}/nvidia" if gpu.style == "vendor" else f"{home}/{key}/nvidia"
            self.put(f"{controls}/placement_id", str(vgpu.start))
            self.put(f"{controls}/gpu_instance_id", str(vgpu.instance or 0))

    def _show_types(self, gpu, parent):
        for each in gpu.board.types:
            path = f"devices/pci/{parent}/mdev_supported_types/nvidia-{each.id}"
            room = gpu.room(each) if gpu.style == "classic" else min(gpu.room(each), not gpu.busy(parent))
            self.put(f"{path}/available_instances", str(int(room)))
            self.put(f"{path}/name", each.name)
            self.put(f"{path}/create", "")
            self.put(f"{path}/device_api", "vfio-pci")
            self.put(f"{path}/description", f"framebuffer={each.gib * 1024}M, max_instance={each.most}")

    def _show_vendor(self, gpu, vf):
        vgpu = gpu.vgpus.get(vf)
        # In mixed-size mode a type drops out once the card has as many vGPUs as its equal-size limit.
        fitting = [t for t in gpu.board.types if not vgpu and gpu.room(t) and len(gpu.vgpus) < t.most]
        rows = "".join(f"\n{each.id}  : {each.name}" for each in fitting)
        self.put(f"devices/pci/{vf}/nvidia/creatable_vgpu_types", f"ID    : vGPU Name{rows}")
        self.put(f"devices/pci/{vf}/nvidia/current_vgpu_type", str(vgpu.type.id if vgpu else 0))

    def _link(self, path, target):
        if not (self.top / path).is_symlink():
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            (self.top / path).symlink_to(target)

    def _erase(self, *paths):
        for path in paths:
            self._files = {k: v for k, v in self._files.items() if not f"{k}/".startswith(f"{path}/")}
            if (self.top / path).is_dir() and not (self.top / path).is_symlink():
                shutil.rmtree(self.top / path)
            else:
                (self.top / path).unlink(missing_ok=True)
