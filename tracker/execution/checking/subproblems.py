"""Build and solve problems that are derived from a registered one."""

import dataclasses
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tracker.instances.problem import Problem, Row
from tracker.instances.stored import StoredInstance
from tracker.solvers import load_solver
from tracker.solvers.base import Outcome, Request
from tracker.spaces.space import Settings


def solve_problem(
    solver: str, problem: Problem, settings: Settings, time_limit_seconds: float
) -> Outcome:
    """Solve `problem` in this process, without checking the answer."""
    with tempfile.TemporaryDirectory() as directory:
        instance = StoredInstance(Path(directory))
        instance.save(problem, [f"x{column}" for column in range(len(problem.lower))])
        request = Request(instance, settings, 0, max(0.0, time_limit_seconds))
        return load_solver(solver).solve(request)


def solve_continuous(problem: Problem, time_limit_seconds: float) -> Outcome:
    """Solve a problem that has no discrete part, whichever solver made the run."""
    return solve_problem("scip" if problem.constructs else "highs", problem, {}, time_limit_seconds)


def drop_discrete_part(problem: Problem) -> Problem:
    """Return the continuous relaxation of `problem`."""
    return dataclasses.replace(
        problem,
        lower=get_relaxed_lower_bounds(problem),
        is_integer=np.zeros_like(problem.is_integer),
        sos=(),
        indicators=(),
        semicontinuous=(),
    )


def scale_objective(problem: Problem, factor: float) -> Problem:
    products = problem.quadratic_objective
    if products:
        products = products._replace(coefficients=[factor * a for a in products.coefficients])
    return dataclasses.replace(
        problem,
        objective=factor * problem.objective,
        offset=factor * problem.offset,
        quadratic_objective=products,
    )


def get_relaxed_lower_bounds(problem: Problem) -> np.ndarray:
    """Return the lower bounds, with 0 for a semi-continuous variable."""
    lower = problem.lower.copy()
    lower[list(problem.semicontinuous)] = 0
    return lower


def append_rows(problem: Problem, rows: Iterable[Row]) -> Problem:
    rows = list(rows)
    ends = len(problem.columns) + np.cumsum([len(row.columns) for row in rows], dtype=int)
    columns = np.array([column for row in rows for column in row.columns], problem.columns.dtype)
    return dataclasses.replace(
        problem,
        row_starts=np.append(problem.row_starts, ends),
        columns=np.append(problem.columns, columns),
        coefficients=np.append(problem.coefficients, [a for row in rows for a in row.coefficients]),
        row_lower=np.append(problem.row_lower, [row.lower for row in rows]),
        row_upper=np.append(problem.row_upper, [row.upper for row in rows]),
    )


def select_rows(problem: Problem, is_selected: np.ndarray) -> Problem:
    """Return `problem` with only the selected linear rows, and without zero coefficients."""
    is_kept = is_selected[problem.rows] & (problem.coefficients != 0)
    lengths = problem.sum_by_row(is_kept).astype(int)[is_selected]
    return dataclasses.replace(
        problem,
        row_starts=np.append(0, lengths.cumsum()),
        columns=problem.columns[is_kept],
        coefficients=problem.coefficients[is_kept],
        row_lower=problem.row_lower[is_selected],
        row_upper=problem.row_upper[is_selected],
    )


def append_objective_cutoff(problem: Problem, cutoff: float | None) -> Problem:
    """Add a row that every solution at least as good as `cutoff` meets with a margin."""
    if cutoff is None or problem.quadratic_objective:
        return problem
    columns = np.flatnonzero(problem.objective)
    limit = problem.sense * (cutoff - problem.offset)
    costs = problem.sense * problem.objective[columns]
    row = Row(columns.tolist(), costs.tolist(), -np.inf, limit + 1e-4 * max(1, abs(limit)))
    return append_rows(problem, [row])
