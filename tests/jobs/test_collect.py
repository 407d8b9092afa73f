import subprocess
import sys

import pytest

from tracker.errors import UsageError
from tracker.execution import campaign
from tracker.execution import single_run as task
from tracker.jobs.progress import Progress
from tracker.store.database import Store

FAKE_SOLVER = {"solver": "fake", "jobs": 1}
ONE_CONFIGURATION = {"design": "random", "configurations": 1, "jobs": 1}
RUNS_WITH_BEHAVIOR = """FROM runs JOIN configurations USING (configuration_id)
    WHERE coalesce(parameters ->> 'act', 'right') = ?"""


def test_summary_note_uses_singular_nouns_for_counts_of_one(workspace, write_instances, notes):
    workspace.collect(write_instances([1]), solver="fake", **ONE_CONFIGURATION)
    assert notes.texts[0].startswith("1 configuration × 1 instance × 1 seed: 1 of 1 run to make")


def test_hang_and_crash_are_one_row_each_and_cost_at_least_the_time_limit(
    workspace, write_instances, write_behavior_space, run_query, monkeypatch
):
    workspace.add(write_instances([1]))
    monkeypatch.setattr(task, "GRACE_SECONDS", 3.0)
    workspace.collect(space=write_behavior_space("hang", "crash"), time_limit=1, **FAKE_SOLVER)
    assert run_query(f"SELECT status {RUNS_WITH_BEHAVIOR}", "hang") == [("killed",)]
    ((status, cause, log_tail),) = run_query(
        f"SELECT status, solver_status, log_tail {RUNS_WITH_BEHAVIOR}", "crash"
    )
    assert (status, cause) == ("crashed", "signal SIGSEGV") and "last words" in log_tail
    cost_query = """SELECT cost FROM performance JOIN configurations USING (configuration_id)
        WHERE objective = 'time' ORDER BY is_default"""
    *failed, (default,) = run_query(cost_query)
    assert len(failed) == 2 and default < 1 <= min(failed)[0]


def test_reading_wall_and_cpu_seconds_and_the_setup_are_stored(
    workspace, write_instances, run_query
):
    workspace.collect(write_instances([1]), **ONE_CONFIGURATION)
    query = """SELECT read_seconds, seconds, cpu_seconds, threads, stopping_gap
        FROM runs JOIN setups USING (setup_id)"""
    ((*seconds, threads, gap),) = run_query(query)
    assert min(seconds) > 0 and len(set(seconds)) == 3 and (threads, gap) == (1, 0)


def test_unknown_option_stops_the_job_before_its_first_run(
    workspace, write_instances, tmp_path, run_query
):
    (tmp_path / "mine.toml").write_text('[parameters]\n"lp/pricing" = ["l", "?"]')
    with pytest.raises(UsageError, match="does not accept lp/pricing"):
        workspace.collect(write_instances([1]), space=tmp_path / "mine.toml", jobs=1)
    assert run_query("FROM runs") == []


def test_model_exceeding_the_licence_limit_is_excluded_from_training(
    workspace, write_instances, run_query
):
    workspace.collect(write_instances([*range(1, 7), *range(600, 606)]), **FAKE_SOLVER)
    query = "SELECT DISTINCT name FROM performance JOIN instances USING (instance_id) ORDER BY 1"
    assert run_query(query) == [(f"day{number}",) for number in range(1, 7)]
    assert workspace.train().version == 1


def test_database_lock_held_during_a_campaign_loses_no_run(
    workspace, write_instances, notes, run_query, monkeypatch
):
    path = str(Store(workspace.path).path)
    lock_script = f"import duckdb; held = duckdb.connect({path!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    lock_holders = []

    def toggle_lock(_, done, total, text):
        if done == 1:
            lock_holders.append(subprocess.Popen([sys.executable, "-c", lock_script], **pipes))
            lock_holders[0].stdout.readline()
        if done == total:
            lock_holders[0].communicate(b"\n")

    workspace.add(write_instances([1, 2]))
    monkeypatch.setattr(Progress, "advance", toggle_lock)
    monkeypatch.setattr(campaign, "_FLUSH_INTERVAL_SECONDS", 0)
    workspace.collect(**FAKE_SOLVER)
    assert lock_holders[0].returncode == 0 and run_query("SELECT count(*) FROM runs") == [(12,)]


@pytest.mark.parametrize("size", [{"configurations": 10**9}, {"seeds": 10**9}])
def test_oversized_design_is_rejected_before_sampling(workspace, write_instances, size):
    with pytest.raises(UsageError, match="past the limit"):
        workspace.collect(write_instances([1]), design="random", jobs=1, **size)


def test_random_design_larger_than_its_space_is_the_whole_space(workspace, write_instances):
    result = workspace.collect(
        write_instances([1]), design="random", configurations=10**9, **FAKE_SOLVER
    )
    assert result.configurations == 6
