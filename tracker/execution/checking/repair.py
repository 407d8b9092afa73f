"""Re-solve the continuous part of a solution whose discrete decisions are fixed."""

import dataclasses

import numpy as np

from tracker.execution.checking.feasibility import find_violation, find_zero_columns, round_solution
from tracker.execution.checking.subproblems import (
    append_rows,
    drop_discrete_part,
    select_rows,
    solve_continuous,
)
from tracker.instances.problem import Problem


def repair_solution(
    problem: Problem, values: np.ndarray, time_limit_seconds: float
) -> np.ndarray | None:
    """Return the best checked solution with the discrete decisions of `values`, or None."""
    rounded = round_solution(problem, values)
    is_fixed = problem.is_integer | (problem.lower == problem.upper)
    is_fixed[find_zero_columns(problem, values)] = True
    if not is_fixed.all():
        outcome = solve_continuous(_fix_columns(problem, is_fixed, rounded), time_limit_seconds)
        if outcome.values is not None:
            rounded = np.where(is_fixed, rounded, outcome.values)
    return None if find_violation(problem, rounded, None) else round_solution(problem, rounded)


def _fix_columns(problem: Problem, is_fixed: np.ndarray, values: np.ndarray) -> Problem:
    """Return the continuous problem in which the columns in `is_fixed` equal `values`.

    The fixed terms move to the rows' sides, so that no tolerance is multiplied by a big M.
    """
    active_rows = (row for switch, value, row in problem.indicators if values[switch] == value)
    linear = append_rows(drop_discrete_part(problem), active_rows)
    is_constant = is_fixed[linear.columns]
    constants = linear.sum_by_row(is_constant * linear.coefficients * values[linear.columns])
    substituted = dataclasses.replace(
        linear,
        lower=np.where(is_fixed, values, problem.lower),
        upper=np.where(is_fixed, values, problem.upper),
        coefficients=np.where(is_constant, 0, linear.coefficients),
        row_lower=linear.row_lower - constants,
        row_upper=linear.row_upper - constants,
    )
    return select_rows(substituted, linear.sum_by_row(~is_constant) > 0)
