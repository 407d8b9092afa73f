"""Which setup and features apply to a recommendation, and what it records."""

import pytest

from tracker import Workspace
from tracker.errors import UsageError
from tracker.store.database import Store

pytest_plugins = ["tests.registry.champion_fixtures"]
KNAPSACK = "Maximize\n obj: 3 a + 2 b\nSubject To\n weight: 4 a + 3 b <= 6\nBinary\n a b\nEnd\n"


def test_family_gap_applies_only_to_models_that_resemble_it(
    champion_workspace, write_instances, tmp_path, notes
):
    (knapsack := tmp_path / "knapsack.lp").write_text(KNAPSACK)
    similar = write_instances([77], "new") / "day77.lp"
    assert [r.parameters["gap"] for r in champion_workspace.recommend([knapsack, similar])] == [
        0,
        0.001,
    ]
    assert "knapsack does not resemble" in notes.texts[-1]
    assert champion_workspace.recommend(knapsack, family="days")[0].parameters["gap"] == 0.001


def test_locked_database_changes_neither_the_gap_nor_training_features(
    champion_workspace, write_instances, tmp_path, monkeypatch, run_query
):
    (knapsack := tmp_path / "knapsack.lp").write_text(KNAPSACK)
    monkeypatch.setattr("tracker.serving.loading._LOCK_TIMEOUT_SECONDS", 0)
    with Store(champion_workspace.path).write():
        recommendations = champion_workspace.recommend(
            [knapsack, write_instances([1]) / "day1.lp"], features={"day1": {"price": 1}}
        )
    assert [(r.model_version, r.parameters["gap"]) for r in recommendations] == [(1, 0), (1, 0.001)]
    assert run_query("FROM feature_history") == []


def test_gap_of_one_solve_is_not_saved(champion_workspace, write_instances, run_query):
    file = write_instances([1]) / "day1.lp"
    champion_workspace.solve(file, gap=0.2)
    champion_workspace.solve(file)
    gaps = """SELECT stopping_gap FROM runs JOIN setups USING (setup_id)
        WHERE campaign_id IS NULL ORDER BY run_id"""
    assert run_query(gaps) == [(0.2,), (0.001,)]
    with pytest.raises(UsageError, match="fraction"):
        champion_workspace.solve(file, gap=20)


def test_recommend_changes_no_training_feature_and_add_keeps_the_old_value(
    workspace, write_instances, run_query
):
    workspace.add(write_instances([1]), features={"day1": {"price": 1}})
    workspace.recommend(write_instances([1]), features={"day1": {"price": 2}})
    assert run_query("SELECT value FROM features WHERE feature = 'price'") == [(1,)]
    assert run_query("SELECT given_features FROM recommendations") == [({"price": 2},)]
    for _ in range(2):
        workspace.add(features={"day1": {"price": 3}})
    history = "SELECT value, replaced_at IS NULL FROM feature_history ORDER BY 1"
    assert run_query(history) == [(1, False), (3, True)]


def test_solve_names_the_workspace_that_it_creates(tmp_path, write_instances, notes):
    new_workspace = Workspace(tmp_path / "elsewhere", progress=notes, mirror=False)
    assert new_workspace.solve(write_instances([1]) / "day1.lp").status == "optimal"
    assert str(new_workspace.path) in notes.texts[0] and "--workspace" in notes.texts[0]
