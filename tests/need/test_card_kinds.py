"""Columns that are measured once for each kind of host."""

import random
from contextlib import suppress

import pytest

from earmark import NoFit
from earmark.core.index import Deadline, OutOfTime, card_kinds
from earmark.core.model import DeviceRequest
from earmark.core.rules import fabric, needs, whole_sets
from tests.need.boards import H100, asking, board, bridged, whole
from tests.support.fleets import cards, host

PAIR = (fabric.Entry(H100, 2, True),)
COLUMNS = [
    (needs._times, DeviceRequest(min_memory_mb=10000, models=("A100",)), True),
    (needs._times, DeviceRequest(any_of=((H100, 2), ("T4-4Q", 1)), linked=True), False),
    (needs._least_share, DeviceRequest(min_memory_mb=30000)),
    (fabric._room, PAIR),
    (fabric._room_when_empty, PAIR),
    (whole_sets._cost, PAIR, True),
]


def grow(client, names, dice):
    kinds = [board(), bridged(4, H100), whole(4, H100), bridged(mode="equal"), host(cards=cards(2)), host()]
    for name in names:
        client.put_host(name, dice.choice(kinds))
        with suppress(NoFit):
            client.claim(f"on-{name}", asking(min_memory_mb=4000, count=dice.choice([1, 2])) | {"host": name})


def host_by_host(index, measure, *arguments):
    return index.measured(range(len(index)), measure, arguments)


def test_they_equal_what_each_host_gives(memory, fleet):
    dice = random.Random(1)
    for first in (0, 40):
        grow(fleet, [f"h{first + n}" for n in range(40)], dice)
        for column in COLUMNS:
            expected = host_by_host(memory.index, *column)
            assert memory.index.column(*column).tolist() == expected
            assert len(set(expected)) > 1


def test_one_that_runs_out_of_time_goes_on_where_it_stopped(memory, fleet, monkeypatch):
    monkeypatch.setattr(card_kinds, "_KINDS_BETWEEN_CHECKS", 2)
    index = memory.index
    dice = random.Random(2)
    for first in (0, 40):
        grow(fleet, [f"h{first + n}" for n in range(40)], dice)
        with index.until(Deadline(lambda: 0)):
            with pytest.raises(OutOfTime):
                index.column(*COLUMNS[0])
            for _ in range(20):
                with suppress(OutOfTime):
                    index.column(*COLUMNS[0])
            assert index.column(*COLUMNS[0]).tolist() == host_by_host(index, *COLUMNS[0])
