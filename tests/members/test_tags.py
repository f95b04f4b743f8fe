import msgspec
import pytest

from earmark import Conflict, InvalidInput
from tests.members.teams import names
from tests.support.fleets import host, vm


def test_claims_are_listed_by_project_user_and_tag(teams):
    teams.admin.claim("a", vm(project="vision", user="ada", tags={"env": "prod", "eq": "a=b"}))
    teams.admin.claim("b", vm(project="vision", user="bob", tags={"env": "test"}))
    teams.admin.claim("c", vm(project="speech", user="ada", tags={"env": "prod"}))
    teams.admin.claim("d", vm())
    for query, everyone, own in [
        ({"project": "vision"}, "ab", "ab"),
        ({"user": "ada"}, "ac", "a"),
        ({"tag": "env"}, "abc", "ab"),
        ({"tag": "env=prod"}, "ac", "a"),
        ({"tag": "eq=a=b"}, "a", "a"),
        ({"tag": "env=prod", "user": "bob"}, "", ""),
    ]:
        assert names(teams.admin.claims(**query)) == list(everyone)
        assert names(teams.vision.claims(**query)) == list(own)


def test_tags_change_and_outlast_a_move(teams):
    spec = vm(tags={"a": "1", "b": "2"})
    teams.vision.claim("x", spec)
    assert teams.vision.tag("x", {"a": None, "c": ""}).tags == {"b": "2", "c": ""}
    teams.vision.move("x")
    assert teams.vision.confirm_move("x").tags == {"b": "2", "c": ""}
    assert teams.vision.claim("x", spec).tags == {"b": "2", "c": ""}
    with pytest.raises(Conflict):
        teams.vision.claim("x", vm(tags={"a": "other"}))


@pytest.mark.parametrize("tags", [{"a=b": ""}, {"": "x"}, {"a": "\n"}, {f"t{n}": "" for n in range(32)}])
def test_bad_tags_are_refused(teams, tags):
    teams.vision.claim("x", vm(tags={"first": ""}))
    with pytest.raises(InvalidInput, match="tags"):
        teams.vision.tag("x", tags)


def test_the_user_and_the_constraints_are_read_back(teams):
    teams.admin.put_host("h4", host(labels={"rack": "r1"}, traits=["CUSTOM_FAST"]))
    asked = {"resources": {"VCPU": 2}, "labels": {"rack": "r1"}, "traits": ["CUSTOM_FAST", "!CUSTOM_OLD"]}
    teams.vision.claim("x", asked | {"user": "ada"})
    claim = teams.vision.get_claim("x")
    assert (claim.user, msgspec.to_builtins(claim.asked)) == ("ada", asked)
