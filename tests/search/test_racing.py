"""Random search and ParamILS on the simulated solver."""

import logging

import pytest

from tests.search.simulation import ODD_INSTANCES, SPACE, get_true_cost, simulate_search
from tracker.search.racing import ParamILS, RandomSearch


@pytest.mark.parametrize("search_class", [RandomSearch, ParamILS])
def test_incumbent_disables_the_useless_component_and_keeps_the_essential_one(search_class, caplog):
    with caplog.at_level(logging.DEBUG, logger="tracker.search"):
        search, _ = simulate_search(
            get_true_cost, 300, lambda history: search_class(history, ODD_INSTANCES, 0)
        )
    assert search.incumbent[:2] == (0, 1) and search.speedup > 2
    assert f"New incumbent: {SPACE.get_non_default_values(search.incumbent)}" in caplog.messages
