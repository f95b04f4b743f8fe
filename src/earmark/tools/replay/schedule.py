"""The order in which requests arrive and leave. It does not depend on the policy, or on what is granted."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from earmark import limits
from earmark.errors import InvalidInput, TooLarge
from earmark.tools.replay.trace import Request


@dataclass(frozen=True)
class Protocol:
    """By default the requests arrive once each, in the trace's order, and stay.

    `inflate` shuffles them, and draws more or drops some until demand is that many times the capacity.
    `churn` then replaces a random request with a new draw, that many times for each request.
    `departures` follows the trace's own times instead.
    """

    inflate: float | None = None
    churn: float = 0.0
    departures: bool = False
    seed: int = 42

    def __post_init__(self) -> None:
        if self.inflate is not None and not 0 < self.inflate < math.inf:
            raise InvalidInput(f"--inflate takes a number above 0, and not {self.inflate}.")
        if not 0 <= self.churn < math.inf:
            raise InvalidInput(f"--churn takes a number from 0 up, and not {self.churn}.")
        if self.departures and (self.inflate or self.churn):
            raise InvalidInput("--departures follows the trace's times, so --inflate and --churn cannot.")


class Step(NamedTuple):
    """The request at position `request` of the trace arrives, or leaves, as claim number `claim`."""

    claim: int
    request: int
    leaves: bool = False


def schedule(requests: Sequence[Request], sizes: Sequence[float], protocol: Protocol) -> list[Step]:
    """`sizes` are the requests' shares of the fleet."""
    if protocol.departures:
        return _by_time(requests)
    draws = random.Random(protocol.seed)
    order = list(range(len(requests)))
    if protocol.inflate is not None:
        order = _inflated(order, sizes, protocol.inflate, draws)
    steps = [Step(claim, request) for claim, request in enumerate(order)]
    present = steps.copy()
    _check_length(len(order) * (1 + protocol.churn))
    for claim in range(len(order), round(len(order) * (1 + protocol.churn))):
        at = draws.randrange(len(present))
        steps.append(present[at]._replace(leaves=True))
        present[at] = Step(claim, draws.randrange(len(requests)))
        steps.append(present[at])
    return steps


def _inflated(order: list[int], sizes: Sequence[float], target: float, draws: random.Random) -> list[int]:
    total = math.fsum(sizes)
    if not total:
        raise InvalidInput("--inflate cannot scale the demand: no request asks for any of these hosts' GPUs.")
    _check_length(len(order) * target / total)
    draws.shuffle(order)
    # Less than any request, and more than the error of the sums.
    target += 1e-12
    if total > target:
        while order and total > target:
            total -= sizes[order.pop()]
        return order
    while total + sizes[drawn := draws.randrange(len(sizes))] <= target:
        order.append(drawn)
        total += sizes[drawn]
    return order


def _by_time(requests: Sequence[Request]) -> list[Step]:
    """At one moment, those that came earlier leave before any arrives."""
    events = []
    for at, request in enumerate(requests):
        arrives, leaves = request.times or (0, math.inf)
        events.append(((arrives, 1, at, 0), Step(at, at)))
        if leaves < math.inf:
            events.append(((leaves, leaves == arrives, at, 1), Step(at, at, leaves=True)))
    return [step for _, step in sorted(events)]


def _check_length(arrivals: float) -> None:
    if arrivals > limits.REPLAY_REQUESTS:
        raise TooLarge(f"That makes {arrivals:.3g} requests, and a replay takes {limits.REPLAY_REQUESTS:,}.")
