"""Incumbent selection from run histories that are written by hand."""

import math

from tests.search.simulation import SPACE, TIME_LIMIT, TIME_SHIFT
from tracker.runs import RunResult, RunStatus
from tracker.search.run_history import RunHistory
from tracker.search.state import SearchState
from tracker.surrogate.prior import Prior


def test_revised_losses_change_the_incumbent():
    history, challenger = RunHistory(SPACE, TIME_LIMIT, None), (0, *SPACE.default[1:])
    state = SearchState(history, [0], Prior.from_space(SPACE), screening_time_limit=None)
    for seed, point in enumerate([SPACE.default, challenger] * 5):
        result = RunResult(RunStatus.TIME_LIMIT, TIME_LIMIT, 0.0)
        history.add_result(history.create_request(point, 0, seed), result)
    state.update()
    state.refit()
    assert state.incumbent == SPACE.default
    for run_index in range(0, 10, 2):
        history.revise_result(run_index, 3.0)
    state.update()
    state.refit()
    assert state.incumbent == challenger


def test_screening_prefers_a_better_dual_bound_to_a_better_primal_bound():
    history = RunHistory(SPACE, TIME_LIMIT, TIME_SHIFT)
    best_dual_point, best_primal_point = (0, *SPACE.default[1:]), (1, 0, *SPACE.default[2:])
    state = SearchState(history, [0], Prior.from_space(SPACE), screening_time_limit=5.0)
    bounds = {
        best_dual_point: (math.inf, 99),
        best_primal_point: (100, 95),
        SPACE.default: (104, 94),
    }
    for seed, (point, (primal, dual)) in enumerate([*bounds.items()] * 3):
        gap = (primal - dual) / 100
        result = RunResult(
            RunStatus.CAPPED,
            5.0,
            1.6,
            gap,
            normalized_primal_bound=primal,
            normalized_dual_bound=dual,
        )
        history.add_result(history.create_request(point, 0, seed, 5.0), result)
        state.update()
    state.refit()
    assert state.incumbent == best_dual_point
