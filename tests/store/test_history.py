import pytest

import earmark
from earmark.core.model import Event
from earmark.ledger.store import Commit
from earmark.ledger.store.archive import Retention
from tests.store.helpers import opened
from tests.support.fleets import add_hosts, vm


def test_names_are_found_by_their_start_as_it_was_written(database):
    with earmark.connect(database) as client:
        add_hosts(client, 1)
        claims = [client.claim(name, vm()) for name in ("a%", "a%\N{ROCKET}", "ab", "A%", "b")]
    with opened(database) as store:
        assert store.archive.names_in_history(["a%", claims[-1].uuid]) == {"a%", "a%\N{ROCKET}", "b"}


@pytest.mark.parametrize(
    "commits",
    [[[100, 110]], [[110], [100]], [[10**9], [100], [110]]],
    ids=["one commit of two spells", "clocks that differ", "a clock that was far off"],
)
def test_history_goes_in_its_time_though_events_are_not_in_order_of_time(database, commits):
    with opened(database) as store:
        head, _ = store.load()
        for times in commits:
            events = [Event(f"uuid-{at}", f"vm-{at}", at, "admin", "released") for at in times]
            commit = Commit(head, [], events, [], max(times), "nonce")
            assert store.confirm(head, commit, []).stands
            head = commit.head
        store.archive.trim(-(10**6), Retention(history_seconds=20))  # by a replica whose clock is far behind
        store.archive.trim(125, Retention(history_seconds=20))
        assert store.archive.history("vm-110")
        store.archive.trim(135, Retention(history_seconds=20))
        assert store.archive.history("vm-100") == store.archive.history("vm-110") == []
