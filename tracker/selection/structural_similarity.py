"""Structural similarity of MIP instances, independent of their size and coefficient values."""

import math
from collections.abc import Sequence

import numpy as np

from tracker.selection.clustering import select_farthest_first
from tracker.selection.scaling import Features

_SHARE_FEATURES = (
    "is_maximisation", "share_binary_variables", "share_general_integer_variables",
    "share_continuous_variables", "share_equality_rows", "share_at_most_rows",
    "share_at_least_rows", "share_partitioning_rows", "share_packing_rows", "share_covering_rows",
    "share_knapsack_rows", "share_variable_bound_rows", "share_continuous_rows",
    "share_mixed_rows", "share_negative_coefficients", "share_unit_coefficients",
    "share_nonzero_costs", "share_zero_rhs", "share_unbounded_variables",
)  # fmt: skip
CONSTRUCT_FEATURES = (
    "sos_constraints", "indicator_constraints", "quadratic_constraints",
    "quadratic_objective_terms", "semicontinuous_variables",
)  # fmt: skip
STRUCTURAL_FEATURES = (*_SHARE_FEATURES, *CONSTRUCT_FEATURES, "rows_per_variable")
MAX_DISTANCE = 0.15
"""The maximum Chebyshev distance between the encoded features of two similar instances."""
_MAX_ASPECT_FACTOR = 4.0
"""The factor between two values of `rows_per_variable` that is encoded as `MAX_DISTANCE`."""
_MAX_PROTOTYPES = 100

Prototypes = list[list[float]]
"""The encoded structural features of a subset of a family's instances that covers all of them."""


def select_prototypes(rows: Sequence[Sequence[float]]) -> Prototypes:
    """Return prototypes for `rows`, which holds the `STRUCTURAL_FEATURES` of each instance."""
    if not rows:
        return []
    points = _encode_features(rows)
    indices, _ = select_farthest_first(
        lambda index: _compute_distances(points, points[index]), _MAX_PROTOTYPES, MAX_DISTANCE / 4
    )
    return points[indices].round(3).tolist()


def resembles_prototypes(features: Features, prototypes: Prototypes) -> bool:
    """Return whether the instance with `features` is within `MAX_DISTANCE` of a prototype."""
    if not prototypes:
        return False
    (point,) = _encode_features([[features.get(name) for name in STRUCTURAL_FEATURES]])
    return bool(_compute_distances(np.array(prototypes), point).min() <= MAX_DISTANCE)


def _encode_features(rows: Sequence[Sequence[float | None]]) -> np.ndarray:
    values = np.nan_to_num(np.array(rows, dtype=float))
    shares, construct_counts, aspect_ratio = np.hsplit(values, [len(_SHARE_FEATURES), -1])
    log_ratio = np.log(np.maximum(aspect_ratio, 1e-6)) * MAX_DISTANCE / math.log(_MAX_ASPECT_FACTOR)
    return np.hstack([shares, construct_counts > 0, log_ratio])


def _compute_distances(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    return abs(points - point).max(axis=1)
