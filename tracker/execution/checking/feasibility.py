"""Check a solver's answer against the registered model, without any solver."""

from collections.abc import Iterator

import numpy as np

from tracker.execution.checking.names import Names
from tracker.instances.problem import Problem, QuadraticTerms, Row
from tracker.solvers.tolerances import TOLERANCE

# CPLEX and Gurobi accept 1e-5 by default.
INTEGRALITY_TOLERANCE = 2e-5
ROUNDOFF = 1e-14
"""The floating-point error of a sum, relative to the sum of its terms' magnitudes."""
MIN_COEFFICIENT = 1e-9
"""A smaller coefficient is ignored when the scale of its row is computed."""


def find_violation(
    problem: Problem, values: np.ndarray, objective: float | None, names: Names | None = None
) -> str | None:
    """Describe the first condition that `values`, in column order, violate; None if all hold.

    The variables' domains are checked on `values`. The constraints, and the claimed `objective`
    if it is given, are checked on the result of `round_solution`.
    """
    names = names or Names()
    if violation := find_domain_violation(problem, values, names):
        return violation
    rounded = round_solution(problem, values)
    with np.errstate(over="ignore", invalid="ignore"):
        violation = next(_generate_constraint_violations(problem, rounded, names), None)
    if violation is None and objective is not None:
        violation = find_objective_violation(problem, rounded, objective)
    if violation and (rounded != values)[problem.is_integer].any():
        return f"with the integers rounded, {violation}"
    return violation


def find_domain_violation(problem: Problem, values: np.ndarray, names: Names) -> str | None:
    """Describe a value that is too far from its bounds, integrality or SOS to be rounded."""
    if values.shape != problem.lower.shape:
        return f"it has {values.size} values for {problem.lower.size} variables"
    for column in np.flatnonzero(~np.isfinite(values)).tolist():
        return f"{names.describe_variable(column)} is {values[column]}"
    is_zero = abs(values) <= INTEGRALITY_TOLERANCE
    excess = np.maximum(problem.lower - values, values - problem.upper)
    is_outside = excess > TOLERANCE * np.maximum(abs(values), 1)
    semicontinuous = list(problem.semicontinuous)
    is_outside[semicontinuous] &= ~is_zero[semicontinuous]
    for column in np.flatnonzero(is_outside).tolist():
        bounds = problem.lower[column], problem.upper[column]
        return _describe_excess(names.describe_variable(column), values[column], *bounds)
    is_fractional = abs(values - np.rint(values)) > INTEGRALITY_TOLERANCE
    for column in np.flatnonzero(problem.is_integer & is_fractional).tolist():
        return f"integer {names.describe_variable(column)} is {values[column]:.12g}"
    for sos in problem.sos:
        used = np.flatnonzero(~is_zero[sos.columns])
        if len(used) and used[-1] - used[0] >= sos.kind:
            first, last = (names.describe_variable(sos.columns[i]) for i in used[[0, -1]])
            return f"{first} and {last} are both nonzero in an SOS{sos.kind} constraint"
    return None


def round_solution(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Return the nearest point whose bounds, integers, semi-continuous zeros and SOS are exact."""
    rounded = values.clip(problem.lower, problem.upper)
    rounded = np.where(problem.is_integer, np.rint(rounded), rounded)
    rounded[find_zero_columns(problem, values)] = 0
    return rounded + 0.0  # turns -0.0 into 0.0


def find_zero_columns(problem: Problem, values: np.ndarray) -> list[int]:
    """Return the semi-continuous columns that are off, and the inactive members of each SOS."""
    columns = [j for j in problem.semicontinuous if abs(values[j]) < problem.lower[j] / 2]
    for sos in problem.sos:
        start = np.convolve(abs(values[sos.columns]), np.ones(sos.kind), "valid").argmax()
        columns += sos.columns[:start] + sos.columns[start + sos.kind :]
    return columns


def compute_objective(problem: Problem, values: np.ndarray) -> float:
    products = _evaluate_products(problem.quadratic_objective, values)
    return float((problem.objective * values).sum() + products.sum() + problem.offset)


def find_objective_violation(problem: Problem, values: np.ndarray, claimed: float) -> str | None:
    """Describe how the objective value of `values` differs from `claimed`, if it does."""
    with np.errstate(over="ignore", invalid="ignore"):
        actual = compute_objective(problem, values)
        terms = problem.objective * values
        products = _evaluate_products(problem.quadratic_objective, values)
        inexact = np.append(terms[~_is_exact(problem, values)], products)
        # Neither the constant nor exact terms that cancel each other widen the tolerance.
        net_size = min(abs(actual), abs(actual - problem.offset))
        size = max(1, net_size, (abs(inexact).sum() + abs(inexact.sum())) / 2)
        tolerance = TOLERANCE * size + ROUNDOFF * (abs(terms).sum() + abs(problem.offset))
    if np.isfinite(actual) and abs(actual - claimed) <= tolerance:
        return None
    return f"its objective is {actual:.12g}, not the claimed {claimed:.12g}"


def _generate_constraint_violations(
    problem: Problem, values: np.ndarray, names: Names
) -> Iterator[str]:
    is_exact = _is_exact(problem, values)
    terms = problem.coefficients * values[problem.columns]
    activities = problem.sum_by_row(terms)
    excess = np.maximum(problem.row_lower - activities, activities - problem.row_upper)
    # No row has a smaller tolerance, so only these few need their own.
    is_candidate = ~(excess <= TOLERANCE * MIN_COEFFICIENT)
    if is_candidate.any():
        entries = np.flatnonzero(is_candidate[problem.rows])
        columns = problem.columns[entries]
        tolerances = _compute_tolerances(
            problem.rows[entries], len(excess), terms[entries], is_exact[columns],
            np.where(problem.is_integer[columns], 0, problem.coefficients[entries]),
        )  # fmt: skip
        for i in np.flatnonzero(~(excess <= tolerances) | ~np.isfinite(activities)).tolist():
            sides = problem.row_lower[i], problem.row_upper[i]
            yield _describe_excess(names.describe_row(i), activities[i], *sides)

    def find_violated_activity(row: Row, products: QuadraticTerms | None) -> float | None:
        quadratic = _evaluate_products(products, values)
        terms = np.append(values[row.columns] * row.coefficients, quadratic)
        activity = terms.sum()
        if row.lower <= activity <= row.upper and np.isfinite(activity):
            return None
        (tolerance,) = _compute_tolerances(
            np.zeros(len(terms), int), 1, terms,
            np.append(is_exact[row.columns], np.zeros(len(quadratic), bool)),
            np.append(~problem.is_integer[row.columns] * row.coefficients, np.ones(len(quadratic))),
        )  # fmt: skip
        is_within = row.lower - tolerance <= activity <= row.upper + tolerance
        return None if is_within and np.isfinite(activity) else activity

    for i, (switch, value, row) in enumerate(problem.indicators):
        if values[switch] == value and (activity := find_violated_activity(row, None)) is not None:
            yield _describe_excess(names.describe_indicator(i), activity, row.lower, row.upper)
    for i, (row, products) in enumerate(problem.quadratic_rows):
        if (activity := find_violated_activity(row, products)) is not None:
            yield _describe_excess(names.describe_quadratic_row(i), activity, row.lower, row.upper)


def _is_exact(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Return a mask of the columns whose `values` are exact.

    A rounded integer or a value at its bound has no numerical error.
    """
    return problem.is_integer | (values == problem.lower) | (values == problem.upper)


def _compute_tolerances(
    rows: np.ndarray,
    row_count: int,
    terms: np.ndarray,
    is_exact: np.ndarray,
    continuous_coefficients: np.ndarray,
) -> np.ndarray:
    """Return the allowed violation of each row, from arrays with one element per term.

    Exact terms do not count, so `x + 1e9 y <= 1e9` is as strict as `x <= 0` at y = 1. Small
    continuous coefficients lower the minimum, so `1e-7 x - y <= 0` is too at y = 0.
    """
    inexact = np.where(is_exact, 0, terms)
    magnitude, total = (np.bincount(rows, part, row_count) for part in (abs(inexact), inexact))
    scale = np.zeros(row_count)
    np.maximum.at(scale, rows, abs(continuous_coefficients))
    minimum = np.where(scale < MIN_COEFFICIENT, 1, np.minimum(scale, 1))
    size = np.maximum(minimum, (magnitude + abs(total)) / 2)
    return TOLERANCE * size + ROUNDOFF * np.bincount(rows, abs(terms), row_count)


def _evaluate_products(products: QuadraticTerms | None, values: np.ndarray) -> np.ndarray:
    if products is None:
        return np.empty(0)
    return values[products.first] * values[products.second] * products.coefficients


def _describe_excess(subject: str, value: float, lower: float, upper: float) -> str:
    return f"{subject} is {value:.12g}, outside [{lower:.12g}, {upper:.12g}]"
