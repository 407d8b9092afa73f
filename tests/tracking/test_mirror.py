import ast
import json
import os
import shutil
import socket
from pathlib import Path

import pandas as pd
import pytest

import tracker
from tracker.errors import StoreError
from tracker.store.database import Store
from tracker.store.mlflow_location import MlflowLocation
from tracker.store.records import require_scenario
from tracker.tracking.worker import mirror, registry

mlflow = pytest.importorskip("mlflow")  # after `tracker.tracking.worker` disables telemetry

MODEL_NAME = 'l\'été "<b>"_2'
FEATURE = "prix d'été/<b>"
RUN_NAMES = ["evaluate 1", "evaluate 2", "everyday use", "import 1", "version 1", "version 2"]


def create_client(workspace):
    uri = MlflowLocation.resolve(workspace.path).uri
    return mlflow.MlflowClient(uri, uri)


def get_runs_by_name(workspace):
    client = create_client(workspace)
    runs = client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()]
    )
    runs_by_name = {run.info.run_name: run for run in runs}
    assert len(runs_by_name) == len(runs)
    return runs_by_name


def get_artifact_directory(run):
    return Path(mlflow.utils.file_utils.local_file_uri_to_path(run.info.artifact_uri))


def read_table(run, name):
    stored = json.loads((get_artifact_directory(run) / f"{name}.json").read_text())
    return pd.DataFrame(stored["data"], columns=stored["columns"])


def read_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


def load_champion(workspace):
    os.environ["MLFLOW_TRACKING_URI"] = MlflowLocation.resolve(workspace.path).uri
    return mlflow.pyfunc.load_model(f"models:/{MODEL_NAME}@champion")


def test_each_campaign_and_version_is_a_run_with_its_tables(synced_workspace):
    runs = get_runs_by_name(synced_workspace)
    assert sorted(runs) == RUN_NAMES
    assert len(read_table(runs["import 1"], "runs")) == runs["import 1"].data.metrics["runs"] == 180
    assert read_table(runs["import 1"], "features").set_index("instance")[FEATURE]["day1"] == 1
    assert list(read_table(runs["everyday use"], "recommendations")["configuration"]) == ["a", "b"]
    training_instance_ids = synced_workspace.sql(
        "SELECT training_instances FROM models WHERE version = 1"
    ).iloc[0, 0]
    assert set(read_table(runs["version 1"], "runs")["instance_id"]) == set(training_instance_ids)
    assert (get_artifact_directory(runs["version 1"]) / "instances.png").is_file()


def test_versions_share_metric_names_and_agree_with_the_database(synced_workspace):
    runs = get_runs_by_name(synced_workspace)
    assert runs["version 1"].data.metrics.keys() == runs["version 2"].data.metrics.keys()
    for row in synced_workspace.models():
        run = runs[f"version {row['version']}"]
        assert run.data.metrics["test_speedup"] == pytest.approx(row["speedup"])
        registered = create_client(synced_workspace).get_model_version(MODEL_NAME, row["version"])
        assert registered.run_id == run.info.run_id == row["mlflow_run_id"]


def test_logged_model_imports_only_public_names(synced_workspace):
    run = get_runs_by_name(synced_workspace)["version 1"]
    code = (get_artifact_directory(run) / "model/pyfunc_model.py").read_text()
    imports = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.ImportFrom)]
    (tracker_import,) = [node for node in imports if node.module.startswith("tracker")]
    assert tracker_import.module == "tracker"
    assert {alias.name for alias in tracker_import.names} <= set(tracker.__all__)


def test_second_sync_writes_nothing(synced_workspace):
    original_mtimes = read_mtimes(synced_workspace.path / "mlruns")
    mirror.sync_workspace(synced_workspace.path)
    assert read_mtimes(synced_workspace.path / "mlruns") == original_mtimes


def test_copied_workspace_recommends_without_modifying_the_original(synced_workspace, workspace):
    original_mtimes = read_mtimes(synced_workspace.path)
    expected = workspace.recommend(["day0", "day1"])
    mirror.sync_workspace(workspace.path)
    assert read_mtimes(synced_workspace.path) == original_mtimes
    for run in get_runs_by_name(workspace).values():
        assert get_artifact_directory(run).is_relative_to(workspace.path)
    assert len(read_table(get_runs_by_name(workspace)["everyday use"], "recommendations")) == 4
    source = create_client(workspace).get_model_version_download_uri(MODEL_NAME, 1)
    assert source.startswith(workspace.path.as_uri())
    assert not list(workspace.path.rglob("*.pkl"))
    predictions = load_champion(workspace).predict(pd.DataFrame({FEATURE: [0.0, 1.0]}))
    assert (
        list(predictions["configuration"])
        == [result.configuration for result in expected]
        == ["a", "b"]
    )
    assert list(predictions["reason"]) == [result.reason for result in expected]


def test_alias_follows_a_promotion_and_the_model_reads_files(workspace, tmp_path):
    workspace.promote(2)
    mirror.sync_workspace(workspace.path)
    assert get_runs_by_name(workspace)["version 1"].data.tags["champion"] == "false"
    (file := tmp_path / "day.lp").write_text("min\n x\nst\n c: x >= 1\nend\n")
    prediction = load_champion(workspace).predict(pd.DataFrame({"file": [str(file)]})).iloc[0]
    (expected,) = workspace.recommend(file)
    assert (prediction["instance"], prediction["model_version"]) == ("day", 2)
    assert prediction["configuration"] == expected.configuration


def test_deleted_store_is_rebuilt_without_duplicates_after_interrupted_syncs(
    workspace, monkeypatch
):
    shutil.rmtree(workspace.path / "mlruns")
    for method_name in "create_run", "log_batch", "create_registered_model", "create_model_version":
        method = getattr(mlflow.MlflowClient, method_name)

        def call_and_interrupt(*arguments, original=method, **options):
            original(*arguments, **options)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(mlflow.MlflowClient, method_name, call_and_interrupt)
            mirror.sync_workspace(workspace.path)
    mirror.sync_workspace(workspace.path)
    runs = get_runs_by_name(workspace)
    assert sorted(runs) == RUN_NAMES
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    versions = {
        version.version: version.run_id
        for version in create_client(workspace).search_model_versions()
    }
    assert versions == {row["version"]: row["mlflow_run_id"] for row in workspace.models()}


def test_missing_artifacts_are_restored_and_large_tables_are_parquet(workspace, monkeypatch):
    mirror.sync_workspace(workspace.path)
    runs = get_runs_by_name(workspace)
    shutil.rmtree(get_artifact_directory(runs["import 1"]))
    workspace.recommend(["day2"])
    monkeypatch.setattr(mirror, "_MAX_JSON_CELLS", 10)
    mirror.sync_workspace(workspace.path)
    assert len(pd.read_parquet(get_artifact_directory(runs["import 1"]) / "runs.parquet")) == 180
    paths = get_artifact_directory(runs["everyday use"]).glob("recommendations.*")
    assert [path.suffix for path in paths] == [".parquet"]


def test_campaign_has_status_killed_until_it_finishes(workspace):
    store = Store(workspace.path)
    with store.read() as session:
        row = require_scenario(session, None).create_campaign_row("collect")
    for finished_at, status in (None, "KILLED"), (row["started_at"], "FINISHED"):
        store.record_rows(campaigns=[row | {"finished_at": finished_at}])
        mirror.sync_workspace(workspace.path)
        assert get_runs_by_name(workspace)["collect 1"].info.status == status


def test_reproduce_campaign_logs_table_1(workspace):
    workspace.reproduce(repetitions=1)
    mirror.sync_workspace(workspace.path)
    logged_table = read_table(get_runs_by_name(workspace)["reproduce 1"], "table_1")
    assert list(logged_table["im"]) == pytest.approx(list(workspace.sql("FROM table_1")["im"]))


def test_deleted_run_and_version_are_not_restored_and_numbering_continues(workspace):
    client = create_client(workspace)
    client.delete_run(get_runs_by_name(workspace)["everyday use"].info.run_id)
    client.delete_model_version(MODEL_NAME, 2)
    workspace.recommend(["day2"])
    workspace.train(method="fixed")
    mirror.sync_workspace(workspace.path)
    assert "everyday use" not in get_runs_by_name(workspace)
    versions = {version.version: version.run_id for version in client.search_model_versions()}
    assert versions.keys() == {1, 3}
    assert versions[3] == get_runs_by_name(workspace)["version 3"].info.run_id


def test_model_with_a_foreign_version_is_not_modified(workspace):
    client = create_client(workspace)
    client.create_model_version(MODEL_NAME, "theirs")
    runs = get_runs_by_name(workspace)
    with Store(workspace.path).read() as session:
        versions = session.fetch_rows(
            "select_mirror_versions", family=require_scenario(session, None).family
        )
    runs_by_model_id = {row["model_id"]: runs[f"version {row['version']}"] for row in versions}
    registry.register_versions(
        client, workspace.models()[0]["family"], versions, runs_by_model_id, {}
    )
    assert client.get_model_version(MODEL_NAME, 3).source == "theirs"
    assert client.get_model_version_by_alias(f"{MODEL_NAME}-2", "champion").version == 1


def test_tracking_uri_is_honoured(workspace, tmp_path):
    shutil.move(workspace.path / "mlruns", tmp_path / "shared")
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path}/shared/mlflow.db"
    workspace.recommend(["day2"])
    mirror.sync_workspace(workspace.path)
    assert get_runs_by_name(workspace)["everyday use"].data.metrics["recommendations"] == 3
    assert not (workspace.path / "mlruns").exists()


def test_unreachable_server_is_reported_without_its_password(workspace):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistened_socket.getsockname()[1]}"
        os.environ["MLFLOW_TRACKING_URI"] = f"http://me:secret@{address}"
        with pytest.raises(StoreError, match=f"at http://{address} .* does not answer") as raised:
            mirror.sync_workspace(workspace.path)
    assert "secret" not in str(raised.value)


def test_corrupt_store_is_rejected_unmodified(workspace):
    (file := workspace.path / "mlruns" / "mlflow.db").write_text("not a database, but theirs")
    with pytest.raises(StoreError, match="move it away"):
        mirror.sync_workspace(workspace.path)
    assert file.read_text() == "not a database, but theirs"


def test_sync_creates_nothing_outside_a_workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_WORKSPACE_TIMEOUT_SECONDS", 0)
    mirror.prepare_store(tmp_path)
    with pytest.raises(tracker.MiptrackError, match="no workspace"):
        mirror.sync_workspace(tmp_path)
    assert not list(tmp_path.iterdir())
