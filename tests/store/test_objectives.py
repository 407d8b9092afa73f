"""The definitions in SQL, on small worked examples."""

import math

import pytest
from scipy.stats import t

from tracker.store.database import Store
from tracker.store.records import Setup
from tracker.store.session import get_utc_now


@pytest.fixture
def record_runs(workspace):
    store = Store(workspace.path)

    def record_rows(*runs, gap=0.0, time_limit=10.0):
        setup = Setup("any", "1", "here", time_limit, gap, 1, {})
        defaults = {
            "setup_id": setup.setup_id,
            "instance_id": 1,
            "seed": 0,
            "seconds": 1.0,
            "sense": 1,
            "is_solution_trusted": True,
        }
        rows = [
            defaults | {"configuration_id": index, "reported_status": "optimal"} | run
            for index, run in enumerate(runs)
        ]
        instance = {
            "instance_id": 1,
            "family": "f",
            "name": "a",
            "origin": "added",
            "added_at": get_utc_now(),
        }
        store.record_rows(setups=[setup.to_row()], instances=[instance], observations=rows)

    return record_rows


def make_run(primal, dual, **columns):
    return {"primal_bound": primal, "dual_bound": dual, **columns}


def get_costs(run_query, objective):
    query = "SELECT cost FROM performance WHERE objective = ? ORDER BY configuration_id"
    return [cost for (cost,) in run_query(query, objective)]


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize("order", [1, -1])
def test_better_trusted_solution_marks_a_run_wrong_in_either_order(
    record_runs, run_query, sense, order
):
    runs = [make_run(11 * sense, 11 * sense, seconds=0.1), make_run(10 * sense, 10 * sense)]
    record_runs(*[run | {"sense": sense} for run in runs][::order])
    assert run_query("SELECT status FROM runs ORDER BY seconds") == [("wrong",), ("optimal",)]
    scores = run_query(
        "SELECT score FROM performance WHERE objective = 'time' ORDER BY configuration_id"
    )
    assert scores[::order] == [(0,), (1,)]


@pytest.mark.parametrize("sense", [1, -1])
def test_best_bounds_ignore_violations_and_later_runs(record_runs, run_query, sense):
    runs = [
        make_run(9 * sense, None, is_solution_trusted=None),
        make_run(11 * sense, None),
        make_run(8 * sense, None, violation="row 1"),
        make_run(10 * sense, None),
        {"reported_status": "unbounded"},
    ]
    record_runs(*[run | {"sense": sense} for run in runs])
    query = "SELECT best_trusted_bound, best_bound, is_called_unbounded FROM best_bounds_until(?)"
    assert run_query(query, 1) == [(None, 9 * sense, False)]
    assert run_query(query, 3) == [(11 * sense, 11 * sense, False)]
    assert run_query(query, 5) == [(10 * sense, 10 * sense, True)]


def test_solution_from_another_setup_refutes_infeasibility(record_runs, run_query):
    record_runs({"reported_status": "infeasible"})
    record_runs(make_run(5, 0, reported_status="time_limit"), time_limit=99.0)
    assert run_query("SELECT status FROM runs ORDER BY run_id") == [("wrong",), ("time_limit",)]
    assert run_query("SELECT status FROM runs_until(1)") == [("infeasible",)]


def test_solution_with_a_violation_refutes_no_run(record_runs, run_query):
    record_runs(make_run(10, 10), make_run(9, 9, violation="row 1"))
    assert run_query("SELECT status FROM runs ORDER BY run_id") == [("optimal",), ("wrong",)]


def test_optima_within_the_stopping_gap_are_both_optimal(record_runs, run_query):
    record_runs(make_run(1000.05, 1000.05), make_run(1000, 1000), gap=1e-4)
    assert run_query("SELECT DISTINCT status FROM runs") == [("optimal",)]


def test_optimal_run_keeps_its_gap_and_has_zero_gap_cost(record_runs, run_query):
    record_runs(make_run(100, 3), gap=1e-4)
    assert run_query("SELECT gap, dual_bound FROM runs") == [(0.97, 3)]
    assert get_costs(run_query, "gap") == [0]


def test_timeout_without_incumbent_ranks_below_any_solution(record_runs, run_query):
    runs = make_run(None, 5), make_run(7, None), make_run(7, -5), make_run(8, 6), make_run(0, 0)
    record_runs(*(run | {"reported_status": "time_limit", "instance_id": 1} for run in runs[:4]))
    assert get_costs(run_query, "gap") == [math.inf, 1, 1, 0.25]
    assert run_query("SELECT relative_gap(0, 0)") == [(0,)]


def test_unfinished_and_failed_runs_cost_more_than_finished_runs(record_runs, run_query):
    record_runs(
        {"seconds": 10.5, "nodes": 900},
        {"reported_status": "time_limit", "seconds": 10, "nodes": 1},
        {"reported_status": "crashed", "seconds": 0.01, "nodes": 0},
    )
    assert get_costs(run_query, "time") == [10.5, 100, math.inf]
    assert get_costs(run_query, "nodes") == [900, math.inf, math.inf]


def test_integrals_and_primal_gap(record_runs, run_query):
    curve = [{"seconds": 1, "primal": 20, "dual": None}, {"seconds": 3, "primal": 16, "dual": 4}]
    record_runs(make_run(16, 4, reported_status="time_limit", seconds=10, curve=curve))
    record_runs(make_run(8, 8), time_limit=99.0)
    costs = dict(run_query("SELECT objective, cost FROM run_costs WHERE run_id = 1"))
    assert costs["primal_dual_integral"] == pytest.approx(1 + 2 * 1 + 7 * 0.75)
    assert costs["primal_integral"] == pytest.approx(1 + 2 * 0.6 + 7 * 0.5)
    assert costs["primal_gap"] == 0.5


def test_capped_cost_is_censored_and_unscored_until_an_uncapped_run(record_runs, run_query):
    query = "SELECT objective, cost, is_censored, score FROM performance"
    record_runs({"reported_status": "capped", "seconds": 0.5})
    assert run_query(query) == [("time", 0.5, True, None)]
    record_runs({"seconds": 2.0})
    assert run_query(f"{query} WHERE objective = 'time'") == [("time", 2.0, False, 1)]


def test_setups_are_never_pooled(record_runs, run_query):
    record_runs({"seconds": 1.0})
    record_runs({"seconds": 5.0}, gap=0.01)
    assert sorted(get_costs(run_query, "time")) == [1, 5]


def test_t_quantile_matches_scipy(run_query):
    for degrees, value in run_query("SELECT n, t_975(n) FROM range(1, 200) AS counted (n)"):
        assert value == pytest.approx(t.ppf(0.975, degrees), rel=1e-3)


@pytest.mark.parametrize(
    ("optimal_count", "unbounded_count", "wrong_claim"),
    [(3, 1, "unbounded"), (1, 1, "unbounded"), (1, 2, "optimal")],
)
def test_minority_claim_on_boundedness_is_wrong(
    record_runs, run_query, optimal_count, unbounded_count, wrong_claim
):
    record_runs(
        *[make_run(10, 10)] * optimal_count, *[{"reported_status": "unbounded"}] * unbounded_count
    )
    query = "SELECT DISTINCT reported_status FROM runs_until(99) WHERE status = 'wrong'"
    assert run_query(query) == [(wrong_claim,)]


def test_contradicting_untrusted_runs_are_wrong_until_a_trusted_run_refutes_one(
    record_runs, run_query
):
    untrusted = {"is_solution_trusted": None}
    record_runs(make_run(1403, 1403, **untrusted), make_run(586, 586, **untrusted))
    assert run_query("SELECT DISTINCT status FROM runs") == [("wrong",)]
    record_runs(make_run(1403, 1403))
    statuses = run_query("SELECT status FROM runs ORDER BY run_id")
    assert statuses == [("optimal",), ("wrong",), ("optimal",)]


def test_finite_bound_of_a_timeout_refutes_unbounded(record_runs, run_query):
    record_runs(make_run(10, 5, reported_status="time_limit"), {"reported_status": "unbounded"})
    assert run_query("SELECT status FROM runs ORDER BY run_id") == [("time_limit",), ("wrong",)]


def test_untrusted_solution_is_valid_if_a_trusted_one_refutes_the_bound(record_runs, run_query):
    untrusted = {"is_solution_trusted": None}
    record_runs(make_run(11, 11, **untrusted), make_run(10, 10, **untrusted), make_run(10, 10))
    statuses = run_query("SELECT status FROM runs ORDER BY run_id")
    assert statuses == [("wrong",), ("optimal",), ("optimal",)]
