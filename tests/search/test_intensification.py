"""The instances, seeds and caps of the default search's runs, on the simulated solver."""

from collections import Counter
from functools import partial

import numpy as np

from tests.search.simulation import create_model_based_search, get_true_cost, simulate_search


def test_instances_are_used_evenly_and_most_runs_are_uncensored():
    _, history = simulate_search(get_true_cost, 500)
    run_counts = Counter(request.instance_index for request, _ in history.runs)
    assert len(run_counts) == 18 and max(run_counts.values()) < 2 * len(history.runs) / 18
    assert 0 < np.mean([result.is_capped for _, result in history.runs]) < 0.4
    run_keys = [
        (request.point, request.instance_index, request.seed) for request, _ in history.runs
    ]
    assert len(set(run_keys)) == len(run_keys)


def test_no_two_runs_on_an_instance_share_a_seed():
    _, history = simulate_search(get_true_cost, 100)
    instance_seed_pairs = {(request.instance_index, request.seed) for request, _ in history.runs}
    assert len(instance_seed_pairs) == len(history.runs)


def test_hard_instances_get_a_small_share_of_the_budget():
    def get_cost(point, instance):
        seconds, component_seconds = get_true_cost(point, instance)
        return seconds * (1 if instance > 4 else 200), component_seconds

    search, history = simulate_search(get_cost, 100)
    assert (
        sum(result.seconds for request, result in history.runs if request.instance_index <= 4) < 30
    )
    assert search.incumbent[:2] == (0, 1)


def test_search_proceeds_when_every_instance_exceeds_the_initial_cap():
    def get_cost(point, instance):
        return 15 * get_true_cost(point, instance)[0], {}

    create_search = partial(create_model_based_search, clusters=[[1, 3]])
    search, _ = simulate_search(get_cost, 1_500, create_search)
    assert search.incumbent[0] == 0
