import earmark
from tests.store.helpers import opened
from tests.support.fleets import add_hosts, vm


def test_names_are_found_by_their_start_as_it_was_written(database):
    with earmark.connect(database) as client:
        add_hosts(client, 1)
        claims = [client.claim(name, vm()) for name in ("a%", "a%\N{ROCKET}", "ab", "A%", "b")]
    with opened(database) as store:
        assert store.archive.names_in_history(["a%", claims[-1].uuid]) == {"a%", "a%\N{ROCKET}", "b"}
