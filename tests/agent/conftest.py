import pynvml
import pytest

from tests.agent.fake_nvml import FakeLibrary
from tests.agent.rig import Host


@pytest.fixture
def new_host(memory, tmp_path, monkeypatch):
    """Makes a host. With `nvml`, NVIDIA's library is there too, as `host.library`."""

    def make(name="h1", nvml=False, **settings):
        host = Host(memory, tmp_path / name, name, pynvml if nvml else None, **settings)
        host.library = FakeLibrary(host.sysfs, monkeypatch) if nvml else None
        return host

    return make


@pytest.fixture
def with_card(new_host):
    """Makes a registered host with one card, as `host.gpu`."""

    def make(board, style="classic", name="h1", nvml=False, settings=None, bus="41", **traits):
        host = new_host(name, nvml, **(settings or {}))
        host.gpu = host.sysfs.add_gpu(bus, board, style, **traits)
        return host.settle()

    return make
