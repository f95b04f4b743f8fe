"""Several URLs, and a server that is told to stop."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import earmark
from earmark.client.failover import Failover, Unanswered, Unheard
from earmark.core.wire.claims import GET_CLAIM, PUT_CLAIM
from earmark.core.wire.route import Answer, Request
from tests.support.fleets import add_hosts, vm
from tests.support.servers import Server

WRITE = Request(PUT_CLAIM, {"name": "vm"}, {}, b"{}", "key")
AWAY = earmark.Unavailable("The database is away.")


class Scripted(Failover):
    """Each URL always does the same: raises its error, or answers."""

    def __init__(self, **errors):
        super().__init__(list(errors), timeout=60)
        self.errors, self.sent, self.clock = errors, [], 0.0

    def send_to(self, url, request, seconds):
        self.sent.append((url, request.repeat))
        if isinstance(self.errors[url], Unanswered):
            self.clock += seconds
        if self.errors[url] is not None:
            raise self.errors[url]
        return Answer(200, url.encode())

    def now(self):
        return self.clock

    def pause(self, seconds):
        self.clock += seconds


def test_calls_go_to_the_first_replica_that_answers_and_stay_there():
    line = Scripted(a=Unheard("refused"), b=AWAY, c=Unanswered("timed out"), d=None)
    assert (line.send(WRITE).body, line.send(WRITE).body) == (b"d", b"d")
    assert line.sent == [("a", False), ("b", False), ("c", False), ("d", True), ("d", False)]


def test_a_refusal_is_not_tried_elsewhere():
    line = Scripted(a=earmark.NoFit("No room."), b=None)
    with pytest.raises(earmark.NoFit):
        line.send(WRITE)
    assert len(line.sent) == 1


@pytest.mark.parametrize(
    ("request_", "first", "code"),
    [
        (WRITE, Unanswered("timed out"), "outcome_unknown"),
        (WRITE, earmark.Unavailable("Cut off.", code="outcome_unknown"), "outcome_unknown"),
        (WRITE, Unheard("refused"), "unavailable"),
        (Request(GET_CLAIM, {"name": "vm"}, {}), Unheard("refused"), "unavailable"),
    ],
)
def test_giving_up_says_whether_a_write_may_have_landed(request_, first, code):
    line = Scripted(a=first, b=AWAY)
    with pytest.raises(earmark.Unavailable) as raised:
        line.send(request_)
    assert raised.value.code == code
    assert line.clock < 120


def test_a_replica_that_stops_loses_no_call_and_takes_none_twice(tmp_path):
    with (
        Server(tmp_path / "earmark.db") as first,
        Server(tmp_path / "earmark.db") as second,
        earmark.connect(f"{first.url}, {second.url}/", token="admin") as client,
        ThreadPoolExecutor(8) as pool,
    ):
        add_hosts(client, 1)
        calls = [pool.submit(client.claim, f"vm{n:02}", vm()) for n in range(60)]
        calls[10].result()
        first.process.terminate()
        assert [call.result() for call in calls] == list(client.claims())
        assert first.process.wait(120) in (0, -signal.SIGTERM)
        assert "Traceback" not in first.log
