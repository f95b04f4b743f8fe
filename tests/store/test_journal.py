"""What the commit loop needs of every store."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, update

from earmark import InvalidInput
from earmark.core.model import Change, Event, Group
from earmark.ledger.store import Commit, Head, Receipt, Store, StoreError, schema
from earmark.ledger.store.archive import Retention
from earmark.ledger.store.upgrading import upgrade
from tests.store.helpers import add, commit_of, execute, opened

KEEP_NOTHING = Retention(log_revisions=0, log_seconds=0, receipt_seconds=0, history_seconds=0)


@pytest.fixture
def store(database):
    with opened(database) as store:
        yield store


@pytest.fixture
def other(database, store):
    with opened(database) as other:
        yield other


def names(store):
    return sorted(record.key for record in store.load()[1])


def test_the_migrations_make_the_tables_of_the_schema(store):
    with store.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.MIGRATION


def test_an_interrupted_migration_is_finished(database, store):
    head = add(store, "kept").head
    with store.backend.transaction(writing=True) as connection:
        connection.exec_driver_sql(f"DELETE FROM {schema.VERSION_TABLE}")
        schema.sightings.drop(connection)
    upgrade(store.backend)
    assert store.archive.sightings() == {}
    assert store.load()[0] == head


def test_only_one_commit_follows_a_head(store, other):
    base = store.session.head()
    assert store.confirm(base, commit_of(base, "first"), []).stands
    assert not other.confirm(base, commit_of(base, "second"), []).stands
    assert not other.confirm(base, None, []).stands
    assert names(other) == ["first"]


def test_a_revision_cannot_be_written_twice_even_without_the_head(store):
    base = add(store, "first").base
    store.session.begin()
    with pytest.raises(StoreError):
        store.session.write(commit_of(base, "second"))
    assert names(store) == ["first"]


def test_racing_writers_lose_no_commit(database, store):
    def write(writer):
        with opened(database) as own:
            done = 0
            while done < 10:
                commit = commit_of(own.session.head(), f"{writer}-{done}")
                done += own.confirm(commit.base, commit, []).stands

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    assert (store.session.head().revision, len(names(store))) == (30, 30)


def test_a_replica_catches_up_from_the_log(store, other):
    base = other.session.head()
    first = add(store, "a")
    removal = Commit(first.head, [Change("group", "a", None)], [], [], 0.0, "")
    assert store.confirm(first.head, removal, []).stands
    assert other.missed(base).commits == [
        (first.head, [Change("group", "a", Group("a", "affinity"))]),
        (removal.head, [Change("group", "a", None)]),
    ]
    assert names(other) == []


def test_a_replica_that_compaction_has_passed_is_told_to_load(store):
    commits = [add(store, name, at=10.0 * n) for n, name in enumerate("abcd")]
    store.archive.trim(25.0, Retention(log_revisions=1, log_seconds=10))
    assert store.missed(commits[0].head) == (None, False)
    assert len(store.missed(commits[1].head).commits) == 2
    assert names(store) == list("abcd")


@pytest.mark.parametrize("revision", [1, 2, 3])
def test_a_head_that_the_database_never_had_is_noticed(store, revision):
    add(store, "a"), add(store, "b")
    assert store.missed(Head(revision, "0" * 32)) == (None, True)


def test_an_unknown_outcome_is_settled_by_contesting_its_revision(store, other):
    landed = add(store, "landed")
    lost, late = commit_of(landed.head, "lost"), commit_of(add(other, "rival").head, "late")
    for commit, stands in ((landed, True), (lost, False), (late, True)):
        assert store.confirm(commit.base, commit, [], unsure=True).stands == stands
    assert names(store) == ["landed", "late", "rival"]


def test_an_outcome_that_compaction_has_hidden_stays_unknown(store):
    commit = add(store, "a")
    store.archive.trim(1.0, KEEP_NOTHING)
    with pytest.raises(StoreError) as raised:
        store.confirm(commit.base, commit, [], unsure=True)
    assert raised.value.code == "outcome_unknown"


def test_a_used_key_stops_a_commit_until_its_receipt_is_old(store):
    receipt = Receipt("k" * 32, "r" * 32, 201, b'{"name":"vm"}')
    again = commit_of(add(store, "a", receipts=[receipt], at=100.0).head, "b")
    store.archive.trim(100.0, KEEP_NOTHING)
    assert store.confirm(again.base, again, [receipt.key]) == (False, [receipt])
    assert store.confirm(again.base, None, [receipt.key]) == (False, [receipt])
    assert names(store) == ["a"]
    store.archive.trim(101.0, KEEP_NOTHING)
    assert store.confirm(again.base, again, [receipt.key]).stands


def test_text_is_kept_and_compared_exactly(store):
    texts = ["a", "A", "a ", "á", "a\x00b", "'; --", "%s \\", "\N{ROCKET}" * 200]
    events = [Event(f"c{n}", text, 1.0, text, "claimed", text) for n, text in enumerate(texts)]
    add(store, *texts, events=events)
    assert names(store) == sorted(texts)
    assert [store.archive.history(text) for text in texts] == [[event] for event in events]


def test_a_commit_larger_than_one_packet_stands(store):
    noise = base64.b64encode(random.Random(1).randbytes(14_000_000)).decode()
    groups = [Group(f"g{n}", "affinity", scope=noise[n::100]) for n in range(100)]
    receipt = Receipt("k" * 32, "r" * 32, 200, b'"' + b"x" * 20_000_000 + b'"')
    base = store.session.head()
    commit = Commit(base, [Change("group", g.name, g) for g in groups], [], [receipt], 0.0, "")
    assert store.confirm(base, commit, []).stands
    assert (store.missed(base), store.archive.commits_after(base.revision, 1)) == ((None, False), [])
    assert set(store.load()[1]) == set(groups)
    assert store.confirm(commit.head, None, [receipt.key]).receipts == [receipt]


def test_history_outlives_a_claim_only_for_its_time(store):
    events = [Event(claim, claim, 5.0, "me", "claimed") for claim in ("gone", "standing")]
    add(store, "a", events=events)
    with store.backend.transaction(writing=True) as connection:
        connection.execute(insert(schema.records).values(kind="claim", key="standing", body=b"{}"))
    store.archive.trim(5.0, KEEP_NOTHING)
    assert store.archive.history("gone") == events[:1]
    store.archive.trim(6.0, KEEP_NOTHING)
    assert (store.archive.history("gone"), store.archive.history("standing")) == ([], events[1:])


@pytest.mark.parametrize(("hurry", "steps"), [(False, [1040, 520, 0, 0]), (True, [0])])
def test_a_backlog_is_trimmed_in_short_steps_of_whole_commits_unless_in_a_hurry(store, hurry, steps):
    for at in range(12):
        names = [f"{at}.{n}" for n in range(130)]
        events = [Event(name, name, float(at), "me", "released") for name in names]
        add(store, f"g{at}", events=events, receipts=[Receipt(n, "", 204, b"") for n in names], at=float(at))

    def rows():
        with store.backend.transaction(writing=False) as connection:
            return [
                len(connection.execute(table.select()).all()) for table in (schema.history, schema.receipts)
            ]

    for step, left in enumerate(steps, 1):
        assert store.archive.trim(100.0, KEEP_NOTHING, hurry=hurry) == (step < len(steps))
        assert rows() == [left, left]


def test_a_late_sighting_does_not_turn_time_back(store):
    store.archive.record_sightings({"h1": 20.0, "h2": 20.0})
    store.archive.record_sightings({"h1": 10.0, "h2": 30.0})
    assert store.archive.sightings() == {"h1": 20.0, "h2": 30.0}


def test_a_newer_format_is_refused_by_name_and_not_written_to(database, store):
    commit = commit_of(store.session.head(), "a")
    execute(database, update(schema.head).values(format=schema.FORMAT + 1))
    with pytest.raises(InvalidInput, match=f"format {schema.FORMAT + 1}, from a newer Earmark"):
        Store.open(database)
    assert not store.confirm(commit.base, commit, []).stands
    with pytest.raises(StoreError, match="from a newer Earmark"):
        store.missed(commit.base)
