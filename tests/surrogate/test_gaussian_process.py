"""The Gaussian process on synthetic losses with known effects."""

import numpy as np
import pytest

from tracker.spaces.compiler import compile_space
from tracker.surrogate.gaussian_process import fit_surrogate, select_informative_points
from tracker.surrogate.prior import Prior
from tracker.surrogate.training_data import TrainingData

SWITCH = {"values": [0, 1], "default": 0, "weight": 8}
SPACE = compile_space({"parameters": {"a": SWITCH, "b": SWITCH}}, None)


def build_training_data(points, losses):
    """Return one uncensored run for each entry of `losses`, a table by instance and point."""
    instance_indices, point_indices = np.indices(losses.shape).reshape(2, -1)
    is_censored = np.zeros(losses.size, dtype=bool)
    return TrainingData(
        points, len(losses), point_indices, instance_indices, losses.ravel(), is_censored
    )


@pytest.fixture(scope="module")
def surrogate():
    """Fitted to runs in which `a` adds -0.4 and `b` adds 0.2, but never both."""
    rng = np.random.default_rng(0)
    offsets = np.linspace(-1, 1, 100)[:, None]
    losses = offsets + np.array([0, -0.4, 0.2]) + rng.normal(0, 0.15, (100, 3))
    return fit_surrogate(
        Prior.from_space(SPACE), build_training_data([(0, 0), (1, 0), (0, 1)], losses)
    )


def test_fit_recovers_effects_offsets_and_noise(surrogate):
    mean, _ = surrogate.predict_differences([(0, 0), (1, 0), (0, 1)])
    assert mean == pytest.approx([0, -0.4, 0.2], abs=0.06)
    assert np.corrcoef(surrogate.instance_offsets, np.linspace(-1, 1, 100))[0, 1] > 0.97
    assert surrogate.noise_std == pytest.approx(0.15, abs=0.03)


def test_unevaluated_combination_is_predicted_additively_with_more_variance(surrogate):
    mean, covariance = surrogate.predict_differences([(0, 0), (1, 0), (1, 1)])
    assert mean[2] == pytest.approx(-0.2, abs=0.1)
    assert covariance[2, 2] > 2 * covariance[1, 1]


def test_informative_points_include_the_default_the_best_and_the_latest():
    losses = np.zeros((2, 100))
    losses[:, 50] = -1
    indices = select_informative_points(
        build_training_data([(index,) for index in range(100)], losses), 12
    )
    assert len(indices) == 12 and {0, 50, 99} <= set(indices)
