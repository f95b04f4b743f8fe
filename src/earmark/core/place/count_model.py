"""How many of each role go to each host, as an integer program made of what the rules say."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby

from earmark.core.fit.budget import Budget
from earmark.core.index import HostIndex, Rows
from earmark.core.index.domains import codes
from earmark.core.place.program import Program
from earmark.core.place.roles import Role

# role -> how many of it one host takes
Load = Mapping[Role, int]


class Counts:
    """Every placement on the given rows is a solution. Not every solution can be placed: `forbid` those."""

    def __init__(self, index: HostIndex, rows: Mapping[Role, Rows]) -> None:
        self.program = Program()
        self._index = index
        self._variables: dict[Role, dict[int, int]] = {}  # role -> row -> its count there
        for role, some in rows.items():
            rooms = role.room[some].clip(max=len(role)).tolist()
            counts = self._variables[role] = dict(
                zip(some.tolist(), map(self.program.variable, rooms), strict=True)
            )
            self.program.equate(((count, 1) for count in counts.values()), len(role))
        for key in {key: None for role in rows for key in role.allowances}:
            index.deadline.check()
            self._share(key, [role for role in rows if key in role.allowances])
        for key, scope in {key: scope for role in rows for key, scope in role.gatherings.items()}.items():
            self._gather(scope, [role for role in rows if key in role.gatherings])
        for key, (scope, _) in {key: side for role in rows for key, side in role.sides.items()}.items():
            self._separate(scope, {role: role.sides[key][1] for role in rows if key in role.sides})

    def solve(self, budget: Budget, keeping: Mapping[int, Load], *, is_hasty: bool) -> dict[int, Load] | None:
        """The loads by row, where the rows in `keeping` take at least those. None if there are none."""
        least = {self._variables[role][row]: n for row, load in keeping.items() for role, n in load.items()}
        solution = self.program.solve(budget, self._index.deadline, least, is_hasty=is_hasty)
        if solution is None:
            return None
        loads: dict[int, dict[Role, int]] = {}
        for role, counts in self._variables.items():
            for row, count in counts.items():
                if solution[count]:
                    loads.setdefault(row, {})[role] = solution[count]
        return dict(loads)

    def forbid(self, row: int, load: Load) -> None:
        """The host takes fewer than this of at least one of the roles."""
        program = self.program
        if any(row not in self._variables[role] for role in load):
            return
        choices = []
        for role, too_many in load.items():
            count = self._variables[role][row]
            most = program.most(count)
            choices.append(is_fewer := program.variable(1))
            program.require([(count, 1), (is_fewer, max(most - too_many + 1, 0))], at_most=most)
        program.require(((is_fewer, 1) for is_fewer in choices), at_least=1)

    def _by_domain(self, scope: str, roles: Sequence[Role]) -> dict[int, list[tuple[Role, int, int]]]:
        """The (role, row, variable) of each domain."""
        domains = codes(self._index, scope)
        found = defaultdict(list)
        for role in roles:
            for row, count in self._variables[role].items():
                found[domains.item(row)].append((role, row, count))
        return found

    def _share(self, key: Hashable, roles: Sequence[Role]) -> None:
        program = self.program
        first = roles[0].allowances[key]
        for here in self._by_domain(first.scope, roles).values():
            bins = [room for each in first.bins if (room := each.item(here[0][1])) > 0]
            # size -> variable -> how many draws of that size each member makes
            draws: dict[float, Counter[int]] = defaultdict(Counter)
            totals: dict[int, float] = defaultdict(float)
            for role, row, count in here:
                allowance = role.allowances[key]
                for draw in allowance.draws:
                    size = draw * (1 if allowance.scale is None else allowance.scale.item(row))
                    draws[size][count] += 1
                    totals[count] += size
            if sum(total * program.most(count) for count, total in totals.items()) <= max(bins, default=0):
                continue
            if len(bins) < 2:
                program.require(totals.items(), at_most=sum(bins))
                continue
            shares = {size: [program.variable(room // size) for room in bins] for size in draws}
            for size, in_bins in shares.items():
                program.equate([*draws[size].items(), *((share, -1) for share in in_bins)], 0)
            for at, room in enumerate(bins):
                program.require(((in_bins[at], size) for size, in_bins in shares.items()), at_most=room)

    def _gather(self, scope: str, roles: Sequence[Role]) -> None:
        choices = []
        for here in self._by_domain(scope, roles).values():
            choices.append(is_chosen := self.program.variable(1))
            for role in roles:
                counts = [(count, 1) for each, _, count in here if each is role]
                self.program.equate([*counts, (is_chosen, -len(role))], 0)
        self.program.equate(((is_chosen, 1) for is_chosen in choices), 1)

    def _separate(self, scope: str, sides: Mapping[Role, str]) -> None:
        program = self.program
        for here in self._by_domain(scope, list(sides)).values():
            owners = {side: program.variable(1) for side in dict.fromkeys(sides[role] for role, _, _ in here)}
            program.require(((owns, 1) for owns in owners.values()), at_most=1)
            for _, group in groupby(here, key=lambda entry: entry[0]):
                entries = list(group)
                role = entries[0][0]
                counts = [(count, 1) for _, _, count in entries]
                most = min(len(role), sum(program.most(count) for count, _ in counts))
                program.require([*counts, (owners[sides[role]], -most)], at_most=0)
