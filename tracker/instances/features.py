"""Static instance features, computed from a problem's arrays without solving it."""

from typing import SupportsFloat

import numpy as np

from tracker.instances.problem import Problem

_COSINE_FREQUENCIES = (1, 2, 3, 5)
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def compute_features(problem: Problem) -> dict[str, float]:
    """Return the features of `problem` by name.

    Every problem has the same names, and all values are finite: a statistic of no values is 0.
    Stored models depend on the names, and import this function from this module.
    """
    row_count, column_count = len(problem.row_lower), len(problem.lower)
    magnitudes = abs(problem.coefficients)
    costs = problem.sense * problem.objective
    rhs = np.where(np.isfinite(problem.row_upper), problem.row_upper, problem.row_lower)
    bound_spans = problem.upper - problem.lower
    row_degrees = np.diff(problem.row_starts)
    column_degrees = np.bincount(problem.columns, minlength=column_count)
    is_binary = problem.is_integer & (problem.lower >= 0) & (problem.upper <= 1)
    row_norms = problem.sum_by_row(magnitudes)
    products = problem.quadratic_objective
    quadratic_costs = problem.sense * np.array(products.coefficients if products else [])
    features: dict[str, SupportsFloat] = {
        "variables": column_count,
        "rows": row_count,
        "nonzeros": len(magnitudes),
        "integer_variables": np.count_nonzero(problem.is_integer),
        "density": len(magnitudes) / max(row_count * column_count, 1),
        "rows_per_variable": row_count / max(column_count, 1),
        "is_maximisation": problem.sense == -1,
        "objective_offset": problem.offset,
        "sos_constraints": len(problem.sos),
        "indicator_constraints": len(problem.indicators),
        "quadratic_constraints": len(problem.quadratic_rows),
        "quadratic_objective_terms": len(quadratic_costs),
        "semicontinuous_variables": len(problem.semicontinuous),
        **_compute_shares(
            binary_variables=is_binary,
            general_integer_variables=problem.is_integer & ~is_binary,
            continuous_variables=~problem.is_integer,
            unbounded_variables=np.isinf(bound_spans),
            fixed_variables=bound_spans == 0,
            nonzero_costs=costs != 0,
            negative_costs=costs < 0,
            fractional_costs=costs != np.rint(costs),
            zero_rhs=rhs == 0,
            fractional_rhs=rhs != np.rint(rhs),
            unit_coefficients=magnitudes == 1,
            negative_coefficients=problem.coefficients < 0,
        ),
        **_compute_row_type_shares(problem, is_binary, magnitudes, rhs),
        **_compute_statistics("row_degree", row_degrees),
        **_compute_statistics("variable_degree", column_degrees),
        **_compute_statistics("log_coefficient", np.log10(magnitudes)),
        **_compute_statistics("objective", costs),
        **_compute_statistics("rhs", rhs),
        **_compute_moments("integer_objective", costs[problem.is_integer]),
        **_compute_moments("continuous_objective", costs[~problem.is_integer]),
        **_compute_moments("objective_per_entry", costs / np.maximum(column_degrees, 1)),
        **_compute_moments("equality_rhs", rhs[problem.row_lower == problem.row_upper]),
        **_compute_moments("relative_rhs", rhs / np.maximum(row_norms, 1e-9)),
        **_compute_moments("lower_rhs", problem.row_lower[np.isfinite(problem.row_lower)]),
        **_compute_moments("bound_span", bound_spans[np.isfinite(bound_spans)]),
        **_compute_moments("quadratic_objective", quadratic_costs),
        **_compute_order_features("objective", costs),
        **_compute_order_features("rhs", rhs),
    }
    return {name: float(value) for name, value in features.items()}


def _compute_mean(values: np.ndarray) -> float:
    return values.mean() if len(values) else 0.0


def _compute_shares(**masks: np.ndarray) -> dict[str, float]:
    """Return the fraction of true elements of each mask, as "share_NAME"."""
    return {f"share_{name}": _compute_mean(mask) for name, mask in masks.items()}


def _compute_moments(name: str, values: np.ndarray) -> dict[str, float]:
    return {
        f"{name}_mean": _compute_mean(values),
        f"{name}_std": values.std() if len(values) else 0.0,
    }


def _compute_statistics(name: str, values: np.ndarray) -> dict[str, float]:
    """Return the mean, standard deviation, extremes and quartiles of `values`."""
    sorted_values = np.sort(values) if len(values) else np.zeros(1)
    quantiles = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1}
    return _compute_moments(name, values) | {
        f"{name}_{label}": sorted_values[round(quantile * (len(sorted_values) - 1))]
        for label, quantile in quantiles.items()
    }


def _compute_row_type_shares(
    problem: Problem, is_binary: np.ndarray, magnitudes: np.ndarray, rhs: np.ndarray
) -> dict[str, float]:
    """Return the fraction of rows of each constraint type. The types overlap."""
    degrees = np.diff(problem.row_starts)
    binary_counts = problem.sum_by_row(is_binary[problem.columns])
    integer_counts = problem.sum_by_row(problem.is_integer[problem.columns])
    is_equality = problem.row_lower == problem.row_upper
    has_lower, has_upper = np.isfinite(problem.row_lower), np.isfinite(problem.row_upper)
    is_unit_binary = (binary_counts == degrees) & (problem.sum_by_row(magnitudes == 1) == degrees)
    is_set_row = is_unit_binary & (problem.sum_by_row(problem.coefficients) == degrees) & (rhs == 1)
    return _compute_shares(
        equality_rows=is_equality,
        at_most_rows=~has_lower,
        at_least_rows=~has_upper,
        range_rows=has_lower & has_upper & ~is_equality,
        partitioning_rows=is_set_row & is_equality,
        packing_rows=is_set_row & ~has_lower,
        covering_rows=is_set_row & ~has_upper,
        knapsack_rows=(binary_counts == degrees) & ~is_unit_binary & ~is_equality,
        variable_bound_rows=(degrees == 2) & (binary_counts == 1) & ~is_equality,
        continuous_rows=integer_counts == 0,
        mixed_rows=(integer_counts > 0) & (integer_counts < degrees),
    )


def _compute_order_features(name: str, values: np.ndarray) -> dict[str, float]:
    """Return features that depend on the order of `values`, unlike their statistics.

    "wave" features are low-frequency coefficients of the discrete cosine transform. Models list
    their periods in order, so these distinguish a morning peak from an evening peak. "roughness" is
    the mean absolute difference of adjacent values. "scatter" gives each index a distinct weight,
    and so changes when any two different values are swapped.
    """
    # The tolerance keeps rounding errors from being scaled up to unit variance.
    is_constant = len(values) == 0 or values.std() <= 1e-12 * abs(values).max()
    standardized = np.zeros(len(values)) if is_constant else (values - values.mean()) / values.std()
    midpoints = np.arange(len(values)) + 0.5
    return {
        **{
            f"{name}_wave_{frequency}": _compute_mean(
                standardized * np.cos(np.pi * frequency * midpoints / len(midpoints))
            )
            for frequency in _COSINE_FREQUENCIES
        },
        f"{name}_roughness": _compute_mean(abs(np.diff(standardized))),
        f"{name}_scatter": _compute_mean(standardized * (midpoints * _GOLDEN_RATIO % 1)),
    }
