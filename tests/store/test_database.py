import pytest

from tracker import Workspace
from tracker.errors import MiptrackError, StoreError
from tracker.store.database import Store

DOCUMENTED_COLUMNS = {
    "instances": "instance_id, family, name",
    "features": "instance_id, feature, value",
    "configurations": "configuration_id, solver, name, parameters, is_default",
    "runs": "run_id, setup_id, instance_id, configuration_id, seed, status, seconds, "
    "primal_bound, dual_bound, gap, nodes",
    "performance": "family, setup_id, objective, instance_id, configuration_id, cost, "
    "is_censored, score",
    "models": "family, version, method, is_champion, mlflow_run_id",
    "recommendations": "instance_id, configuration_id, model_version, formulation, "
    "predicted, seconds",
} | dict.fromkeys(["setups", "campaigns", "splits", "evaluations"], "*")


def test_documented_columns_exist_and_every_relation_has_a_comment(run_query):
    for name, columns in DOCUMENTED_COLUMNS.items():
        assert run_query(f"SELECT {columns} FROM {name}") == []
    uncommented_query = """
        SELECT table_name FROM duckdb_tables WHERE coalesce(comment, '') NOT LIKE 'One row%'
        UNION SELECT view_name FROM duckdb_views WHERE coalesce(comment, '') NOT LIKE 'One row%'"""
    assert run_query(uncommented_query) == []


def test_corrupt_file_is_not_reported_as_locked_if_its_path_contains_lock(tmp_path):
    (tmp_path / "clock").mkdir()
    (tmp_path / "clock/miptrack.duckdb").write_text("garbage")
    with pytest.raises(StoreError, match="cannot be used"), Store(tmp_path / "clock").read(0.1):
        pass


@pytest.mark.parametrize(
    "query", ["DELETE FROM setups", "COPY setups TO '{}'", "ATTACH '{}'", "", "SELEC 1"]
)
def test_user_sql_cannot_write(workspace, tmp_path, query):
    with pytest.raises(MiptrackError):
        workspace.sql(query.format(tmp_path / "written"))
    assert not (tmp_path / "written").exists()


def test_missing_or_corrupt_database_is_reported(tmp_path):
    with pytest.raises(StoreError, match="no workspace"):
        Workspace(tmp_path).sql("SELECT 1")
    assert not list(tmp_path.iterdir())
    (tmp_path / "miptrack.duckdb").write_text("garbage")
    with pytest.raises(StoreError, match="cannot be used"):
        Workspace(tmp_path).sql("SELECT 1")
