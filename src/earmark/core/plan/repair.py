"""The goal `repair`: hosts that are overfull, then hard groups, then soft ones."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from earmark.core.index.domains import in_domains
from earmark.core.index.hosts import Mask
from earmark.core.model import Group, domain_of
from earmark.core.plan import sizes
from earmark.core.plan.breakage import GroupBaseline, group_breakage, host_breakage
from earmark.core.plan.displacing import clear_for
from earmark.core.plan.need_for_room import NeedForRoom
from earmark.core.plan.sandbox import Sandbox
from earmark.core.rules import group_violations, host_violations
from earmark.core.rules.groups import policy_of

_HOSTS_FOR_A_CLAIM = 32
_TRIES_TO_CLEAR = 2000

Measure = Callable[[], float]


class Repair:
    """Only claims on the hosts of `scope` lead a move."""

    def __init__(self, box: Sandbox, scope: Mask) -> None:
        self._box = box
        self._fleet = box.fleet
        self._scope = scope
        self._anywhere = box.every_row()

    def run(self) -> list[str]:
        """Returns the claims that would have to move for the rest to be mended."""
        fleet = self._fleet
        roots = [host.uuid for host in fleet.hosts() if host_violations(fleet, host)]
        steps = -1
        # Mending one rule may make the room that an earlier one lacked, or break a soft one.
        while steps < (steps := len(self._box.steps)):
            groups = [group for group in fleet.groups.values() if group_violations(fleet, group)]
            groups.sort(key=lambda group: (not group.hard, group.name))
            faults: list[tuple[Measure, Callable[[], list[str]], bool]] = [
                (partial(host_breakage, fleet, root), partial(self._box.residents, root), True)
                for root in roots
            ]
            faults += [(partial(group_breakage, fleet, g), partial(self._members, g), g.hard) for g in groups]
            for group in groups:
                if policy_of(group).keeps_together and group_breakage(fleet, group):
                    self._gather(group)
            for measure, suspects, hard in faults:
                while measure() and self._improve(measure, suspects(), hard):
                    pass
        culprits = (uuid for measure, suspects, _ in faults for uuid in self._culprits(measure, suspects()))
        return list(dict.fromkeys(culprits))

    def _members(self, group: Group) -> list[str]:
        claims = map(self._fleet.claims.__getitem__, self._fleet.members.get(group.name, ()))
        return [c.uuid for c in sorted(claims, key=lambda claim: claim.label) if self._fleet.hosts_of(c)]

    def _in_scope(self, uuid: str) -> bool:
        return bool(self._scope[self._box.index.rows[self._box.home(uuid).uuid]])

    def _helpful(self, measure: Measure, suspects: list[str]) -> list[str]:
        """Those whose absence would help. The most helpful come first, and of those the easiest to move."""
        before = measure()
        ranks = {}
        for uuid in filter(self._in_scope, suspects) if before else ():
            self._box.spend()
            ease = len(self._box.tied_to(uuid)), self._box.size(uuid)
            with self._box.trial():
                self._fleet.remove(self._fleet.claims[uuid])
                if (after := measure()) < before:
                    ranks[uuid] = round(after, 9), *ease
        return sorted(ranks, key=ranks.__getitem__)

    def _improve(self, measure: Measure, suspects: list[str], hard: bool) -> bool:
        """Make one move that helps. For a hard rule it may break a soft one, or need room made for it."""
        box = self._box
        before = measure()
        helpful = [uuid for uuid in self._helpful(measure, suspects) if not box.pinned_by(uuid)]
        for uuid in helpful:
            baseline = GroupBaseline(self._fleet, [uuid])
            mark = box.mark()
            for root in islice(box.destinations_or_home(uuid, self._anywhere), _HOSTS_FOR_A_CLAIM):
                moved = box.move_to(uuid, root, self._anywhere)
                if moved and measure() < before and baseline.holds(soft=not hard):
                    return True
                box.undo(mark)
        for uuid in helpful[:2] if hard else ():
            need = NeedForRoom(box, box.request(uuid), self._anywhere)
            mark = box.mark()
            baseline = GroupBaseline(self._fleet, [uuid])
            with box.at_most(_TRIES_TO_CLEAR):
                cleared = clear_for(need, self._anywhere, chains=False) and need.meet()
                if cleared and measure() < before and baseline.holds(soft=False):
                    return True
            box.undo(mark)
        return False

    def _gather(self, group: Group) -> None:
        """Bring an affinity group together where most of it is, or else in any domain that holds it."""
        box = self._box
        members = self._members(group)
        for domain in self._gathering_places(group, members):
            baseline = GroupBaseline(self._fleet, members)
            mark = box.mark()
            there = in_domains(box.index, group.scope, [domain])
            for uuid in sorted(members, key=box.size, reverse=True):
                away = domain_of(box.home(uuid), group.scope) != domain
                if away and not (self._in_scope(uuid) and box.move(uuid, there)):
                    break
            if not group_breakage(self._fleet, group) and baseline.holds(soft=not group.hard):
                return
            box.undo(mark)

    def _gathering_places(self, group: Group, members: list[str]) -> Iterator[str]:
        box = self._box
        homes = Counter(domain_of(box.home(uuid), group.scope) for uuid in members)
        yield from (domain for domain, _ in homes.most_common(_HOSTS_FOR_A_CLAIM) if domain is not None)
        if not any(map(box.pinned_by, members)):
            roomy = sizes.holding(box.index, [box.request(uuid).claim for uuid in members], group.scope)
            roots = list(islice(box.destinations(members[0], roomy), _HOSTS_FOR_A_CLAIM))
            yield from filter(None, dict.fromkeys(domain_of(self._fleet.host(r), group.scope) for r in roots))

    def _culprits(self, measure: Measure, suspects: list[str]) -> list[str]:
        culprits: list[str] = []
        with self._box.trial():
            while measure():
                left = [uuid for uuid in suspects if uuid not in culprits]
                # In a tie between two halves of a group, no single member's absence need help.
                helpful = self._helpful(measure, left) or list(filter(self._in_scope, left))
                if not helpful:
                    break
                culprits.append(helpful[0])
                self._fleet.remove(self._fleet.claims[helpful[0]])
        return culprits
