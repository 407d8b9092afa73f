"""The runs that a surrogate is fitted to, as arrays."""

from dataclasses import dataclass

import numpy as np

from tracker.spaces.space import Point


@dataclass(frozen=True)
class TrainingData:
    """Runs of `points` on `instance_count` instances. Each array has one entry per run."""

    points: list[Point]
    """The distinct configurations, the default first."""
    instance_count: int
    point_indices: np.ndarray
    """Indices into `points`."""
    instance_indices: np.ndarray
    """From 0 to `instance_count` - 1."""
    losses: np.ndarray
    """The logarithm of the shifted cost."""
    is_censored: np.ndarray
    """Whether the run was capped, so that its loss is a lower bound."""

    def select_runs(self, mask: np.ndarray) -> TrainingData:
        """Return the runs where `mask` is true, with the same point and instance indices."""
        columns = self.point_indices, self.instance_indices, self.losses, self.is_censored
        return TrainingData(self.points, self.instance_count, *(column[mask] for column in columns))

    def count_runs_per_point(self) -> np.ndarray:
        """Return the number of runs of each of `points`."""
        return np.bincount(self.point_indices, minlength=len(self.points))
