"""The options that a family saves for later commands."""

import json
import tarfile
from pathlib import Path

import duckdb
import pytest

from tracker import Workspace

pytest_plugins = ["tests.registry.champion_fixtures"]
pytestmark = pytest.mark.usefixtures("inline_runs")


def open_released_workspace(directory, options):
    """Return a workspace of release 0.1.0 in which the family `covers` has saved `options`."""
    with tarfile.open(Path(__file__).parents[1] / "store/released/0.1.0.tar.xz") as archive:
        archive.extractall(directory)
    with duckdb.connect(directory / "miptrack.duckdb") as connection:
        statement = "UPDATE families SET sources = ? WHERE family = 'covers'"
        connection.execute(statement, [json.dumps(options)])
    return Workspace(directory, mirror=False)


def test_returning_to_a_solver_restores_its_fixed_settings(workspace, write_instances):
    workspace.collect(write_instances([1]), solver="fake", fix={"spare": 2}, jobs=1)
    workspace.collect(solver="slow", jobs=1)
    assert "spare" not in workspace.recommend("day1")[0].parameters
    assert workspace.collect(solver="fake", jobs=1).runs_made == 0


def test_promote_restores_the_objective(champion_workspace, run_query):
    champion_workspace.collect(objective="nodes", jobs=1)
    champion_workspace.promote(1)
    champion_workspace.collect(jobs=1)
    assert run_query("SELECT arg_max(objective, started_at) FROM campaigns") == [("time",)]


def test_most_recent_gap_option_is_saved(workspace, write_instances, tmp_path, run_query):
    (tmp_path / "today.set").write_text("limits/gap = 0.01\nlimits/time = 7\n")
    single_run = {"design": "random", "configurations": 1, "jobs": 1}
    workspace.collect(write_instances([1]), baseline=tmp_path / "today.set", **single_run)
    workspace.collect(gap=0.05, **single_run)
    assert workspace.collect(**single_run).runs_made == 0
    workspace.solve(write_instances([1]) / "day1.lp")
    setups_query = """SELECT stopping_gap, time_limit_seconds FROM runs JOIN setups USING (setup_id)
        ORDER BY run_id"""
    assert run_query(setups_query) == [(0.01, 7), (0.05, 7), (0.05, 7)]


def test_threads_do_not_reduce_the_jobs_of_a_single_core_solver(
    workspace, write_instances, notes, monkeypatch
):
    core_counts = []
    monkeypatch.setattr(
        "tracker.execution.preparation.compute_job_count", lambda n: core_counts.append(n) or 1
    )
    single_run = {"design": "random", "configurations": 1}
    workspace.collect(write_instances([1]), threads=2, **single_run)
    assert "one core whatever --threads" in notes.texts[0]
    workspace.collect(solver="fake", **single_run)
    assert core_counts == [1, 2]


def test_released_workspace_keeps_its_saved_options(tmp_path):
    options = {"gap": 0.0, "threads": 1, "fix": {"lp/scaling": 2}}
    released = open_released_workspace(tmp_path, options)
    released.collect(family="covers", design="random", configurations=1, jobs=1)
    query = "SELECT fixed FROM saved_setups JOIN setups USING (setup_id) ORDER BY saved_setup_id"
    assert json.loads(released.sql(query).fixed.iloc[-1]) == {"lp/scaling": 2}


def test_released_options_survive_another_solver(tmp_path):
    released = open_released_workspace(tmp_path, {"fix": {"lp/scaling": 2}})
    for solver in ("highs", "scip"):
        released.collect(family="covers", solver=solver, design="random", configurations=1, jobs=1)
    setups = released.sql("FROM setups WHERE fixed ->> 'lp/scaling' = '2'")
    assert setups.solver.tolist() == ["scip"]
