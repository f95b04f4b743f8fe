"""Hosts that a capacity question supposes."""

from msgspec.structs import replace

from earmark.core.model.cards import CardStatus
from tests.support.fleets import cards, host


def test_a_copy_of_a_host_does_not_inherit_its_cordoned_card(fleet, memory):
    fleet.put_host("h1", host(cards=cards(1)))
    record = memory.fleet.host_named("h1").record
    memory.fleet.put(
        replace(record, cards=(replace(record.cards[0], status=CardStatus(cordoned="On loan.")),))
    )
    question = {"shape": {"devices": [{"profile": "A100-20C"}]}}
    assert fleet.capacity(question).count == 0
    assert fleet.capacity(question | {"add_like": {"h1": 1}}).count == 2
