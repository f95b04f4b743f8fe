"""What the agent and its hooks remember between them, and the lock under which they change the cards."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal, Protocol

import msgspec

from earmark.agent.fabric import KnownLinks
from earmark.agent.hardware import KnownTypes
from earmark.core.model import Device
from earmark.core.wire.agents import ClaimOrder, Orders
from earmark.errors import InvalidInput

_log = logging.getLogger(__name__)


class MadeDevice(msgspec.Struct):
    """A device that is Earmark's to remove. A VF carries no owner, so this is the only proof.

    It is written before the device is made. `fault` is why that last failed.
    """

    device: Device
    claim: str
    fault: str = ""


class Holder(msgspec.Struct):
    """A domain between libvirt's `prepare` and `release`. `sources` are the host devices that it names.

    It is `starting` from just before the server is told so. `undo` lists what to remove if it never runs.
    On a `first` start the claim has never been active, and with `abort` a failure releases it.
    `cpus` lists the host's CPUs that it names. It `is_on_cpus` once the server has let it start. Until
    then its claim may have expired, and it must not stand in the way of the next.
    """

    name: str
    claim: str
    sources: tuple[str, ...]
    since: float
    phase: Literal["checking", "starting", "running"] = "checking"
    first: bool = False
    abort: bool = False
    undo: list[Device] = []
    cpus: str = ""
    is_on_cpus: bool = False


class AgentState(msgspec.Struct):
    """`orders` are the last that were seen. `unsent` has the outcomes that the server has yet to hear."""

    boot_id: str = ""
    orders: Orders = msgspec.field(default_factory=Orders)
    types: KnownTypes = {}
    links: KnownLinks = msgspec.field(default_factory=KnownLinks)
    activated: dict[int, str] = {}  # NVSwitch partition -> the uuid of the domain that it is for
    made: dict[str, MadeDevice] = {}  # by device uuid
    holders: dict[str, Holder] = {}  # by domain uuid
    unsent: dict[str, Literal["confirm", "abort"]] = msgspec.field(default={}, name="owed")  # by claim uuid
    missing: dict[str, float] = {}  # device uuid -> since when it could not be restored
    evicting: list[str] = []  # claims under notice that were seen to have a domain

    def enter(self, boot_id: str) -> None:
        """No domain outlives a boot, and the clock starts again."""
        if self.boot_id != boot_id:
            self.boot_id = boot_id
            self.holders = {}
            self.missing = {}

    def claim(self, uuid: str) -> ClaimOrder | None:
        return next((claim for claim in self.orders.claims if claim.uuid == uuid), None)


class StateStore(Protocol):
    def locked(self) -> AbstractContextManager[AgentState]:
        """The state, held against every other process, and saved on the way out even after an error.

        Never call libvirt or the server under it: a hook waits for it while libvirt waits for the hook.
        """

    def save(self, state: AgentState) -> None:
        """Make the state durable now, under the lock."""


class StateFile:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._file = directory / "journal.json"  # The name that installed agents already use.

    @contextmanager
    def locked(self) -> Iterator[AgentState]:
        try:
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (self._directory / "lock").open("a")
        except OSError as error:
            raise InvalidInput(
                f"Cannot keep the agent's state in {self._directory}: {error.strerror}."
            ) from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = self.peek()
            try:
                yield state
            finally:
                self.save(state)

    def peek(self) -> AgentState:
        """The state as last saved, for a reader that changes nothing."""
        try:
            return msgspec.json.decode(self._stored() or b"{}", type=AgentState)
        except msgspec.DecodeError as error:
            # The devices of active claims are taken back into a new state, and any others count as foreign.
            _log.warning("Starting afresh, as %s is damaged: %s.", self._file, error)
            return AgentState()

    def save(self, state: AgentState) -> None:
        encoded = msgspec.json.encode(state)
        if encoded == self._stored():
            return
        draft = self._file.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(encoded)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)

    def _stored(self) -> bytes:
        try:
            return self._file.read_bytes()
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return b""
