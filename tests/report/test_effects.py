import numpy as np
import pytest

from tracker.report.effects import estimate_effects

CHANGES = {"a": 1, "b": 1, "c": 1}


def make_gain_row(choices, gain, instances=10, is_censored=False):
    statistics = {
        "gain": gain,
        "instances": instances,
        "variance": 0.04,
        "is_censored": is_censored,
    }
    return {"choices": choices, **statistics}


def estimate_by_parameter(gains, changes=CHANGES):
    return {effect.change[0]: effect for effect in estimate_effects(gains, changes)}


def test_intervals_cover_the_true_effects():
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        true_effects = dict(zip(CHANGES, rng.normal(0, 0.4, 3), strict=True))
        gains = [make_gain_row({}, 0.0)]
        for _ in range(20):
            choices = {name: 1 for name in CHANGES if rng.random() < 0.5}
            gain = sum(true_effects[name] for name in choices) + rng.normal(0, 0.1)
            gains.append(make_gain_row(choices, max(gain, -0.2), is_censored=gain < -0.2))
        covered += [
            e.low < np.exp(true_effects[name]) < e.high
            for name, e in estimate_by_parameter(gains).items()
        ]
    assert np.mean(covered) > 0.88


def test_effective_change_is_separated_from_a_neutral_one():
    observations = [({}, 0), ({"a": 1}, 0.7), ({"b": 1}, 0), ({"a": 1, "b": 1}, 0.7)]
    effects = estimate_by_parameter([make_gain_row(*row) for row in observations])
    assert effects["a"].speedup == pytest.approx(2, rel=0.05)
    assert effects["b"].low < 1 < effects["b"].high < effects["a"].low


def test_confounded_changes_have_no_significant_individual_effect():
    effects = estimate_by_parameter(
        [make_gain_row({}, 0, 500), make_gain_row({"a": 1, "b": 1}, 0.7, 500)]
    )
    assert all(effect.low < 1 < effect.high for effect in effects.values())


def test_run_with_a_very_low_cap_does_not_count_as_a_speedup():
    effect = estimate_by_parameter(
        [make_gain_row({}, 0), make_gain_row({"a": 1}, 3.0, 1, is_censored=True)]
    )["a"]
    assert effect.speedup == pytest.approx(1, abs=0.01)
