"""Two ledgers on one database."""

import pytest

import earmark
from earmark.core.wire.claims import PUT_CLAIM
from earmark.core.wire.route import Request
from tests.support.fleets import add_hosts, cards, host, race, vm


@pytest.fixture
def pair(database):
    with earmark.connect(database) as one, earmark.connect(database) as two:
        yield one, two


def test_each_sees_at_once_what_the_other_acknowledged(pair):
    add_hosts(pair[0], 1)
    for n in range(10):
        writer, reader = pair[n % 2], pair[1 - n % 2]
        assert writer.claim("vm", vm()) == reader.get_claim("vm")
        reader.release("vm")
        assert list(writer.claims()) == []


def test_racing_replicas_grant_exactly_what_fits_c1(pair):
    add_hosts(pair[0], 3, host(cards=cards(4)))
    granted, refused = race([lambda n=n: pair[n % 2].claim(f"vm{n}", vm(gpu="A100-20C")) for n in range(30)])
    assert len({(claim.host, claim.devices[0].card, claim.devices[0].start) for claim in granted}) == 24
    assert (len(granted), len(refused)) == (24, 6)


def test_a_retry_on_another_replica_does_not_take_again(pair):
    add_hosts(pair[0], 1)
    request = Request(PUT_CLAIM, {"name": "vm"}, {}, b'{"resources": {"VCPU": 1}}', "key")
    answer = pair[0]._transport.send(request)
    pair[0].release("vm")
    assert pair[1]._transport.send(request) == answer
    assert list(pair[0].claims()) == []


def test_a_first_attempt_that_comes_after_its_refused_repeat_is_refused_too(pair):
    first = Request(PUT_CLAIM, {"name": "vm"}, {}, b'{"resources": {"VCPU": 1}}', "key")
    with pytest.raises(earmark.NoFit):
        pair[1]._transport.send(first._replace(repeat=True))
    add_hosts(pair[1], 1)
    with pytest.raises(earmark.NoFit):
        pair[0]._transport.send(first)
    assert list(pair[0].claims()) == []
