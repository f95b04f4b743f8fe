"""The same world on NVSwitch boards: VMs ask by need, and Fabric Manager and the hook fail now and then."""

from earmark.agent.drivers import Context, FoundCard
from earmark.agent.fabric_manager import FabricManager
from earmark.agent.hardware import Hardware
from earmark.agent.nvml import Nvml
from earmark.agent.sysfs import PCI
from tests.agent.fake_fmpm import NO_CONNECTION, NVLINK_ERROR, Fmpm
from tests.need.boards import BUSES, H100, PARTITIONS, address
from tests.simulator.hosts import Machine
from tests.simulator.world import World

_CARDS = sorted(map(address, BUSES))
_FILES = {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}


def cards_of(number):
    return set(map(address, PARTITIONS[number]))


class Board(Machine):
    def boot(self):
        self.fmpm = Fmpm()
        self.fmpm.tells_buses = True
        context = Context(
            self, Nvml(None), self.hardware.context.settings, lambda _: None, FabricManager(self._fmpm)
        )
        self.hardware = Hardware(context, [self])
        super().boot()

    def _fmpm(self, arguments):
        world = self.world
        if not world.is_calm and world.odds(0.02 if arguments[0] == "-l" else 0.1):
            world.count("fmpm failures")
            if arguments[0] != "-l" and world.odds(0.5):
                self.fmpm(arguments)
            answer = (NO_CONNECTION if arguments[0] == "-l" else NVLINK_ERROR) % 256, ""
        else:
            answer = self.fmpm(arguments)
        for domain in self.running.values():
            self._require_links(domain)
        return answer

    def _require_links(self, domain):
        is_linked = any(cards_of(number) == set(domain.sources) for number in self.fmpm.active)
        self.world.require(is_linked, f"{domain.name} runs on {self.name} without its partition")

    def _open(self, domain):
        self._require_links(domain)
        users = [other.name for other in self.running.values() if set(other.sources) & set(domain.sources)]
        self.world.require(not users, f"{domain.name} and {users} share cards on {self.name}")
        self.running[domain.uuid] = domain
        self.world.count(f"starts on {len(domain.sources)} cards")
        self.world.check_running()

    def discover(self):
        return [FoundCard(address=card, attach="managed-pci", mode="passthrough") for card in _CARDS]

    def get(self, path):
        return _FILES.get(path.rpartition("/")[2]) if path.startswith(PCI) else super().get(path)

    def entries(self, path):
        return _CARDS if path == PCI else super().entries(path)


class BoardWorld(World):
    machine = Board

    def device_to_ask_for(self):
        count = self.chance.choice((1, 1, 2, 4, 8))
        alternatives = [{"profile": H100, "count": count}, H100]
        by_memory = {"min_memory_mb": 65536, "models": ["H100"], "count": count, "linked": True}
        return self.chance.choice(({"any_of": alternatives}, by_memory))

    def _unrest(self, admin):
        active = {name: board.fmpm.active for name, board in self.machines.items() if board.fmpm.active}
        return super()._unrest(admin) or (f"partitions are active: {active}" if active else None)
