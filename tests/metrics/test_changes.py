import sqlite3
from contextlib import closing

import pytest

import earmark
from earmark.api.service import changes
from earmark.ledger import Settings
from earmark.ledger.store.archive import Retention
from tests.support.faces import Faces
from tests.support.fleets import add_hosts, host, vm


def told(commits):
    return [
        (c.kind, c.name, "removed" if c.removed else c.state, c.host, c.moving_to)
        for commit in commits
        for c in commit.changed
    ]


def test_each_change_comes_once_and_in_order_from_any_cursor_on_any_replica(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_COMMITS", 3)
    start = embedded.cursor()
    add_hosts(embedded, 2, host(children={"numa": {}}))
    embedded.put_group("db", {"policy": "affinity"})
    embedded.claim("a", vm(host="h1"))
    embedded.claim("dry", vm(), dry_run=True)
    embedded.move("a")
    embedded.release("a")
    embedded.update_host("h1", state="down")
    embedded.delete_group("db")
    commits = list(embedded.changes(start))
    assert told(commits) == [
        ("host", "h1", "up", None, None), ("host", "h2", "up", None, None), ("group", "db", None, None, None),
        ("claim", "a", "held", "h1", None), ("claim", "a", "held", "h1", "h2"),
        ("claim", "a", "removed", None, None), ("host", "h1", "down", None, None),
        ("group", "db", "removed", None, None),
    ]  # fmt: skip
    assert [event.action for commit in commits for event in commit.events] == [
        "claimed",
        "moving",
        "released",
    ]
    with earmark.connect(tmp_path / "earmark.db") as replica:
        for at, commit in enumerate(commits, 1):
            assert list(replica.changes(commit.cursor)) == commits[at:]


def test_a_host_that_is_removed_is_one_change_and_its_children_are_no_hosts(embedded):
    root = embedded.put_host("h", host(children={"a": {}, "b": {}})).uuid
    cursor = embedded.cursor()
    embedded.put_host("h", host(children={"a": {}}))
    embedded.delete_host("h")
    changed = [c for commit in embedded.changes(cursor) for c in commit.changed]
    assert [(c.id, c.removed) for c in changed if c.kind == "host"] == [(root, True)]
    assert [c.removed for c in changed if c.kind == "provider"] == [True, True]


def test_projects_are_listed_apart_as_released_clients_know_every_kind_of_change(embedded):
    cursor = embedded.cursor()
    embedded.put_project("p")
    embedded.delete_project("p")
    commits = list(embedded.changes(cursor))
    assert [(p.name, p.removed) for commit in commits for p in commit.projects] == [("p", False), ("p", True)]
    assert told(commits) == []


def test_a_poll_waits_for_the_next_commit_and_shows_nothing_of_tokens(faces):
    poll = faces.begin("GET", "/v1/changes", params={"after": faces.client.cursor(), "wait": 50})
    faces.client.create_token("hidden", "reader")
    (commit,) = poll.result().json()["commits"]
    assert (commit["changed"], commit["events"]) == ([], [])


def test_a_cursor_that_the_log_has_left_behind_is_refused_and_never_skipped_past(tmp_path):
    with Faces(tmp_path / "e.db", Settings(retention=Retention(log_revisions=2, log_seconds=0))) as faces:
        start = faces.client.cursor()
        add_hosts(faces.client, 1)
        oldest_good = faces.client.cursor()
        add_hosts(faces.client, 2, host(1))
        faces.run(faces.ledger.trim())
        assert faces.get("/v1/changes", after=start).json()["code"] == "cursor_expired"
        assert len(list(faces.client.changes(oldest_good))) == 2
        assert faces.get("/v1/changes", after="7").json()["field"] == "after"


@pytest.mark.parametrize("commits_since", [0, 1, 2])
def test_a_cursor_from_before_a_restore_is_refused_even_if_its_number_is_used_again(tmp_path, commits_since):
    with earmark.connect(tmp_path / "live.db") as live:
        with (
            closing(sqlite3.connect(tmp_path / "live.db")) as a,
            closing(sqlite3.connect(tmp_path / "old.db")) as b,
        ):
            a.backup(b)
        add_hosts(live, 1)
        cursor = live.cursor()
    with earmark.connect(tmp_path / "old.db") as restored:
        add_hosts(restored, commits_since)
        with pytest.raises(earmark.Conflict, match="restored"):
            list(restored.changes(cursor))
