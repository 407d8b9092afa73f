import numpy as np
import pytest

from tests.selection.helpers import make_space, make_training_data
from tracker.selection.candidates import estimate_loss_table
from tracker.surrogate.gaussian_process import fit_surrogate
from tracker.surrogate.prior import Prior


def test_capped_times_count_as_lower_bounds():
    space, rng = make_space(2), np.random.default_rng(0)
    instance_offsets = rng.normal(0, 1, (400, 1))
    losses = instance_offsets + np.array([0, 0.5]) + rng.normal(0, 0.3, (400, 2))
    caps = losses[:, :1] + np.array([9, 0.3])  # relative to the baseline, as in adaptive capping
    surrogate = fit_surrogate(Prior.from_space(space), make_training_data(space, losses, caps))
    assert np.minimum(losses, caps).mean(axis=0) @ [-1, 1] < 0.3
    assert surrogate.predict_differences([(0,), (1,)])[0][1] == pytest.approx(0.5, abs=0.1)


def test_improvement_on_easy_instances_is_not_extrapolated_to_much_harder_ones():
    space, rng = make_space(2), np.random.default_rng(0)
    # Easy and hard instances of one cluster, followed by a second cluster.
    instance_offsets = np.repeat([-1.0, 3.0, 1.0], 10)[:, None]
    losses = instance_offsets + np.array([0, -1]) + rng.normal(0, 0.1, (30, 2))
    feature_vectors = [dict.fromkeys("abc", 1e4 * (index >= 20)) for index in range(30)]
    training_data = make_training_data(space, losses, 1.5)
    _, estimates, _ = estimate_loss_table(
        Prior.from_space(space), training_data, feature_vectors, ()
    )
    assert estimates.argmin(axis=1).tolist() == [1] * 10 + [0] * 10 + [1] * 10
