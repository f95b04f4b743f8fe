"""What a member may not do, and how much it may keep."""

import pytest

from earmark import Conflict, EarmarkError, Forbidden, NoFit, NotFound, limits
from earmark.errors import TooLarge, TooManyCalls
from tests.members.teams import names
from tests.support.fleets import vm

OVERRIDE = {"groups": ["db"], "reason": "because"}


@pytest.mark.parametrize(
    "call",
    [
        lambda member: member.claim("b", vm(project="speech")),
        lambda member: member.claim("b", vm(project="org")),
        lambda member: member.claim("b", vm(project="no-such")),
        lambda member: member.claim("b", vm(priority=1)),
        lambda member: member.request("b", {"claims": [vm(), vm(priority=1)]}),
        lambda member: member.claim("b", vm(preemptible=True, grace=301)),
        lambda member: member.request("b", {"claims": [vm(grace=301)], "duration": 60}),
        lambda member: member.claim("b", vm(groups=["db"], override=OVERRIDE)),
        lambda member: member.claim_all([vm(name="b"), vm(name="c", project="speech")]),
        lambda member: member.claim_all([vm(name="b"), vm(name="c", priority=1)]),
        lambda member: member.move("a", {"override": OVERRIDE}),
        lambda member: member.join("a", "db", force=True),
        lambda member: member.put_group("db", {"policy": "affinity", "project": "speech"}),
        lambda member: list(member.claims(project="speech")),
        lambda member: member.capacity({"shape": vm(), "remove": ["h1"]}),
        lambda member: member.capacity({"shape": vm(), "remove_selector": "rack=r1"}),
    ],
)
def test_what_is_an_operators_or_another_projects_is_forbidden(teams, call):
    teams.vision.put_group("db", {"policy": "anti-affinity"})
    teams.vision.claim("a", vm(groups=["db"]))
    before = teams.ledger.fleet.records()
    with pytest.raises(Forbidden):
        call(teams.vision)
    assert teams.ledger.fleet.records() == before


def test_a_priority_is_bounded_by_the_tokens_project_and_the_claims(teams):
    teams.declare("vision", parent="org", max_priority=5)
    teams.declare("lab", parent="vision", max_priority=2)
    assert teams.vision.claim("a", vm(priority=5)).priority == 5
    for spec in (vm(priority=6), vm(priority=3, project="lab")):
        with pytest.raises(Forbidden, match="priority"):
            teams.vision.claim("b", spec)


def test_a_project_whose_priorities_are_all_negative_can_still_make_requests(teams):
    teams.declare("lab", parent="vision", max_priority=-5)
    assert teams.lab.request("a", {"claims": [vm(), vm()], "priority": -5}).state == "granted"
    assert teams.lab.request("b", {"claims": [vm(), vm(priority=-6)]}).priority == -6
    with pytest.raises(Forbidden, match="It is 0, and this token names at most -5"):
        teams.lab.request("c", {"claims": [vm()]})


def test_what_belongs_to_others_looks_exactly_like_what_does_not_exist(teams):
    def refusals():
        calls = [teams.lab.get_claim, teams.lab.release, teams.lab.get_group, teams.lab.delete_group]
        calls += [lambda name: teams.lab.claim("new", vm(groups=[name]))]
        calls += [lambda name: teams.lab.claim("new", vm(host=name))]
        calls += [lambda name: teams.lab.claim("new", vm(gpu=name))]
        found = []
        for name in ("x", "speech:x", "vision:x"):
            for call in calls:
                with pytest.raises(EarmarkError) as refusal:
                    call(name)
                found.append(refusal.value.problem())
        return found

    before = refusals()
    for client in (teams.admin, teams.speech, teams.vision):
        client.put_group("x", {"policy": "affinity"})
        client.claim("x", vm())
    assert refusals() == before


def test_a_project_that_is_moved_away_takes_its_claims_out_of_sight(teams):
    teams.vision.claim("a", vm(project="lab"))
    teams.declare("lab", parent="speech")
    with pytest.raises(NotFound):
        teams.vision.get_claim("a")
    with pytest.raises(Conflict, match="is taken"):
        teams.vision.claim("a", vm(project="vision"))
    assert len(list(teams.speech.claims())) == 1


def test_an_operators_group_binds_a_member_that_can_neither_see_nor_leave_it(teams):
    teams.admin.put_group("apart", {"policy": "anti-affinity"})
    teams.admin.claim("other", vm(host="h2", groups=["apart"], project="speech"))
    teams.vision.claim("a", vm(host="h1"))
    teams.admin.join("vision:a", "apart")
    assert teams.vision.get_claim("a").groups == []
    with pytest.raises(NotFound):
        teams.vision.leave("a", "apart")
    with pytest.raises(NoFit) as refusal:
        teams.vision.move("a", {"host": "h2"})
    assert "(not yours)" in refusal.value.detail
    assert "apart" not in str(refusal.value.problem())


def test_a_member_cannot_move_another_projects_claim_through_a_group(teams):
    teams.lab.put_group("near", {"policy": "affinity"})
    teams.lab.claim("a", vm(groups=["near"]))
    teams.vision.claim("b", vm(groups=["lab:near"]))
    with pytest.raises(Forbidden):
        teams.lab.move("a")
    assert not teams.ledger.fleet.moves
    with pytest.raises(Forbidden):
        teams.lab.put_group("near", {"policy": "anti-affinity"})
    assert teams.vision.move("b").move.companions == ["lab:a"]
    assert teams.lab.get_claim("a").move.companions == []
    for end in (teams.lab.confirm_move, teams.lab.revert_move):
        with pytest.raises(Forbidden):
            end("a")
    assert teams.vision.confirm_move("b").host == teams.lab.get_claim("a").host


def test_an_operator_can_give_a_project_a_group_and_rewriting_it_keeps_that(teams):
    teams.admin.put_group("given", {"policy": "affinity", "project": "vision"})
    teams.admin.put_group("given", {"policy": "anti-affinity"})
    assert teams.vision.claim("a", vm(groups=["given"])).groups == ["given"]


def test_claims_and_groups_are_few_and_small(teams, monkeypatch):
    monkeypatch.setattr(limits, "MEMBER_CLAIMS", 2)
    monkeypatch.setattr(limits, "MEMBER_GROUPS", 1)
    teams.vision.put_group("g", {"policy": "affinity"})
    teams.vision.claim("a", vm())
    for call in (
        lambda: teams.vision.claim_all([vm(name="b"), vm(name="c")]),
        lambda: teams.vision.put_group("h", {"policy": "affinity"}),
    ):
        with pytest.raises(Conflict) as refusal:
            call()
        assert refusal.value.code == "too_many"
    with pytest.raises(TooLarge):
        teams.vision.claim("b", vm(traits=[f"!{'T' * 200}{n}" for n in range(50)]))
    teams.vision.put_group("g", {"policy": "anti-affinity"})
    assert names(teams.vision.claim_all([vm(name="a"), vm(name="b")])) == ["a", "b"]
    teams.speech.claim("a", vm())


def test_a_project_that_writes_without_end_must_wait_but_can_still_release(teams, monkeypatch):
    monkeypatch.setattr(limits, "MEMBER_BYTES_AT_ONCE", 5000)
    with pytest.raises(TooManyCalls):
        [teams.vision.claim(f"c{n}", vm()) for n in range(10)]
    teams.speech.claim("a", vm())
    teams.vision.claim("tried", vm(), dry_run=True)
    teams.vision.release("c0")
    teams.ledger.wait(1)
    teams.vision.claim("again", vm())


def test_a_member_reads_its_quota_and_is_held_to_it(teams):
    teams.declare("org", limit={"VCPU": 10})
    teams.speech.claim("a", vm(4))
    teams.lab.claim("a", vm(1))
    assert names(teams.vision.projects()) == ["lab", "vision"]
    assert teams.vision.get_project("vision").used == {"VCPU": 1}
    assert teams.vision.capacity({"shape": vm(2)}).count == 2
    with pytest.raises(Conflict, match="Project 'org' uses 5 VCPU of its limit of 10"):
        teams.vision.claim("a", vm(6))
    for name in ("org", "speech", "speach"):
        with pytest.raises(NotFound, match=rf"^There is no project '{name}'.$"):
            teams.vision.get_project(name)
