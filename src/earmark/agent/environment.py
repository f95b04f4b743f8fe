"""Everything outside that the agent and the hook depend on, and how the real ones are put together."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from earmark.agent.drivers import Context, built_in_drivers, outside_drivers
from earmark.agent.drivers.base import Gpus
from earmark.agent.fabric_manager import FabricManager
from earmark.agent.hardware import Hardware
from earmark.agent.nvml import Nvml
from earmark.agent.settings import Settings
from earmark.agent.state import AgentState, StateFile, StateStore
from earmark.agent.sysfs import Sysfs
from earmark.client import Client, connect
from earmark.errors import Conflict, Forbidden, InvalidInput, NotFound
from earmark.files.text import read_text

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_log = logging.getLogger("earmark.agent")


class Clock(Protocol):
    def uptime(self) -> float:
        """Seconds since boot, the same in every process."""

    def wall(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def uptime(self) -> float:
        return time.monotonic()

    def wall(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


@dataclass(frozen=True)
class Environment:
    """One boot of one host."""

    client: Client
    hardware: Hardware
    state_store: StateStore
    clock: Clock
    boot_id: str

    @property
    def settings(self) -> Settings:
        return self.hardware.context.settings

    def warn(self, message: str) -> None:
        self.hardware.context.warn(message)

    @contextmanager
    def locked_state(self) -> Iterator[AgentState]:
        with self.state_store.locked() as state:
            state.enter(self.boot_id)
            yield state

    def send_outcome(self, claim: str) -> None:
        """Tell the server how a start of this claim ended, if it has not been told yet."""
        with self.locked_state() as state:
            step = state.unsent.get(claim)
        if step is not None:
            with suppress(NotFound, Conflict, Forbidden):
                (self.client.confirm if step == "confirm" else self.client.abort)(claim)
            with self.locked_state() as state:
                if state.unsent.get(claim) == step:
                    del state.unsent[claim]


def real_hardware(settings: Settings, warn: Callable[[str], None] = _log.warning) -> Hardware:
    if not Path(settings.sysfs).is_dir():
        raise InvalidInput(f"There is no directory {settings.sysfs} to read as sysfs.")
    # NVML would describe this machine's cards, and not those of a copied tree.
    is_this_machine = Path(settings.sysfs) == Path("/sys")
    gpus = Nvml.installed() if settings.nvml and is_this_machine else Nvml(None)
    manager = FabricManager.installed() if settings.fmpm is None and is_this_machine else None
    if settings.fmpm:
        manager = FabricManager.behind(settings.fmpm)
    return hardware_over(Sysfs(settings.sysfs), gpus, settings, warn, manager)


def hardware_over(
    sysfs: Sysfs,
    gpus: Gpus,
    settings: Settings,
    warn: Callable[[str], None],
    manager: FabricManager | None = None,
) -> Hardware:
    context = Context(sysfs, gpus, settings, lru_cache(maxsize=1024)(warn), manager)
    return Hardware(context, [*outside_drivers(context), *built_in_drivers(context)])


def real_environment(settings: Settings, *, timeout: float) -> Environment:
    if not (settings.url or "").startswith(("http://", "https://")):
        raise InvalidInput('The settings need the server\'s address, such as url = "https://earmark:8778".')
    token = read_text(Path(settings.token_file)).strip()
    client = connect(settings.url or "", token=token, ca_file=settings.ca_file, timeout=timeout)
    state_store = StateFile(Path(settings.state_dir))
    return Environment(client, real_hardware(settings), state_store, SystemClock(), boot_id())


def boot_id() -> str:
    try:
        return _BOOT_ID.read_text().strip()
    except OSError as error:
        raise InvalidInput(f"Cannot read {_BOOT_ID}: {error.strerror}.") from None
