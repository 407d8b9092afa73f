"""The numerical limits of each solver, and its settings for a numerically difficult model."""

import math
from dataclasses import dataclass, field

from tracker.spaces.space import Settings

# Solvers use 1e-6 on the presolved, scaled model; postsolve and unscaling lose up to a digit.
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Tolerances:
    """The numerical properties of one solver."""

    strict_settings: Settings = field(default_factory=dict)
    """Settings with tight tolerances, for retrying a run that failed the solution check."""
    zero_threshold: float = 0.0
    """The solver may treat a coefficient up to this magnitude as zero."""
    huge_threshold: float = math.inf
    """The solver rejects a constraint coefficient of at least this magnitude."""
    supports_indicators: bool = False


INDICATOR_SOLVER = "scip"
"""Solves the indicator reformulation when the chosen solver has no indicator constraints."""

_TOLERANCES = {
    "scip": Tolerances(
        # Dual presolving has cut off the optimum of big-M models with unbounded variables.
        {"numerics/feastol": 1e-9, "misc/allowstrongdualreds": False},
        1e-9,
        supports_indicators=True,
    ),
    "highs": Tolerances({"mip_feasibility_tolerance": 1e-9}, 1e-9, huge_threshold=1e15),
    "cplex": Tolerances(
        {
            "mip.tolerances.integrality": 0.0,
            "simplex.tolerances.feasibility": 1e-9,
            "emphasis.numerical": 1,
        },
        1e-9,
        supports_indicators=True,
    ),
    "gurobi": Tolerances(
        {
            "IntFeasTol": 1e-9,
            "FeasibilityTol": 1e-9,
            "IntegralityFocus": 1,
            "NumericFocus": 2,
            # Otherwise presolve turns SOS and indicator constraints into big-M rows.
            "PreSOS1BigM": 0.0,
            "PreSOS2BigM": 0.0,
        },
        1e-9,
        supports_indicators=True,
    ),
}


def get_tolerances(solver: str) -> Tolerances:
    """Return the tolerances of `solver`; a plug-in gets the defaults of `Tolerances`."""
    return _TOLERANCES.get(solver, Tolerances())
