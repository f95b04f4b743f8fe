"""Dedicated cores and huge pages are fixed in the commit, and no two claims have the same."""

import msgspec
import pytest
from msgspec.structs import replace

import earmark
from earmark import InvalidInput, NoFit
from earmark.core.rules import take
from tests.support.fleets import race
from tests.topology.boards import GPU, board, cells, cpus, gpu, guest, pinned


@pytest.fixture
def two(fleet):
    for name in ("h1", "h2"):
        fleet.put_host(name, board())
    return fleet


def refusal(fleet, spec):
    with pytest.raises(NoFit) as refused:
        fleet.claim("refused", spec)
    return refused.value


def test_cores_are_whole_and_on_the_node_of_the_gpu(fleet):
    fleet.put_host("h1", board())
    fleet.claim("other", guest(gpus=1))
    claim = fleet.claim("a", pinned(3, 2, gpus=1))
    assert claim.devices[0].card == gpu(1)
    assert cells(claim) == [(1, (102, 152, 103, 153), 2)]
    assert (claim.resources, claim.guest.emulator_cpus) == ({"PCPU": 4, "HUGE_PAGES_1G": 2}, "101,151")
    assert claim.asked["resources"] == {"VCPU": 3, "MEMORY_MB": 2048}
    node = fleet.get_host("h1").free_on_nodes[1]
    assert (node.free_cpus, node.free_huge_pages) == ("104-105,154-155", {"1G": 6})


def test_shared_vcpus_keep_off_dedicated_and_reserved_cpus(fleet):
    fleet.put_host("h1", board())
    assert fleet.claim("shared", guest(16)).guest.cpus == "1,51,101,151"
    assert len(cpus(fleet.claim("a", pinned(16, 2)))) == 16
    assert fleet.get_host("h1").used == {"VCPU": 16, "PCPU": 16, "MEMORY_MB": 1024, "HUGE_PAGES_1G": 2}


def test_pages_alone_keep_shared_vcpus_on_their_node(fleet):
    fleet.put_host("h1", board())
    claims = [fleet.claim(name, guest(2, 6, huge_pages="1G")) for name in "ab"]
    assert [(cells(c), c.guest.cpus) for c in claims] == [([(0, (), 6)], "1,51"), ([(1, (), 6)], "101,151")]
    assert "lacks 3 huge pages of 1G on one NUMA node" in refusal(fleet, guest(2, 3, huge_pages="1G")).detail


def test_a_gpu_whose_node_has_no_cores_is_passed_over(fleet):
    fleet.put_host("h1", board())
    assert cells(fleet.claim("cpu", pinned(8)))[0][0] == 0
    assert fleet.claim("a", pinned(2, gpus=1)).devices[0].card == gpu(1)
    refused = refusal(fleet, pinned(2, gpus=1))
    assert "h1 lacks 2 dedicated CPUs and 1 huge page of 1G on the NUMA node of a free GPU." in refused.detail
    assert refused.hint == "Ask for shared vCPUs in place of pinned ones, and it fits on h1."


def test_gpus_on_one_node_come_first_and_otherwise_share_the_cells(fleet):
    fleet.put_host("h1", board(gpus=8, cores=8))
    fleet.claim("other", guest(gpus=3))
    assert [node for node, _, _ in cells(fleet.claim("a", pinned(4, 4, gpus=2)))] == [1]
    split = fleet.claim("b", pinned(12, 6, gpus=3))
    assert [(cell.node, cell.vcpus, cell.pages) for cell in split.guest.cells] == [(0, 4, 2), (1, 8, 4)]


def test_a_hint_names_the_size_that_a_node_has(fleet):
    fleet.put_host("h1", board())
    assert (
        refusal(fleet, pinned(10, 9, gpus=1)).hint == "Ask for 8 VCPU and 8192 MEMORY_MB, and it fits on h1."
    )
    assert "h1 has no huge pages of 2M." in refusal(fleet, pinned(huge_pages="2M")).detail


def test_a_move_takes_the_node_whose_pages_are_free_and_holds_both_ends(two):
    assert cells(two.claim("there", guest(1, 8, huge_pages="1G", host="h2")))[0][0] == 0
    assert cells(two.claim("a", pinned(4, 8, host="h1"))) == [(0, (2, 52, 3, 53), 8)]
    assert cells(two.move("a").move) == [(1, (102, 152, 103, 153), 8)]
    assert [two.get_host(name).used["PCPU"] for name in ("h1", "h2")] == [4, 4]
    assert set(cpus(two.claim("b", guest(4, pinned=True, host="h2")))).isdisjoint((102, 152, 103, 153))
    two.confirm_move("a")
    assert two.get_host("h1").free_on_nodes[0].free_cpus == "2-5,52-55"


def test_a_move_keeps_the_cells_that_the_guest_sees(fleet):
    fleet.put_host("small", board(cores=2))
    fleet.put_host("large", board(cores=8))
    assert len(cells(fleet.claim("split", pinned(8, 2, host="small")))) == 2
    assert [cell.vcpus for cell in fleet.move("split").move.guest.cells] == [4, 4]
    fleet.confirm_move("split")
    assert len(cells(fleet.claim("whole", pinned(8, 2, host="large")))) == 1
    with pytest.raises(NoFit, match="in the 1 NUMA cell that the VM has"):
        fleet.move("whole")
    assert fleet.claim("new", pinned(8, 2, host="small"), dry_run=True).host == "small"
    fleet.update_host("large", state="down")
    assert len(cells(fleet.move("whole").move)) == 2


def test_a_resize_keeps_its_cores_and_may_use_all_of_its_node(fleet):
    fleet.put_host("h1", board())
    fleet.claim("gone", pinned(2))
    before = fleet.claim("a", pinned(2, 7))
    fleet.release("gone")
    move = fleet.move("a", {"resources": {"VCPU": 8, "MEMORY_MB": 8192}}).move
    assert cells(move) == [(0, (*cpus(before), 2, 52, 4, 54, 5, 55), 8)]
    fleet.confirm_move("a")
    shared = fleet.move("a", {"pinned": False, "huge_pages": "none"}).move
    assert (shared.resources, shared.guest.cells) == ({"VCPU": 8, "MEMORY_MB": 8192}, [])


def test_a_batch_that_fills_both_nodes_exactly_is_placed(fleet):
    fleet.put_host("h1", board(cores=10, pages=16))
    sizes = (10, 8, 6, 6, 6, 4)
    claims = fleet.claim_all([pinned(size, name=f"vm{n}") for n, size in enumerate(sizes)])
    assert len({cpu for claim in claims for cpu in cpus(claim)}) == sum(sizes)


def test_capacity_and_a_drain_count_by_node(two):
    answer = two.capacity({"shape": pinned(6)})
    assert (answer.count, answer.exact) == (4, True)
    for n in range(2):
        two.claim(f"vm{n}", pinned(6, host="h1"))
    assert len(two.plan({"goal": "drain", "hosts": ["h1"]}).moves) == 2
    two.claim("third", pinned(4, host="h2"))
    plan = two.plan({"goal": "drain", "hosts": ["h1"]})
    assert (len(plan.moves), len(plan.stuck)) == (1, 1)


def test_shared_amounts_by_node_come_from_the_node_of_the_cores(fleet):
    spec = board(children={f"numa{n}": {"resources": {"MEMORY_MB": 4096}} for n in (0, 1)})
    fleet.put_host("h1", spec | {"resources": {"VCPU": 4}})
    fleet.claim("other", {"devices": [{"profile": GPU}]})
    assert fleet.claim("a", guest(2, 4, gpus=1, pinned=True)).allocations["h1/numa1"] == {"MEMORY_MB": 4096}


def test_hardware_that_shrinks_leaves_violations_which_repair_mends(two):
    two.claim("a", pinned(8, 8, host="h1"))
    two.put_host("h1", board(cores=3, pages=6))
    assert {(v.kind, *v.claims) for v in two.violations()} == {("cores", "a"), ("huge_pages", "a")}
    assert [move.to for move in two.plan({"goal": "repair"}).moves] == ["h2"]


def test_take_refuses_a_core_that_is_held_or_is_half_of_one(memory, fleet):
    fleet.put_host("h1", board())
    held = memory.fleet.claims[fleet.claim("a", pinned(2)).uuid]
    (cell,) = held.holding.cells

    def cause(**fields):
        holding = replace(held.holding, cells=(replace(cell, **fields),))
        return take(memory.fleet, [replace(held, uuid=memory.new_uuid(), name="b", holding=holding)]).cause

    assert [cause(), cause(cpus=(3, 4)), cause(cpus=(1, 51))] == ["cores_taken", "cores", "cores"]


def test_claims_and_moves_that_race_on_two_replicas_never_share_a_core(tmp_path):
    with earmark.connect(tmp_path / "db") as one, earmark.connect(tmp_path / "db") as other:
        for name in ("h1", "h2"):
            one.put_host(name, board())
        for n in range(4):
            one.claim(f"mover{n}", pinned(host="h1"))
        calls = [lambda n=n: (one, other)[n % 2].move(f"mover{n}") for n in range(4)]
        calls += [lambda n=n: (one, other)[n % 2].claim(f"vm{n}", pinned(1 + n % 2)) for n in range(12)]
        granted, refused = race(calls)
        ends = [end for claim in one.claims() for end in (claim, claim.move) if end]
        held = [(end.host, cpu) for end in ends for cpu in cpus(end)]
        assert (len(granted), len(refused), len(held), len(set(held))) == (12, 4, 32, 32)


def test_a_host_reads_back_as_it_was_written(fleet):
    view = fleet.put_host("h1", board())
    assert fleet.put_host("h1", msgspec.to_builtins(view)) == view
    assert view.capacity == {"VCPU": 16, "MEMORY_MB": 65536, "PCPU": 16, "HUGE_PAGES_1G": 16}


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        ({"nodes": [{"id": 0}, {"id": 0}]}, "Node 0 is given twice"),
        ({"nodes": [{"id": 0, "cores": [[1, 2]], "shared_cpus": "0-1"}]}, "CPUs 1 are given twice"),
        ({"nodes": [{"id": 0, "shared_cpus": "3-1"}]}, "listed like 0-3,8, and not '3-1'"),
        ({"nodes": [{"id": 0, "cores": [[1, 2]]}]}, "Give the `shared_cpus`"),
        ({"nodes": [{"id": 0, "huge_pages": {"1GB": 1}}]}, "such as 2M or 1G"),
        ({"nics": ["0000:99:00.0"]}, f"no card 0000:99:00.0. Its cards are {gpu(0)}"),
        (
            {"nodes": [{"id": n, "cards": [gpu(n)]} for n in (0, 1)], "switches": {"s": [gpu(0), gpu(1)]}},
            "cannot be on different nodes",
        ),
    ],
)
def test_a_topology_that_cannot_be_is_refused(fleet, topology, words):
    with pytest.raises(InvalidInput, match=words):
        fleet.put_host("h1", board() | {"topology": topology})


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"resources": {"VCPU": 2}, "pinned": True}, "MEMORY_MB is missing"),
        (pinned() | {"resources": {"VCPU": 2, "MEMORY_MB": 1500}}, "Ask for 1024 or 2048"),
        (pinned(parts={"a": {"resources": {"VCPU": 1}}}), "in none of the `parts`"),
        (pinned() | {"resources": {"VCPU": 2, "PCPU": 2, "MEMORY_MB": 1024}}, "It counts PCPU itself"),
        (pinned(huge_pages="big"), "such as 2M or 1G, or none"),
    ],
)
def test_a_size_that_cannot_be_pinned_is_refused(fleet, spec, words):
    with pytest.raises(InvalidInput, match=words):
        fleet.claim("a", spec)


def test_a_booking_holds_cores_on_the_node_of_its_gpu(memory, fleet):
    fleet.put_host("h1", board())
    fleet.claim("other", guest(gpus=1))
    fleet.request("booked", {"claims": [pinned(4, 4, gpus=1)], "start": memory.now + 60, "duration": 60})
    fleet.claim("first", pinned(4))
    # Each node now has four threads to spare.
    with pytest.raises(NoFit, match="booked"):
        fleet.claim("third", pinned(6))
    memory.wait(61)
    assert cells(fleet.get_claim("booked"))[0][0] == 1


def test_a_waiting_request_evicts_the_claim_on_the_node_that_it_needs(fleet):
    fleet.put_host("h1", board())
    fleet.claim("other", guest(gpus=1))
    nodes = {cells(fleet.claim(name, pinned(8, preemptible=True)))[0][0]: name for name in "ab"}
    assert fleet.request("urgent", {"claims": [pinned(8, gpus=1)], "priority": 5}).state == "granted"
    assert {claim.name for claim in fleet.claims()} == {"other", "urgent", nodes[0]}


def test_many_ways_to_cut_the_cards_do_not_hide_the_answer(fleet):
    fleet.put_host("h1", board(8, 16, 64, vfs=8, model="A100-40GB", mode="mig"))
    fleet.claim("cores", pinned(24, 8))
    fleet.claim("pages", pinned(8, 60))
    with pytest.raises(NoFit):
        fleet.claim("a", pinned(16, 32, 4, profile="1g.5gb", near_nic="switch"))
    claim = fleet.claim("a", pinned(8, 32, 8, profile="1g.5gb"), dry_run=True)
    assert [cell.node for cell in claim.guest.cells] == [0]
    claim = fleet.claim("a", pinned(10, 16, 4, profile="1g.5gb", near_nic="node"))
    assert [(cell.vcpus, cell.pages) for cell in claim.guest.cells] == [(8, 12), (2, 4)]


def test_many_ways_to_choose_nics_do_not_hide_a_closed_host_or_a_quota(fleet):
    fleet.put_host("h1", board(8, 16, 64, vfs=8))
    for limit in ({"VCPU": 3}, {"CX7": 0.25}):
        fleet.put_project("small", {"limit": limit})
        with pytest.raises(earmark.OverQuota):
            fleet.claim("a", pinned(3, 8, 4, near_nic="node", project="small"))
    fleet.update_host("h1", state="cordoned")
    assert "cordoned" in refusal(fleet, pinned(8, 8, 4, near_nic="node", host="h1")).detail


def test_a_host_that_was_left_after_many_fits_over_quota_is_not_said_to_have_no_room(fleet):
    spec = board(8, 16, 64, vfs=4)
    for card in (spec["cards"][11], spec["cards"][15]):
        card["model"] = "CX6"
    fleet.put_host("h1", spec)
    fleet.put_project("small", {"limit": {"CX7": 0}})
    wanted = guest(gpus=8, near_nic="node", project="small")
    assert {nic.profile for nic in fleet.claim("a", wanted, dry_run=True).devices[8:]} == {"CX6-VF"}
    # Now only one of the many mixtures is within quota.
    fleet.claim("other", {"devices": [{"profile": "CX6-VF"}]})
    fleet.put_project("small", {"limit": {"CX7": 0.25}})
    with pytest.raises(earmark.SearchLimit):
        fleet.claim("a", wanted)


def test_a_quota_that_the_idle_thread_passes_is_named_though_the_search_gave_up(fleet):
    for number in range(3):
        fleet.put_host(f"h{number}", board(8, 16, 64, vfs=8))
    fleet.put_project("small", {"limit": {"VCPU": 3}})
    fleet.claim("a", guest(2, 8, 4, near_nic="node", project="small"))
    with pytest.raises(earmark.OverQuota):
        fleet.move("a", {"resources": {"VCPU": 3, "MEMORY_MB": 8192}, "pinned": True})


@pytest.mark.parametrize(("resource", "field"), [("PCPU", "pinned"), ("HUGE_PAGES_1G", "huge_pages")])
def test_named_cores_and_pages_are_not_given_as_a_bare_amount(memory, fleet, resource, field):
    root = fleet.put_host("h1", board()).uuid
    bare = {"resources": {resource: 2}}
    assert f"with `{field}`" in refusal(fleet, bare).detail
    fleet.put_host("counted", {"resources": {resource: 64}})
    held = memory.fleet.claims[fleet.claim("a", bare).uuid]
    moved = replace(held, holding=replace(held.holding, host=root, allocations={root: {resource: 2}}))
    assert take(memory.fleet, [moved]).cause == "bare_amount"
