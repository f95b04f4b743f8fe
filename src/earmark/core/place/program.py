"""A program with no objective, in whole numbers or in fractions, solved by HiGHS."""

import math
from collections.abc import Iterable, Mapping

from earmark.core.fit.budget import Budget, out_of_steps
from earmark.core.index import Deadline, OutOfTime

_MOST_NODES = 4000
_MOST_SECONDS = 10.0
_MOST_NODES_IN_HASTE = 100
_MOST_SECONDS_IN_HASTE = 1.0
_TOLERANCE = 1e-3
_STEPS_FOR_A_PROGRAM = 100
_STEPS_FOR_A_NODE = 10
# HiGHS looks at the time only now and then, so a large program is not begun with little of it left.
_VARIABLES_FOR_A_SECOND = 10_000

# (variable, coefficient)
Terms = Iterable[tuple[int, float]]


class Program:
    """Unless it `is_whole`, its variables may be fractions, which a solution rounds down."""

    def __init__(self, *, is_whole: bool = True) -> None:
        self._is_whole = is_whole
        self._most: list[float] = []
        self._lower: list[float] = []
        self._upper: list[float] = []
        self._starts: list[int] = [0]
        self._variables: list[int] = []
        self._coefficients: list[float] = []

    def variable(self, most: float) -> int:
        """A new number, from 0 to `most`."""
        self._most.append(most)
        return len(self._most) - 1

    def most(self, variable: int) -> float:
        return self._most[variable]

    def require(self, terms: Terms, *, at_least: float = -math.inf, at_most: float = math.inf) -> None:
        for variable, coefficient in terms:
            self._variables.append(variable)
            self._coefficients.append(coefficient)
        self._starts.append(len(self._variables))
        self._lower.append(at_least)
        self._upper.append(at_most)

    def equate(self, terms: Terms, value: float) -> None:
        self.require(terms, at_least=value, at_most=value)

    def solve(
        self, budget: Budget, deadline: Deadline, least: Mapping[int, int], *, is_hasty: bool
    ) -> list[int] | None:
        """A value for each variable, or None if there is none. SearchLimit means neither.

        `least` has lower bounds for some variables, for this once.
        """
        # Imported here, as it takes 50 ms and few processes ever need it.
        import highspy

        size = len(self._most)
        budget.spend(_STEPS_FOR_A_PROGRAM + size // 4)
        seconds = deadline.seconds_left()
        if seconds * _VARIABLES_FOR_A_SECOND <= size:
            raise OutOfTime
        model = highspy.HighsLp()
        model.num_col_ = size
        model.num_row_ = len(self._lower)
        model.col_cost_ = [0.0] * size
        model.col_lower_ = [least.get(variable, 0.0) for variable in range(size)]
        model.col_upper_ = self._most
        model.integrality_ = [highspy.HighsVarType.kInteger] * size if self._is_whole else []
        model.row_lower_ = self._lower
        model.row_upper_ = self._upper
        model.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
        model.a_matrix_.start_ = self._starts
        model.a_matrix_.index_ = self._variables
        model.a_matrix_.value_ = self._coefficients
        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 1)
        solver.setOptionValue("presolve", "on" if self._is_whole else "off")
        nodes = _MOST_NODES_IN_HASTE if is_hasty else _MOST_NODES
        most_seconds = _MOST_SECONDS_IN_HASTE if is_hasty else _MOST_SECONDS
        solver.setOptionValue("mip_max_nodes", nodes)
        solver.setOptionValue("time_limit", min(seconds, most_seconds))
        solver.passModel(model)
        solver.run()
        status = solver.getModelStatus()
        if status == highspy.HighsModelStatus.kOptimal:
            return [int(value + _TOLERANCE) for value in solver.getSolution().col_value]
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status == highspy.HighsModelStatus.kTimeLimit and seconds < most_seconds:
            raise OutOfTime
        budget.spend(_STEPS_FOR_A_NODE * max(solver.getInfo().mip_node_count, nodes))
        raise out_of_steps()
