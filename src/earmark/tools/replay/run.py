"""The replay itself: a ledger on a scratch database, and many steps to each of its turns."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.apply import apply
from earmark.core.actions.claims import requests_of, try_grant
from earmark.core.actions.lifecycle import release
from earmark.core.model import Demand, Holding, Host
from earmark.core.ranking.named import ranking_named
from earmark.core.wire.claims import ClaimSpec, Ranking
from earmark.errors import InvalidInput, NotFound, SearchLimit
from earmark.ledger import Ledger
from earmark.ledger.store import Store
from earmark.tools.replay.outcome import Placement, ReplayResult, Result
from earmark.tools.replay.schedule import Protocol, Step, schedule
from earmark.tools.replay.sizes import Scale
from earmark.tools.replay.trace import GPU_CHILD, NUMA_CHILD, Request, Trace

_STEPS_IN_A_TURN = 250

# Told how many steps are done, and how many there are.
Progress = Callable[[int, int], None]


def replay(
    trace: Trace, policy: Ranking, protocol: Protocol, progress: Progress | None = None
) -> ReplayResult:
    with tempfile.TemporaryDirectory(prefix="earmark-replay-") as scratch:
        return asyncio.run(_replay(Path(scratch, "replay.db"), trace, policy, protocol, progress))


async def _replay(
    database: Path, trace: Trace, policy: Ranking, protocol: Protocol, progress: Progress | None
) -> ReplayResult:
    started = time.perf_counter()
    ledger = Ledger(Store.open(str(database)))
    try:
        await ledger.start()
        scale, demands = await ledger.submit(partial(_set_up, trace), SYSTEM)
        asked = [scale.percent(scale.asked(demand))[scale.main] for demand in demands]
        steps = schedule(trace.requests, [percent / 100 for percent in asked], protocol)
        specs = [replace(request.spec, policy=policy) for request in trace.requests]
        results: list[Result] = []
        for first in range(0, len(steps), _STEPS_IN_A_TURN):
            some = steps[first : first + _STEPS_IN_A_TURN]
            results += await ledger.submit(partial(_take_steps, some, specs, scale), SYSTEM)
            if progress is not None:
                progress(len(results), len(steps))
    finally:
        await ledger.close()
    return ReplayResult(trace, policy, scale, asked, steps, results, time.perf_counter() - started)


def _set_up(trace: Trace, turn: Turn) -> tuple[Scale, list[Demand]]:
    """Write the fleet, and check every request before any is placed."""
    try:
        apply(turn, trace.fleet)
    except InvalidInput as error:
        raise trace.located(error) from None
    return Scale(turn.fleet), [_demand(turn, request) for request in trace.requests]


def _demand(turn: Turn, request: Request) -> Demand:
    try:
        return requests_of(turn, [(request.name, request.spec)])[0].demand
    except (InvalidInput, NotFound) as error:
        raise request.place.error(error.detail) from None


def _take_steps(steps: Sequence[Step], specs: Sequence[ClaimSpec], scale: Scale, turn: Turn) -> list[Result]:
    return [_leave(turn, step) if step.leaves else _arrive(turn, step, specs, scale) for step in steps]


def _arrive(turn: Turn, step: Step, specs: Sequence[ClaimSpec], scale: Scale) -> Result:
    [want] = requests_of(turn, [(str(step.claim), specs[step.request])])
    ranking_named(turn.index, want.ranking).observe(want.demand)
    try:
        if not try_grant(turn, [want]):
            return "refused"
    except SearchLimit:
        return "undecided"
    holding = turn.fleet.claims[want.claim.uuid].holding
    [host] = turn.fleet.hosts_of(turn.fleet.claims[want.claim.uuid])
    cards = [card.address for card in host.cards]
    gpus = [*_children(host, holding, GPU_CHILD), *(cards.index(device.card) for device in holding.devices)]
    return Placement(host.name, sorted(gpus), _children(host, holding, NUMA_CHILD), scale.held(holding))


def _leave(turn: Turn, step: Step) -> Result:
    if (claim := turn.fleet.claim_named(str(step.claim))) is not None:
        release(turn, claim)
    return "left"


def _children(host: Host, holding: Holding, word: str) -> list[int]:
    """The numbers of the children named like gpu0 that a holding draws on."""
    names = (provider.name for provider in host.providers if provider.uuid in holding.allocations)
    numbers = (name.partition(f"/{word}")[2] for name in names)
    return sorted(int(number) for number in numbers if number.isdecimal())
