import pyscipopt
import pytest

from tracker import generate
from tracker.errors import MiptrackError, UsageError
from tracker.jobs.add import preload_tuning_modules

FAKE_OPTIONS = {"solver": "fake", "budget": 10, "jobs": 1, "time_limit": 10, "fix": {"sleep": 0.01}}


@pytest.fixture(scope="module", autouse=True)
def preload_modules():
    """Keep the seconds that imports take out of the first test's budget."""
    preload_tuning_modules()


def test_speedup_is_found_validated_and_reused_after_a_solver_upgrade(
    workspace, write_instances, run_query
):
    result = workspace.tune(write_instances(range(1, 21)), gap=0.01, threads=2, **FAKE_OPTIONS)
    evaluation = result.evaluation
    assert result.changes["speed"] == 4 and not result.is_default_kept
    assert 3 < evaluation.speedup_low < evaluation.speedup < evaluation.speedup_high < 5.5
    expected = {"gap": 0.01, "threads": 2, "sleep": 0.01, "speed": 4.0}
    assert {f"{k}={v}" for k, v in expected.items()} <= set(
        result.settings_file.read_text().split()
    )
    new_file = write_instances([33], "new") / "day33.lp"
    assert expected.items() <= workspace.recommend(new_file)[0].parameters.items()
    solved = workspace.solve(new_file)
    assert (solved.status, solved.objective, solved.model_version) == ("optimal", 33, 1)
    assert run_query(
        "SELECT DISTINCT stopping_gap, threads FROM runs JOIN setups USING (setup_id)"
    ) == [(0.01, 2)]
    searched = "SELECT DISTINCT side FROM runs JOIN splits USING (instance_id) WHERE seed < 1000000"
    assert run_query(searched) == [("train",)]
    assert run_query("FROM orphans") == []

    # After an upgrade the old runs are not reused, and the old incumbent runs first.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAKE_VERSION", "2")
        second_result = workspace.tune(budget=8, jobs=1)
    assert second_result.trained.version == 2 and second_result.changes["speed"] == 4
    first_challenger = """SELECT parameters ->> 'speed' FROM runs JOIN setups USING (setup_id)
        JOIN configurations USING (configuration_id)
        WHERE solver_version = '2' AND NOT is_default ORDER BY run_id LIMIT 1"""
    assert run_query(first_challenger) == [("4.0",)]


def test_default_is_measured_and_kept_when_the_fast_answers_are_wrong(
    workspace, write_instances, write_behavior_space, run_query
):
    space = write_behavior_space("false_optimum", "broken_row", "infeasible", "crash")
    result = workspace.tune(write_instances(range(1, 21)), space=space, **FAKE_OPTIONS)
    assert result.is_default_kept and result.budget_needed_seconds >= 20
    assert result.failures.keys() == {"wrong", "crashed"} and result.failures_of_default == 0
    assert workspace.recommend("day1")[0].configuration == "default"
    statuses = (
        "SELECT DISTINCT is_default, status FROM runs JOIN configurations USING (configuration_id)"
    )
    assert {row for row in run_query(statuses) if row[1] != "capped"} == {
        (True, "optimal"), (False, "wrong"), (False, "crashed"),
    }  # fmt: skip


def test_baseline_is_the_reference_and_its_gap_applies(workspace, write_instances, tmp_path):
    (tmp_path / "today.txt").write_text("speed=8\ngap=0.02\n")
    result = workspace.tune(
        write_instances(range(1, 21)), baseline=tmp_path / "today.txt", **FAKE_OPTIONS
    )
    parameters = workspace.recommend("day1")[0].parameters
    assert (parameters["speed"], parameters["gap"]) == (8, 0.02)
    assert result.evaluation.default == pytest.approx(0.2 / 8, rel=0.2)


def test_one_file_is_evaluated_on_new_seeds_and_keeps_its_best_solution(workspace, write_instances):
    result = workspace.tune(write_instances([7]) / "day7.lp", **FAKE_OPTIONS | {"budget": 7})
    assert (result.family, result.evaluation.holds_out) == ("day7", "seeds")
    assert result.evaluation.speedup_low > 2
    assert result.solution_file.read_text() == "objective value: 7\nx 7\n"


def test_objective_changes_when_every_default_run_times_out(workspace, write_instances, notes):
    result = workspace.tune(
        write_instances(range(1, 5)), **FAKE_OPTIONS | {"time_limit": 0.1, "budget": 7}
    )
    assert result.evaluation.objective == "primal_dual_integral"
    assert any("time limit of 0.1 s, so the objective is now" in text for text in notes.texts)


def test_default_time_limit_is_shortened_when_no_run_finishes(
    workspace, write_instances, tmp_path, run_query
):
    (tmp_path / "slow.txt").write_text("speed=0.01\n")
    # The budget must exceed the default time limit of 10 s, or the first run is capped.
    options = FAKE_OPTIONS | {"time_limit": None, "budget": 16, "baseline": tmp_path / "slow.txt"}
    result = workspace.tune(write_instances([7]) / "day7.lp", **options)
    assert (result.evaluation.objective, result.solution_objective) == ("primal_dual_integral", 7)
    limits = "SELECT time_limit_seconds FROM {} JOIN setups USING (setup_id) ORDER BY {} LIMIT 2"
    assert run_query(limits.format("runs", "run_id")) == [(10,), (2,)]
    assert run_query(limits.format("campaigns", "started_at")) == [(2,)]
    assert result.evaluation.speedup_low > 2


def test_scip_reads_the_settings_file_and_takes_the_parameters(workspace, tmp_path):
    files = generate("set-cover", tmp_path / "covers", 6, 0.2)
    result = workspace.tune(files, budget=8, jobs=1, gap=0.001, fix={"separating": "off"})
    from_file, direct = pyscipopt.Model(), pyscipopt.Model()
    from_file.readParams(str(result.settings_file))
    direct.setParams(workspace.recommend(files[0])[0].parameters)
    assert from_file.getParams() == direct.getParams()
    assert (direct.getParam("limits/gap"), direct.getParam("separating/gomory/freq")) == (0.001, -1)
    assert workspace.sql("FROM failures").empty


def test_model_beyond_the_licence_is_reported_once_and_retried(
    workspace, write_instances, notes, run_query
):
    directory = write_instances([1, 600, 700])
    for _ in range(2):
        workspace.collect(directory, solver="fake", jobs=1)
    assert sum("does not cover" in text for text in notes.texts) == 2
    assert run_query("SELECT DISTINCT name FROM runs JOIN instances USING (instance_id)") == [
        ("day1",)
    ]
    with pytest.raises(MiptrackError, match="does not cover"):
        workspace.tune(write_instances([800, 900], "large"), **FAKE_OPTIONS)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"budget": "soon"}, "10m"),
        ({"gap": 5}, "fraction"),
        ({"objective": "speed"}, "primal_gap"),
        ({"solver": "nobody"}, "scip"),
        ({"fix": {"lp/nothing": 1}}, "lp/nothing"),
        ({"fix": {"lp/pricing": "?"}}, "lp/pricing"),
        ({"fix": {"numerics/feastol": 1e-3}}, "looser"),
        ({"threads": 3 * 10**9}, "threads"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_invalid_option_is_reported(workspace, write_instances, options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        workspace.tune(write_instances([1]), **options)


def test_family_that_was_only_solved_can_be_tuned_after_a_budget_ran_out(
    workspace, write_instances
):
    workspace.solve(write_instances([7]) / "day7.lp", solver="fake")
    with pytest.raises(UsageError, match="ran out"):
        workspace.tune(**FAKE_OPTIONS | {"budget": 0.1})
    assert workspace.tune(**FAKE_OPTIONS | {"budget": 7}).changes["speed"] == 4
    assert workspace.train().version == 2
