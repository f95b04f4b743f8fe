"""Members' tokens, and tokens that expire."""

import time

import pytest

from earmark import InvalidInput, Unauthorized
from earmark.core.actions.tokens import digest_of
from earmark.core.model import Principal
from earmark.core.wire.tokens import CREATE_TOKEN
from tests.members.teams import names
from tests.support.faces import Faces
from tests.support.fleets import add_hosts, vm

DAY = 24 * 3600


@pytest.fixture
def faces(tmp_path):
    with Faces(tmp_path / "earmark.db") as running:
        add_hosts(running.client, 1)
        yield running


def test_only_a_members_token_expires_unless_asked(teams):
    now = teams.ledger.now
    assert teams.admin.create_token("m", "member", project="vision").expires_at == now + 90 * DAY
    assert teams.admin.create_token("a", "admin").expires_at is None
    assert teams.admin.create_token("z", "reader", ttl=5).expires_at == now + 5
    assert teams.admin._call(CREATE_TOKEN, {"name": "y", "role": "host", "host": "h", "expires_at": now + 7})
    listed = [(token.name, token.role, token.project) for token in teams.admin.tokens()]
    assert listed == [
        ("a", "admin", None),
        ("m", "member", "vision"),
        ("y", "host", None),
        ("z", "reader", None),
    ]


def test_an_expiry_can_be_written_in_rfc_3339(teams):
    spec = {"name": "m", "role": "member", "project": "vision", "expires_at": "1970-02-01T01:00:00+01:00"}
    assert teams.admin._call(CREATE_TOKEN, spec).expires_at == 31 * DAY


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"role": "member"}, "project"),
        ({"role": "admin", "project": "vision"}, "project"),
        ({"role": "admin", "ttl": 0}, "ttl"),
        ({"role": "admin", "expires_at": 5}, "expires_at"),
        ({"role": "admin", "expires_at": "tomorrow"}, "expires_at"),
        ({"role": "admin", "expires_at": 1e12}, "expires_at"),
        ({"role": "admin", "expires_at": 2e6, "ttl": 5}, "expires_at"),
    ],
)
def test_a_bad_token_is_refused_by_its_field(teams, spec, field):
    with pytest.raises(InvalidInput) as refusal:
        teams.admin._call(CREATE_TOKEN, {"name": "t", **spec})
    assert refusal.value.field == field


def test_a_token_that_expires_while_its_call_waits_is_refused_at_its_turn(teams):
    secret = teams.admin.create_token("m", "member", project="vision", ttl=10).secret
    teams.ledger.actor = Principal("m", "member", digest=digest_of(secret), project="vision")
    teams.ledger.client.claim("a", vm())
    teams.ledger.wait(10)
    with pytest.raises(Unauthorized, match="expired"):
        teams.ledger.client.release("a")


def test_an_expired_token_opens_nothing(faces, monkeypatch):
    secret = faces.client.create_token("old", "admin", ttl=DAY).secret
    paths = ["/v1/claims", "/resource_providers", "/metrics", "/ui/data/fleet"]
    assert {faces.get(path, secret).status_code for path in paths} == {200}
    monkeypatch.setattr(faces.ledger.around, "now", lambda: time.time() + DAY)
    assert {faces.get(path, secret).status_code for path in paths} == {401}


def test_the_list_that_released_clients_read_has_no_member(faces):
    faces.client.create_token("m", "member", project="vision")
    listed = faces.get("/v1/tokens").json()
    assert [token["role"] for token in listed["tokens"]] == ["admin"]
    assert [token["name"] for token in listed["members"]] == ["m"]


def test_one_user_of_two_projects_has_keys_for_retries_in_each(tmp_path):
    with Faces(tmp_path / "earmark.db", auth="noauth2") as faces:
        add_hosts(faces.client, 1)

        def put(project):
            headers = {"Idempotency-Key": "one", "X-Roles": "member,reader"}
            return faces.begin("PUT", "/v1/claims/a", f"ada:{project}", headers, json=vm()).result().json()

        answers = [put("vision"), put("speech"), put("vision")]
        assert [answer["project"] for answer in answers] == ["vision", "speech", "vision"]
        assert answers[0] == answers[2]
        assert names(faces.client.claims(user="ada")) == ["speech:a", "vision:a"]


def test_a_projects_tokens_go_with_it(teams):
    for project in ("lab", "speech"):
        teams.admin.create_token(project, "member", project=project)
    teams.admin.delete_project("lab")
    assert names(teams.admin.tokens()) == ["speech"]
