"""The mix of requests, learnt as they arrive, and whether the fleet still grows."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping

from earmark.core.ranking.free_room import Shape

# The mix is looked at again when the requests seen have doubled, and at the latest after this many.
_ROUND = 1024
# What a request still counts for after each round, so that the last few thousand decide.
_FADING = 0.75
_FORGOTTEN = 0.1
# The share of requests that must have changed for a new mix to be worth scoring every host again.
_DRIFT_WHILE_NEW = 0.02
_DRIFT = 0.1
_NEW_FOR = 4 * _ROUND
# A large fleet takes longer to score, and loses less by a few requests placed on an old mix.
_HOSTS_FOR_A_REQUEST = 100
# Growth is judged over as many requests as there are hosts, and at least this many.
_SHORTEST_SPELL = 64


class Mix:
    """Rankings go by `weights`, which are replaced only when the requests drift, and by `is_steady`.

    A fleet is steady while most requests add no claim to it: as many leave, or they are refused. `version`
    grows when either changes.
    """

    def __init__(self, earlier: Iterable[Shape], claims: int) -> None:
        self._counts: dict[Shape, float] = dict(Counter(earlier))
        self._seen = self._looked_at = self._spell_began = round(sum(self._counts.values()))
        self._claims = claims
        self.weights: Mapping[Shape, float] = dict(self._counts)
        self.is_steady = claims > 0
        self.version = 0

    def observe(self, shape: Shape, hosts: int, claims: int) -> None:
        self._counts[shape] = self._counts.get(shape, 0) + 1
        self._seen += 1
        if (spell := self._seen - self._spell_began) >= max(hosts, _SHORTEST_SPELL):
            is_steady = claims - self._claims < spell / 2
            self.version += is_steady != self.is_steady
            self.is_steady = is_steady
            self._claims = claims
            self._spell_began = self._seen
        wait = min(max(self._looked_at, hosts // _HOSTS_FOR_A_REQUEST), _ROUND)
        if self._seen - self._looked_at < wait:
            return
        self._looked_at = self._seen
        drift = max(_distance(self._counts, self.weights, view) for view in (_by_host, _by_pieces))
        if drift > (_DRIFT if self._seen > _NEW_FOR else _DRIFT_WHILE_NEW):
            self.weights = dict(self._counts)
            self.version += 1
        if wait == _ROUND:
            self._counts = {shape: n * _FADING for shape, n in self._counts.items() if n > _FORGOTTEN}


def _distance(
    one: Mapping[Shape, float], other: Mapping[Shape, float], view: Callable[[Shape], Hashable]
) -> float:
    """The share of one mix that would have to change to make the other.

    Each view rounds the amounts, or requests that are all a little different would never settle.
    """
    gaps: dict[Hashable, float] = {}
    for sign, weights in ((1, one), (-1, other)):
        total = sum(weight * (len(shape.pieces) or 1) for shape, weight in weights.items())
        for shape, weight in weights.items():
            key = view(shape)
            gaps[key] = gaps.get(key, 0) + sign * weight * (len(shape.pieces) or 1) / total
    return sum(map(abs, gaps.values())) / 2


def _by_host(shape: Shape) -> Hashable:
    return shape.cpu.bit_length(), shape.memory.bit_length()


def _by_pieces(shape: Shape) -> Hashable:
    """To three bits, as 600 thousandths of a GPU leave a very different hole from 900."""
    return tuple([(name, n.bit_length(), (n << 3) >> n.bit_length()) for name, n in shape.pieces])
