"""The analysis views, against hand-computed values.

Costs are close to the shift of 0.1 s, so that an error in handling the shift changes the results.
"""

import pytest


@pytest.fixture
def import_runs(workspace, tmp_path):
    def import_table(runs, header="instance,configuration,seconds", **options):
        lines = [f"{header},status", *(",".join(map(str, [*run, "optimal"])) for run in runs)]
        (tmp_path / "runs.csv").write_text("\n".join(lines) + "\n")
        workspace.import_results(tmp_path / "runs.csv", **{"time_limit": 60} | options)

    return import_table


def make_runs(**seconds):
    return [(f"i{k}", name, time) for k in range(20) for name, time in seconds.items()]


def test_speedup_is_null_where_the_baseline_never_ran(import_runs, run_query):
    import_runs([("a", "default", 0.2), ("a", "fast", 0.05), ("b", "fast", 9), ("b", "lone", 3)])
    rows = run_query("SELECT configuration, paired, speedup FROM leaderboard ORDER BY ALL")
    assert rows == [("default", 1, 1), ("fast", 1, pytest.approx(4)), ("lone", 0, None)]
    rows = run_query("SELECT instance, speedup FROM best_per_instance ORDER BY ALL")
    assert rows == [("a", pytest.approx(4)), ("b", None)]


def test_parameter_effect_is_a_speedup_on_instances_with_and_without_the_value(
    import_runs, run_query
):
    runs = [("a", "default", "default", 0.2), ("a", "off", "default", 0.05)]
    runs += [("b", "off", 1, 7), ("b", "off", 2, 21)]
    runs = [(f"{name}{copy}", *rest) for name, *rest in runs for copy in range(4)]
    import_runs(runs, header="instance,cuts,depth,seconds")
    rows = run_query(
        "SELECT value, configurations, pairs, speedup FROM parameter_effects ORDER BY ALL"
    )
    assert rows == [
        ("1", 1, 4, pytest.approx(3)),
        ("2", 1, 4, pytest.approx(1 / 3)),
        ("off", 3, 12, pytest.approx(4)),
    ]


def test_realised_speedup_equals_that_of_evaluate_and_counts_an_instance_once(
    workspace, import_runs, run_query
):
    import_runs(make_runs(default=0.2, fast=0.05))
    workspace.train()
    workspace.evaluate()
    evaluation = workspace.evaluate()
    assert evaluation.speedup == pytest.approx(4)
    assert evaluation.policies["model"]["worst_slowdown"] == 1
    rows = run_query("SELECT predicted_speedup, realised_speedup FROM predicted_vs_realised")
    assert rows == [pytest.approx((4, 4))] * evaluation.cases


def test_realised_speedup_is_null_without_a_run_of_either_configuration(
    workspace, import_runs, run_query
):
    import_runs(make_runs(default=0.2, fast=0.05))
    workspace.train()
    import_runs([("only_default", "default", 0.2), ("only_fast", "fast", 0.05)])
    workspace.recommend(["only_default", "only_fast"])
    assert run_query("SELECT realised_speedup FROM predicted_vs_realised") == [(None,), (None,)]


def test_setup_keeps_its_baseline_after_the_family_uses_another_solver(
    workspace, import_runs, write_instances, run_query
):
    workspace.collect(write_instances(range(1, 21)), family="days", solver="fake", jobs=1)
    workspace.train()
    workspace.evaluate(jobs=1)
    queries = (
        "SELECT configuration, paired, round(speedup, 6) FROM leaderboard",
        "SELECT value, round(speedup, 6) FROM parameter_effects",
    )
    conditions = """SEMI JOIN (FROM setups WHERE solver = 'fake') USING (setup_id)
        WHERE objective = 'time' ORDER BY ALL"""
    expected = [run_query(f"{query} {conditions}") for query in queries]
    import_runs(make_runs(default=0.2, fast=0.1), family="days", solver="highs")
    assert [run_query(f"{query} {conditions}") for query in queries] == expected
    assert all(rows and all(row[-1] for row in rows) for rows in expected)
    speedups = run_query("SELECT realised_speedup FROM predicted_vs_realised")
    assert speedups and all(2 < speedup < 8 for (speedup,) in speedups)
