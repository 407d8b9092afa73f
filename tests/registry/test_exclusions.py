"""Configurations that give wrong answers are excluded, and are readmitted on new evidence."""

import pytest

from tracker.ids import generate_id
from tracker.registry.versions import refresh_exclusions
from tracker.search.driver import SearchDriver
from tracker.store.database import Store

pytest_plugins = ["tests.registry.champion_fixtures"]
pytestmark = pytest.mark.usefixtures("inline_runs")


def record_wrong_run(workspace, configuration, **setup_changes):
    """Repeat the configuration's run on day1, with an answer that fails the check."""
    query = """SELECT * EXCLUDE (setup_id) FROM runs JOIN setups USING (setup_id)
        JOIN configurations USING (configuration_id, solver)
        WHERE configurations.name = ?
        AND instance_id = (SELECT instance_id FROM instances WHERE name = 'day1')"""
    row = workspace.sql(query, [configuration]).iloc[0].to_dict()
    names = "solver solver_version machine time_limit_seconds stopping_gap threads".split()  # noqa: SIM905
    setup = {name: row[name] for name in names} | {"setup_id": generate_id(), "fixed": {}}
    run = {name: row[name] for name in ("instance_id", "configuration_id", "seed", "seconds")}
    run |= {"setup_id": setup["setup_id"], "reported_status": "optimal", "violation": "row need"}
    store = Store(workspace.path)
    store.record_rows(setups=[setup | setup_changes], observations=[run])
    refresh_exclusions(store, "days")


def test_exclusion_needs_the_family_setup_and_is_lifted_if_the_baseline_fails_too(
    champion_workspace,
):
    name = champion_workspace.recommend("day1")[0].configuration
    record_wrong_run(champion_workspace, name, fixed={"tolerance": 1e-3})
    assert champion_workspace.recommend("day1")[0].configuration == name
    record_wrong_run(champion_workspace, name, time_limit_seconds=5.0)
    (status,) = champion_workspace.status()
    assert status["excluded"] == [name] and status["is_champion_excluded"]
    (recommendation,) = champion_workspace.recommend("day1")
    assert recommendation.configuration == "default" and "wrong answer" in recommendation.reason
    record_wrong_run(champion_workspace, "default")
    assert (
        champion_workspace.status()[0]["excluded"] == []
        and champion_workspace.recommend("day1")[0].configuration == name
    )


def test_exclusion_is_lifted_by_a_correct_answer_of_a_newer_solver(champion_workspace, monkeypatch):
    record_wrong_run(champion_workspace, champion_workspace.recommend("day1")[0].configuration)
    monkeypatch.setenv("FAKE_VERSION", "2")
    champion_workspace.collect(jobs=1)
    assert champion_workspace.status()[0]["excluded"] == []


def test_false_unbounded_excludes_only_its_configuration(
    workspace, write_instances, write_behavior_space, monkeypatch, run_query
):
    histories, start_search = [], SearchDriver.start_search

    def capture_history(searcher, *arguments):
        histories.append(searcher.history)
        return start_search(searcher, *arguments)

    monkeypatch.setattr(SearchDriver, "start_search", capture_history)
    result = workspace.tune(
        write_instances([1, 2]),
        solver="fake",
        space=write_behavior_space("unbounded"),
        budget=5,
        jobs=1,
    )
    excluded_query = (
        "SELECT parameters ->> 'act' FROM withdrawals JOIN configurations USING (configuration_id)"
    )
    assert result.is_default_kept and run_query(excluded_query) == [("unbounded",)]
    statuses = {run_result.status for _, run_result in histories[0].runs}
    assert "wrong" in statuses and "unbounded" not in statuses
