"""Batches and candidates of the optimizer, on the simulated solver."""

from unittest.mock import patch

from tests.search.simulation import simulate_search
from tracker.search.state import SearchState
from tracker.spaces.compiler import compile_space


def test_fast_runs_are_batched_so_that_refits_are_rare():
    with patch.object(SearchState, "refit", autospec=True, side_effect=SearchState.refit) as refit:
        _, history = simulate_search(lambda point, instance: (0.1, {}), 60)
    assert len(history.runs) > 500 and refit.call_count < len(history.runs) / 6


def test_exhausted_space_retries_a_point_that_was_capped_by_noise():
    space = compile_space({"parameters": {"a": {"values": [0, 1], "default": 0}}}, None)

    def get_cost(point, instance):
        return 1 / (1 + 0.3 * point[0]), {}

    for seed in range(12):
        search, _ = simulate_search(get_cost, 150, seed=seed, noise_std=0.3, space=space)
        assert search.incumbent == (1,), seed
