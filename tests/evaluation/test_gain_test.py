"""The sequential test, on simulated gains."""

import math

import numpy as np
import pytest

from tracker.evaluation.gain_test import REFERENCE_CAP_FACTOR, GainTest

NOISE_STD = 0.3


def simulate_validation(rng, true_speedup, assumed_noise_std=NOISE_STD, case_count=20):
    """Return whether the gain is confirmed, and after how many cases."""
    test = GainTest(noise_std=assumed_noise_std)
    gains = rng.normal(math.log(true_speedup), 1.5 * NOISE_STD, case_count)
    gains = np.minimum(gains, math.log(REFERENCE_CAP_FACTOR))
    for count in range(1, case_count + 1):
        if test.is_confirmed_early(gains[:count], case_count) or test.is_futile(gains[:count]):
            break
    return test.is_confirmed(gains[:count]), count


@pytest.mark.parametrize("assumed_noise_std", [NOISE_STD, 0.8 * NOISE_STD])
def test_noise_is_confirmed_in_at_most_one_validation_of_twenty(assumed_noise_std):
    rng = np.random.default_rng(0)
    outcomes = [simulate_validation(rng, 1, assumed_noise_std)[0] for _ in range(1500)]
    assert np.mean(outcomes) <= 0.05


def test_true_gain_is_confirmed_and_a_larger_one_sooner():
    rng = np.random.default_rng(0)
    moderate, large = (
        np.mean([simulate_validation(rng, speedup) for _ in range(200)], axis=0)
        for speedup in (1.5, 3)
    )
    assert moderate[0] > 0.9 and large[0] > 0.99 and large[1] < 5 < moderate[1]


def test_training_noise_lets_three_uneven_cases_confirm_a_large_gain():
    gains = np.log([1.3, 4, 5])
    assert GainTest(noise_std=NOISE_STD).is_confirmed(gains) and not GainTest().is_confirmed(gains)


def test_two_similar_cases_do_not_confirm_a_gain_within_the_training_noise():
    gains = np.log([1.2, 1.21])
    assert GainTest().is_confirmed(gains) and not GainTest(noise_std=NOISE_STD).is_confirmed(gains)


def test_slowdown_prevents_an_early_stop_until_every_instance_has_a_case():
    test, gains = GainTest(noise_std=NOISE_STD), np.log([3, 3, 3, 3, 3, 0.7])
    assert test.is_confirmed_early(gains, 6) and not test.is_confirmed_early(gains, 10)


def test_small_gain_over_reused_runs_could_be_machine_drift():
    gains = np.random.default_rng(0).normal(0.12, 0.05, 60)
    assert GainTest().is_confirmed(gains) and not GainTest(reused_share=1).is_confirmed(gains)
