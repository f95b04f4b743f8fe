"""Each project has its own names, and everything can still be named by whoever may see it."""

import itertools
from contextlib import suppress

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound
from earmark.core.model.full_names import prefix_of, project_in
from earmark.core.wire.claims import LIST_CLAIMS
from tests.members.teams import names
from tests.support.fleets import vm


def test_two_projects_and_an_operator_each_have_a_db_1_and_a_group_db(teams):
    for client in (teams.vision, teams.admin, teams.speech):
        client.put_group("db", {"policy": "anti-affinity"})
        claim = client.claim("db-1", vm(groups=["db"], host="h1"))
        assert (claim.name, claim.groups) == ("db-1", ["db"])
        assert client.get_claim("db-1") == claim
        assert client.get_group("db").size == 1
    assert names(teams.admin.claims()) == ["db-1", "speech:db-1", "vision:db-1"]
    assert names(teams.admin.groups()) == ["db", "speech:db", "vision:db"]
    assert names(teams.vision.claims()) == ["db-1"]
    assert names(teams.vision.groups()) == ["db"]
    teams.vision.release("db-1")
    with pytest.raises(NotFound):
        teams.vision.release("db-1")
    teams.admin.release("speech:db-1")
    assert names(teams.admin.claims()) == ["db-1"]


def test_a_claim_is_the_members_projects_and_users_unless_it_says_otherwise(teams):
    first = teams.vision.claim("a", vm())
    assert (first.project, first.user) == ("vision", "vision-token")
    assert teams.member("vision", "colleague").claim("a", vm()) == first
    other = teams.vision.claim("b", vm(project="lab", user="ada"))
    assert (other.name, other.project, other.user) == ("b", "lab", "ada")
    with pytest.raises(Conflict, match="A different claim named 'a' exists"):
        teams.vision.claim("a", vm(2))


def test_names_given_from_above_are_kept_and_those_from_below_are_full(teams):
    teams.admin.claim("by-admin", vm(project="lab"))
    teams.vision.claim("by-parent", vm(project="lab"))
    teams.vision.claim("own", vm())
    teams.lab.claim("own", vm())
    assert names(teams.lab.claims()) == ["by-admin", "by-parent", "own"]
    assert names(teams.vision.claims()) == ["by-admin", "by-parent", "lab:own", "own"]
    assert names(teams.vision.claims(project="lab")) == ["by-admin", "by-parent", "lab:own"]


def test_whatever_is_listed_can_be_fetched_by_that_name_however_the_names_clash(teams):
    callers = [teams.lab, teams.vision, teams.admin]
    for client, name in itertools.product(callers, ["x", "lab:x", "vision:x", "lab:lab:x"]):
        with suppress(Conflict):
            client.claim(name, vm(project="lab"))
    for client in callers:
        listed = list(client.claims())
        assert len(listed) == len(teams.ledger.fleet.claims) > 3
        assert [client.get_claim(claim.name).uuid for claim in listed] == [claim.uuid for claim in listed]


def test_no_two_projects_share_a_full_name():
    projects = ["a", "a:", "a:b", "a%3Ab", "a%", "a%25", ":", "é"]
    pairs = list(itertools.product(projects, ["b:c", "c", ":c"]))
    assert len({prefix_of(project) + name for project, name in pairs}) == len(pairs)
    assert [project_in(prefix_of(project) + name) for project, name in pairs] == [p for p, _ in pairs]


def test_a_name_too_long_for_its_project_is_refused_with_the_room(teams):
    assert teams.vision.claim("n" * 193, vm()).name == "n" * 193
    with pytest.raises(InvalidInput, match="at most 193 characters"):
        teams.vision.claim("n" * 194, vm())


def test_pages_go_by_the_members_own_names(teams):
    teams.admin.claim("m", vm(project="vision"))
    teams.vision.claim_all([vm(name=name) for name in "zab"])
    teams.speech.claim_all([vm(name=name) for name in "acz"])
    pages = list(teams.vision._pages(LIST_CLAIMS, {"limit": 3}))
    assert [names(page.claims) for page in pages] == [["a", "b", "m"], ["z"]]
    assert pages[0].next.endswith("after=m")


@pytest.mark.parametrize("name", ["db", "it's", 'say "no"', "both ' and \"", "back\\slash"])
def test_a_refusal_has_the_names_as_they_were_given(teams, name):
    teams.vision.put_group(name, {"policy": "anti-affinity"})
    teams.vision.claim("first", vm(groups=[name], host="h1"))
    with pytest.raises(NoFit) as refusal:
        teams.vision.claim(name, vm(groups=[name], host="h1"))
    assert f"No host can take {name!r}" in refusal.value.detail
    assert repr(name) in refusal.value.reasons[0].detail
    assert "vision:" not in str(refusal.value.problem())


def test_partitions_and_joining_use_the_members_names(teams):
    teams.vision.put_group("shards", {"policy": "partition"})
    claim = teams.vision.claim("a", vm(groups=["shards"], partitions={"shards": "left"}))
    assert claim.partitions == {"shards": "left"}
    assert teams.vision.leave("a", "shards").groups == []
    assert teams.vision.join("a", "shards", partition="right").partitions == {"shards": "right"}
    assert names(teams.vision.claims(group="shards", host=claim.host)) == ["a"]


def test_a_dry_run_shows_the_name_and_takes_nothing(teams):
    assert teams.vision.claim("a", vm(), dry_run=True).name == "a"
    assert not teams.ledger.fleet.claims


def test_an_operator_who_has_only_the_members_name_is_told_the_full_one(teams):
    claim = teams.vision.claim("db-1", vm(gpu="T4-4Q"))
    with pytest.raises(NotFound, match="Did you mean 'vision:db-1'"):
        teams.admin.release("db-1")
    assert teams.admin.confirm(claim.uuid).name == "vision:db-1"
    assert claim.uuid in teams.vision.domain_xml(claim)


def test_a_parent_is_told_the_full_name_of_a_claim_that_was_named_below_it(teams):
    teams.lab.claim("db-5", vm())
    with pytest.raises(NotFound, match="Did you mean 'lab:db-5'"):
        teams.vision.release("db-5")
    with pytest.raises(NotFound, match="may have been released"):
        teams.speech.release("db-5")
