"""What has gone wrong with the cards in this boot, from PCIe, the kernel's log and NVML.

Every look tells of all the faults that still show. The server knows which of them are new.
"""

import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from earmark.agent.drivers import Context, DeviceError
from earmark.agent.nvml import OFF_THE_BUS
from earmark.agent.sysfs import PCI, PCI_ADDRESS

# Those that a guest's program causes, by the list of NVIDIA's device plugin for Kubernetes.
_APPLICATION_XIDS = frozenset({13, 31, 43, 45, 68, 109})
_XIDS_KEPT = 8
_XID = re.compile(
    r"^[0-9]+,[0-9]+,(?P<microseconds>[0-9]+),[^;\n]*;"
    r"NVRM: Xid \((?:PCI:)?(?P<slot>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})[^)\n]*\): (?P<xid>[0-9]+)",
    re.MULTILINE,
)
_FATAL_TOTAL = re.compile(r"TOTAL_ERR_FATAL ([1-9][0-9]*)")
_NO_ANSWER = b"\xff" * 4
_RECORD_BYTES = 1 << 16


class Health:
    """Xids come from the kernel's log. NVML would have to stay open for them, and block `sriov-manage`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sysfs = context.sysfs
        self._log: int | None = None
        self._xids: dict[str, deque[str]] = {}

    def __del__(self) -> None:
        if self._log is not None:
            os.close(self._log)

    def faults(self, found: Collection[str], expected: Iterable[str]) -> dict[str, list[str]]:
        """For the cards that a driver has `found`, and those that the server has `expected` it to find."""
        self._read_xids()
        on_pci = filter(PCI_ADDRESS.fullmatch, sorted({*found, *expected}))
        faults = {card: list(dict.fromkeys(self._faults_of(card, card in found))) for card in on_pci}
        return {card: some for card, some in faults.items() if some}

    def _faults_of(self, card: str, is_found: bool) -> Iterator[str]:
        is_gone = not is_found and not self._sysfs.exists(f"{PCI}/{card}")
        if is_gone or self._reads_as_ones(card):
            yield OFF_THE_BUS
        # Errors that are not fatal are left out: a guest can cause them, and the link survives them.
        for path, where in ((card, ""), (f"{card}/..", " at the port above it")):
            if total := _FATAL_TOTAL.search(self._sysfs.get(f"{PCI}/{path}/aer_dev_fatal") or ""):
                yield f"Fatal PCIe errors{where}: {total[1]}."
        yield from self._xids.get(card.rpartition(".")[0], ())
        if self._sysfs.link(f"{PCI}/{card}/driver") == "nvidia":
            try:
                yield from self._context.gpus.faults(card)
            except DeviceError as error:
                self._context.warn(f"The health of card {card} cannot be read: {error}.")

    def _reads_as_ones(self, card: str) -> bool:
        """As a device that has gone does: it keeps its directory until it is removed from the bus."""
        try:
            with Path(self._sysfs.root, PCI, card, "config").open("rb", buffering=0) as config:
                return config.read(len(_NO_ANSWER)) == _NO_ANSWER
        except OSError:
            return False

    def _read_xids(self) -> None:
        for found in _XID.finditer("".join(self._new_records())):
            if int(found["xid"]) not in _APPLICATION_XIDS:
                fault = f"Xid {found['xid']}, {int(found['microseconds']) / 1e6:.3f} s after boot."
                self._xids.setdefault(found["slot"], deque(maxlen=_XIDS_KEPT)).append(fault)

    def _new_records(self) -> Iterator[str]:
        # Beside sysfs, so that a copied tree is not judged by this machine's log.
        path = os.path.normpath(f"{self._sysfs.root}/../dev/kmsg")
        try:
            if self._log is None:
                self._log = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)
            while True:
                # EPIPE says that older records were overwritten. The next read goes on from the oldest.
                with suppress(BrokenPipeError):
                    record = os.read(self._log, _RECORD_BYTES)
                    if not record:
                        return
                    yield record.decode(errors="replace")
        except (BlockingIOError, FileNotFoundError):
            return
        except OSError as error:
            self._context.warn(f"Xid errors will go unseen, as {path} cannot be read: {error.strerror}.")
