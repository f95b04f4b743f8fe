import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

from earmark.ledger.surroundings import Uuids
from earmark.server.protocol import PairedWrites


class Recording:
    def __init__(self):
        self.packets, self.closed = [], False

    def write(self, data):
        assert not self.closed
        self.packets.append(data)

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed


def packets_of(*writes, then=lambda paired, below: None):
    async def run():
        below = Recording()
        paired = PairedWrites(below, asyncio.get_running_loop())
        for data in writes:
            paired.write(data)
        then(paired, below)
        await asyncio.sleep(0)
        return below.packets

    return asyncio.run(run())


def test_a_head_and_its_body_leave_together():
    assert packets_of(b"head", b"body", b"next") == [b"headbody", b"next"]


def test_a_large_body_follows_its_head_uncopied():
    body = bytes(1 << 20)
    head, sent = packets_of(b"head", body)
    assert head == b"head"
    assert sent is body


def test_closing_sends_what_was_held():
    assert packets_of(b"head", then=lambda paired, below: paired.close()) == [b"head"]


def test_nothing_is_sent_to_a_client_that_left():
    assert packets_of(b"head", then=lambda paired, below: below.close()) == []


def test_uuids_are_well_formed_and_distinct_across_threads():
    new_uuid = Uuids()
    with ThreadPoolExecutor(4) as threads:
        made = [
            one for some in threads.map(lambda _: [new_uuid() for _ in range(2000)], range(4)) for one in some
        ]
    assert len(set(made)) == 8000
    assert all((str(read := uuid.UUID(one)), read.version) == (one, 7) for one in made)
