"""The hosts that `pack` scores for a request of a rare size, however many would take it.

A host's score takes far longer to work out than whether it has room. A large fleet has many hosts that are
nearly the best, so the best of an even sample packs as well as the best of all.
"""

import numpy as np

from earmark.core.index.hosts import Mask, Rows
from earmark.core.ranking.free_room import FreeRoom, Shape

# Up to this many hosts are all scored.
_FEW = 128
# Empty hosts differ only in size, so fewer of them are enough.
_USED = 96
_EMPTY = 32


def shortlist(room: FreeRoom, shape: Shape, hosts: Mask, claims: int) -> Rows:
    """In order. It depends on nothing but the fleet and the request, so a dry run names the real host."""
    if np.count_nonzero(hosts) <= _FEW:
        return hosts.nonzero()[0]
    # However few the hosts without free cards are, they come first for a request that needs no card.
    if not shape.pieces and np.count_nonzero(plain := hosts & room.has_no_free_card):
        hosts = plain
    offset = hash((claims, shape.cpu, shape.memory))
    used = hosts & room.is_used
    rows = np.concatenate([_evenly(used, _USED, offset), _evenly(hosts ^ used, _EMPTY, offset)])
    rows.sort()
    return rows


def _evenly(hosts: Mask, most: int, offset: int) -> Rows:
    rows = hosts.nonzero()[0]
    step = -(-len(rows) // most)
    return rows[offset % step :: step] if step > 1 else rows
