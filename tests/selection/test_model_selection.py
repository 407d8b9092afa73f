import numpy as np

from tests.selection.helpers import make_named_space, make_space, make_training_data
from tracker.selection.model_selection import fit_selector
from tracker.selection.protocol import PolicyLevel


def test_on_pure_noise_the_default_is_kept_in_95_of_100_trials():
    space, false_positives = make_space(15), 0
    for seed in range(100):
        losses = np.random.default_rng(seed).normal(0, 0.5, (12, 15))
        model, _ = fit_selector(space, make_training_data(space, losses), [{}] * 12, (), seed)
        false_positives += model.policy_level > PolicyLevel.DEFAULT
    assert false_positives <= 5


def test_uninformative_features_keep_the_default_policy():
    space, false_positives = make_named_space(), 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        feature_vectors = [dict(zip("wxyz", rng.normal(size=4), strict=True)) for _ in range(20)]
        losses = rng.normal(size=(20, 1)) + rng.normal(0, 0.5, (20, 3))
        model, _ = fit_selector(space, make_training_data(space, losses), feature_vectors, (), seed)
        false_positives += model.policy_level > PolicyLevel.DEFAULT
    assert false_positives <= 1


def test_single_runs_on_one_instance_do_not_count_as_a_measured_table():
    space, losses = make_space(15), np.random.default_rng(0).normal(0, 0.3, (1, 15))
    _, metrics = fit_selector(space, make_training_data(space, losses), [{}], (), 0)
    assert metrics["measured_share"] == 0
