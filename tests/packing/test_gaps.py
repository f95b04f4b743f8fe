"""What a gap in a pool is worth, at the prices that a mix gives each size."""

import random

import numpy as np
import pytest

from earmark.core.ranking import forecast
from earmark.core.ranking.forecast import Forecast
from earmark.core.ranking.free_room import Piece, Pool, PoolState, Shape
from earmark.core.ranking.gaps import ROUNDS, gap_worths
from earmark.core.ranking.mix import Mix


def test_a_gap_is_worth_little_if_there_are_more_of_them_than_requests_to_fit():
    plentiful = gap_worths(1000, ((200, 0.1), (800, 0.9)))
    scarce = gap_worths(1000, ((200, 0.9), (800, 0.1)))
    assert plentiful[200] < 0.02
    assert plentiful[800] > 0.98
    assert scarce[200] == pytest.approx(0.2, abs=0.02)


def test_a_gap_is_worth_the_whole_requests_that_fit():
    worths = gap_worths(1000, ((300, 1.0),))
    assert worths[[299, 300, 599, 600, 900]] == pytest.approx([0, 1 / 3, 1 / 3, 2 / 3, 1])


def test_with_no_mix_a_gap_is_worth_its_size():
    assert gap_worths(4, ()).tolist() == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("rounds", [1, ROUNDS])
@pytest.mark.parametrize("capacity", [1, 2, 7, 100, 1023])
def test_two_gaps_are_never_worth_more_than_one_as_large_as_both(capacity, rounds):
    draws = random.Random(capacity)
    for count in (1, 2, 12):
        sizes = [draws.choice([1, capacity, draws.randint(1, capacity)]) for _ in range(count)]
        worths = gap_worths(capacity, tuple((size, 1 / count) for size in sizes), rounds)
        assert (worths[0], worths[-1]) == (0, 1)
        assert (np.diff(worths) >= 0).all()
        assert (worths + worths[::-1] <= 1 + 1e-9).all()


def test_a_fleet_of_many_kinds_of_pool_has_only_a_few_priced_with_a_pause_after_each(monkeypatch):
    rounds = []
    monkeypatch.setattr(forecast, "gap_worths", lambda *given: rounds.append(given[2]) or gap_worths(*given))
    seen = Forecast(give_way=lambda: rounds.append("pause"))
    seen.follow(Mix([Shape(1, 1, (Piece("CUSTOM_LINK", amount),)) for amount in (200, 450)], 0))
    for capacity in range(900, 1000):
        assert 0 < seen.worth[PoolState(Pool("CUSTOM_LINK", capacity), 500)] < 1
    assert rounds == [ROUNDS, "pause"] * 8 + [1] * 92
