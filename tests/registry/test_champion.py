"""Which commands change the champion, and with it the solver and the gap that `solve` uses."""

import pytest

from tracker.cli.tune_summary import format_tuned
from tracker.errors import UsageError

pytest_plugins = ["tests.registry.champion_fixtures"]
pytestmark = pytest.mark.usefixtures("inline_runs")
TUNE_OPTIONS = {"budget": 5, "jobs": 1}


def get_served_setup(workspace):
    """Return the version, the solver and the gap that a recommendation has now."""
    (recommendation,) = workspace.recommend("day1")
    return recommendation.model_version, recommendation.solver, recommendation.parameters.get("gap")


def write_results(path):
    rows = (
        f"day{k},{n},optimal,{s}\n" for k in range(1, 21) for n, s in (("default", 9), ("b", 1))
    )
    path.write_text("instance,configuration,status,seconds\n" + "".join(rows))
    return path


def test_slower_solver_is_compared_at_the_same_gap_and_loses(champion_workspace, notes, run_query):
    result = champion_workspace.tune(solver="slow", **TUNE_OPTIONS)
    assert "slow" in notes.texts[0] and "Gap: 0.001. Threads: 1" in notes.texts[0]
    assert (result.champion, result.solver, result.trained.solver) == (1, "fake", "slow")
    assert "worse than the champion" in result.trained.reason
    assert get_served_setup(champion_workspace) == (1, "fake", 0.001)
    assert result.settings_file.name == "days.v1.txt" and result.evaluation.speedup_low > 3
    query = """SELECT DISTINCT policy, solver FROM evaluations JOIN setups USING (setup_id)
        WHERE model_version = 2 AND policy IN ('model', 'champion') ORDER BY 1"""
    assert run_query(query) == [("champion", "fake"), ("model", "slow")]
    assert champion_workspace.status()[0]["solver"] == "fake" and run_query("FROM orphans") == []


def test_faster_solver_wins_and_promote_restores_the_older_setup(
    workspace, write_instances, run_query
):
    workspace.collect(
        write_instances(range(1, 21)), solver="slow", fix={"spare": 2}, threads=2, jobs=1
    )
    workspace.train()
    result = workspace.tune(solver="fake", **TUNE_OPTIONS)
    assert "beat the champion" in result.trained.reason and not result.trained.replacement
    assert get_served_setup(workspace) == (2, "fake", 0.01)
    workspace.promote(1)
    assert workspace.collect(jobs=1).runs_made == 0
    assert workspace.train().solver == "slow"
    assert run_query("SELECT DISTINCT threads FROM setups") == [(2,)]


def test_requested_gap_replaces_the_champion_and_reports_the_cause(champion_workspace):
    replacement = champion_workspace.tune(gap=0.05, **TUNE_OPTIONS).trained.replacement
    assert "Version 1 is replaced" in replacement and "from 0.001 to 0.05" in replacement
    assert get_served_setup(champion_workspace) == (2, "fake", 0.05)


def test_automatic_objective_is_compared_with_the_champion(champion_workspace, run_query):
    result = champion_workspace.tune(time_limit=0.1, **TUNE_OPTIONS)
    query = "SELECT DISTINCT objective FROM evaluations WHERE policy = 'champion'"
    assert run_query(query) == [("primal_dual_integral",)] and not result.trained.replacement


@pytest.mark.parametrize("has_champion", [True, False])
def test_import_changes_neither_solve_nor_the_next_campaign(
    workspace, write_instances, tmp_path, has_champion
):
    workspace.collect(write_instances(range(1, 21)), solver="fake", gap=0.001, jobs=1)
    if has_champion:
        workspace.train()
    before = get_served_setup(workspace)
    workspace.import_results(write_results(tmp_path / "old.csv"), family="days", solver="slow")
    assert not workspace.train().is_champion
    assert get_served_setup(workspace) == before and workspace.collect(jobs=1).runs_made == 0


def test_refused_commands_change_nothing(champion_workspace, write_instances, run_query):
    new_directory = write_instances([40], "new")
    with pytest.raises(UsageError, match="no design"):
        champion_workspace.collect(new_directory, family="days", gap=0.05, design="latin")
    with pytest.raises(UsageError, match="does not accept"):
        champion_workspace.tune(new_directory, solver="scip", fix={"lp/pricing": "?"})
    with pytest.raises(UsageError, match="ran out"):
        champion_workspace.tune(solver="slow", objective="nodes", budget=0.001)
    assert run_query("SELECT count(*) FROM instances") == [(20,)]
    assert (
        champion_workspace.collect(jobs=1).runs_made == 0
        and champion_workspace.train().solver == "fake"
    )
    assert run_query("SELECT DISTINCT objective FROM models") == [("time",)]


def test_version_is_not_promoted_without_evidence(workspace, write_instances, monkeypatch):
    workspace.collect(write_instances(range(1, 6)), solver="fake", jobs=1)
    assert not workspace.train(method="pai").is_champion
    with monkeypatch.context() as patch:
        patch.setattr("tracker.evaluation.cases._MIN_EVALUATION_SECONDS", 0)
        workspace.evaluate(budget=0.001, jobs=1)
    assert get_served_setup(workspace)[0] is None
    workspace.evaluate(jobs=1)
    assert get_served_setup(workspace)[0] == 1


@pytest.mark.parametrize("instance_count", [5, 20])
def test_short_second_test_adds_to_the_evidence(
    workspace, write_instances, monkeypatch, instance_count
):
    workspace.collect(write_instances(range(1, instance_count + 1)), solver="fake", jobs=1)
    workspace.train()
    first = workspace.evaluate(seeds=3, jobs=1)
    monkeypatch.setattr("tracker.evaluation.cases._MIN_EVALUATION_SECONDS", 0)
    second = workspace.evaluate(budget=0.001, jobs=1)
    assert (second.cases, second.speedup_low) == (first.cases, pytest.approx(first.speedup_low))
    assert workspace.models()[0]["speedup_low"] > 3


def test_summary_does_not_call_a_wrong_default_slow(
    workspace, write_instances, write_behavior_space, tmp_path
):
    (baseline := tmp_path / "today.txt").write_text("act=broken_row")
    options = {"solver": "fake", "space": write_behavior_space("right"), "baseline": baseline}
    result = workspace.tune(write_instances(range(1, 21)), **options, **TUNE_OPTIONS)
    summary = format_tuned(result, "")
    assert summary.startswith("The default gave a wrong answer or crashed on 4 of 4")
    assert "faster" not in summary and result.repaid_after_solves is None
