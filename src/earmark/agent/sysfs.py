"""Reading and writing sysfs, by paths relative to its root."""

import os
import re
import threading

PCI = "bus/pci/devices"
MDEV_PARENTS = "class/mdev_bus"
IOMMU_GROUPS = "kernel/iommu_groups"
# Beside the tree, so that a copy of another host's sysfs is never judged by the processes of this one.
PROCESSES = "../proc"
PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_ATTRIBUTE_BYTES = 1 << 16
WRITE_SECONDS = 30.0
REMOVE_SECONDS = 3.0


class Sysfs:
    """`read`, `target` and `write` raise OSError. The other calls take a missing entry for an empty one.

    A survey touches thousands of entries, so paths are strings and not `Path`s.
    """

    def __init__(self, root: str | os.PathLike[str] = "/sys") -> None:
        self.root = os.fspath(root)

    def read(self, path: str) -> str:
        # With O_NONBLOCK, a pipe in a copied tree cannot hang discovery.
        descriptor = os.open(f"{self.root}/{path}", os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, _ATTRIBUTE_BYTES).decode(errors="replace").strip()
        finally:
            os.close(descriptor)

    def get(self, path: str) -> str | None:
        try:
            return self.read(path)
        except OSError:
            return None

    def number(self, path: str) -> int:
        text = self.read(path)
        if not re.fullmatch(r"[0-9]{1,18}", text):
            raise OSError(f"{path} holds {text[:40]!r}, which is not a number")
        return int(text)

    def exists(self, path: str) -> bool:
        return os.access(f"{self.root}/{path}", os.F_OK)

    def entries(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(f"{self.root}/{path}"))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
            return []

    def target(self, path: str) -> str:
        return os.readlink(f"{self.root}/{path}")  # noqa: PTH115

    def link(self, path: str) -> str | None:
        """The last name in a link's target."""
        try:
            return self.target(path).rstrip("/").rpartition("/")[2]
        except OSError:
            return None

    def write(self, path: str, value: str, seconds: float = WRITE_SECONDS) -> None:
        """Removing a device that a process holds open blocks. Such a write is left to end by itself."""
        failures: list[OSError] = []
        writer = threading.Thread(target=self._write, args=(path, value, failures), daemon=True)
        writer.start()
        writer.join(seconds)
        if writer.is_alive():
            raise TimeoutError(f"the write to {path} has not returned after {seconds:g} s")
        if failures:
            raise failures[0]

    def _write(self, path: str, value: str, failures: list[OSError]) -> None:
        # One unbuffered write: through a buffer, the driver's refusal would only come at close.
        try:
            descriptor = os.open(f"{self.root}/{path}", os.O_WRONLY)
            try:
                os.write(descriptor, value.encode())
            finally:
                os.close(descriptor)
        except OSError as error:
            failures.append(error)

    def functions_with(self, marker: str) -> dict[str, list[str]]:
        """For each physical function, its virtual functions that have the entry `marker`."""
        found: dict[str, list[str]] = {}
        for address in self.entries(PCI):
            if self.exists(f"{PCI}/{address}/{marker}") and (card := self.link(f"{PCI}/{address}/physfn")):
                found.setdefault(card, []).append(address)
        return found
