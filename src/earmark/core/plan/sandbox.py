"""A copy of the fleet, on which moves are made exactly as `POST .../move` with a host would make them."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark import limits
from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.card_moves import try_card_move
from earmark.core.actions.moves import PINNED_RANKING, end_move, is_unreachable, try_move
from earmark.core.cards.bound import bindings_of, count_as_made
from earmark.core.index import NO_DEADLINE, HostIndex, OutOfTime, measures
from earmark.core.index.domains import in_domains
from earmark.core.index.hosts import Mask
from earmark.core.model import HOST_SCOPE, Claim, Host
from earmark.core.model.request import DEFAULT_RANKING, ClaimRequest, JointMove
from earmark.core.place.ranked import ranked
from earmark.core.plan import consumers, sizes
from earmark.core.rules.groups import ties_of
from earmark.errors import SearchLimit

_DOMAINS_FOR_A_GANG = 8
# Each step as (the uuid of its first claim, its target)
Script = list[tuple[str, str]]


class Hop(NamedTuple):
    """`source` and `target` are roots."""

    claim: Claim
    source: str
    target: str


class Mark(NamedTuple):
    writes: int
    steps: int


class Sandbox:
    """Claims are named by uuid, as their records change with each move. `steps` is the plan so far."""

    def __init__(self, index: HostIndex, now: float) -> None:
        self.index = index
        self.fleet = index.fleet
        serials = itertools.count()
        self.turn = Turn(self.index, now, SYSTEM, lambda: f"planned-{next(serials)}")
        self.steps: list[list[Hop]] = []
        self.kept: set[str] = set()
        # The claims for which some search gave up, so that it is not known where they fit.
        self.unsure: set[str] = set()
        self.tries_left = limits.PLAN_TRIES
        self._relaxed: Collection[str] = ()

    def mark(self) -> Mark:
        return Mark(self.fleet.mark(), len(self.steps))

    def undo(self, mark: Mark) -> None:
        self.fleet.undo(mark.writes)
        del self.steps[mark.steps :]

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo whatever is done inside."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo(mark)

    @contextmanager
    def at_most(self, tries: int) -> Iterator[None]:
        """Give up on the work inside, and undo it, once it has used this many tries."""
        mark = self.mark()
        spared = max(self.tries_left - tries, 0)
        self.tries_left -= spared
        try:
            yield
        except OutOfTime:
            self.undo(mark)
        finally:
            self.tries_left += spared

    @contextmanager
    def relaxing(self, keys: Collection[str]) -> Iterator[None]:
        """Inside, claims move as if they did not ask for the labels with these keys."""
        self._relaxed = keys
        try:
            yield
        finally:
            self._relaxed = ()

    def spend(self) -> None:
        if self.tries_left <= 0:
            raise OutOfTime
        self.index.deadline.check()
        self.tries_left -= 1

    def moves_since(self, mark: Mark) -> int:
        return sum(len(step) for step in self.steps[mark.steps :])

    def script_since(self, mark: Mark) -> Script:
        return [(step[0].claim.uuid, step[0].target) for step in self.steps[mark.steps :]]

    def replay(self, script: Script) -> None:
        """Make again, at no cost, steps that were made from this same state."""
        self.tries_left += len(script)
        for uuid, root in script:
            with self.index.until(NO_DEADLINE):
                moved = self.move_to(uuid, root, self.every_row())
            assert moved, "The same moves on the same fleet have the same outcome"

    def unused_name(self, name: str) -> str:
        while self.fleet.claim_named(name):
            name += "*"
        return name

    def another(self, request: ClaimRequest) -> ClaimRequest:
        """For one more claim like this one."""
        uuid = self.turn.new_uuid()
        return replace(request, claim=replace(request.claim, uuid=uuid, name=self.unused_name(uuid)))

    def rows_of(self, roots: Iterable[str]) -> Mask:
        return in_domains(self.index, HOST_SCOPE, roots)

    def every_row(self) -> Mask:
        return ~self.rows_of(())

    def home(self, uuid: str) -> Host:
        return self.fleet.hosts_of(self.fleet.claims[uuid])[0]

    def residents(self, root: str) -> list[str]:
        """The claims with an end on this host, and not those that only borrow from its tree."""
        claims = sorted(self.fleet.claims_on(root), key=lambda claim: claim.label)
        return [c.uuid for c in claims if any(host.uuid == root for host in self.fleet.hosts_of(c))]

    def size(self, uuid: str) -> float:
        return sizes.share(
            self.index, map(self.fleet.claims.__getitem__, self.tied_to(uuid)), self.home(uuid)
        )

    def pinned_by(self, uuid: str) -> str | None:
        """The code for why a claim cannot move at all, if it cannot."""
        claim = self.fleet.claims[uuid]
        if claim.move is not None or (not claim.native and consumers.is_migrating(self.fleet, claim)):
            return "move_in_progress"
        if uuid in self.kept:
            return "kept"
        return "host_silent" if is_unreachable(self.home(uuid)) else None

    def tied_to(self, uuid: str, *, soft: bool = False) -> list[str]:
        """The claim, and those on its host that affinity ties to it, directly or through each other."""
        found = [uuid]
        seen = set[str]()
        for member in found:
            for group in ties_of(self.fleet, self.fleet.claims[member].groups, soft=soft):
                if group.scope == HOST_SCOPE and group.name not in seen:
                    seen.add(group.name)
                    here = self.fleet.census(group).seats.get(self.home(uuid).uuid, ())
                    found += [other for other in here if other not in found]
        return found

    def request(
        self, uuid: str, *, joint: JointMove | None = None, ranking: str = DEFAULT_RANKING
    ) -> ClaimRequest:
        """The wish of a claim that is not pinned to be on any other host."""
        host = self.home(uuid)
        if self.fleet.claims[uuid].demand is None:
            self._give_demands(uuid)
        claim = self.fleet.claims[uuid]
        assert claim.demand is not None
        joint = joint or JointMove(self.tied_to(uuid), "probe")
        demand = claim.demand.without_labels(self._relaxed) if self._relaxed else claim.demand
        return ClaimRequest(
            claim, demand, None, frozenset({host.uuid}), (), joint, ranking, host.record.native
        )

    def destinations(self, uuid: str, within: Mask, ranking: str = DEFAULT_RANKING) -> Iterator[str]:
        """The hosts that might take a claim and those tied to it, the best first."""
        if self.pinned_by(uuid):
            return
        request = self.request(uuid, ranking=ranking)
        tied = self.tied_to(uuid)
        if len(tied) > 1:
            within = within & sizes.holding(self.index, (self.fleet.claims[member] for member in tied))
        for profile in consumers.bound_profiles(self.fleet, request.claim, self.home(uuid)):
            within = within & (self.index.column(_binds, profile) != 0)
        # An affinity group on one host follows its member anywhere, so it only ranks the hosts.
        ties = ties_of(self.fleet, request.claim.groups)
        request = replace(request, waived=tuple(group.name for group in ties if group.scope == HOST_SCOPE))
        for row in ranked(self.index, request, within):
            yield self.index.host(row).uuid
        if len(request.waived) < len(ties):
            yield from self._with_its_gang(request, within)

    def destinations_or_home(self, uuid: str, within: Mask) -> Iterator[str]:
        """Last comes its own host, for another card there: unlike a migration, that needs a restart."""
        yield from self.destinations(uuid, within)
        if self.fleet.claims[uuid].holding.devices and not self.pinned_by(uuid):
            yield self.home(uuid).uuid

    def _with_its_gang(self, request: ClaimRequest, within: Mask) -> Iterator[str]:
        """Hosts in other domains, which its whole group must move to. One search finds each domain."""
        leader = replace(request, waived=(), ranking=PINNED_RANKING)
        scopes = {group.scope for group in ties_of(self.fleet, request.claim.groups)} - {HOST_SCOPE}
        for _ in range(_DOMAINS_FOR_A_GANG):
            self.spend()
            with self.trial():
                moving = self._try_move(leader, within)
            if not moving:
                return
            target = self.fleet.host(moving[0].ends[-1].host or "")
            yield target.uuid
            within = within & ~np.all([in_domains(self.index, s, [target.labels[s]]) for s in scopes], axis=0)

    def _try_move(self, leader: ClaimRequest, within: Mask | None = None) -> list[Claim]:
        try:
            if leader.host is not None and leader.host == leader.claim.holding.host:
                moving = try_card_move(self.turn, leader.claim, PINNED_RANKING)
                return [moving] if moving else []
            return try_move(self.turn, leader, within=within, relaxed=self._relaxed)
        except SearchLimit:
            self.unsure.add(leader.claim.uuid)
            return []

    def move(self, uuid: str, within: Mask, ranking: str = DEFAULT_RANKING) -> bool:
        """Move a claim to the best host of `within` that takes it."""
        return any(self.move_to(uuid, root, within) for root in self.destinations(uuid, within, ranking))

    def can_move(self, uuid: str, within: Mask) -> bool:
        with self.trial():
            return self.move(uuid, within)

    def move_to(self, uuid: str, root: str, within: Mask) -> bool:
        """Add a step, if the claim fits there and every companion that it takes along lands `within`."""
        self.spend()
        if self.pinned_by(uuid):
            return False
        request = self.request(uuid)
        mark = self.mark()
        moving = self._try_move(replace(request, host=root, ranking=PINNED_RANKING))
        hops = [Hop(c, c.holding.host, c.move.holding.host) for c in moving if c.move]  # type: ignore[arg-type]
        if not hops or any(h.claim.uuid in self.kept or not within[self.index.rows[h.target]] for h in hops):
            self.undo(mark)
            return False
        # By the next step, agents will have cleaned the devices that this one leaves.
        agents = [self.fleet.agents[hop.source] for hop in hops if hop.source in self.fleet.agents]
        end_move(self.turn, moving[0], confirm=True)
        for agent in agents:
            self.fleet.put(agent)
        for hop in hops:
            count_as_made(self.fleet, self.fleet.host(hop.target))
        self.turn.events.clear()
        self.steps.append(hops)
        return True

    def open_hosts(self, native: bool | None = None) -> Mask:
        column = self.index.column
        owners = (True, False) if native is None else (native,)
        owned = np.any([column(measures.is_owned_by, owner) != 0 for owner in owners], axis=0)
        mask: Mask = owned & (column(measures.is_open) != 0)
        return mask

    def _give_demands(self, uuid: str) -> None:
        """Make a Placement consumer movable, with those that may have to follow it."""
        groups = ties_of(self.fleet, self.fleet.claims[uuid].groups, soft=True)
        for member in [uuid, *(other for group in groups for other in self.fleet.members[group.name])]:
            claim = self.fleet.claims[member]
            if claim.demand is None and not consumers.is_migrating(self.fleet, claim):
                self.fleet.put(consumers.with_demand(self.fleet, claim, self.home(member)))


def _binds(index: HostIndex, host: Host, profile: str) -> float:
    return any(binding.profile == profile for binding in bindings_of(host.bound))
