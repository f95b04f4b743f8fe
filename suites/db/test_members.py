"""A member's token, names and history, across two replicas of a real database."""

from tests.support.faces import Faces
from tests.support.fleets import add_hosts, vm


def test_a_released_claim_is_still_its_projects_on_another_replica(database):
    with Faces(database) as one, Faces(database) as other:
        add_hosts(one.client, 1)
        cursor = one.client.cursor()
        tokens = [one.client.create_token(name, "member", project=name).secret for name in ("é", "É", "e")]
        for token in tokens[:2]:
            assert one.begin("PUT", "/v1/claims/db-1", token, json=vm()).result().status_code == 201
        assert other.begin("DELETE", "/v1/claims/db-1", tokens[0]).result().status_code == 204
        histories = [other.get("/v1/claims/db-1/history", token).json().get("events", []) for token in tokens]
        assert [len(events) for events in histories] == [2, 1, 0]
        streams = [other.get("/v1/changes", token, after=cursor).json()["commits"] for token in tokens]
        assert [len(commits) for commits in streams] == [2, 1, 0]
