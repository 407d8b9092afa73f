"""The only Python copy of the SQL macros on bounds in `schemas/views/10_objectives.sql`.

`solve` needs them when the database is unavailable. Tests hold each equal to its macro.
"""

from tracker.runs import RunStatus

BOUND_TOLERANCE = 1e-5
ZERO_GAP_TOLERANCE = 1e-9


def compute_relative_gap(primal_bound: float, dual_bound: float | None) -> float:
    """Return the gap between the bounds, from 0 to 1, as the macro `relative_gap` does."""
    if dual_bound is None:
        return 1.0
    difference = abs(primal_bound - dual_bound)
    if difference <= ZERO_GAP_TOLERANCE:
        return 0.0
    return min(1.0, difference / max(abs(primal_bound), abs(dual_bound)))


def is_claim_refuted(
    status: str, sense: int, dual_bound: float | None, objective: float, stopping_gap: float
) -> bool:
    """Return whether a checked solution of value `objective` refutes `status` or `dual_bound`.

    This is the rule of the macros `run_fault` and `cuts_off`. Solvers prune within `stopping_gap`,
    so `dual_bound` may exceed `objective` by that fraction.
    """
    if status == RunStatus.INFEASIBLE:
        return True
    if dual_bound is None:
        return False
    scale = max(1, abs(dual_bound), abs(objective))
    return sense * (dual_bound - objective) > (stopping_gap + BOUND_TOLERANCE) * scale
