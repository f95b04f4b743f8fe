"""The real agent and hook on machines with one card each, and the VMs that use them."""

from contextlib import contextmanager, suppress

from earmark import Client, EarmarkError, NotFound, Unavailable
from earmark.agent.drivers import Context, DeviceError, DeviceType, FoundCard, Present
from earmark.agent.environment import Environment
from earmark.agent.hardware import Hardware
from earmark.agent.hook import Hook
from earmark.agent.hypervisor import Guest
from earmark.agent.loop import Agent
from earmark.agent.nvml import Nvml
from earmark.agent.settings import Settings
from earmark.agent.state import AgentState
from earmark.client.domain_pinning import Pinning
from earmark.client.domain_xml import Domain
from earmark.core.model import Principal
from earmark.core.model.cpus import cpu_bits, read_cpus
from tests.simulator.replicas import Line

CARD, VFS = "0000:41:00.0", ("0000:41:00.4", "0000:41:00.5", "0000:41:00.6")
DEDICATED = 0xF0
PAGES = 3
MOST = {"SIM-1": 3, "SIM-2": 2}
_SYSFS = {
    "devices/system/node/node0/cpulist": "0-7",
    "devices/system/node/node0/meminfo": "MemTotal: 16384 kB",
    "devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages": str(PAGES),
    **{f"devices/system/cpu/cpu{cpu}/topology/core_cpus_list": f"{cpu & 6}-{cpu | 1}" for cpu in range(8)},
}


class PowerCut(Exception):
    """Ends whatever was running on a machine when it rebooted."""


class Machine:
    """A card that holds one type at a time, with its driver; libvirt; sysfs; and the agent's state."""

    root = "/no/such/sys"

    def __init__(self, world, name):
        self.world, self.name, self.state = world, name, AgentState()
        self.line, self.boots = Line(world, Principal(name, "host", name)), 0
        self.hardware = Hardware(
            Context(self, Nvml(None), Settings(host=name, dedicated_cpus="4-7"), lambda _: None), [self]
        )
        self.boot()

    def boot(self):
        self.devices, self.running, self.boots = {}, {}, self.boots + 1
        this = Boot(self)
        self.environment = Environment(Client(this), self.hardware, self, this, f"boot-{self.boots}")
        self.world.background(self._run_agent, self.environment)

    def _run_agent(self, environment):
        agent, wait = Agent(environment, self), 0.0
        with suppress(PowerCut):
            while True:
                try:
                    wait = agent.step(wait)
                except Unavailable:
                    wait = 0.0
                    environment.clock.sleep(1)
                if self.world.odds(0.02):
                    self.world.count("agent restarts")
                    agent, wait = Agent(environment, self), 0.0

    def start(self, domain):
        """As libvirt does it. Returns whether the VM runs."""
        world, environment = self.world, self.environment
        hook = Hook(environment)
        try:
            hook.prepare(domain)
            environment.clock.sleep(world.chance.expovariate(5))
            if world.odds(0.1):
                raise EarmarkError("QEMU failed.")
            self._open(domain)
            hook.started(domain)
        except EarmarkError as error:
            world.count("starts too late" if isinstance(error, NotFound) else "failed starts")
            is_taken = error.detail.startswith("Cannot make") or "CPUs" in error.detail
            offered_in_vain = is_taken and domain.claim not in world.released
            world.require(world.went_back or not offered_in_vain, error.detail)
            self.stop(domain)
            return False
        world.count("starts")
        return True

    def stop(self, domain):
        self.running.pop(domain.uuid, None)
        with suppress(EarmarkError):
            Hook(self.environment).release(domain)

    def _open(self, domain):
        world = self.world
        for source in domain.sources:
            users = [other.name for other in self.running.values() if source in other.sources]
            world.require(not users, f"{domain.name} and {users} share {source} on {self.name}")
            world.require(source in self.devices, f"{domain.name} starts without its device on {self.name}")
        for other in self.running.values():
            shared = other.pinning.cpus & domain.pinning.cpus & DEDICATED
            world.require(not shared, f"{domain.name} and {other.name} share a core on {self.name}")
        if domain.pinning.cpus & DEDICATED:
            world.count("pinned starts")
        self.running[domain.uuid] = domain
        world.check_running()

    def discover(self):
        types = {profile: DeviceType(profile, most) for profile, most in MOST.items()}
        return [FoundCard(address=CARD, attach="pci", model="SIM", vfs=VFS, types=types)]

    def observe(self, card):
        return [Present(kind="vf", card=CARD, address=vf, profile=p) for vf, p in self.devices.items()]

    def prepare(self, card, device):
        held = list(self.devices.values())
        if device.address in self.devices or {*held} - {device.profile} or len(held) >= MOST[device.profile]:
            raise DeviceError("the card has no room")
        self.devices[device.address] = device.profile

    def release(self, card, device):
        users = [domain.name for domain in self.running.values() if device.address in domain.sources]
        self.world.require(not users, f"{device.address} of {self.name} is removed under {users}")
        if self.world.odds(0.8):
            del self.devices[device.address]

    def guests(self):
        return [Guest(domain, True) for domain in self.running.values()]

    def get(self, path):
        return _SYSFS.get(path)

    def number(self, path):
        """Each VM on huge pages takes one."""
        assert path.endswith("/free_hugepages")
        return PAGES - sum(domain.pinning.has_huge_pages for domain in self.running.values())

    def entries(self, path):
        return ["hugepages-2048kB"] if path.endswith("hugepages") else ["node0"]

    def link(self, path):
        return None

    def exists(self, path):
        return False

    @contextmanager
    def locked(self):
        yield self.state

    def save(self, state):
        pass


class Boot:
    """The clock and the transport of one boot. Whatever waited on either does not outlive it."""

    def __init__(self, machine):
        self._machine, self._number, self._at = machine, machine.boots, machine.world.now

    def uptime(self):
        return self._machine.world.now - self._at

    def wall(self):
        return self._machine.world.now

    def sleep(self, seconds):
        self._machine.world.sleep(seconds)
        self._check()

    def send(self, request):
        try:
            return self._machine.line.send(request)
        finally:
            self._check()

    def _check(self):
        if self._machine.boots != self._number:
            raise PowerCut


def live(world, client, name):
    """One VM, from its claim to its release. Its start races the claim's expiry."""
    chance, ttl = world.chance, world.chance.uniform(0.1, 1.5)
    spec = {"devices": [world.device_to_ask_for()], "ttl": ttl, "policy": "pack"}
    if world.odds(0.5):
        spec["resources"] = {"VCPU": chance.randint(1, 3), "MEMORY_MB": 2}
        spec |= {"pinned": True, "huge_pages": "2M"}
    claim = client.claim(name, spec)
    world.sleep(chance.choice((0, 0, ttl, ttl, ttl + 1)) * chance.uniform(0.9, 1.02))
    seats = [_seat(world, claim, claim)]
    try:
        if seats[0][0].start(seats[0][1]):
            world.sleep(chance.expovariate(1))
            if world.odds(0.3):
                _migrate(world, client, claim, seats)
            if world.odds(0.2):
                # An owner may release too soon. The device must still not go to anyone else.
                _release(world, client, claim)
                world.sleep(chance.expovariate(1))
    finally:
        for machine, domain in seats:
            with suppress(PowerCut):
                machine.stop(domain)
        _release(world, client, claim)


def _migrate(world, client, claim, seats):
    seats.append(_seat(world, claim, client.move(claim.uuid, {"policy": "pack"}).move))
    arrived = seats[1][0].start(seats[1][1])
    if arrived:
        seats[0][0].stop(seats[0][1])
    (client.confirm_move if arrived else client.revert_move)(claim.uuid)
    world.count("migrations")
    world.sleep(world.chance.expovariate(1))


def _seat(world, claim, end):
    sources = tuple(device.address for device in end.devices)
    cpus = cpu_bits(cpu for cell in end.guest.cells for cpu in cell.cpus) or read_cpus(end.guest.cpus)
    pinning = Pinning(cpus=cpus, floats=False, nodes=1, has_huge_pages=bool(end.guest.cells))
    return world.machines[end.host], Domain(claim.uuid, claim.name, claim.uuid, sources, pinning=pinning)


def _release(world, client, claim):
    world.released.add(claim.uuid)
    with suppress(NotFound):
        client.release(claim.uuid)
