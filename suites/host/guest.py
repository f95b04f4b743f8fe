"""A Debian kernel under software emulation, with no network device, that runs shell scripts."""

import socket
import subprocess
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[2]
BUILT = PROJECT / ".cache/host"
JOBS = "/run/jobs"
NVME = "0000:01:00.0"
# Behind a bridge to plain PCI, all is in one IOMMU group: a GPU, its second function and another GPU.
GROUP = ["0000:03:01.0", "0000:03:01.1", "0000:03:02.0"]
# A GPU and a disk controller in one group, and a GPU with a group of its own.
BESIDE_A_DISK = "0000:04:00.0"
DISK = "0000:04:00.1"
ALONE = "0000:05:00.0"
_GPU = "bochs-display,vgamem=4M,romfile="
_SRIOV = "sriov_max_vfs=4,sriov_vq_flexible=8,sriov_vi_flexible=4"
# With fixed addresses, the emulator translates Python once and not for every process.
_FASTER = "norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests"
_KERNEL = f"console=ttyS0 quiet panic=-1 no_timer_check intel_iommu=on {_FASTER} project={PROJECT}"
_CPU = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16"


class Result(NamedTuple):
    status: int
    output: str


class Guest:
    """It sees this machine's files read-only, and `directory` as /run/jobs, where its scripts run."""

    def __init__(self, directory):
        self.directory, self._jobs = directory, 0
        ours, theirs = socket.socketpair()
        command = f"""
            qemu-system-x86_64 -accel tcg -M q35 -cpu {_CPU} -smp 2 -m 2048
            -nodefaults -display none -nic none -no-reboot -kernel {BUILT}/kernel -initrd {BUILT}/initramfs
            -device intel-iommu,intremap=on,caching-mode=on
            -device pcie-root-port,id=root1,slot=1 -device nvme-subsys,id=subsystem
            -device nvme,serial=1,subsys=subsystem,bus=root1,{_SRIOV}
            -device pcie-root-port,id=root2,slot=2 -device pcie-pci-bridge,id=plain,bus=root2
            -device {_GPU},bus=plain,addr=1.0,multifunction=on -device edu,bus=plain,addr=1.1
            -device {_GPU},bus=plain,addr=2.0
            -device pcie-root-port,id=root3,slot=3 -device {_GPU},bus=root3,addr=0.0,multifunction=on
            -device nvme,serial=2,bus=root3,addr=0.1
            -device pcie-root-port,id=root4,slot=4 -device {_GPU},bus=root4
            -virtfs local,path=/,mount_tag=machine,security_model=none,readonly=on,multidevs=remap
            -virtfs local,path={directory},mount_tag=jobs,security_model=none
            -serial file:{directory}/console -chardev socket,id=jobs,fd={theirs.fileno()} -serial chardev:jobs
        """.split()
        self._qemu = subprocess.Popen([*command, "-append", _KERNEL], pass_fds=[theirs.fileno()])
        theirs.close()
        self._socket, self._port = ours, ours.makefile("rw")

    def wait_for_boot(self):
        assert self._answer() == "ready"

    def attempt(self, script):
        self._jobs += 1
        (self.directory / f"{self._jobs}.sh").write_text(script)
        print(self._jobs, file=self._port, flush=True)
        status = int(self._answer())
        return Result(status, (self.directory / f"{self._jobs}.out").read_text().strip())

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\nfailed with {status}:\n{output}"
        return output

    def close(self):
        self._qemu.kill()
        self._qemu.wait()
        self._socket.close()

    def _answer(self):
        line = self._port.readline()
        assert line, f"The guest has stopped:\n{(self.directory / 'console').read_text()}"
        return line.strip()
