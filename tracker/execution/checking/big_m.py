"""Find big-M coefficients, and reformulate a problem without them.

A coefficient's ratio is its magnitude over the smallest magnitude in its row. An integer variable
that is off by the solver's tolerance moves its row by the tolerance times that ratio.
"""

import dataclasses
import math

import numpy as np

from tracker.execution.checking.feasibility import MIN_COEFFICIENT
from tracker.execution.checking.propagation import propagate_bounds
from tracker.execution.checking.subproblems import (
    append_rows,
    get_relaxed_lower_bounds,
    select_rows,
)
from tracker.instances.problem import Indicator, Problem, Row

MIN_RATIO = 1e3
"""A coefficient of an integer variable with at least this ratio is reformulated."""
UNSAFE_RATIO = 1e5
"""From this ratio on, a solver's bound or claim of infeasibility needs confirmation."""
MAX_INDICATORS_PER_ROW = 4


def has_unsafe_big_m(problem: Problem) -> bool:
    """Return whether a coefficient or a semi-continuous range reaches `UNSAFE_RATIO`."""
    if _find_wide_semicontinuous(problem, UNSAFE_RATIO):
        return True
    return bool(problem.is_integer.any() and _find_big_m_entries(problem, UNSAFE_RATIO).any())


def round_big_m_integers(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Return `values` with the big-M integers of each row that rounding violates relaxing it."""
    rounded = np.where(problem.is_integer, np.rint(values), values)
    activities = problem.sum_by_row(problem.coefficients * rounded[problem.columns])
    is_too_low = activities < problem.row_lower - MIN_COEFFICIENT
    is_too_high = activities > problem.row_upper + MIN_COEFFICIENT
    steps = (1.0 * is_too_low - is_too_high)[problem.rows] * np.sign(problem.coefficients)
    entries = _find_big_m_entries(problem, MIN_RATIO) & (steps != 0)
    rounded[problem.columns[entries]] += steps[entries]
    return rounded


def tighten_big_m(problem: Problem, cutoff: float | None) -> Problem:
    """Return `problem` with each big M reduced to what the variables' implied bounds need.

    Every solution of the result solves `problem`, and every solution of `problem` that is at least
    as good as `cutoff` solves the result. So both have the same optimum.
    """
    lower, upper = propagate_bounds(problem, cutoff)
    problem = _normalize_big_m_rows(problem)
    coefficients, columns = problem.coefficients, problem.columns
    is_big = _find_big_m_entries(problem, MIN_RATIO)
    implied = np.where(coefficients > 0, upper[columns], lower[columns])
    extremes = np.where(is_big, _get_tightest_values(problem), implied)
    # One step of a big-M integer need only make up the most by which its row can be violated.
    excess = problem.sum_by_row(coefficients * extremes) - problem.row_upper
    needed = 1.01 * np.maximum(excess, 0) + _compute_row_scales(problem)
    is_reduced = is_big & (needed[problem.rows] < abs(coefficients))
    reduced = np.where(is_reduced, np.copysign(needed[problem.rows], coefficients), coefficients)
    reference_values = np.where(is_reduced, extremes, 0)
    sides = problem.row_upper - problem.sum_by_row(coefficients * reference_values)
    semicontinuous = _find_wide_semicontinuous(problem, MIN_RATIO)
    new_upper = problem.upper.copy()
    new_upper[semicontinuous] = np.minimum(problem.upper, 2 * np.maximum(upper, problem.lower))[
        semicontinuous
    ]
    return dataclasses.replace(
        problem,
        upper=new_upper,
        coefficients=reduced,
        row_upper=sides + problem.sum_by_row(reduced * reference_values),
    )


def replace_big_m_with_indicators(problem: Problem) -> Problem:
    """Return an equivalent of `problem` with indicator constraints for its big-M rows.

    They replace a row whose big-M coefficients are equal in magnitude and whose variables can take
    at most `MAX_INDICATORS_PER_ROW` steps in all. Any other row stays, and they guard its first
    steps. New binary columns follow the original ones.
    """
    problem = _normalize_big_m_rows(problem)
    is_big, tightest = _find_big_m_entries(problem, MIN_RATIO), _get_tightest_values(problem)
    is_replaced = problem.sum_by_row(is_big) > 0
    is_replaced &= problem.sum_by_row(is_big & np.isinf(tightest)) == 0
    lower = problem.lower.copy()
    ranges = np.floor(problem.upper) - np.ceil(get_relaxed_lower_bounds(problem))
    rows: list[Row] = []
    indicators: list[Indicator] = []
    switch = len(lower)
    for i in np.flatnonzero(is_replaced):
        entries = np.arange(problem.row_starts[i], problem.row_starts[i + 1])
        big, small = entries[is_big[entries]], entries[~is_big[entries]]
        big_columns, signs = problem.columns[big].tolist(), np.sign(problem.coefficients[big])
        rest = problem.columns[small].tolist(), problem.coefficients[small].tolist()
        side = float(problem.row_upper[i] - problem.coefficients[big] @ tightest[big])
        big_m, step_count = float(abs(problem.coefficients[big]).max()), ranges[big_columns].sum()
        for steps in range(int(min(step_count, MAX_INDICATORS_PER_ROW))):
            # The switch is 1 unless the integers are more than `steps` from their tightest values.
            limit = float(signs @ tightest[big]) - steps - 1
            rows.append(Row([*big_columns, switch], [*signs, -steps - 1.0], -math.inf, limit))
            indicators.append(Indicator(switch, 1, Row(*rest, -math.inf, side + steps * big_m)))
            switch += 1
        is_uniform = (abs(problem.coefficients[big]) == big_m).all()
        is_replaced[i] = is_uniform and step_count <= MAX_INDICATORS_PER_ROW
        if is_replaced[i]:
            rows.append(Row(*rest, -math.inf, side + step_count * big_m))
    semicontinuous = _find_wide_semicontinuous(problem, MIN_RATIO)
    for column in semicontinuous:
        indicators.append(Indicator(switch, 0, Row([column], [1.0], -math.inf, 0.0)))
        indicators.append(
            Indicator(switch, 1, Row([column], [1.0], float(lower[column]), math.inf))
        )
        lower[column] = 0
        switch += 1
    padding = (0, switch - len(lower))
    return dataclasses.replace(
        append_rows(select_rows(problem, ~is_replaced), rows),
        objective=np.pad(problem.objective, padding),
        lower=np.pad(lower, padding),
        upper=np.pad(problem.upper, padding, constant_values=1),
        is_integer=np.pad(problem.is_integer, padding, constant_values=True),
        indicators=(*problem.indicators, *indicators),
        semicontinuous=tuple(sorted(set(problem.semicontinuous) - set(semicontinuous))),
    )


def _find_big_m_entries(problem: Problem, min_ratio: float) -> np.ndarray:
    """Return whether each matrix entry is an integer variable's, with at least `min_ratio`."""
    magnitudes = abs(problem.coefficients)
    if magnitudes.max(initial=0) < min_ratio * magnitudes.min(initial=np.inf):
        return np.zeros(len(magnitudes), bool)
    is_large = magnitudes >= min_ratio * (1 - 1e-9) * _compute_row_scales(problem)[problem.rows]
    return is_large & problem.is_integer[problem.columns]


def _compute_row_scales(problem: Problem) -> np.ndarray:
    """Return each row's smallest coefficient magnitude; infinite if all are negligible."""
    magnitudes = abs(problem.coefficients)
    scales = np.full(len(problem.row_lower), np.inf)
    np.minimum.at(scales, problem.rows, np.where(magnitudes < MIN_COEFFICIENT, np.inf, magnitudes))
    return scales


def _find_wide_semicontinuous(problem: Problem, min_ratio: float) -> list[int]:
    """Solvers model these with a binary variable and the upper bound as its big M."""
    return [j for j in problem.semicontinuous if problem.upper[j] >= min_ratio * problem.lower[j]]


def _get_tightest_values(problem: Problem) -> np.ndarray:
    """Return, for each entry of an integer variable, the bound that maximises its term."""
    lower, upper = np.ceil(get_relaxed_lower_bounds(problem)), np.floor(problem.upper)
    return np.where(problem.coefficients > 0, upper[problem.columns], lower[problem.columns])


def _normalize_big_m_rows(problem: Problem) -> Problem:
    """Rewrite each side of a big-M row as a `<=` row with no coefficient scaled below 1."""
    has_big_m = problem.sum_by_row(_find_big_m_entries(problem, MIN_RATIO)) > 0
    scales = np.minimum(_compute_row_scales(problem), 1)
    rows = []
    for i in np.flatnonzero(has_big_m):
        entries = slice(problem.row_starts[i], problem.row_starts[i + 1])
        for sign, side in (1, problem.row_upper[i]), (-1, problem.row_lower[i]):
            if math.isfinite(side):
                factor = sign / scales[i]
                columns, scaled = problem.columns[entries], factor * problem.coefficients[entries]
                rows.append(Row(columns.tolist(), scaled.tolist(), -math.inf, factor * side))
    return append_rows(select_rows(problem, ~has_big_m), rows)
