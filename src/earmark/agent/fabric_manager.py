"""NVIDIA's Fabric Manager, through its client `fmpm`."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import msgspec

# fmpm exits with the library's status, which is negative.
_MEANINGS = {
    -3: "it offers no partitions in this mode",
    -5: "it timed out",
    -6: "its version is not that of fmpm",
    -7: "the partition, or one that overlaps it, is in use",
    -8: "it is starting, or waits to be told which partitions are active",
    -9: "it does not answer",
    -10: "an NVLink has failed",
}
NOT_SUPPORTED = -3
NOT_CONFIGURED = -8
# Activation trains the links and resets the GPUs.
_SECONDS = 60
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


class FabricError(Exception):
    """The message is for an operator. `status` is Fabric Manager's, where it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Member(msgspec.Struct, frozen=True):
    """A GPU of a partition. From H100 on, its `bus` may be empty."""

    module: int = msgspec.field(name="physicalId")
    bus: str = msgspec.field(default="", name="pciBusId")


class Partition(msgspec.Struct, frozen=True):
    id: int = msgspec.field(name="partitionId")
    is_active: int | bool = msgspec.field(name="isActive")
    members: tuple[Member, ...] = msgspec.field(name="gpuInfo")


class _Listing(msgspec.Struct):
    partitions: list[Partition] | None = msgspec.field(name="partitionInfo")


class FabricManager:
    """`run` is given fmpm's arguments, and returns its exit status and output."""

    def __init__(self, run: Callable[[Sequence[str]], tuple[int, str]]) -> None:
        self.run = run

    @classmethod
    def behind(cls, command: Sequence[str]) -> "FabricManager":
        return cls(partial(_run, command))

    @classmethod
    def installed(cls) -> "FabricManager | None":
        # libvirt gives a hook a short PATH, and the hook must find what the agent finds.
        found = shutil.which("fmpm", path=f"{_USUAL_PATH}:{os.environ.get('PATH', os.defpath)}")
        return None if found is None else cls.behind([found])

    def partitions(self) -> list[Partition]:
        """None are listed where VMs do not share the switches."""
        try:
            return msgspec.json.decode(self._call("-l"), type=_Listing).partitions or []
        except msgspec.DecodeError as error:
            raise FabricError(f"`fmpm -l` did not print a list of partitions ({error})") from None
        except FabricError as error:
            if error.status == NOT_SUPPORTED:
                return []
            raise

    def set_active(self, partition: int, active: bool) -> None:
        """A call that fails or times out may have worked all the same, so the listing has the last word."""
        try:
            self._call("-a" if active else "-d", str(partition))
        except FabricError:
            if not any(each.id == partition and bool(each.is_active) == active for each in self.partitions()):
                raise

    def declare_active(self, partitions: Iterable[int]) -> None:
        self._call("--set-activated-list", ",".join(map(str, partitions)))

    def _call(self, *arguments: str) -> str:
        code, output = self.run(arguments)
        if code == 0:
            return output
        status = code - 256
        why = _MEANINGS.get(status) or " ".join(output.split())[:200].rstrip(".") or f"status {code}"
        raise FabricError(f"Fabric Manager refused `fmpm {' '.join(arguments).strip()}`: {why}", status)


def _run(command: Sequence[str], arguments: Sequence[str]) -> tuple[int, str]:
    try:
        done = subprocess.run(
            [*command, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise FabricError(f"{command[0]} did not end within {_SECONDS} seconds") from None
    except OSError as error:
        raise FabricError(f"{command[0]} cannot be run: {error.strerror}") from None
    output = done.stdout + done.stderr if done.returncode else done.stdout
    return done.returncode, output.decode(errors="replace")
