"""The mix of requests, learnt as they arrive."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

from earmark.search.stock import Shape

# The mix is looked at again when the requests seen have doubled, and at the latest after this many.
_ROUND = 1024
# What a request still counts for after each round, so that the last few thousand decide.
_FADING = 0.75
_FORGOTTEN = 0.1
# The share of requests that must have changed for a new mix to be worth scoring every host again.
_DRIFT_WHILE_NEW, _DRIFT = 0.02, 0.1
_NEW_FOR = 4 * _ROUND
# A large fleet takes longer to score, and loses less by a few requests placed on an old mix.
_HOSTS_FOR_A_REQUEST = 100


class Mix:
    """`weights` is what rankings go by. It is replaced, and `version` grows, only when the requests drift."""

    def __init__(self, earlier: Iterable[Shape] = ()) -> None:
        self._counts: dict[Shape, float] = dict(Counter(earlier))
        self._seen = self._looked_at = round(sum(self._counts.values()))
        self.weights: Mapping[Shape, float] = dict(self._counts)
        self.version = 0

    def observe(self, shape: Shape, hosts: int) -> None:
        self._counts[shape] = self._counts.get(shape, 0) + 1
        self._seen += 1
        wait = min(max(self._looked_at, hosts // _HOSTS_FOR_A_REQUEST), _ROUND)
        if self._seen - self._looked_at < wait:
            return
        self._looked_at = self._seen
        if _distance(self._counts, self.weights) > (_DRIFT if self._seen > _NEW_FOR else _DRIFT_WHILE_NEW):
            self.weights, self.version = dict(self._counts), self.version + 1
        if wait == _ROUND:
            self._counts = {shape: n * _FADING for shape, n in self._counts.items() if n > _FORGOTTEN}


def _distance(one: Mapping[Shape, float], other: Mapping[Shape, float]) -> float:
    """The share of one mix that would have to change to make the other.

    Amounts count by their power of two, or requests that are all a little different would never settle.
    """
    gaps: dict[Hashable, float] = {}
    for sign, weights in ((1, one), (-1, other)):
        total = sum(weight * (len(shape.pieces) or 1) for shape, weight in weights.items())
        for shape, weight in weights.items():
            pieces = tuple([(name, amount.bit_length()) for name, amount in shape.pieces])
            rough = shape.cpu.bit_length(), shape.memory.bit_length(), pieces
            gaps[rough] = gaps.get(rough, 0) + sign * weight * (len(pieces) or 1) / total
    return sum(map(abs, gaps.values())) / 2
