"""What a gap in a pool is worth, from a price for each size of request.

A size is cheap if the other requests leave more gaps for it than it can fill, so one more such gap is worth
little. A size that finds no partner costs a whole pool. These are roughly the dual prices of the linear
programme that packs the mix into the fewest pools.
"""

from functools import lru_cache

import numpy as np

from earmark.core.index.hosts import Floats

# Prices that are still on their way pack better than the programme's exact ones, on made-up fleets.
ROUNDS = 64
_STEP = 0.03
# The step has halved after this many rounds, and only the later ones count towards the answer.
_SETTLING = 20
_LEAST_PRICE = 1e-6
_ROUNDING = 1e-9


@lru_cache(maxsize=256)
def gap_worths(capacity: int, asked: tuple[tuple[int, float], ...], rounds: int = ROUNDS) -> Floats:
    """For a gap of each size up to `capacity`, the most that fits in it, as a share of a pool's worth.

    `asked` has the sizes of the requests, each with its chance. Prices start in proportion to size. Each
    round finds the dearest way to fill a pool, and lowers the price of the sizes that it uses more often
    than they are asked for, and raises the others.
    """
    if not asked:
        return np.arange(capacity + 1) / capacity
    sizes = [size for size, _ in asked]
    chances = np.array([chance for _, chance in asked])
    prices = np.array(sizes) / capacity
    tables = []
    for number in range(rounds):
        worths = _dearest_fills(capacity, sizes, prices)
        prices /= worths[-1]
        worths /= worths[-1]
        tables.append(worths)
        asked_in_a_pool = chances / (chances @ prices)
        step = _STEP / (1 + number / _SETTLING)
        prices += step * (asked_in_a_pool - _counts_in_dearest(worths, sizes, prices))
        prices = np.maximum(prices, _LEAST_PRICE)
    mean: Floats = np.mean(tables[_SETTLING:] or tables, axis=0)
    return mean


def _dearest_fills(capacity: int, sizes: list[int], prices: Floats) -> Floats:
    """The knapsack of every size. Any count of one size is a sum of 1, 2, 4 and so on."""
    worths = np.zeros(capacity + 1)
    for size, price in zip(sizes, prices.tolist(), strict=True):
        for doublings in range((capacity // size).bit_length()):
            count = 1 << doublings
            larger = worths[count * size :]
            np.maximum(larger, worths[: len(larger)] + count * price, out=larger)
    return worths


def _counts_in_dearest(worths: Floats, sizes: list[int], prices: Floats) -> list[int]:
    """How many of each size make up the dearest fill of a whole pool."""
    gap = len(worths) - 1
    counts = []
    for size, price in zip(sizes, prices.tolist(), strict=True):
        count = 0
        while size <= gap and worths.item(gap - size) + price > worths.item(gap) - _ROUNDING:
            gap -= size
            count += 1
        counts.append(count)
    return counts
