"""The acquisition function: expected improvement, adapted to noisy runs and to batches."""

import math

import numpy as np
from scipy.special import ndtr

from tracker.surrogate.gaussian_process import compute_stds


def compute_expected_improvement(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Return E[max(-d, 0)] for each loss difference to the incumbent d ~ N(mean, std²).

    EI = std · (z Φ(z) + φ(z)), with z = -mean / std.
    """
    z = -mean / std
    return std * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))


class BatchAcquisition:
    """Acquisition values of a fixed list of candidates, updated as runs are added to a batch.

    The value of a candidate is EI · std / sqrt(std² + noise_std²). The second factor is the share
    of the uncertainty that one run resolves, so it discounts candidates that are well measured.
    """

    def __init__(self, mean: np.ndarray, covariance: np.ndarray, noise_std: float) -> None:
        """`mean` and `covariance` are of the candidates' loss differences to the incumbent."""
        self._mean, self._covariance, self._noise_std = mean, covariance, noise_std

    def select_maximum(self, is_eligible: np.ndarray) -> tuple[int, float]:
        """Return the index and the acquisition value of the best eligible candidate."""
        std = compute_stds(self._covariance)
        expected_improvement = compute_expected_improvement(self._mean, std)
        acquisition_values = expected_improvement * std / np.hypot(std, self._noise_std)
        index = int(np.where(is_eligible, acquisition_values, -np.inf).argmax())
        return index, float(acquisition_values[index])

    def condition_on_pending(self, index: int) -> None:
        """Update the covariance as if candidate `index` had run and given its predicted loss.

        This is the kriging believer heuristic. It keeps similar candidates out of one batch.
        """
        column = self._covariance[index]
        reduction = np.outer(column, column) / (column[index] + self._noise_std**2)
        self._covariance = self._covariance - reduction
