"""A record of all that discovery read on one host, from which it can run again on any other.

It holds answers and not a tree, so a replay unpacks nothing, and an entry that failed fails again.
"""

import errno
import os
import platform
import re
import uuid
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import msgspec
from msgspec.structs import replace

from earmark import limits
from earmark.agent.discovery import discover
from earmark.agent.drivers import DeviceError
from earmark.agent.drivers.base import Gpus
from earmark.agent.environment import hardware_over
from earmark.agent.fabric import KnownLinks
from earmark.agent.fabric_manager import FabricError, FabricManager
from earmark.agent.hardware import Hardware, KnownTypes
from earmark.agent.settings import Settings
from earmark.agent.sysfs import WRITE_SECONDS, Sysfs
from earmark.errors import InvalidInput, TooLarge

T = TypeVar("T")
_MEMBER = "capture.json"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These say where a host is, and have no bearing on what it has.
_PRIVATE = ("url", "token_file", "ca_file", "sysfs", "state_dir", "libvirt", "fmpm")


class Answer(msgspec.Struct, omit_defaults=True):
    """What a call returned, or the error that it raised."""

    value: Any = None
    errno: int | None = None
    error: str | None = None


class Capture(msgspec.Struct):
    """`sysfs` and `nvml` go by the call and its arguments. `found` is what discovery made of them then."""

    earmark: str
    kernel: str
    settings: Settings
    known_types: KnownTypes
    sysfs: dict[str, Answer]
    nvml: dict[str, Answer]
    found: Any = None
    links: KnownLinks = msgspec.field(default_factory=KnownLinks)
    fmpm: tuple[int, str] | None = None  # how `fmpm -l` ended, and what it printed


def write_capture(
    hardware: Hardware, known_types: KnownTypes, path: Path, links: KnownLinks | None = None
) -> None:
    """Discovery reads no serial number, so there is none to leave out. The UUIDs of mdevs are replaced."""
    context = hardware.context
    defaults = Settings(host="captured")
    settings = replace(context.settings, host=defaults.host, **{k: getattr(defaults, k) for k in _PRIVATE})
    capture = Capture(version("earmark"), platform.release(), settings, dict(known_types), {}, {})
    sysfs = _RecordingSysfs(context.sysfs, capture.sysfs)
    gpus = cast(Gpus, _RecordingGpus(context.gpus, capture.nvml))
    capture.links = links or capture.links
    if context.fabric_manager is not None:
        with suppress(FabricError):
            capture.fmpm = context.fabric_manager.run(["-l"])
    recorded = hardware_over(sysfs, gpus, settings, context.warn, _replayed_manager(capture))
    capture.found = discover(recorded, dict(known_types), deepcopy(capture.links))
    text = msgspec.json.format(msgspec.json.encode(capture), indent=1).decode()
    stand_ins = {real: str(uuid.UUID(int=n)) for n, real in enumerate(sorted(set(_UUID.findall(text))))}
    try:
        with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_MEMBER, _UUID.sub(lambda found: stand_ins[found[0]], text))
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None


def read_capture(path: Path) -> Capture:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(_MEMBER).file_size > limits.FILE_BYTES:
                raise TooLarge(f"{path} holds more than the limit of {limits.FILE_BYTES} bytes.")
            return msgspec.json.decode(archive.read(_MEMBER), type=Capture)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, msgspec.DecodeError) as error:
        raise InvalidInput(f"{path} is not an archive from `earmark agent capture`: {error}.") from None


def replayed(capture: Capture, settings: Settings | None, warn: Callable[[str], None]) -> Hardware:
    """The captured host, under other settings or its own."""
    gpus = cast(Gpus, _ReplayedGpus(capture.nvml))
    return hardware_over(
        _ReplayedSysfs(capture.sysfs), gpus, settings or capture.settings, warn, _replayed_manager(capture)
    )


def _replayed_manager(capture: Capture) -> FabricManager | None:
    listing = capture.fmpm
    return None if listing is None else FabricManager(lambda _: listing)


def _record(answers: dict[str, Answer], key: str, call: Callable[[], T]) -> T:
    try:
        value = call()
    except OSError as error:
        if error.errno != errno.ENOENT:
            answers[key] = Answer(errno=error.errno or errno.EIO)
        raise
    except DeviceError as error:
        answers[key] = Answer(error=str(error))
        raise
    if value is not False:
        answers[key] = Answer(value)
    return value


def _replay(answers: dict[str, Answer], key: str, kind: type[T], missing: Answer) -> T:
    answer = answers.get(key, missing)
    if answer.errno is not None:
        raise OSError(answer.errno, errno.errorcode.get(answer.errno, "an error"), key.partition(" ")[2])
    if answer.error is not None:
        raise DeviceError(answer.error)
    try:
        return msgspec.convert(answer.value, kind)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The capture's answer to {key!r} cannot be used: {error}.") from None


class _RecordingSysfs(Sysfs):
    def __init__(self, real: Sysfs, answers: dict[str, Answer]) -> None:
        super().__init__(real.root)
        self._real = real
        self._answers = answers

    def read(self, path: str) -> str:
        return _record(self._answers, f"read {path}", partial(self._real.read, path))

    def target(self, path: str) -> str:
        return _record(self._answers, f"target {path}", partial(self._real.target, path))

    def entries(self, path: str) -> list[str]:
        return _record(self._answers, f"entries {path}", partial(self._real.entries, path))

    def exists(self, path: str) -> bool:
        return _record(self._answers, f"exists {path}", partial(self._real.exists, path))


class _ReplayedSysfs(Sysfs):
    def __init__(self, answers: dict[str, Answer]) -> None:
        super().__init__(os.devnull)
        self._answers = answers

    def read(self, path: str) -> str:
        return _replay(self._answers, f"read {path}", str, Answer(errno=errno.ENOENT))

    def target(self, path: str) -> str:
        return _replay(self._answers, f"target {path}", str, Answer(errno=errno.ENOENT))

    def entries(self, path: str) -> list[str]:
        return _replay(self._answers, f"entries {path}", list[str], Answer([]))

    def exists(self, path: str) -> bool:
        return _replay(self._answers, f"exists {path}", bool, Answer(False))

    def write(self, path: str, value: str, seconds: float = WRITE_SECONDS) -> None:
        raise OSError(errno.EROFS, "A capture cannot be changed", path)


class _RecordingGpus:
    """Takes any call of `Gpus`."""

    def __init__(self, real: Gpus, answers: dict[str, Answer]) -> None:
        self._real = real
        self._answers = answers

    def __getattr__(self, name: str) -> Callable[..., object]:
        call = getattr(self._real, name)
        return lambda *given: _record(self._answers, _key(name, given), partial(call, *given))


class _ReplayedGpus:
    def __init__(self, answers: dict[str, Answer]) -> None:
        self._answers = answers

    def __getattr__(self, name: str) -> Callable[..., object]:
        kind = get_type_hints(getattr(Gpus, name))["return"]
        missing = Answer(error="the capture does not have NVML's answer")
        return lambda *given: _replay(self._answers, _key(name, given), kind, missing)


def _key(name: str, arguments: tuple[object, ...]) -> str:
    return " ".join(map(str, (name, *arguments)))
