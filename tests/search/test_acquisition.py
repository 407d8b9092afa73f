"""Expected improvement, and the selection of a batch."""

import numpy as np
import pytest

from tracker.search.acquisition import BatchAcquisition, compute_expected_improvement


def test_expected_improvement_equals_the_monte_carlo_estimate():
    mean, std = np.array([-0.5, 0.0, 0.3]), np.array([0.1, 1.0, 0.4])
    differences = np.random.default_rng(0).normal(mean, std, (200_000, 3))
    expected = np.maximum(-differences, 0).mean(axis=0)
    assert compute_expected_improvement(mean, std) == pytest.approx(expected, abs=0.005)


def test_pending_run_lowers_the_value_of_correlated_candidates():
    covariance = np.array([[1.0, 0.99, 0], [0.99, 1.0, 0], [0, 0, 0.5]])
    acquisition = BatchAcquisition(np.zeros(3), covariance, noise_std=0.1)
    is_eligible = np.array([False, True, True])
    assert acquisition.select_maximum(is_eligible)[0] == 1
    acquisition.condition_on_pending(0)
    assert acquisition.select_maximum(is_eligible)[0] == 2
