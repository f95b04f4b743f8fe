"""The parts of the plug-in that do not import Nova. suites/openstack/nova runs all of it inside Nova."""

import threading

import pytest
from earmark_nova import cards, expectations
from earmark_nova.earmarks import Earmarks

VFS = [f"pci_0000_41_00_{n}" for n in range(1, 7)]


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Six VFs of one card."""
    monkeypatch.setattr(cards, "PCI_DEVICES", tmp_path)
    types = {"c20": "GRID A100-20C", "c10": "GRID A100-10C", "mig": "GRID A100-3-20C"}
    for n in range(1, 7):
        for mdev_type, name in types.items():
            about = tmp_path / f"0000:41:00.{n}/mdev_supported_types/{mdev_type}"
            about.mkdir(parents=True)
            (about / "name").write_text(f"{name}\n")
            (about / "description").write_text("num_heads=1, framebuffer=20480M, max_instance=2\n")
        (tmp_path / f"0000:41:00.{n}/physfn").symlink_to("../0000:41:00.0")


def offered(free, made=(), listed=(), allocated=()):
    """VFs by their place in VFS. `free` and `made` map those to types."""
    free_vfs, made_vfs = ([cards.Vf(VFS[n], kind) for n, kind in dict(vfs).items()] for vfs in (free, made))
    extra = cards.surplus(
        free_vfs, made_vfs, lambda name: VFS.index(name) in listed, lambda name: VFS.index(name) in allocated
    )
    return [n for n in free if VFS[n] not in extra]


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize(
    ("free", "others", "wanted"),
    [
        pytest.param(dict.fromkeys(range(6), "c20"), {}, [0, 1], id="empty"),
        pytest.param(dict.fromkeys(range(5), "c20"), {"made": {5: "c20"}}, [0], id="an idle mdev"),
        pytest.param(dict.fromkeys(range(6), "c20"), {"listed": [3, 4]}, [3, 4], id="providers are kept"),
        pytest.param(
            dict.fromkeys(range(6), "c20"),
            {"listed": range(6), "allocated": [4]},
            [0, 4],
            id="a boot under way",
        ),
        pytest.param(
            dict.fromkeys(range(6), "c20"),
            {"listed": range(6), "allocated": [2, 3, 4]},
            [2, 3, 4],
            id="providers in use cannot be removed",
        ),
        pytest.param(dict.fromkeys(range(6), "mig"), {}, [0], id="MIG-backed"),
        pytest.param(dict.fromkeys(range(6), "unlisted"), {}, [0], id="no description"),
        pytest.param({0: "c20", 1: "c20", 2: "c10", 3: "c10"}, {}, [0, 2], id="two types"),
        pytest.param(
            {0: "c20", 1: "c20", 2: "c10", 3: "c10"},
            {"listed": [1, 3]},
            [1, 3],
            id="two types keep providers",
        ),
        pytest.param(
            {0: "c20", 1: "c20", 2: "c10", 3: "c10"},
            {"listed": [0, 2], "allocated": [2]},
            [2],
            id="a boot of one type withdraws the other",
        ),
        pytest.param({0: "c20", 1: "c20"}, {"made": {5: "c10"}}, [0], id="beside an mdev of another type"),
    ],
)
def test_which_vfs_are_offered(free, others, wanted):
    assert offered(free, **others) == wanted


@pytest.mark.usefixtures("card")
def test_devices_that_are_no_vfs_are_left_alone():
    free = [cards.Vf(name, "c20") for name in ("pci_0000_81_00_0", "pci_0000_82_00_0", "mtty_mtty")]
    assert cards.surplus(free, [], bool, bool) == []


def test_each_thread_earmarks_for_its_own_instance_until_it_ends_or_fails():
    earmarks, seen = Earmarks(), []

    def other():
        with earmarks.during("b"):
            earmarks.add(["m2"])
            seen.append(earmarks.owners())

    with pytest.raises(RuntimeError), earmarks.during("a"):
        earmarks.add(["m1"])
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
        seen.append(earmarks.owners())
        raise RuntimeError
    assert [*seen, earmarks.owners()] == [{"m1": "a", "m2": "b"}, {"m1": "a"}, {}]


def test_a_driver_that_differs_stops_the_service_with_a_clear_message():
    with pytest.raises(expectations.UnexpectedNova, match=r"Nova 99\.0: .*_allocate_mdevs is gone.*Upgrade"):
        expectations.check(Earmarks, "99.0")


@pytest.mark.parametrize(
    ("method", "difference"),
    [
        ("def _allocate_mdevs(self, allocations, instance): ...", "takes (allocations instance), not"),
        ("def spawn(self, instance, context): ...", "spawn takes (instance context), not"),
        ("def _allocate_mdevs(self, allocations): ...", "no longer uses _get_existing_mdevs_not_assigned"),
        ("def clone(self): self._allocate_mdevs({})", "clone now chooses mdevs"),
    ],
)
def test_each_kind_of_difference_is_found(method, difference):
    assert difference in "; ".join(expectations.differences(f"class Driver:\n    {method}", "Driver"))
