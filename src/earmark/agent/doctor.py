"""Whether a host is ready for the agent, and how to mend what is not. It changes nothing."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from earmark.agent import install
from earmark.agent.confinement import apparmor_advice, selinux_advice
from earmark.agent.drivers import Context, DeviceError
from earmark.agent.drivers.pci import driver_of, is_gpu
from earmark.agent.environment import real_environment
from earmark.agent.fabric import KnownLinks, read_board
from earmark.agent.hardware import Survey
from earmark.agent.hypervisor import Libvirt
from earmark.agent.machine import host_spec
from earmark.agent.settings import Settings
from earmark.agent.sysfs import IOMMU_GROUPS, PCI
from earmark.agent.users import HIDDEN_PROCESS, open_in_processes
from earmark.errors import EarmarkError

_SERVER_SECONDS = 5.0
# ASPEED and Matrox make the consoles of management controllers.
_CONSOLES = ("1a03:", "102b:")
_HOOKS_IN_A_DIRECTORY = (6, 5)
_VARIANT_DRIVERS = (9, 7)


class Check(msgspec.Struct, frozen=True):
    """With a `problem`, some VM will not start. A `warning` is for the operator to judge."""

    subject: str
    state: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""


def examine(
    context: Context,
    survey: Survey,
    libvirt: Libvirt | None,
    root: Path,
    settings_file: Path,
    links: KnownLinks | None = None,
) -> Iterator[Check]:
    """`root` is the directory that /etc and /run are in."""
    yield from _iommu(context, survey)
    yield from _drivers(context, survey)
    if HIDDEN_PROCESS in open_in_processes(context.sysfs, survey, survey.plain_functions()).values():
        detail = "The open files of some cannot be read, so no free card on a VFIO driver is offered."
        yield Check("Processes", "problem", detail, "Run this and the agent as root, with CAP_SYS_PTRACE.")
    yield from _nvml(context)
    yield from _partitions(context, survey, links or KnownLinks())
    yield from _capacity(context, survey)
    yield from _mdevctl(root)
    yield _libvirt(context.settings, survey, libvirt)
    yield from _installed(context.settings, root, settings_file)
    if context.settings.libvirt and not context.settings.evidence_only:
        yield from _confinement(context, root)
    yield _server(context.settings)


def _iommu(context: Context, survey: Survey) -> Iterator[Check]:
    groups = context.sysfs.entries(IOMMU_GROUPS)
    if not groups:
        classic = all(card.attach == "mdev" and not card.vfs for card in survey.cards.values())
        yield Check(
            "IOMMU",
            "warning" if classic else "problem",
            "There are no IOMMU groups, so no VM can be given a whole card or a VF.",
            "Switch on VT-d or AMD-Vi in the firmware. On Intel, also boot with intel_iommu=on.",
        )
        return
    yield Check("IOMMU", "ok", f"It is on, with {len(groups)} groups.")
    for address, reason in survey.isolation.withheld.items():
        goes_along = survey.isolation.obstacle(address) is None
        fix = "To part them, switch on ACS in the firmware, or use another slot."
        detail = f"{address} is not offered: {reason}."
        yield Check("IOMMU", "warning" if goes_along else "problem", detail, fix if goes_along else "")


def _gpus(context: Context) -> Iterator[str]:
    """Those that an operator would expect to be offered."""
    for address in context.sysfs.entries(PCI):
        pci_id = context.pci_id(address) or ""
        if not is_gpu(context.sysfs, address) or context.sysfs.link(f"{PCI}/{address}/physfn"):
            continue
        if not pci_id.startswith(_CONSOLES) and not context.settings.rule_for(address, pci_id).ignore:
            yield address


def _drivers(context: Context, survey: Survey) -> Iterator[Check]:
    for card in survey.cards.values():
        yield Check("Drivers", "ok", f"Card {card.address} is found, in the mode {card.mode}.")
    for address, card in survey.unavailable.items():
        yield Check("Drivers", "problem", f"Card {address} is unavailable: {card.unavailable}")
    found = {*survey.cards, *survey.unavailable}
    missed = [address for address in _gpus(context) if address not in found]
    for address in missed:
        driver = driver_of(context.sysfs, address)
        has_vfs = context.sysfs.get(f"{PCI}/{address}/sriov_totalvfs") not in (None, "0")
        fix = 'To offer it whole, bind it to vfio-pci, or give it a rule with mode = "passthrough".'
        if driver == "nvidia" and has_vfs and context.sysfs.get(f"{PCI}/{address}/sriov_numvfs") == "0":
            fix = f"For vGPUs, run `/usr/lib/nvidia/sriov-manage -e {address}` at each boot. {fix}"
        elif (context.pci_id(address) or "").startswith("10de:"):
            fix = f"For vGPUs, install NVIDIA's vGPU host driver, and start nvidia-vgpud. {fix}"
        bound = f"the driver {driver}" if driver else "no driver"
        yield Check("Drivers", "warning", f"The GPU {address} is on {bound}, and is not offered.", fix)
    if not found and not missed:
        yield Check("Drivers", "ok", "The host has no GPU.")


def _nvml(context: Context) -> Iterator[Check]:
    cards = [address for address in _gpus(context) if driver_of(context.sysfs, address) == "nvidia"]
    if not cards:
        yield Check("NVML", "ok", "It is not needed, as no card is on NVIDIA's driver.")
    for address in cards:
        try:
            gpu = context.gpus.describe(address)
        except DeviceError as error:
            fix = "See that `nvidia-smi` works. After an upgrade of the driver, reboot."
            yield Check("NVML", "problem", f"Card {address} cannot be read: {error}.", fix)
            continue
        if gpu is None:
            detail = f"It does not describe card {address}, so MIG, mixed sizes and health are not read."
            fix = "Install the extra `agent` and NVIDIA's libnvidia-ml, and leave the setting `nvml` on."
            yield Check("NVML", "warning", detail, fix)
        else:
            yield Check("NVML", "ok", f"It describes card {address}, with {len(gpu.types)} vGPU types.")


def _partitions(context: Context, survey: Survey, links: KnownLinks) -> Iterator[Check]:
    board = read_board(context, links)
    whole = (address for address, card in survey.cards.items() if card.mode == "passthrough")
    obstacles = {address: why for address in whole if (why := board.obstacle(address))}
    if board.fault is not None:
        fix = "See that the service nvidia-fabricmanager runs, with FABRIC_MODE=1."
        yield Check("NVSwitch", "problem", f"{board.fault}.", fix)
    elif obstacles:
        for address, why in obstacles.items():
            yield Check("NVSwitch", "problem", f"Card {address} is not offered: {why}.")
    elif board.partitions:
        yield Check("NVSwitch", "ok", f"Fabric Manager lists {len(board.partitions)} partitions.")


def _capacity(context: Context, survey: Survey) -> Iterator[Check]:
    settings = context.settings
    spec = host_spec(context, survey)
    counted = [spec.resources, *(child.resources for child in spec.children.values())]
    for resource, setting in (("VCPU", "isolated_cpus"), ("MEMORY_MB", "huge_pages")):
        if not any(resources.get(resource) for resources in counted):
            yield Check(
                "Capacity", "problem", f"The host offers no {resource}.", f"Check the setting {setting}."
            )
    if not settings.huge_pages and "MEMORY_MB" not in {*settings.reserved, *settings.resources}:
        fix = "Keep some for the host and for QEMU itself, such as `reserved = { MEMORY_MB = 8192 }`."
        yield Check("Capacity", "warning", "All of the host's memory is offered to VMs.", fix)


def _mdevctl(root: Path) -> Iterator[Check]:
    for definition in sorted(root.glob("etc/mdevctl.d/*/*-*-*-*-*")):
        if b'"auto"' in _content(definition):
            detail = f"It makes the mdev {definition.name} at each boot, in competition with the agent."
            yield Check(
                "mdevctl", "warning", detail, f"Run `mdevctl modify --uuid {definition.name} --manual`."
            )


def _libvirt(settings: Settings, survey: Survey, libvirt: Libvirt | None) -> Check:
    if not settings.libvirt:
        return Check("libvirt", "ok", "The settings say that the host has none.")
    if libvirt is None:
        detail = "libvirt-python is missing, so the agent cannot see which devices the domains have."
        return Check("libvirt", "problem", detail, "Install the extra `agent`.")
    try:
        version = libvirt.version()
    except EarmarkError as error:
        return Check("libvirt", "problem", error.detail, "Start libvirtd or virtqemud.")
    needed, by = _HOOKS_IN_A_DIRECTORY, "the hook"
    if any(card.attach == "pci" for card in survey.cards.values()):
        needed, by = _VARIANT_DRIVERS, "a device on a vendor's VFIO driver"
    found = f"Version {version[0]}.{version[1]} answers at {settings.libvirt}"
    if version < needed:
        return Check(
            "libvirt", "problem", f"{found}, and {by} needs {needed[0]}.{needed[1]}.", "Upgrade libvirt."
        )
    return Check("libvirt", "ok", f"{found}.")


def _installed(settings: Settings, root: Path, settings_file: Path) -> Iterator[Check]:
    texts = install.texts(settings_file)
    hooked = bool(settings.libvirt) and not settings.evidence_only
    reinstall = "Run `earmark agent install`."
    for subject, name in (("Hook", install.HOOK), ("Unit", install.UNIT))[0 if hooked else 1 :]:
        path = root / name
        if not path.exists():
            yield Check(subject, "problem", f"There is no {path}.", reinstall)
        elif subject == "Hook" and not os.access(path, os.X_OK):
            yield Check(subject, "problem", f"{path} is not executable.", reinstall)
        elif _content(path) != texts[name].encode():
            detail = f"{path} was written by another version or Python, or for other settings."
            yield Check(subject, "warning", detail, reinstall)
        elif subject == "Hook" and _libvirt_is_older_than(root, path.parent):
            detail = "libvirt started before the hook was written, and looks for hooks only as it starts."
            yield Check(subject, "warning", detail, "Restart libvirtd or virtqemud. Running VMs carry on.")
        elif subject == "Unit" and not any(path.parent.glob(f"*.wants/{path.name}")):
            yield Check(
                subject, "problem", "It is not enabled.", "Run `systemctl enable --now earmark-agent`."
            )
        else:
            yield Check(subject, "ok", f"{path} is in place.")


def _libvirt_is_older_than(root: Path, path: Path) -> bool:
    daemons = [*root.glob("run/libvirtd.pid"), *root.glob("run/virtqemud.pid")]
    return any(daemon.stat().st_mtime < path.stat().st_mtime for daemon in daemons)


def _confinement(context: Context, root: Path) -> Iterator[Check]:
    rules = apparmor_advice(root, context.sysfs)
    for fix in rules:
        yield Check("AppArmor", "problem", f"It does not let the hook start {sys.executable}.", fix)
    if not rules:
        yield Check("AppArmor", "ok", "It does not keep the hook from starting.")
    if advice := selinux_advice(context.sysfs):
        yield Check("SELinux", "warning", "It may keep the hook from the server and from sysfs.", advice)
    else:
        yield Check("SELinux", "ok", "It does not confine the hook.")


def _server(settings: Settings) -> Check:
    try:
        with real_environment(settings, timeout=_SERVER_SECONDS).client as client:
            orders = client.orders(settings.host)
    except EarmarkError as error:
        fix = f"Check `url`, and that `token_file` holds a token made with `--host {settings.host}`."
        return Check("Server", "problem", error.detail, fix)
    if orders.owner == "placement" and not settings.evidence_only:
        return Check("Server", "warning", f"OpenStack owns {settings.host}.", "Set `evidence_only`.")
    return Check("Server", "ok", f"It accepts the token for {settings.host}.")


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
