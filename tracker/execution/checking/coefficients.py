"""Coefficients outside a solver's range, on which its answer may depend."""

import dataclasses
import time

import numpy as np

from tracker.errors import InputError
from tracker.execution.checking.feasibility import MIN_COEFFICIENT, compute_objective
from tracker.execution.checking.names import Names
from tracker.execution.checking.propagation import propagate_bounds
from tracker.execution.checking.subproblems import (
    append_objective_cutoff,
    append_rows,
    drop_discrete_part,
    solve_continuous,
)
from tracker.instances.builder import INFINITY
from tracker.instances.problem import Problem, Row
from tracker.runs import RunStatus
from tracker.solvers.base import Outcome
from tracker.solvers.tolerances import TOLERANCE, get_tolerances

DUAL_TOLERANCE = 1e-6
"""Solvers take a smaller reduced cost as zero."""
_MAX_SCALED_COST = 1e9
_ARTIFICIAL_BOUND = 1e7


def has_unsafe_costs(problem: Problem, values: np.ndarray) -> bool:
    """Return whether costs below `DUAL_TOLERANCE` could notably improve on `values`.

    The possible improvement is computed from the variable bounds.
    """
    columns = _find_small_costs(problem)
    costs = problem.sense * problem.objective[columns]
    best_values = np.where(costs > 0, problem.lower[columns], problem.upper[columns])
    gain = abs(costs * (values[columns] - best_values)).sum()
    return bool(gain) and gain > TOLERANCE * max(1, abs(compute_objective(problem, values)))


def compute_objective_scale(problem: Problem) -> float:
    """Return a power of 2 that lifts the small costs well above `DUAL_TOLERANCE`."""
    magnitudes = abs(problem.objective)
    smallest = magnitudes[_find_small_costs(problem)].min(initial=np.inf)
    scale = min(100 * DUAL_TOLERANCE / smallest, _MAX_SCALED_COST / magnitudes.max(initial=1))
    return float(2 ** np.ceil(np.log2(max(1, scale))))


def _find_small_costs(problem: Problem) -> np.ndarray:
    magnitudes = abs(problem.objective)
    return np.flatnonzero((magnitudes > MIN_COEFFICIENT) & (magnitudes < DUAL_TOLERANCE))


def check_huge_coefficients(problem: Problem, solver: str, names: Names) -> None:
    """Raise `InputError` for a constraint coefficient that `solver` takes as infinite."""
    threshold = get_tolerances(solver).huge_threshold
    for entry in np.flatnonzero(abs(problem.coefficients) >= threshold).tolist():
        raise InputError(
            f"{_describe_entry(problem, problem, entry, names)} is too large for {solver}, whose "
            f"limit is {threshold:g}. Reduce it, or use --solver scip."
        )


def check_term_overflow(problem: Problem, names: Names) -> None:
    """Raise `InputError` if a term can be so large that solvers take it as infinite.

    Call it on a claim of infeasibility or unboundedness, which is how that shows.
    """
    stacked = _stack_rows(problem)
    bounds = abs(np.array(propagate_bounds(problem, None)))
    magnitudes = np.where(bounds < INFINITY, bounds, 0).max(axis=0)[stacked.columns]
    for entry in np.flatnonzero(abs(stacked.coefficients) * magnitudes >= INFINITY).tolist():
        raise InputError(
            f"{_describe_entry(problem, stacked, entry, names)} gives a term of {INFINITY:g} or "
            f"more at the value {magnitudes[entry]:g}, which solvers take as infinite. "
            "Rescale the variable or the row."
        )


def check_tiny_coefficients(
    problem: Problem,
    solver: str,
    outcome: Outcome,
    violation: str | None,
    names: Names,
    deadline: float,
) -> None:
    """Raise `InputError` if a coefficient that `solver` may drop can have changed `outcome`.

    `deadline`, in terms of `time.monotonic`, limits the linear programs that decide it.
    """
    threshold = get_tolerances(solver).zero_threshold
    special = [a for row in _list_special_rows(problem) for a in row.coefficients]
    groups = problem.coefficients, problem.objective[problem.objective != 0], special
    if all(np.abs(group).min(initial=np.inf) > threshold for group in groups):
        return
    stacked = _stack_rows(problem)
    entries = np.flatnonzero(abs(stacked.coefficients) <= threshold)
    entry = None
    if violation:
        entry = _find_violating_entry(stacked, entries, outcome.values)
    elif outcome.status == RunStatus.UNBOUNDED:
        entry = _find_bounding_entry(problem, stacked, entries, deadline)
    elif outcome.status == RunStatus.INFEASIBLE or outcome.values is not None:
        entry = _find_relaxing_entry(problem, stacked, entries, outcome.values, deadline)
    if entry is not None:
        raise InputError(
            f"{_describe_entry(problem, stacked, entry, names)} is so small that {solver} may "
            "treat it as zero, yet the variable can be large enough for it to change the "
            "answer. Rescale the variable, give it tighter bounds, or remove the coefficient."
        )


def _find_violating_entry(
    stacked: Problem, entries: np.ndarray, values: np.ndarray | None
) -> int | None:
    """Return one of `entries` whose term is not negligible at a rejected solution."""
    if values is None or values.shape != stacked.lower.shape:
        return None
    terms = abs(stacked.coefficients[entries] * values[stacked.columns[entries]])
    return int(entries[terms.argmax()]) if terms.max() > TOLERANCE else None


def _find_bounding_entry(
    problem: Problem, stacked: Problem, entries: np.ndarray, deadline: float
) -> int | None:
    """Return one of `entries`, unless the problem is unbounded with all of them limiting."""
    columns = stacked.columns[entries]
    helps_upward, helps_downward = _get_relaxing_directions(stacked, entries)
    relaxation = drop_discrete_part(problem)
    lower, upper = relaxation.lower.copy(), relaxation.upper.copy()
    # A term that relaxes its row in one direction tightens it in the other.
    limits_upward = helps_downward & np.isinf(upper[columns])
    limits_downward = helps_upward & np.isinf(lower[columns])
    if not (is_limiting := limits_upward | limits_downward).any():
        return None
    upper[columns[limits_upward]] = _ARTIFICIAL_BOUND
    lower[columns[limits_downward]] = -_ARTIFICIAL_BOUND
    boxed = dataclasses.replace(relaxation, lower=lower, upper=upper)
    is_unbounded = (
        solve_continuous(boxed, deadline - time.monotonic()).status == RunStatus.UNBOUNDED
    )
    return None if is_unbounded else int(entries[is_limiting.argmax()])


def _find_relaxing_entry(
    problem: Problem,
    stacked: Problem,
    entries: np.ndarray,
    values: np.ndarray | None,
    deadline: float,
) -> int | None:
    """Return one of `entries` that can hide a solution better than `values`, or any if None."""
    rows, columns = stacked.rows[entries], stacked.columns[entries]
    cutoff = None if values is None else compute_objective(problem, values)
    tolerances = np.full(len(stacked.row_lower), TOLERANCE)
    tolerances[-1] *= max(1, abs(cutoff or 0))
    # A dropped term counts as 0 in a row. In the objective, the gain over `values` counts.
    origins = 0 if values is None else np.where(rows == len(tolerances) - 1, values[columns], 0)
    helps_upward, helps_downward = _get_relaxing_directions(stacked, entries)
    lower, upper = propagate_bounds(problem, cutoff)
    relaxation = append_objective_cutoff(drop_discrete_part(problem), cutoff)
    bounded_columns: set[int] = set()
    while True:
        upward = np.where(helps_upward, upper[columns] - origins, 0)
        downward = np.where(helps_downward, origins - lower[columns], 0)
        effects = abs(stacked.coefficients[entries]) * np.maximum(upward, downward).clip(0)
        is_affected = np.bincount(rows, effects, len(tolerances)) > tolerances
        if not is_affected.any():
            return None
        entry = int(entries[np.where(is_affected[rows], effects, 0).argmax()])
        column = stacked.columns[entry]
        if values is None or column in bounded_columns:
            return entry
        bounded_columns.add(column)
        lower[column] = max(lower[column], _minimize_column(relaxation, column, 1, deadline))
        upper[column] = min(upper[column], -_minimize_column(relaxation, column, -1, deadline))


def _get_relaxing_directions(
    stacked: Problem, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether raising, and whether lowering, each entry's variable relaxes a row side."""
    rows, is_positive = stacked.rows[entries], stacked.coefficients[entries] > 0
    has_lower, has_upper = np.isfinite([stacked.row_lower[rows], stacked.row_upper[rows]])
    return np.where(is_positive, has_lower, has_upper), np.where(is_positive, has_upper, has_lower)


def _minimize_column(relaxation: Problem, column: int, sign: int, deadline: float) -> float:
    """Return a lower bound on `sign` times the variable, over the linear rows."""
    objective = np.zeros(len(relaxation.lower))
    objective[column] = sign
    linear = dataclasses.replace(
        relaxation, sense=1, objective=objective, offset=0.0, quadratic_objective=None,
        quadratic_rows=(),
    )  # fmt: skip
    bound = solve_continuous(linear, deadline - time.monotonic()).dual_bound
    return -np.inf if bound is None else bound


def _stack_rows(problem: Problem) -> Problem:
    """Append the indicator rows, the quadratic rows' linear parts and the objective as rows."""
    columns = np.flatnonzero(problem.objective)
    sides = (-np.inf, 0.0) if problem.sense == 1 else (0.0, np.inf)
    objective = Row(columns.tolist(), problem.objective[columns].tolist(), *sides)
    return append_rows(problem, [*_list_special_rows(problem), objective])


def _list_special_rows(problem: Problem) -> list[Row]:
    return [part.row for parts in (problem.indicators, problem.quadratic_rows) for part in parts]


def _describe_entry(problem: Problem, stacked: Problem, entry: int, names: Names) -> str:
    row = stacked.rows[entry]
    indicator = row - len(problem.row_lower)
    quadratic = indicator - len(problem.indicators)
    if indicator < 0:
        location = names.describe_row(row)
    elif quadratic < 0:
        location = names.describe_indicator(indicator)
    elif quadratic < len(problem.quadratic_rows):
        location = names.describe_quadratic_row(quadratic)
    else:
        location = "the objective"
    variable = names.describe_variable(stacked.columns[entry])
    return f"The coefficient {stacked.coefficients[entry]:g} of {variable} in {location}"
