"""The tallies of a fleet, which follow its records."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from earmark.core.model import BoundCards, CardModel, Claim, Demand, Fleet, HostRecord, Project, Provider
from earmark.core.model.memo import Bounded
from earmark.core.quota.amounts import (
    Amount,
    ByKey,
    add_to,
    claim_amounts,
    interned,
    largest,
    resource_amounts,
    smallest,
)
from earmark.core.quota.supply import Supply
from earmark.core.quota.tallies import Charge, Overrun, Tallies, Tally

_BETWEEN_PAUSES = 64
# Hosts and claims: about 10 ms of work.
_COUNTED_IN_TURN = 256
_DEMANDS_KEPT = 8192


def usage_of(fleet: Fleet, pause: Callable[[], None] | None = None) -> "Usage":
    """The fleet's usage as it stands. Ask again after each write.

    The first call counts every claim, so a fleet that declares no project is not asked. `pause` is called
    now and then, and may raise: what has been counted by then is kept.
    """
    usage = _follower_of(fleet)
    if usage.is_behind:
        usage.catch_up(pause)
    return usage


def count_some(fleet: Fleet) -> bool:
    """Do a short turn's share of counting a large fleet. True once `usage_of` has nothing left to do.

    It also does as much as has come since the last turn, or a busy fleet would never be counted.
    """
    usage = _follower_of(fleet)
    goal = min(usage.backlog, usage.left_at_pause or usage.backlog) - _COUNTED_IN_TURN

    def pause() -> None:
        if usage.backlog <= goal:
            raise _TurnIsOver

    with suppress(_TurnIsOver):
        usage_of(fleet, pause)
    return not usage.is_behind


def is_being_counted(fleet: Fleet) -> bool:
    """Whether a count was cut short."""
    return isinstance(fleet.follower, Usage) and fleet.follower.left_at_pause > 0


def _follower_of(fleet: Fleet) -> "Usage":
    if not isinstance(fleet.follower, Usage):
        fleet.follower = Usage(fleet)
    return fleet.follower


class _TurnIsOver(Exception):
    pass


class Usage:
    """Writes only leave a note here, as records come from the log in any order. Reading does the work."""

    def __init__(self, fleet: Fleet) -> None:
        self.is_behind = True
        self.left_at_pause = 0
        self.tallies = Tallies()
        self.supply = Supply()
        self._fleet = fleet
        self._counted: dict[str, Charge] = {}
        self._least: Bounded[Demand, dict[str, Amount]] = Bounded(_DEMANDS_KEPT)
        self._last_allowed: list[Charge] = []
        self._last_charge: tuple[Claim, Charge] | None = None
        # Nova holds the source of a migration under another uuid, and the two count as one.
        self._stand_ins: dict[str, dict[str, None]] = {}
        self._stale_projects = dict.fromkeys(fleet.projects)
        self._stale_hosts = dict.fromkeys(fleet.trees)
        self._stale_claims = dict.fromkeys(fleet.claims)

    def of(self, project: str | None) -> Tally:
        """A project's quota and use. None gives the whole fleet's use."""
        return self.tallies.of(project)

    @property
    def capacity(self) -> ByKey:
        return self.supply.capacity

    @property
    def backlog(self) -> int:
        return len(self._stale_hosts) + len(self._stale_claims)

    def charge_of(self, claim: Claim) -> Charge:
        # `take` asks this of a claim just before it is counted.
        if self._last_charge is None or self._last_charge[0] is not claim:
            amounts = claim_amounts(self._fleet, claim)
            self._last_charge = claim, Charge(claim.project, not claim.preemptible, amounts)
        return self._last_charge[1]

    def least_amounts(self, demand: Demand) -> ByKey:
        """What a demand counts for at the least, wherever it lands. One profile may be on several models."""
        amounts = self._least.get(demand)
        if amounts is None:
            amounts = resource_amounts(demand.resources.items())
            for profile, devices in demand.devices.items():
                add_to(amounts, self.least_for(profile), devices)
                add_to(amounts, self.least_nic_for(demand, profile), devices)
            amounts = self._least.keep(demand, interned(amounts))
        return amounts

    def least_for(self, profile: str) -> ByKey:
        return smallest([share.amounts for share in self.supply.offers.get(profile, ())])

    def least_nic_for(self, demand: Demand, profile: str) -> ByKey:
        """That of the NIC which the demand wants beside each device of a profile."""
        nics = self.supply.near_nics(demand.locality)
        return smallest([nic.amounts for nic in nics]) if nics and self.supply.takes_a_nic(profile) else {}

    def is_least_exact(self, demand: Demand) -> bool:
        """A pinned claim is also charged for the idle threads of its last core."""
        return not (demand.is_open or self.supply.ambiguous or demand.locality)

    def overrun(self, added: Sequence[Charge], removed: Sequence[Charge] = ()) -> Overrun | None:
        """Why quotas forbid this change, if they do."""
        # The search asks of a claim what `take` asks again.
        if not removed and added == self._last_allowed:
            return None
        found = self.tallies.overrun(added, removed, self.supply.capacity)
        if found is None and not removed:
            self._last_allowed = list(added)
        return found

    def claims_counted_as(self, member: str) -> list[Claim]:
        """A claim, and any that stand for it."""
        claims = map(self._fleet.claims.get, (member, *self._stand_ins.get(member, ())))
        return [claim for claim in claims if claim is not None and claim.member == member]

    def joint_charge(self, claims: Sequence[Claim]) -> Charge:
        """Of claims that count as one."""
        charge = self.charge_of(claims[0])
        if len(claims) == 1:
            return charge
        return charge._replace(amounts=largest(claim_amounts(self._fleet, claim) for claim in claims))

    def changed(self, kind: str, old: Any, new: Any) -> None:
        if kind == Claim.kind:
            self._claim_changed(old, new)
        elif kind == Project.kind and (old or new):
            self._stale_projects[(old or new).name] = None
        elif roots := self._hosts_changed(kind, old, new):
            self._stale_hosts.update(dict.fromkeys(roots))
        else:
            return
        self.is_behind = True

    def catch_up(self, pause: Callable[[], None] | None) -> None:
        self._last_allowed = []
        if self._stale_projects:
            self.tallies.declare({name: self._fleet.projects.get(name) for name in self._stale_projects})
            self._stale_projects = {}
        if self._stale_hosts:
            self._least.clear()
            self._last_charge = None
            self._work_off(self._stale_hosts, self._recount_host, pause)
        self._work_off(self._stale_claims, self._recount_claim, pause)
        self.is_behind = False
        self.left_at_pause = 0

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        for claim in (old, new):
            if claim is None:
                continue
            self._stale_claims[claim.uuid] = None
            if claim.stands_for is not None:
                self._stale_claims[claim.stands_for] = None
            if self.supply.impaired:
                roots = {*claim.hosts, *self._roots_of(claim.charges)}
                self._stale_hosts.update(dict.fromkeys(roots & self.supply.impaired))
        # One that came and went unseen leaves no note, or a fleet that never asks again would collect them.
        if old is not None and new is None and old.uuid not in self._counted:
            del self._stale_claims[old.uuid]

    def _roots_of(self, providers: Iterable[str]) -> list[str]:
        known = self._fleet.providers
        return [known[uuid].root for uuid in providers if uuid in known]

    def _hosts_changed(self, kind: str, old: Any, new: Any) -> list[str]:
        """The roots whose capacity, or the share of whose devices, this change may alter."""
        records = [record for record in (old, new) if record is not None]
        if kind == Provider.kind:
            is_same = (
                old and new and (old.inventories, old.root, old.name) == (new.inventories, new.root, new.name)
            )
            return [] if is_same else [provider.root for provider in records]
        if kind == HostRecord.kind:
            return [record.uuid for record in records]
        if kind == BoundCards.kind:
            uuids = self._fleet.provider_names.uuids
            return self._roots_of(uuids.get(record.host, "") for record in records)
        if kind == CardModel.kind and old is not None and old != new:
            return list(self._fleet.trees)
        return []

    def _recount_host(self, root: str) -> None:
        self.supply.recount(self._fleet, root)
        if self._counted:
            self._stale_claims.update({claim.uuid: None for claim in self._fleet.claims_on(root)})

    def _recount_claim(self, uuid: str) -> None:
        claim = self._fleet.claims.get(uuid)
        if claim is not None and claim.stands_for is not None:
            self._stand_ins.setdefault(claim.stands_for, {})[uuid] = None
            self._stale_claims[claim.stands_for] = None
            claim = None
        if uuid in self._stand_ins:
            claims = self.claims_counted_as(uuid)
            self._stand_ins[uuid] = {each.uuid: None for each in claims if each.stands_for}
            if not self._stand_ins[uuid]:
                del self._stand_ins[uuid]
            self._count(uuid, self.joint_charge(claims) if claims else None)
        else:
            self._count(uuid, None if claim is None else self.charge_of(claim))

    def _count(self, uuid: str, new: Charge | None) -> None:
        old = self._counted.pop(uuid, None)
        if new is not None:
            self._counted[uuid] = new
        if old == new:
            return
        projects = self._fleet.projects
        if old is not None:
            self.tallies.count(old, -1, is_declared=old.project in projects)
        if new is not None:
            self.tallies.count(new, 1, is_declared=new.project in projects)

    def _work_off(
        self, stale: dict[str, None], recount: Callable[[str], None], pause: Callable[[], None] | None
    ) -> None:
        done = 0
        while stale:
            recount(stale.popitem()[0])
            done += 1
            if pause is not None and not done % _BETWEEN_PAUSES:
                self.left_at_pause = self.backlog
                pause()
