"""The rulings on limits, guarantees and dedicated hosts, one by one."""

import itertools

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound, OverQuota, QuotaExcess
from earmark.core.model import Project
from earmark.core.quota.usage import count_some, is_being_counted
from earmark.ledger import Settings, Timers
from tests.placement.face import Face, consumer_body, uid
from tests.support.fleets import add_hosts, card, cards, host, vm
from tests.topology.boards import GPU, NIC, board, guest


def over_quota(call, *arguments, **options):
    with pytest.raises(OverQuota) as refusal:
        call(*arguments, **options)
    return refusal.value


def whole(count=1, **fields):
    return vm(gpu="H100", count=count, **fields)


def need(*profiles, **fields):
    return vm(devices=[{"any_of": list(profiles)}], **fields)


def batch(count, spec):
    return [spec | {"name": f"vm{n}"} for n in range(count)]


def broken(fleet):
    return [(violation.kind, violation.project) for violation in fleet.violations()]


@pytest.fixture
def eight(fleet):
    """Two hosts of four whole cards."""
    add_hosts(fleet, 2, host(cards=cards(4, "H100", mode="passthrough")))
    return fleet


def test_slices_count_exactly(fleet):
    fleet.put_host(
        "h1", host(cards=[*cards(3, "T4"), card("A10", 0x81), card("CX6", 0x82, vfs=2, mode="vf")])
    )
    fleet.put_project("p", {"limit": {"T4": 2.5, "A10": 2 / 3}})
    fleet.claim_all(batch(10, vm(gpu="T4-4Q", project="p")))
    fleet.claim("nic", vm(gpu="CX6-VF", project="p"))
    assert fleet.get_project("p").used == {"VCPU": 11, "T4": 2.5, "GPU": 2.5, "CX6": 0.5}
    refusal = over_quota(fleet.claim, "more", vm(gpu="T4-4Q", project="p"), dry_run=True)
    assert (refusal.status, refusal.quota) == (409, QuotaExcess("p", "T4", 2.5, 0.25, 2.5))
    fleet.claim("thirds", vm(gpu="A10-8Q", count=2, project="p"))
    over_quota(fleet.claim, "third", vm(gpu="A10-8Q", project="p"))
    assert broken(fleet) == []


def test_a_limit_bounds_the_projects_below_and_lowering_it_kills_nothing(eight):
    eight.put_project("top", {"limit": {"GPU": 4}})
    for name in "ab":
        eight.put_project(name, {"parent": "top"})
    eight.claim("a1", whole(4, project="a", preemptible=True))
    eight.put_project("a", {"parent": "top", "limit": {"GPU": 2}})
    assert broken(eight) == [("limit", "a")]
    assert over_quota(eight.claim, "a2", whole(project="a")).quota.project == "a"
    assert over_quota(eight.claim, "b1", whole(project="b")).quota.project == "top"
    eight.claim("no card", vm(project="a"))
    eight.claim("undeclared", whole(4, project="c"))
    eight.put_project("a", {})
    assert eight.get_project("top").used == {}


def test_a_guarantee_is_kept_from_firm_claims_and_lent_to_preemptible_ones(eight):
    eight.put_project("a", {"guarantee": {"GPU": 5}})
    eight.put_project("a1", {"parent": "a", "guarantee": {"GPU": 2}})
    eight.claim("anyone", whole(3))
    refusal = over_quota(eight.claim, "more", whole(project="undeclared"))
    assert (refusal.quota, "preemptible" in refusal.hint) == (QuotaExcess(None, "GPU", 8, 1, 8), True)
    eight.claim("borrowed", whole(preemptible=True))
    eight.release("borrowed")
    eight.claim("own", whole(3, project="a"))
    over_quota(eight.claim, "the child's", whole(project="a"))
    eight.claim_all(batch(2, whole(project="a1")))


def test_a_guarantee_that_cannot_be_kept_is_a_violation(eight):
    eight.put_project("a", {"guarantee": {"H100": 6}})
    assert broken(eight) == []
    eight.update_host("h2", state="down")
    assert broken(eight) == [("guarantee", "a")]
    eight.claim("within", whole(4, project="a"))


def test_a_move_counts_once_and_only_growth_is_refused(eight):
    eight.put_project("p", {"limit": {"GPU": 2, "VCPU": 4}})
    eight.claim("vm", whole(2, vcpu=2, project="p"))
    assert over_quota(eight.move, "vm", {"resources": {"VCPU": 5}}).quota == QuotaExcess("p", "VCPU", 2, 3, 4)
    eight.move("vm", {"resources": {"VCPU": 4}, "devices": [{"profile": "H100"}], "host": "h2"})
    assert eight.get_project("p").used == {"VCPU": 4, "H100": 2, "GPU": 2}
    eight.confirm_move("vm")
    eight.put_project("p", {"limit": {"GPU": 0, "VCPU": 0}})
    assert [move.to for move in eight.plan({"goal": "drain", "hosts": ["h2"]}).moves] == ["h1"]
    eight.move("vm")


def test_no_plan_is_changed_by_a_quota(fleet):
    for number, model in enumerate(("A100-80GB", "H100-80GB", "H100-80GB", "A100-80GB")):
        fleet.put_host(f"h{number}", host(8 + number, cards=[card(model, mode="mig")]))
    for number in range(8):
        fleet.claim(f"vm{number}", vm(2 + number % 2, gpu="2g.20gb", project="p", host=f"h{number % 4}"))

    def answers():
        goals = [{"goal": "drain", "hosts": ["h0"]}, {"goal": "consolidate"}, {"goal": "balance"}]
        goals.append({"goal": "make-room", "claim": vm(gpu="7g.80gb")})
        return [fleet.plan(goal).moves for goal in goals], fleet.resilience()

    before = answers()
    assert before[0][0] and before[1].survives
    fleet.put_project("p", {"limit": {"VCPU": 0, "GPU": 0, "H100-80GB": 0}})
    fleet.put_project("q", {"guarantee": {"MEMORY_MB": 10**9}})
    assert answers() == before


def test_a_parked_vm_resumes_only_within_quota(eight):
    eight.put_project("p", {"limit": {"GPU": 1}})
    eight.claim("parked", whole(project="p"))
    eight.confirm("parked")
    eight.park("parked")
    eight.claim("other", whole(project="p"))
    over_quota(eight.resume, "parked")


def test_a_batch_is_refused_whole_and_told_how_many_would_do(eight):
    eight.put_project("p", {"limit": {"GPU": 3}})
    refusal = over_quota(eight.claim_all, batch(5, whole(project="p")))
    assert (refusal.quota.asked, "first 3" in refusal.hint, list(eight.claims())) == (5, True, [])
    applied = eight.apply({"claims": batch(5, whole(project="p"))})
    assert [each.code for each in applied.refused] == ["over_quota"] * 2


def test_an_alternative_within_quota_is_taken_and_is_never_called_over_quota(fleet):
    fleet.put_host("l4", host(cards=cards(2, "L4")))
    fleet.put_host("t4", host(cards=cards(2, "T4")))
    fleet.put_project("p", {"limit": {"L4": 1, "T4": 1}})
    either = need("L4-24Q", "T4-16Q", project="p")
    over_quota(fleet.claim_all, batch(3, either))
    assert [claim.host for claim in fleet.claim_all(batch(2, either), dry_run=True)] == ["l4", "t4"]
    fleet.claim("first", either)
    fleet.claim("others", vm(gpu="T4-16Q", count=2))
    with pytest.raises(NoFit):
        fleet.claim("second", either)
    fleet.release("others")
    assert fleet.claim("second", either).host == "t4"
    over_quota(fleet.claim, "third", either)
    over_quota(fleet.claim, "third", vm(devices=[{"min_memory_mb": 8192}], project="p"))


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("closed", ["A100-80GB", "H100-80GB"])
def test_a_profile_of_two_models_lands_on_the_one_within_quota(fleet, together, closed):
    both = [card("A100-80GB", mode="mig"), card("H100-80GB", 0x81, mode="mig")]
    for name, some in {"h": both}.items() if together else {"h1": both[:1], "h2": both[1:]}.items():
        fleet.put_host(name, host(cards=some))
    fleet.put_project("p", {"limit": {"A100-80GB": 0.25, "H100-80GB": 0.25, closed: 0}})
    fleet.claim_all(batch(2, vm(gpu="1g.10gb", project="p")))
    assert closed not in fleet.get_project("p").used
    over_quota(fleet.claim, "more", vm(gpu="1g.10gb", project="p"))


@pytest.mark.parametrize("device", [{"profile": GPU}, {"min_memory_mb": 1024}])
@pytest.mark.parametrize("models", [[NIC], [NIC, "CX6"]])
def test_a_limit_on_nics_bounds_those_that_come_with_gpus(fleet, device, models):
    for model in models:
        spec = board(4)
        spec["cards"] = [each | {"model": model} if each["model"] == NIC else each for each in spec["cards"]]
        fleet.put_host(f"with-{model}", spec)
    fleet.put_project("p", {"limit": dict.fromkeys(models, 1)})
    shape = guest(near_nic="switch", devices=[device])
    assert fleet.capacity({"shape": shape, "project": "p"}).count == len(models)
    fleet.claim_all(batch(len(models), shape | {"project": "p"}))
    assert over_quota(fleet.claim, "more", shape | {"project": "p"}).quota.key in models
    fleet.claim("without", guest(gpus=1, project="p"))
    over_quota(fleet.move, "without", {"near_nic": "switch"})


def test_capacity_is_what_the_project_could_start(eight):
    eight.put_project("a", {"guarantee": {"GPU": 5}, "limit": {"GPU": 7}})

    def count(**whose):
        return eight.capacity({"shape": whole(), **whose}).count

    assert (count(project="a"), count(), count(preemptible=True)) == (7, 3, 8)
    eight.claim("vm", whole(2, project="a"))
    answer = eight.capacity({"shape": whole(2), "project": "a"})
    assert (answer.count, answer.exact, answer.limits[0].cause) == (2, True, "quota")


@pytest.mark.parametrize(
    ("name", "spec", "cause"),
    [
        ("top", {"parent": "leaf"}, "cycle: 'top' > 'leaf' > 'middle' > 'top'"),
        ("new", {"parent": "new"}, "cycle"),
        ("new", {"parent": "tpo"}, "no project 'tpo'"),
        ("new", {"limit": {"VCPUS": 1}}, "Did you mean 'VCPU'"),
        ("new", {"limit": {"Tesla T4": 1}}, "Did you mean 'T4'"),
        ("new", {"limit": {"GPU": -1}}, ">= 0"),
        ("new", {"weight": 0}, "weight"),
        ("new", {"guarantee": {"GPU": 2}, "limit": {"GPU": 1}}, "more than the limit"),
        ("new", {"parent": "middle", "guarantee": {"GPU": 2}}, "children of 'top' would be guaranteed 5 GPU"),
        ("top", {"guarantee": {"GPU": 2}}, "children of 'top' would be guaranteed 3 GPU"),
    ],
)
def test_a_bad_project_is_refused_for_its_cause(fleet, name, spec, cause):
    tree = [
        {"name": "leaf", "parent": "middle", "guarantee": {"GPU": 3}},
        {"name": "middle", "parent": "top"},
        {"name": "top", "guarantee": {"GPU": 4}},
    ]
    assert fleet.apply({"projects": tree}).projects == 3
    before = list(fleet.projects())
    for call in (
        lambda: fleet.put_project(name, spec),
        lambda: fleet.apply({"projects": [spec | {"name": name}]}),
    ):
        with pytest.raises(InvalidInput, match=cause):
            call()
    assert list(fleet.projects()) == before


def test_a_project_in_use_is_not_removed(eight):
    eight.claim("vm", vm(project="child"))
    eight.put_project("top")
    assert eight.put_project("child", {"parent": "top"}).used == {"VCPU": 1}
    for name, cause in (("child", "'vm'"), ("top", "'child'")):
        with pytest.raises(Conflict, match=cause):
            eight.delete_project(name)
    eight.release("vm")
    eight.delete_project("child")
    with pytest.raises(NotFound):
        eight.get_project("child")


def test_a_dedicated_host_takes_only_its_projects_and_takes_them_first(fleet):
    add_hosts(fleet, 3, host(4))
    fleet.apply({"projects": [{"name": "top"}, {"name": "child", "parent": "top"}]})
    fleet.claim("stranger", vm(host="h3"))
    fleet.update_host("h3", projects=["top"])
    assert fleet.put_host("h3", host(4)).projects == ["top"]
    assert [(v.kind, v.claims) for v in fleet.violations()] == [("dedicated", ["stranger"])]
    (move,) = fleet.plan({"goal": "repair"}).moves
    fleet.move(move.claim, {"host": "h1"})
    fleet.confirm_move(move.claim)
    assert fleet.claim("own", vm(project="child")).host == "h3"
    assert [fleet.capacity({"shape": vm(), "project": each}).count for each in (None, "child")] == [7, 10]
    fleet.claim("full", vm(4, host="h2"))
    with pytest.raises(NoFit) as refusal:
        fleet.claim("no", vm(host="h3"))
    assert [reason.cause for reason in refusal.value.reasons] == ["dedicated"]
    assert [stuck.claim for stuck in fleet.plan({"goal": "drain", "hosts": ["h1"]}).stuck] == ["stranger"]


def test_consumers_count_and_only_a_limit_refuses_them(fleet, memory):
    api = Face(memory)
    for name in ("n1", "n2", "n3"):
        api.add(name, VCPU=8)
    fleet.put_project("idle", {"guarantee": {"VCPU": 24}})
    assert api.claim("vm", {"n1": {"VCPU": 4}}).status == 204
    assert fleet.put_project("project", {"limit": {"VCPU": 5}}).used == {"VCPU": 4}
    refusal = api.claim("other", {"n1": {"VCPU": 2}})
    assert (refusal.status, "limit of 5" in refusal.error["detail"]) == (409, True)

    fleet.put_project("project", {"limit": {"VCPU": 1}})
    handed_over = {uid("vm"): consumer_body({}, 1), uid("hold"): consumer_body({"n1": {"VCPU": 4}})}
    api.must("POST", "/allocations", handed_over)
    assert api.claim("vm", {"n2": {"VCPU": 5}}).status == 409
    assert api.claim("vm", {"n2": {"VCPU": 4}}).status == 204
    assert fleet.get_project("project").used == {"VCPU": 4}
    api.release("hold")
    assert api.claim("vm", {"n2": {"VCPU": 4}, "n3": {"VCPU": 4}}).status == 204
    assert fleet.get_project("project").used == {"VCPU": 4}
    api.release("vm")
    assert fleet.get_project("project").used == {}


def test_a_count_that_is_cut_short_goes_on_where_it_stopped(fleet, memory):
    add_hosts(fleet, 2, host(300))
    fleet.claim_all(batch(600, vm(project="p")))
    assert not count_some(memory.fleet)
    for number in (0, 599):
        fleet.release(f"vm{number}")
    assert is_being_counted(memory.fleet)
    assert (fleet.put_project("p").used, is_being_counted(memory.fleet)) == ({"VCPU": 598}, False)


def test_no_write_counts_all_claims_in_one_turn_after_another_replica_declares_a_project(fleet, memory):
    api = Face(memory)
    api.add("n1", VCPU=8)
    add_hosts(fleet, 3, host(300))
    fleet.claim_all(batch(600, vm(project="p")))
    memory.fleet.install(Project.kind, "p", Project("p"))
    backlogs = []
    run = memory.run

    def watched(*arguments):
        try:
            return run(*arguments)
        finally:
            backlogs.append(getattr(memory.fleet.follower, "backlog", 0))

    memory.run = watched
    assert api.claim("vm", {"n1": {"VCPU": 4}}).status == 204
    assert max(backlogs) > 256

    memory.fleet.follower = None
    backlogs.clear()
    # The first turn is over at its first look at the clock.
    memory.time_worked = itertools.count().__next__
    memory.settings = Settings(timers=Timers(first_search=0.5, further_search=10**6))
    assert fleet.move("vm0").move
    assert max(backlogs) > 256
