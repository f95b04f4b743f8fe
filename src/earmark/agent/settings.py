"""The agent's settings file, which the hook reads too."""

import socket
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from earmark.core.model import Lock, Mode
from earmark.core.model.cpus import list_cpus, read_cpus
from earmark.core.wire.decoding import convert
from earmark.core.wire.fields import Amount, Body, Name, PageSize, ResourceClass, Resources, Trait
from earmark.core.wire.hosts import Inventories
from earmark.errors import InvalidInput, did_you_mean, invalid_field
from earmark.files.text import read_text

DEFAULT_FILE = Path("/etc/earmark/agent.toml")
DEFAULT_STATE_DIR = "/var/lib/earmark-agent"


class CardRule(Body, kw_only=True):
    """Applies to each card whose address or PCI id (10de:20f1) fits the pattern `match`."""

    match: Name
    ignore: bool | None = None
    mode: Mode | None = None
    model: Name | None = None
    lock: Lock | None = None
    profiles: list[Name] | None = None
    caps: dict[Name, Amount] | None = None
    module: Amount | None = None


class Settings(Body, kw_only=True):
    """docs/agent.md explains each one."""

    url: str | None = None
    token_file: str = "/etc/earmark/agent.token"
    ca_file: str | None = None
    host: Name = msgspec.field(default_factory=socket.gethostname)
    sysfs: str = "/sys"
    state_dir: str = DEFAULT_STATE_DIR
    libvirt: str = "qemu:///system"
    nvml: bool = True
    fmpm: list[str] | None = None
    evidence_only: bool = False
    offline_restart: bool = False
    restore_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 300
    on_eviction: Literal["report", "shutdown", "save", "command"] = "report"
    eviction_command: list[str] = []
    eviction_command_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 900
    power_off_when_due: bool = False
    numa: bool = False
    huge_pages: bool = False
    isolated_cpus: bool = False
    dedicated_cpus: str = ""
    reserved_cpus: str = ""
    reserved_huge_pages: dict[PageSize, Amount] = {}
    nics: bool = True
    traits: list[Trait] = []
    resources: Inventories = {}
    reserved: Resources = {}
    allocation_ratios: dict[ResourceClass, Annotated[float, Meta(gt=0, le=1_000_000)]] = {}
    cards: list[CardRule] = []

    def __post_init__(self) -> None:
        dedicated = 0 if self.dedicated_cpus == "isolated" else _cpus("dedicated_cpus", self.dedicated_cpus)
        if both := dedicated & _cpus("reserved_cpus", self.reserved_cpus):
            raise invalid_field("reserved_cpus", f"The CPUs {list_cpus(both)} are in dedicated_cpus too.")
        self._check_evictions()
        known = {"VCPU", "MEMORY_MB", *self.resources}
        for key, amounts in (("reserved", self.reserved), ("allocation_ratios", self.allocation_ratios)):
            for resource in amounts.keys() - known:
                advice = did_you_mean(resource, known) or " Give its total under [resources]."
                raise invalid_field(key, f"The host has no {resource}.{advice}")

    def _check_evictions(self) -> None:
        if (self.on_eviction == "command") != bool(self.eviction_command):
            raise InvalidInput(
                'eviction_command and on_eviction = "command" go together.', field="on_eviction"
            )
        if self.power_off_when_due and self.on_eviction == "report":
            raise invalid_field("power_off_when_due", "Set on_eviction too.")
        if not self.libvirt and (self.power_off_when_due or self.on_eviction in ("shutdown", "save")):
            raise invalid_field("on_eviction", "Without libvirt, only a command can stop a VM.")

    def rule_for(self, address: str, pci_id: str | None) -> CardRule:
        """All the rules that fit a card, as one. Where two set the same key, the later wins."""
        keys: dict[str, object] = {"match": address}
        for rule in self.cards:
            if any(fnmatchcase(name.lower(), rule.match.lower()) for name in (address, pci_id) if name):
                keys |= msgspec.to_builtins(rule)
        return CardRule(**keys)  # type: ignore[arg-type]


def _cpus(key: str, listing: str) -> int:
    try:
        return read_cpus(listing)
    except ValueError as error:
        raise invalid_field(key, str(error)) from None


def load_settings(path: Path | None) -> Settings:
    """With no path, the usual file if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Settings()
    path = path or DEFAULT_FILE
    # A comment in some other code page must not keep VMs from starting.
    text = read_text(path, errors="replace")
    try:
        return convert(tomllib.loads(text), Settings)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error.detail}", field=error.field) from None
