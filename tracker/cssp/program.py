"""A space's feasible set `Ac <= d` as a Pyomo model, solved by SCIP."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.contrib.solver.common.results import SolutionStatus
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

from tracker.errors import UsageError
from tracker.spaces.encoding import build_inequalities, decode_point, encode_points
from tracker.spaces.space import Clause, Point, Space

_SCIP_OPTIONS = {"misc/catchctrlc": False, "misc/usesymmetry": 0, "limits/gap": 0.0}


class ConfigurationProgram:
    """A MIP whose binary variables `model.c` are the one-hot encoding of a feasible point.

    Callers may add variables and constraints to `model`, and solve it for several objectives.
    """

    def __init__(self, space: Space, clauses: Iterable[Clause] = ()) -> None:
        self.space = space
        self.model = model = pyo.ConcreteModel()
        model.c = pyo.Var(range(space.offsets[-1]), domain=pyo.Binary)
        model.feasibility = pyo.ConstraintList()
        for row, rhs in zip(*build_inequalities(space, clauses), strict=True):
            if row.any():
                model.feasibility.add(self.build_linear_expression(row) <= float(rhs))
        model.objective = pyo.Objective(expr=0, sense=pyo.maximize)

    def build_linear_expression(self, weights: np.ndarray) -> Any:
        """Return the expression `weights · c`."""
        return pyo.quicksum(float(weights[j]) * self.model.c[j] for j in np.flatnonzero(weights))

    def build_hamming_distance(self, point: Point) -> Any:
        """Return the expression for the number of parameters in which `c` differs from `point`."""
        return len(point) - self.build_linear_expression(encode_points(self.space, [point])[0])

    def maximise(self, objective: Any) -> Point:
        """Return a point that maximises `objective`. Raise `UsageError` if none is feasible."""
        self.model.objective.set_value(objective)
        results = ScipDirect().solve(
            self.model,
            load_solutions=False,
            raise_exception_on_nonoptimal_result=False,
            solver_options=_SCIP_OPTIONS,
        )
        if results.solution_status != SolutionStatus.optimal:
            raise UsageError(
                "No configuration satisfies these constraints: they contradict each other or the "
                "conditions of the space. Remove one of them."
            )
        results.solution_loader.load_vars()
        return decode_point(self.space, np.array([bit.value for bit in self.model.c.values()]))
