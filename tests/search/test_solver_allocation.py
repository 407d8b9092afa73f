import math

import numpy as np
import pytest

from tracker.search.options import DEFAULT_OPTIONS
from tracker.search.solver_allocation import (
    SolverEstimate,
    compute_expected_improvements,
    compute_lead_probabilities,
    compute_mean_losses,
)


def create_estimate(slowdown, evaluated_point_count):
    return SolverEstimate(dict.fromkeys(range(4), math.log(slowdown)), evaluated_point_count)


@pytest.mark.parametrize("seed", range(5))
def test_mean_losses_do_not_depend_on_which_instances_a_solver_ran(seed):
    rng = np.random.default_rng(seed)
    effects, offsets = rng.normal(size=3), rng.normal(0, 3, 12)
    estimates = [
        SolverEstimate({i: effect + offsets[i] for i in {0, *rng.choice(12, 4).tolist()}}, 0)
        for effect in effects
    ]
    assert np.diff(compute_mean_losses(estimates)) == pytest.approx(np.diff(effects))


def compute_improvement_share(slowdown, evaluated_point_count, best_point_count):
    estimates = [
        create_estimate(1, best_point_count),
        create_estimate(slowdown, evaluated_point_count),
    ]
    best_improvement, improvement = compute_expected_improvements(estimates, 0.8)
    return improvement / best_improvement


def test_slower_solver_is_dropped_only_once_tuning_cannot_close_the_gap():
    assert compute_improvement_share(3, 0, 20) > 0.5
    assert compute_improvement_share(3, 20, 20) < DEFAULT_OPTIONS.min_improvement_share
    assert compute_improvement_share(100, 0, 20) < DEFAULT_OPTIONS.min_improvement_share


def test_time_moves_from_a_well_tuned_solver_to_one_that_has_hardly_run():
    assert compute_improvement_share(2, 4, 4) < 0.5 < 1 < compute_improvement_share(2, 4, 100)


def test_only_a_close_solver_is_a_finalist():
    estimates = [create_estimate(slowdown, 20) for slowdown in (1, 1.1, 2)]
    is_finalist = compute_lead_probabilities(estimates) >= DEFAULT_OPTIONS.min_finalist_probability
    assert is_finalist.tolist() == [True, True, False]
