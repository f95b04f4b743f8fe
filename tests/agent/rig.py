"""The real agent, hook and service, around a fake sysfs, a fake libvirt and a clock that the test sets."""

import threading
import uuid

from earmark import Client, EarmarkError, Unavailable
from earmark.agent import hook
from earmark.agent.drivers import Context, built_in_drivers
from earmark.agent.environment import Environment
from earmark.agent.hardware import Hardware
from earmark.agent.hypervisor import Guest
from earmark.agent.loop import Agent
from earmark.agent.nvml import Nvml
from earmark.agent.settings import Settings
from earmark.agent.state import StateFile
from earmark.client.domain_xml import NAMESPACE, read_domain
from earmark.core.actions import SYSTEM
from earmark.core.model import Principal
from earmark.core.wire.decoding import convert
from tests.agent.fake_sysfs import FakeSysfs

_ONE_AT_A_TIME = threading.RLock()


def definition(name, *sources, memory_mib=1024):
    """A domain as an operator wrote it, with these mdev UUIDs or PCI addresses."""
    hostdevs = ""
    for source in sources:
        if ":" in source:
            domain, bus, slot, function = (f"0x{part}" for part in source.replace(".", ":").split(":"))
            kind, address = "pci", f"domain='{domain}' bus='{bus}' slot='{slot}' function='{function}'"
        else:
            kind, address = "mdev", f"uuid='{source}'"
        hostdevs += f"<hostdev mode='subsystem' type='{kind}'><source><address {address}/></source></hostdev>"
    return f"""<domain type='kvm'>
  <name>{name}</name>
  <uuid>{uuid.uuid5(uuid.NAMESPACE_DNS, name)}</uuid>
  <memory unit='MiB'>{memory_mib}</memory>
  <vcpu>2</vcpu>
  <devices>{hostdevs}</devices>
</domain>"""


class Clock:
    """`on_sleep` lets the world change while the code under test waits."""

    def __init__(self):
        self.now, self.on_sleep = 100.0, lambda: None

    def uptime(self):
        return self.now

    def wall(self):
        return 1_800_000_000 + self.now

    def sleep(self, seconds):
        self.now += seconds
        self.on_sleep()


class Line:
    """A transport under one identity. `before` may act, or raise, just before a request arrives."""

    def __init__(self, memory, actor):
        self.memory, self.actor, self.cut, self.before, self.requests = memory, actor, False, None, []

    def send(self, request):
        if self.cut:
            raise Unavailable("Cannot reach Earmark at http://earmark: refused", code="unreachable")
        if self.before:
            self.before(request)
        self.requests.append(request)
        with _ONE_AT_A_TIME:
            self.memory.actor = self.actor
            try:
                return self.memory.send(request)
            finally:
                self.memory.actor = SYSTEM

    def close(self):
        pass


class StartFailed(Exception):
    pass


class FakeLibvirt:
    """Calls the hook as libvirt does: `release` follows every failed start, whatever failed."""

    def __init__(self, host):
        self.host, self.defined, self.running, self.answers = host, {}, set(), True

    def define(self, xml):
        self.defined[read_domain(xml).name] = xml
        return read_domain(xml).name

    def start(self, name, qemu=lambda: None):
        xml, sysfs = self.defined[name], self.host.sysfs
        try:
            self.host.hook("prepare", xml)
            for source in read_domain(xml).sources:
                plain = sysfs.exists(f"bus/pci/devices/{source}") and not sysfs.exists(
                    f"bus/pci/devices/{source}/nvidia"
                )
                if source in sysfs.held or not (plain or source in sysfs.devices()):
                    raise StartFailed(f"{source} is missing or in use")
            qemu()
            self.host.hook("started", xml)
        except (EarmarkError, StartFailed) as error:
            self.release(xml)
            raise StartFailed(str(error)) from None
        sysfs.held.update(read_domain(xml).sources)
        self.running.add(name)

    def stop(self, name):
        self.running.remove(name)
        for source in read_domain(self.defined[name]).sources:
            self.host.sysfs.close(source)
        self.release(self.defined[name])

    def release(self, xml):
        try:
            self.host.hook("release", xml)
        except EarmarkError:
            return  # libvirt ignores it.

    def guests(self):
        if not self.answers:
            raise Unavailable("Cannot ask libvirt.")
        return [Guest(read_domain(xml), name in self.running) for name, xml in sorted(self.defined.items())]

    def mark(self, guest, claim_element):
        element = claim_element.replace("<claim ", f"<claim xmlns='{NAMESPACE}' ")
        xml = self.defined[guest.domain.name]
        self.defined[guest.domain.name] = xml.replace("<devices>", f"<metadata>{element}</metadata><devices>")


def hardware_of(sysfs, warnings, nvml=None, manager=None, **settings):
    context = Context(sysfs, Nvml(nvml), convert(settings, Settings), warnings.append, manager)
    return Hardware(context, built_in_drivers(context))


class Host:
    """Give it cards through `sysfs`, then call `settle`."""

    def __init__(self, memory, directory, name, nvml=None, **settings):
        self.name, self.sysfs, self.warnings = name, FakeSysfs(directory / "sys"), []
        self.admin = Client(Line(memory, Principal("admin", "admin")))
        self.line = Line(memory, Principal(name, "host", name))
        self.hardware = hardware_of(self.sysfs, self.warnings, nvml, host=name, **settings)
        self.state_store, self.libvirt, self.boots = StateFile(directory / "state"), FakeLibvirt(self), 0
        self._boot()

    def reboot(self):
        self.sysfs.reboot()
        self.libvirt.running.clear()
        self._boot()

    def restart_agent(self):
        self.agent = Agent(self.environment, self.libvirt)

    def settle(self, seconds=0):
        """Let time pass, and the agent act on its orders and on its own report."""
        self.clock.now += seconds
        self.agent.step()
        self.agent.step()
        return self

    def hook(self, operation, xml):
        return hook.handle(self.environment, operation, xml)

    def claim(self, name, profile, count=1, **fields):
        """Claim a device on this host, and define a domain of the same name with it."""
        spec = {"devices": [{"profile": profile, "count": count}], "host": self.name, **fields}
        claim = self.admin.claim(name, spec)
        self.libvirt.define(self.admin.domain_xml(claim, definition(name)))
        return claim

    def run(self, name, profile, **fields):
        claim = self.claim(name, profile, **fields)
        self.libvirt.start(name)
        return claim

    def delete(self, name):
        self.libvirt.stop(name)
        del self.libvirt.defined[name]
        self.admin.release(name)

    @property
    def view(self):
        return self.admin.get_host(self.name)

    @property
    def remnants(self):
        return [(remnant.state, remnant.profile) for remnant in self.view.agent.remnants]

    def _boot(self):
        self.boots += 1
        self.clock = Clock()
        self.environment = Environment(
            Client(self.line), self.hardware, self.state_store, self.clock, f"boot-{self.boots}"
        )
        self.restart_agent()
