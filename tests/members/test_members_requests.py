"""A member's requests, and what it learns of those that it waits for, evicts or is evicted by."""

import pytest

from earmark import Conflict, Forbidden, NotFound, limits
from earmark.core.queue import granting
from tests.members.teams import names
from tests.support.fleets import vm


def fill(client, **fields):
    """Active claims on all of the three hosts."""
    for number in range(3):
        client.claim(f"big-{number}", vm(16, **fields))
        client.confirm(f"big-{number}")


def test_two_projects_each_have_a_request_train_and_its_claims(teams):
    for client in (teams.vision, teams.admin, teams.speech):
        client.put_group("gang", {"policy": "affinity"})
        spec = {"claims": [vm(groups=["gang"]), vm(name="head")]}
        request = client.request("train", spec)
        assert (request.name, request.state, request.names) == ("train", "granted", ["train-1", "head"])
        assert [(claim.name, claim.request) for claim in request.claims] == [
            (n, "train") for n in request.names
        ]
        assert client.request("train", spec) == client.get_request("train") == request
    assert names(teams.admin.requests()) == ["speech:train", "train", "vision:train"]
    assert names(teams.vision.requests()) == ["train"]
    claim = teams.vision.get_claim("train-1")
    assert (claim.project, claim.user, claim.groups) == ("vision", "vision-token", ["gang"])
    teams.vision.cancel("train")
    assert names(teams.admin.claims()) == ["head", "speech:head", "speech:train-1", "train-1"]
    with pytest.raises(NotFound):
        teams.lab.get_request("vision:train")


def test_a_request_that_is_granted_in_another_members_turn_is_still_its_own(teams):
    fill(teams.speech)
    teams.speech.request("first", {"claims": [vm(16)]})
    teams.vision.request("job", {"claims": [vm(16)]})
    waiting = teams.member("vision", "colleague").request("job", {"claims": [vm(16)]})
    assert (waiting.place, waiting.user) == (1, "vision-token")
    behind = teams.speech.get_request("first")
    assert [(ahead.name, ahead.project) for ahead in behind.why.ahead] == [(None, None)]
    assert names(teams.speech.queue().requests) == ["first"]
    assert teams.speech.queue().waiting == 1
    teams.speech.release("big-0")
    assert teams.vision.get_claim("job").user == "vision-token"
    assert {event.actor for event in teams.ledger.events if event.project == "vision"} == {"earmark"}


def test_neither_side_of_an_eviction_learns_the_others_names(teams):
    teams.declare("vision", parent="org", max_priority=5)
    fill(teams.speech, preemptible=True)
    request = teams.vision.request("urgent", {"claims": [vm(16)], "priority": 5})
    assert request.state == "preempting"
    assert [(victim.name, victim.project) for victim in request.victims] == [(None, None)]
    [victim] = [claim for claim in teams.speech.claims() if claim.eviction]
    assert (victim.eviction.by, victim.eviction.project, victim.eviction.cause) == (None, None, "priority")
    assert teams.admin.get_claim(victim.uuid).eviction.by == "vision:urgent"


def test_within_its_own_projects_a_member_sees_who_evicts_whom(teams):
    teams.declare("vision", parent="org", max_priority=5)
    fill(teams.vision, preemptible=True)
    [victim] = teams.vision.request("urgent", {"claims": [vm(16)], "priority": 5}).victims
    assert teams.vision.get_claim(victim.name).eviction.by == "urgent"
    assert victim.name.startswith("big-")


@pytest.mark.parametrize(
    "spec",
    [
        {"claims": [vm()], "priority": 1},
        {"claims": [vm(), vm(priority=1)]},
        {"claims": [vm()], "project": "speech"},
        {"claims": [vm(), vm(project="org")]},
        {"claims": [vm(override={"groups": ["g"], "reason": "r"})]},
    ],
)
def test_a_request_is_held_to_what_a_claim_is(teams, spec):
    for call in (lambda: teams.vision.request("r", spec), lambda: teams.vision.earliest(spec)):
        with pytest.raises(Forbidden):
            call()


def test_an_ended_request_of_an_operator_does_not_lend_its_name(teams):
    teams.admin.request("job", {"claims": [vm()], "project": "vision"})
    teams.vision.cancel("job")
    teams.vision.request("job", {"claims": [vm()]})
    assert names(teams.admin.claims()) == ["vision:job"]
    assert teams.admin.get_request("job").state == "cancelled"


def test_requests_are_few_and_ended_ones_make_way(teams, monkeypatch):
    monkeypatch.setattr(limits, "MEMBER_REQUESTS", 2)
    monkeypatch.setattr(limits, "MEMBER_CLAIMS", 3)
    fill(teams.speech)
    teams.vision.request("a", {"claims": [vm()]})
    teams.vision.request("b", {"claims": [vm(), vm()]})
    with pytest.raises(Conflict, match="at most 2 waiting or booked requests"):
        teams.vision.request("c", {"claims": [vm()]})
    with pytest.raises(Conflict, match="at most 3 claims"):
        teams.vision.claim("plain", vm())
    teams.vision.cancel("a")
    teams.vision.cancel("b")
    teams.vision.request("c", {"claims": [vm()]})
    assert names(teams.vision.requests()) == ["b", "c"]


def test_naming_ever_new_users_leaves_a_bounded_trace(teams, monkeypatch):
    monkeypatch.setattr(granting, "_USERS_REMEMBERED", 2)
    for number in range(4):
        teams.vision.request("job", {"claims": [vm()], "user": f"user-{number}", "duration": 60})
        teams.vision.confirm("job")
        teams.vision.release("job")
    assert len(teams.ledger.fleet.run_times) == 2
