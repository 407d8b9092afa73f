"""Standardise feature vectors that may have missing values, infinities and constant columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracker.errors import InputError

Features = Mapping[str, float | None]
"""The feature vector of one instance, by feature name. None is a missing value."""
_MAX_Z_SCORE = 6.0


def parse_feature_value(name: str, value: Any) -> float:
    """Return `value` as a float, or NaN for None. Raise `InputError` if it is not numeric."""
    try:
        return np.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The feature {name} is {value!r:.40}. Give a number, or None for a missing value."
        ) from error


def _build_asinh_matrix(feature_vectors: Sequence[Features], names: Sequence[str]) -> np.ndarray:
    """Return asinh of the features in `names`, with one row per instance.

    Features span many orders of magnitude; asinh compresses them like a logarithm, for any sign.
    """
    rows = [
        [parse_feature_value(name, vector.get(name)) for name in names]
        for vector in feature_vectors
    ]
    return np.arcsinh(np.reshape(rows, (len(feature_vectors), len(names))))


@dataclass(frozen=True)
class Scaler:
    """Transforms features to z-scores of their asinh values.

    A missing value becomes 0, the mean. Infinities and outliers are clipped to ±6.
    """

    names: tuple[str, ...]
    means: np.ndarray
    stds: np.ndarray

    @classmethod
    def fit(cls, feature_vectors: Sequence[Features], min_std: float = 0.0) -> Scaler:
        """Return the fitted scaler. It drops constant features unless `min_std` is positive."""
        names = sorted({name for vector in feature_vectors for name in vector})
        values = np.ma.masked_invalid(_build_asinh_matrix(feature_vectors, names))
        means = np.ma.filled(values.mean(0), 0)
        stds = np.maximum(np.ma.filled(values.std(0), 0), min_std)
        columns = np.flatnonzero(stds > 1e-9 * np.abs(means))
        return cls(tuple(names[column] for column in columns), means[columns], stds[columns])

    def transform(self, feature_vectors: Sequence[Features]) -> np.ndarray:
        """Return the z-scores, with one row per instance and one column per entry of `names`."""
        z_scores = (_build_asinh_matrix(feature_vectors, self.names) - self.means) / self.stds
        return np.clip(np.nan_to_num(z_scores), -_MAX_Z_SCORE, _MAX_Z_SCORE)

    def to_dict(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "means": self.means.tolist(),
            "deviations": self.stds.tolist(),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Scaler:
        return cls(
            tuple(stored["names"]), np.array(stored["means"]), np.array(stored["deviations"])
        )
