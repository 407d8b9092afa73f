"""Derive bounds on the variables from the linear rows."""

import numpy as np

from tracker.execution.checking.subproblems import append_objective_cutoff, get_relaxed_lower_bounds
from tracker.instances.problem import Problem

MAX_ROUNDS = 50
_MARGIN = 1e-12


def propagate_bounds(problem: Problem, cutoff: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return lower and upper bounds on every solution at least as good as `cutoff`.

    With `cutoff` None, they hold for every solution.
    """
    lower, upper = get_relaxed_lower_bounds(problem), problem.upper.copy()
    problem = append_objective_cutoff(problem, cutoff)
    for _ in range(MAX_ROUNDS):
        new_lower, new_upper = lower.copy(), upper.copy()
        for sign, sides in (1, problem.row_upper), (-1, -problem.row_lower):
            coefficients = sign * problem.coefficients
            limits = _compute_term_limits(problem, coefficients, sides, lower, upper) / coefficients
            is_positive = coefficients > 0
            np.minimum.at(new_upper, problem.columns[is_positive], limits[is_positive])
            np.maximum.at(new_lower, problem.columns[~is_positive], limits[~is_positive])
        new_lower = np.where(problem.is_integer, np.ceil(new_lower - 1e-4), new_lower)
        new_upper = np.where(problem.is_integer, np.floor(new_upper + 1e-4), new_upper)
        is_infeasible = (new_lower > new_upper).any()  # only a solver reports infeasibility
        if is_infeasible or np.allclose([new_lower, new_upper], [lower, upper], rtol=1e-3):
            break
        lower, upper = new_lower, new_upper
    return lower, upper


def _compute_term_limits(
    problem: Problem,
    coefficients: np.ndarray,
    sides: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> np.ndarray:
    """Return the maximum of each term in rows of the form `coefficients · x <= sides`."""
    bounds = np.where(coefficients > 0, lower[problem.columns], upper[problem.columns])
    is_infinite = np.isinf(bounds)
    minima = coefficients * np.where(is_infinite, 0, bounds)
    slacks = sides - problem.sum_by_row(minima) + _MARGIN * problem.sum_by_row(abs(minima))
    has_other_infinite_term = problem.sum_by_row(is_infinite)[problem.rows] > is_infinite
    return np.where(has_other_infinite_term, np.inf, slacks[problem.rows] + minima)
