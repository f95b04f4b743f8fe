"""PostgreSQL shows a commit once its wait for the standby is ended, which makes it no safer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import earmark
from earmark.core.model import Event
from earmark.ledger.store import Store, StoreError
from earmark.ledger.store.backends import postgresql
from tests.store.helpers import add, commit_of, opened
from tests.support.databases import Postgres, patiently, wait_until

WAITERS = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def primary():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def standby(primary):
    with Postgres(primary) as server:
        yield server


@contextmanager
def away(standby):
    standby.kill()
    try:
        yield
    finally:
        standby.start()


def interrupted(primary, call, how="terminate"):
    """The error of a call each of whose waits for the standby is ended. It must have one."""
    with ThreadPoolExecutor(1) as pool:
        calling = pool.submit(call)

        def is_done():
            primary.sql(f"SELECT pg_{how}_backend(pid) {WAITERS}")
            return calling.done()

        wait_until(is_done, "the call to end")
    with pytest.raises(earmark.Unavailable) as raised:
        calling.result()
    return raised.value


def test_a_standby_is_not_served_from(primary, standby):
    url = primary.new_database().replace(str(primary.port), str(standby.port))
    wait_until(
        lambda: url.rpartition("/")[2] in str(standby.sql("SELECT datname FROM pg_database")), "replay"
    )
    with pytest.raises(StoreError, match="read-only"):
        Store.open(url)


@pytest.mark.parametrize("how", ["terminate", "cancel"])
def test_nothing_is_acknowledged_that_the_standby_lacks(primary, standby, how):
    with opened(primary.new_database()) as store:
        commit = commit_of(store.session.head(), "a")
        with away(standby):
            assert (
                interrupted(primary, lambda: store.confirm(commit.base, commit, []), how).code
                == "outcome_unknown"
            )
            wait_until(lambda: store.session.head() == commit.head, "the commit to show")
            interrupted(primary, lambda: store.confirm(commit.base, commit, [], unsure=True), how)
        assert patiently(lambda: store.confirm(commit.base, commit, [], unsure=True)).stands


def test_nothing_is_shown_that_the_standby_lacks(primary, standby):
    url, event = primary.new_database(), Event("c", "vm", 1.0, "me", "claimed")
    with opened(url) as writer, opened(url) as locker, opened(url) as loader, earmark.connect(url) as reader:
        base = writer.session.head()
        assert list(reader.groups()) == []
        with away(standby):
            assert list(reader.groups()) == []
            interrupted(primary, lambda: add(writer, "a", events=[event]))
            wait_until(lambda: writer.session.head() != base, "the commit to show")
            interrupted(primary, lambda: reader.get_group("a"))
            interrupted(primary, lambda: writer.archive.history("vm"))
            head = loader.load()[0]
            interrupted(primary, lambda: loader.confirm(None, None, []))
            # As for a batch that is decided under the lock, and turns out to hold only refusals.
            locker.missed(base, lock=True)
            interrupted(primary, lambda: locker.confirm(head, None, []))
        assert patiently(lambda: reader.get_group("a")).name == "a"
        assert writer.archive.history("vm") == [event]


def test_a_standby_that_stays_away_is_given_up_on(primary, standby, monkeypatch):
    with opened(primary.new_database()) as store, away(standby):
        monkeypatch.setattr(postgresql._Impatient, "silence_seconds", 2)
        with pytest.raises(StoreError, match="no answer in 2 s"):
            add(store, "a")
