"""The server's care of Python's cycle collector."""

import asyncio
import gc
import itertools
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest

from earmark.server import collector


@pytest.mark.parametrize(("seconds", "freezes"), [(0.001, 0), (0.1, 1)])
def test_survivors_are_frozen_once_a_collection_is_long_and_are_never_listed(monkeypatch, seconds, freezes):
    """To list them makes `tuple(generator)` raise SystemError in a thread that is making a plan."""
    chores = []
    around = SimpleNamespace(time_worked=itertools.count(0, seconds).__next__)
    monkeypatch.setattr(collector, "gc", fake := create_autospec(gc))
    collector.keep_collections_short(SimpleNamespace(around=around, every=lambda _, job: chores.append(job)))
    fake.reset_mock()
    asyncio.run(chores[0]())
    assert [name for name, *_ in fake.method_calls] == ["collect"] + ["freeze"] * freezes


def test_the_whole_fleet_is_walked_only_after_memory_has_grown(monkeypatch):
    chores = []
    blocks = [1000]
    around = SimpleNamespace(time_worked=float)
    monkeypatch.setattr(collector, "gc", fake := create_autospec(gc))
    monkeypatch.setattr(collector, "sys", SimpleNamespace(getallocatedblocks=lambda: blocks[-1]))
    collector.keep_collections_short(SimpleNamespace(around=around, every=lambda _, job: chores.append(job)))
    thaws = []
    for now in (1100, 1200, 1300, 1400, 1700):
        blocks.append(now)
        asyncio.run(chores[1]())
        thaws.append(fake.unfreeze.call_count)
    assert thaws == [0, 0, 1, 1, 2]
