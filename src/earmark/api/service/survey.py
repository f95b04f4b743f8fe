"""A summary of the fleet that is kept up to date a few hosts at a time.

The metrics, the web page and the list of violations all need every host. Walking 100,000 of them in one
turn would hold up claims for seconds, so each reader revisits only what changed, in short turns.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

from earmark import limits
from earmark.core.actions import Turn
from earmark.core.cards.fabric import links_of, unused_sets
from earmark.core.cards.geometry import CardState
from earmark.core.cards.states import card_states
from earmark.core.index import HostIndex
from earmark.core.model import Fleet, Group, Host, Principal
from earmark.core.quota.usage import count_some
from earmark.core.rules import Violation, group_violations, host_violations
from earmark.core.rules.violations import fleet_violations
from earmark.ledger import Ledger

T = TypeVar("T")

# One turn's work, in hosts and claims visited: a few milliseconds.
_VISITS = 200
_MOST_ROUNDS = 10
# A group is checked whole, and this many members take about 0.1 s. Any more are left to a copy of the fleet.
_MEMBERS_IN_TURN = 10_000
_NEEDED_BY_EVERY_VM = ("VCPU", "MEMORY_MB")


class Tile(NamedTuple):
    """One host. `seen` is no earlier than the revision of its last change.

    `amounts` has (class, capacity, used), and `claims` (state, count) for those that live here.
    `service` has each card's state of service, such as `cordoned`.
    `rollouts` has its step in each that it has not finished.
    `sets` has the size of each set of its fabric, and whether all its cards are free.
    """

    seen: int
    name: str
    state: str
    labels: dict[str, str]
    amounts: tuple[tuple[str, int, int], ...]
    cards: tuple[CardState, ...]
    models: tuple[str, ...]
    service: tuple[str, ...]
    claims: tuple[tuple[str, int], ...]
    groups: tuple[str, ...]
    remnants: tuple[str, ...]
    violations: tuple[Violation, ...]
    rollouts: tuple[str, ...]
    sets: tuple[tuple[int, bool], ...]

    @property
    def condition(self) -> str:
        """Whether a VM could use the cards here: `open`, `host_closed` or `host_full`."""
        if self.state != "up":
            return "host_closed"
        full = any(name in _NEEDED_BY_EVERY_VM and used >= capacity for name, capacity, used in self.amounts)
        return "host_full" if full else "open"


class Totals(NamedTuple):
    """Sums over the tiles. `cards` counts them by state and by their host's `condition`."""

    hosts: Counter[str]
    capacity: Counter[str]
    used: Counter[str]
    claims: Counter[str]
    remnants: Counter[str]
    cards: Counter[tuple[CardState, str]]
    service: Counter[str]
    rollouts: Counter[str]
    sets: Counter[tuple[int, bool]]

    def copy(self) -> "Totals":
        return Totals(*(counter.copy() for counter in self))  # type: ignore[arg-type]


class Survey:
    """It may see writes that are later undone. Undoing touches their hosts again, which mends it."""

    def __init__(self, index: HostIndex) -> None:
        self.tiles: dict[str, Tile] = {}  # by root, the latest to change last
        self.totals = Totals._make(Counter() for _ in Totals._fields)
        self.put_off: dict[str, object] = {}  # groups left to a copy, each with a token of its latest visit
        self._index = index
        self._members_left = 0
        self._clock = self._seen = self._rounds = 0
        self._rooted: dict[int, str] = {}  # the root that each row had when it was last visited
        self._rules: dict[str, Group] = {}
        self._rows_due: dict[int, None] = {}
        self._groups_due: dict[str, None] = {}
        self._broken_hosts: dict[str, tuple[Violation, ...]] = {}
        self._broken_groups: dict[str, tuple[Violation, ...]] = {}

    def violations(self) -> list[Violation]:
        tables = (self._broken_hosts, self._broken_groups)
        found = [violation for table in tables for some in table.values() for violation in some]
        return found + fleet_violations(self._index.fleet)

    def changed_after(self, revision: int) -> Iterator[Tile]:
        return takewhile(lambda tile: tile.seen > revision, reversed(self.tiles.values()))

    def advance(self, turn: Turn) -> bool:
        """Do one turn's work. True if the survey is now complete.

        A round visits what changed since the last one began. Rounds shrink until one fits in a turn.
        """
        fleet = turn.fleet
        # Writes earlier in this batch will have the next revision.
        self._seen = max(self._seen, turn.revision + (fleet.mark() > 0))
        visits: float = _VISITS
        self._members_left = _MEMBERS_IN_TURN
        begins = not self._rows_due and not self._groups_due
        if begins:
            self._begin_round(fleet)
            # On a busy fleet there is always more, so at some point one turn has to finish.
            if self._rounds > _MOST_ROUNDS or (self._rounds > 2 and len(self._rows_due) <= _VISITS):
                visits = math.inf
        while self._rows_due and visits > 0:
            visits -= self._visit_row(fleet, self._rows_due.popitem()[0])
        while self._groups_due and visits > 0:
            visits -= self._visit_group(fleet, self._groups_due.popitem()[0])
        if begins and not self._rows_due and not self._groups_due:
            self._rounds = 0
        return self._rounds == 0

    def note_group(self, name: str, token: object, broken: tuple[Violation, ...]) -> None:
        """A group that has changed again since this check began stays put off, for the next reader."""
        if name not in self.put_off:
            return
        if self.put_off[name] is token:
            del self.put_off[name]
        self._broken_groups.pop(name, None)
        if broken:
            self._broken_groups[name] = broken

    def _begin_round(self, fleet: Fleet) -> None:
        self._rounds += 1
        self._rows_due = dict.fromkeys(self._index.changed_since(self._clock))
        self._clock = self._index.clock
        if self._rules != fleet.groups:
            changed = (name for name, group in fleet.groups.items() if self._rules.get(name) is not group)
            self._groups_due = dict.fromkeys([*changed, *self._rules.keys() - fleet.groups.keys()])
            self._rules = dict(fleet.groups)

    def _visit_row(self, fleet: Fleet, row: int) -> int:
        root = self._index.roots[row]
        self._forget(self._rooted.pop(row, ""), row)
        if root is None:
            return 1
        # A host that was removed and came back may still be counted under its old row.
        self._forget(root, row)
        self._rooted[row] = root
        tile = self.tiles[root] = _tile(fleet, fleet.host(root), self._seen)
        self._count(tile, 1)
        if tile.violations:
            self._broken_hosts[root] = tile.violations
        return 1 + len(fleet.holders.get(root, ())) // 4

    def _forget(self, root: str, row: int) -> None:
        if self._index.rows.get(root, row) == row and (tile := self.tiles.pop(root, None)):
            self._count(tile, -1)
            self._broken_hosts.pop(root, None)

    def _visit_group(self, fleet: Fleet, name: str) -> int:
        size = len(fleet.members.get(name, ()))
        token = self.put_off[name] = object()
        if size <= self._members_left:
            self._members_left -= size
            self.note_group(name, token, _broken_in(fleet, name))
        return 1 + size // 8

    def _count(self, tile: Tile, sign: int) -> None:
        totals = self.totals
        condition = tile.condition
        self._groups_due.update(dict.fromkeys(tile.groups))
        totals.hosts[tile.state] += sign
        for resource, capacity, used in tile.amounts:
            totals.capacity[resource] += sign * capacity
            totals.used[resource] += sign * used
        for state, count in tile.claims:
            totals.claims[state] += sign * count
        for state in tile.remnants:
            totals.remnants[state] += sign
        for state in tile.service:
            totals.service[state] += sign
        for step in tile.rollouts:
            totals.rollouts[step] += sign
        for size, is_free in tile.sets:
            totals.sets[size, is_free and condition == "open"] += sign
        for card in tile.cards:
            totals.cards[card, condition] += sign
            if not totals.cards[card, condition]:
                del totals.cards[card, condition]


async def surveyed(ledger: Ledger, actor: Principal, read: Callable[[Survey, Turn], T]) -> T:
    """What `read` returns, at a turn when the survey is complete. A huge group is as it was in the call."""
    checked: Survey | None = None

    def step(turn: Turn) -> tuple[T] | Survey | None:
        survey = turn.index.companion(Survey)
        if (turn.fleet.projects and not count_some(turn.fleet)) or not survey.advance(turn):
            return None
        return survey if survey.put_off and survey is not checked else (read(survey, turn),)

    def check(tokens: dict[str, object], copy: HostIndex) -> list[tuple[str, object, tuple[Violation, ...]]]:
        return [(name, token, _broken_in(copy.fleet, name)) for name, token in tokens.items()]

    while not isinstance(result := await ledger.submit(step, actor), tuple):
        if result is not None:
            checked = result
            for found in await ledger.searches.run(
                partial(check, dict(checked.put_off)), limits.SEARCH_SECONDS
            ):
                checked.note_group(*found)
    return result[0]


def _broken_in(fleet: Fleet, name: str) -> tuple[Violation, ...]:
    return tuple(group_violations(fleet, fleet.groups[name])) if name in fleet.groups else ()


def _tile(fleet: Fleet, host: Host, seen: int) -> Tile:
    amounts: dict[str, tuple[str, int, int]] = {}
    for provider in host.providers:
        usage = fleet.usage(provider.uuid)
        for resource in (*provider.inventories, *usage.keys() - provider.inventories.keys()):
            _, capacity, used = amounts.get(resource, ("", 0, 0))
            inventory = provider.inventories.get(resource)
            capacity += inventory.capacity if inventory else 0
            amounts[resource] = resource, capacity, used + usage.get(resource, 0)
    claims = fleet.claims_on(host.uuid)
    states = dict[str, int]()
    for claim in claims:
        if (claim.holding.host or next((s.uuid for s in fleet.hosts_of(claim)), None)) == host.uuid:
            state = "moving" if claim.move else claim.state
            states[state] = states.get(state, 0) + 1
    cards = host.cards
    return Tile(
        seen,
        host.name,
        host.closed or "up",
        host.labels,
        tuple(amounts.values()),
        card_states(fleet, host),
        tuple([card.model for card in cards]),
        tuple([card.status.state for card in cards]),
        tuple(states.items()),
        tuple({group for claim in claims for group in claim.groups}),
        tuple([remnant.state for remnant in host.agent.remnants]) if host.agent else (),
        tuple(host_violations(fleet, host)) if claims or host.bound else (),
        _steps_of(host) if host.record.rollouts else (),
        _sets_of(fleet, host) if host.record.fabric else (),
    )


def _sets_of(fleet: Fleet, host: Host) -> tuple[tuple[int, bool], ...]:
    links = links_of(host)
    assert links is not None
    unused = unused_sets(links, card_states(fleet, host))
    return tuple([(len(each.cards), each in unused) for each in links.sets])


def _steps_of(host: Host) -> tuple[str, ...]:
    entries = host.record.rollouts.values()
    return tuple("failed" if entry.failure else entry.step for entry in entries if entry.step != "done")
