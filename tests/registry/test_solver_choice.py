"""`tune` with several solvers, and unconfirmed candidates. `slow` takes 8 times `fake`'s time."""

import sys

import fake_solver
import pytest
import slow_solver

from tracker.cli.summaries import format_versions
from tracker.cli.tune_summary import format_tuned
from tracker.errors import SolverUnavailableError, UsageError
from tracker.evaluation.gain_test import GainTest
from tracker.execution.pool import get_machine_type
from tracker.jobs.add import preload_tuning_modules
from tracker.registry.saved_setups import SavedSetup
from tracker.registry.scenarios import SetupOptions, compute_measured_time_limit
from tracker.registry.solver_lists import parse_solver_list, resolve_setups
from tracker.search.warm_start import find_points_from_other_spaces
from tracker.store.database import Store

pytestmark = pytest.mark.usefixtures("inline_runs")
TUNE_OPTIONS = {"budget": 5, "jobs": 1}


@pytest.fixture(autouse=True)
def protect_budget(monkeypatch):
    """Keep imports out of the budget, and simulated seconds from being capped at its end."""
    preload_tuning_modules()
    monkeypatch.setattr("tracker.execution.campaign._MIN_CAP_SECONDS", 60)


@pytest.mark.parametrize(
    ("text", "saved_options", "expected_names"),
    [
        (" HiGHS, scip,highs,", {}, ["highs", "scip"]),
        ("auto", {}, ["scip", "auto"]),
        ("auto", {"solver": "highs"}, ["highs", "auto"]),
        ("auto", {"solver": "highs", "solvers": ["scip", "auto"]}, ["scip", "auto"]),
        ("auto,highs,auto", {}, ["scip", "auto", "highs"]),
        (None, {"solver": "highs", "solvers": ["scip", "highs"]}, ["scip", "highs"]),
        ("highs", {"solver": "scip", "solvers": ["scip", "auto"]}, ["highs"]),
    ],
)
def test_solver_list_starts_with_the_baseline_solver(text, saved_options, expected_names):
    assert parse_solver_list(text, SavedSetup(None, saved_options)) == expected_names


def test_auto_gives_every_installed_solver_the_same_gap_and_limit(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "tracker.solvers.gurobi", None)
    options = SetupOptions("highs,auto", fix={"presolve": "off"})
    resolved = resolve_setups(Store(workspace.path), "days", options, 70, print, "machine")
    setups = {each.scenario.setup.solver: each.scenario.setup for each in resolved}
    assert list(setups)[:2] == ["highs", "scip"] and "fake" in setups and "gurobi" not in setups
    assert {(s.stopping_gap, s.time_limit_seconds) for s in setups.values()} == {(1e-4, 70)}
    assert [solver for solver, setup in setups.items() if setup.fixed] == ["highs"]


def test_only_tune_takes_several_solvers(workspace, write_instances):
    with pytest.raises(UsageError, match="Only `tune` takes --solver auto"):
        workspace.collect(write_instances([1]), solver="auto")


def test_faster_solver_is_chosen_tuned_and_compared_with_both_defaults(
    workspace, write_instances, run_query
):
    result = workspace.tune(write_instances(range(1, 21)), solver="slow,fake", **TUNE_OPTIONS)
    test = result.evaluation
    assert (result.solver, result.changes["speed"], result.is_default_kept) == ("fake", 4, False)
    assert (test.over_baseline.solver, test.over_untuned.solver) == ("slow", "fake")
    assert 20 < test.over_baseline.speedup < 50 and 3 < test.over_untuned.speedup < 5.5
    assert result.solvers[0].runs < result.solvers[1].runs / 3
    assert run_query("SELECT DISTINCT stopping_gap FROM runs JOIN setups USING (setup_id)") == [
        (0.01,)
    ]
    capped = "SELECT DISTINCT policy FROM evaluations WHERE side = 'validation' AND is_lower_bound"
    assert ("baseline",) in run_query(capped) and run_query("FROM orphans") == []
    assert workspace.recommend("day1")[0].solver == "fake"

    summary = format_tuned(result, "")
    assert " s with slow to " in summary and "best untuned solver, fake at 0." in summary
    assert "the baseline solver, slow at" in workspace.report().read_text()
    workspace.evaluate(jobs=1)
    (row,) = workspace.models()
    assert row["speedup_over_baseline"] == pytest.approx(test.over_baseline.speedup)
    assert (row["solver"], row["baseline_solver"], row["untuned_solver"]) == (
        "fake",
        "slow",
        "fake",
    )
    assert "× slow" in format_versions([row])


def test_solver_whose_optimum_another_refutes_loses(workspace, write_instances, monkeypatch):
    monkeypatch.setattr(slow_solver, "solve", fake_solver.solve)
    result = workspace.tune(
        write_instances(range(1, 21)),
        solver="fake,slow",
        fix={"act": "false_optimum"},
        **TUNE_OPTIONS,
    )
    assert result.solver == "slow" and result.failures_of_default > 0
    assert workspace.solve(write_instances([33], "new") / "day33.lp", family="days").objective == 33


def test_solver_without_a_licence_for_the_models_is_left_out(
    workspace, write_instances, notes, monkeypatch, run_query
):
    def refuse_request(request):
        raise SolverUnavailableError("The licence is too small.")

    monkeypatch.setattr(slow_solver, "solve", refuse_request)
    result = workspace.tune(write_instances([1, 2]), solver="slow,fake", **TUNE_OPTIONS)
    assert [row.solver for row in result.solvers] == ["fake"]
    assert "slow is left out. The licence is too small." in notes.texts
    assert run_query("SELECT count(*) FROM campaigns") == [(1,)]


@pytest.mark.parametrize("solver", ["fake", "slow,fake"])
def test_unconfirmed_candidate_is_stored_and_evaluate_confirms_it(
    workspace, write_instances, monkeypatch, solver
):
    with monkeypatch.context() as patch:
        patch.setattr(GainTest, "is_confirmed", lambda test, gains: False)
        result = workspace.tune(write_instances(range(1, 21)), solver=solver, **TUNE_OPTIONS)
    candidate = result.candidate
    assert result.is_default_kept and (result.champion, result.solver) == (1, solver[:4])
    assert (candidate.version, candidate.solver, candidate.changes["speed"]) == (2, "fake", 4)
    assert "speed=4.0" in candidate.settings_file.read_text()
    assert "speed" not in result.settings_file.read_text() and result.validation.speedup > 2
    assert "miptrack promote 2" in format_tuned(result, "")
    assert workspace.recommend("day1")[0].configuration == "default"
    workspace.evaluate(jobs=1)
    (recommendation,) = workspace.recommend("day1")
    assert (recommendation.model_version, recommendation.parameters["speed"]) == (2, 4)


def test_validation_reuses_the_stored_runs_of_the_default(workspace, write_instances, run_query):
    workspace.collect(
        write_instances(range(1, 21)), solver="fake", design="random", configurations=1, jobs=1
    )
    assert workspace.tune(**TUNE_OPTIONS).changes["speed"] == 4
    kinds = """SELECT DISTINCT side, kind FROM evaluations
        JOIN runs USING (instance_id, configuration_id, seed)
        JOIN campaigns ON campaigns.campaign_id = runs.campaign_id WHERE policy = 'default'"""
    assert {("validation", "collect"), ("test", "tune")} <= set(run_query(kinds))
    assert ("test", "collect") not in run_query(kinds)


def test_other_fixed_settings_replace_the_champion_whichever_solver_is_best(
    workspace, write_instances
):
    workspace.collect(write_instances(range(1, 21)), solver="slow", fix={"spare": 1}, jobs=1)
    assert workspace.train().is_champion
    result = workspace.tune(solver="slow,fake", fix={"spare": 2}, **TUNE_OPTIONS)
    assert result.solver == "fake" and "spare=2" in result.trained.replacement


def test_time_limit_follows_from_a_fast_default_and_never_exceeds_the_budget():
    limits = [compute_measured_time_limit(400, seconds) for seconds in (0.01, 0.72, 3, 100)]
    assert limits == [10, 70, 400, 400]


def test_saved_time_limit_grows_if_the_default_reaches_it(workspace, write_instances, tmp_path):
    def resolve_time_limit(default_limit):
        store, options = Store(workspace.path), SetupOptions()
        (resolved,) = resolve_setups(store, "days", options, default_limit, print, "machine")
        return resolved.scenario.setup.time_limit_seconds

    options = {"solver": "fake", "design": "random", "configurations": 1, "jobs": 1}
    workspace.collect(write_instances([1, 2]), **options)
    assert resolve_time_limit(400) == 60
    (tmp_path / "slow.txt").write_text("speed=0.001\n")
    workspace.collect(baseline=tmp_path / "slow.txt", **options)
    assert (resolve_time_limit(100), resolve_time_limit(400)) == (60, 400)


def test_runs_from_a_smaller_space_stay_in_use(workspace, write_instances, tmp_path):
    (tmp_path / "small.toml").write_text("[parameters]\nspeed = [1.0, 4.0, 9.0]\n")
    workspace.collect(write_instances([1, 2]), solver="fake", space=tmp_path / "small.toml", jobs=1)
    store, options = Store(workspace.path), SetupOptions(space="default")
    (resolved,) = resolve_setups(store, "days", options, 60, print, get_machine_type())
    with store.read() as session:
        points = find_points_from_other_spaces(session, resolved.scenario)
    settings = sorted(map(resolved.scenario.space.to_settings, points), key=len)
    assert settings == [{}, {"speed": 4.0}]
