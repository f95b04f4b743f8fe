import itertools

import pytest

from earmark import InvalidInput
from earmark.api.auth import Identity
from earmark.core.model import Principal
from earmark.openstack.placement import policy_files
from earmark.openstack.placement.policy import PROJECT_USAGES, READING_RULES, RESHAPE, RULES, DefaultPolicy
from earmark.openstack.placement_conf import read_conf

LIST = "placement:resource_providers:list"


def user(*roles, project="p1", **scope):
    return Identity(None, "u1", roles, project, **scope)


def own(role):
    return Identity(Principal("t", role, digest="d"), "t", (role,))


@pytest.fixture
def policy_of(tmp_path):
    def load(overrides=None, options=""):
        (tmp_path / "placement.conf").write_text(f"[oslo_policy]\n{options}\n")
        if overrides is not None:
            (tmp_path / "policy.yaml").write_text(overrides)
        return policy_files.FilePolicy(read_conf([tmp_path / "placement.conf"]).oslo)

    return load


def allowed(policy, identity, target=None):
    return {rule for rule in RULES if policy.allows(rule, identity, target)}


def test_the_defaults_are_placements():
    policy = DefaultPolicy()
    assert allowed(policy, user("service")) == allowed(policy, own("admin")) == RULES
    assert allowed(policy, user("admin")) == RULES - {RESHAPE}
    assert allowed(policy, user("reader"), {"project_id": "p1"}) == {PROJECT_USAGES}
    assert allowed(policy, own("reader")) == READING_RULES
    for nobody in (user("reader"), user("admin", project=None, system_scope="all"), own("host")):
        assert allowed(policy, nobody, {"project_id": "p2"}) == set()


def test_oslo_with_no_overrides_agrees_with_the_defaults(policy_of):
    scopes = [{}, {"project": None, "system_scope": "all"}, {"project": None, "domain": "d"}]
    roles = ["admin", "Admin", "service", "reader", "member"]
    callers = [user(role, **scope) for role in roles for scope in scopes]
    callers += map(own, ["admin", "service", "reader", "host"])
    policy = policy_of()
    for caller, target in itertools.product(callers, [None, {"project_id": "p1"}, {"project_id": "p2"}]):
        assert allowed(policy, caller, target) == allowed(DefaultPolicy(), caller, target), caller


def test_the_old_defaults_let_an_administrator_reshape(policy_of):
    assert policy_of(options="enforce_new_defaults = false").allows(RESHAPE, user("admin"))


def test_overrides_come_from_the_file_and_then_the_directory(policy_of, tmp_path):
    (tmp_path / "policy.d").mkdir()
    (tmp_path / "policy.d/late.yaml").write_text(f'"{RESHAPE}": "role:mover"')
    policy = policy_of(f'"{LIST}": "role:auditor"\n"{RESHAPE}": "role:auditor"')
    assert allowed(policy, user("auditor")) == {LIST}
    assert allowed(policy, user("mover")) == {RESHAPE}
    assert not policy.allows(LIST, user("admin"))


def test_an_open_policy_is_still_closed_to_host_tokens(policy_of):
    assert allowed(policy_of('admin_or_service_api: "@"'), own("host")) == set()


def test_narrowing_admin_api_narrows_the_native_api_too(policy_of):
    policy = policy_of('admin_api: "role:admin and is_admin_project:True"')
    assert policy.native_role(user("admin", details=(("is_admin_project", True),))) == "admin"
    assert policy.native_role(user("admin", details=(("is_admin_project", False),))) is None


def test_an_edit_takes_effect_and_a_broken_one_changes_nothing(policy_of, tmp_path, monkeypatch):
    monkeypatch.setattr(policy_files, "_FRESH_SECONDS", 0)
    policy = policy_of(f'"{LIST}": "!"')
    assert not policy.allows(LIST, user("admin"))
    (tmp_path / "policy.yaml").write_text('"unfinished: [')
    assert not policy.allows(LIST, user("admin"))
    (tmp_path / "policy.yaml").write_text(f'"{LIST}": "role:admin"')
    assert policy.allows(LIST, user("admin"))


@pytest.mark.parametrize("text", ['"unfinished: [', "- a list", "just words"])
def test_a_policy_file_that_cannot_be_read_stops_the_start(policy_of, text):
    with pytest.raises(InvalidInput, match=r"policy\.yaml"):
        policy_of(text)


def test_a_policy_file_that_is_named_must_exist(policy_of):
    with pytest.raises(InvalidInput, match=r"no file .*strict\.yaml"):
        policy_of(options="policy_file = strict.yaml")
