"""The default search as a whole: its result, instance clusters, screening and logging."""

import logging
from collections import Counter
from functools import partial

import numpy as np
import pytest

from tests.search.simulation import (
    ODD_INSTANCES,
    SPACE,
    TIME_SHIFT,
    create_model_based_search,
    get_true_cost,
    simulate_search,
)
from tracker.search.model_based import ModelBasedSearch
from tracker.search.options import SearchOptions
from tracker.selection.model_selection import is_significant_improvement


def test_incumbent_disables_the_useless_component_and_keeps_the_essential_one():
    search, _ = simulate_search(get_true_cost, 300)
    assert search.incumbent[:2] == (0, 1) and search.speedup > 2


def test_each_cluster_gets_its_own_incumbent():
    create_search = partial(create_model_based_search, clusters=[[0, 2, 4, 6], [1, 3, 5, 7]])
    search, _ = simulate_search(get_true_cost, 250, create_search)
    assert [incumbent[-1] for incumbent in search.cluster_incumbents] == [2, 0]


def test_trivial_instances_get_few_runs():
    def get_cost(point, instance):
        return get_true_cost(point, instance) if instance % 2 else (0.003, {})

    create_search = partial(create_model_based_search, clusters=[[0, 2, 4, 6], [1, 8, 3, 10, 5]])
    search, history = simulate_search(get_cost, 150, create_search)
    run_counts = Counter(request.instance_index for request, _ in history.runs)
    assert sum(run_counts[i] for i in (0, 2, 4, 6)) < 100 and run_counts[8] + run_counts[10] < 8
    assert search.cluster_incumbents[1][:2] == (0, 1)


def test_screening_runs_precede_full_runs():
    create_search = partial(create_model_based_search, screening_time_limit=1.5)
    search, history = simulate_search(get_true_cost, 80, create_search)
    caps = [request.cap_seconds for request, _ in history.runs]
    assert caps[:10] == [1.5] * 10 and caps[-1] != 1.5 and search.incumbent[0] == 0


@pytest.mark.parametrize("seed", range(2))
def test_screening_finalists_get_full_runs_on_several_instances(seed):
    initial_design = [(0, *SPACE.default[1:])]

    def get_cost(point, instance):
        return (20 if point[0] == 0 else 60) * (1 if point[1] else 3), {}

    def create_search(history):
        return ModelBasedSearch(history, [range(12)], initial_design, seed, 1_200, 10.0)

    search, history = simulate_search(get_cost, 1_200, create_search, seed)
    solved_instances = {
        request.instance_index for request, run in history.runs if not run.is_capped
    }
    assert search.incumbent[:2] == (0, 1) and len(solved_instances) > 3


def simulate_paired_gains(cost_function, point, instances, rng, noise_std):
    """Return the gain in log cost of `point` over the default, from one fresh run of each."""
    seconds = np.array(
        [[cost_function(p, i)[0] for i in instances] for p in (SPACE.default, point)]
    )
    noisy_seconds = seconds * rng.lognormal(0, noise_std, seconds.shape)
    default_losses, losses = np.log(noisy_seconds + TIME_SHIFT)
    return default_losses - losses


@pytest.mark.parametrize("is_gain_real", [False, True])
def test_held_out_runs_confirm_the_incumbent_only_if_its_gain_is_real(is_gain_real):
    """`test_overfitting.py` covers the validation of `tune` itself."""
    cost_function = get_true_cost if is_gain_real else lambda point, instance: (1.0, {})
    search_count, budget_seconds = (10, 40) if is_gain_real else (40, 12)
    estimated_count = confirmed_count = 0
    for seed in range(search_count):
        search, _ = simulate_search(cost_function, budget_seconds, seed=seed, noise_std=0.4)
        estimated_count += search.speedup > 1.05
        rng = np.random.default_rng(seed)
        gains = simulate_paired_gains(cost_function, search.incumbent, range(37, 67, 2), rng, 0.4)
        confirmed_count += search.incumbent != SPACE.default and is_significant_improvement(gains)
    assert estimated_count > search_count / 4
    assert confirmed_count >= 9 if is_gain_real else confirmed_count <= 2


def test_options_reach_the_optimizers():
    options = SearchOptions(max_exploration_progress=0.0)

    def create_search(history):
        return ModelBasedSearch(history, [ODD_INSTANCES], [], 0, 400, options=options)

    _, history = simulate_search(get_true_cost, 30, create_search)
    assert {request.point for request, _ in history.runs} == {SPACE.default}


def test_each_request_and_incumbent_is_logged_at_debug_level(caplog):
    with caplog.at_level(logging.DEBUG, logger="tracker.search"):
        search, history = simulate_search(get_true_cost, 30)
    assert {record.levelno for record in caplog.records} == {logging.DEBUG}
    assert sum(message.startswith("Requesting") for message in caplog.messages) == len(history.runs)
    assert f"New incumbent: {SPACE.get_non_default_values(search.incumbent)}" in caplog.messages
