import dataclasses
import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tracker import MiptrackError, Workspace
from tracker.jobs.progress import Progress
from tracker.store.database import Store
from tracker.store.mlflow_location import format_sqlite_uri
from tracker.tracking.process import mirror_to_mlflow
from tracker.tracking.worker import mirror
from tracker.tracking.worker.ownership import OWNER_TAG, DirectoryIdentity

mlflow = pytest.importorskip("mlflow")  # after `tracker.tracking.worker` disables telemetry

MODEL_NAME = 'l\'été "<b>"_2'
RUN_COUNT = 6


@pytest.fixture(autouse=True)
def skip_plots(synced_workspace, monkeypatch):
    monkeypatch.setattr("tracker.report.plots.draw_plots", lambda report_data: {})


def use_store(file):
    os.environ["MLFLOW_TRACKING_URI"] = uri = format_sqlite_uri(file)
    return mlflow.MlflowClient(uri, uri)


@pytest.fixture
def client(workspace, tmp_path):
    """A client of a synced external store, whose runs were untagged as in release 0.1.0."""
    shutil.move(workspace.path / "mlruns", tmp_path / "shared")
    client = use_store(tmp_path / "shared/mlflow.db")
    mirror.sync_workspace(workspace.path)
    return client


def copy_workspace(workspace, name="copy"):
    return Workspace(shutil.copytree(workspace.path, workspace.path.with_name(name)), mirror=False)


def get_runs(client):
    runs = client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()]
    )
    return {run.info.run_id: run.to_dictionary() for run in runs}


def get_champions(client):
    names = [model.name for model in client.search_registered_models()]
    return {name: client.get_model_version_by_alias(name, "champion").version for name in names}


def promote_and_sync(workspace):
    workspace.promote(2)
    return mirror.sync_workspace(workspace.path)[1]


def assert_copy_is_isolated(client, copy):
    original_runs = get_runs(client)
    copy.recommend(["day2"])
    (message,) = promote_and_sync(copy)
    assert message.endswith(f"registered as {MODEL_NAME}-2.")
    assert get_champions(client) == {MODEL_NAME: 1, f"{MODEL_NAME}-2": 2}
    runs = get_runs(client)
    assert {run_id: runs[run_id] for run_id in original_runs} == original_runs
    assert len(runs) == 2 * RUN_COUNT


def assert_continues(client, workspace):
    run_ids = get_runs(client).keys()
    assert promote_and_sync(workspace) == []
    assert get_champions(client) == {MODEL_NAME: 2}
    assert get_runs(client).keys() == run_ids and len(run_ids) == RUN_COUNT


def test_copy_and_original_each_change_only_their_own_runs_and_alias(client, workspace):
    assert_copy_is_isolated(client, copy := copy_workspace(workspace))
    workspace.train(method="fixed")
    workspace.promote(3)
    assert mirror.sync_workspace(workspace.path)[1] == []
    mirror.sync_workspace(copy.path)
    assert get_champions(client) == {MODEL_NAME: 3, f"{MODEL_NAME}-2": 2}
    assert len(get_runs(client)) == 2 * RUN_COUNT + 1


def test_copy_that_uses_the_originals_store_is_isolated(workspace):
    mirror.sync_workspace(workspace.path)
    client = use_store(workspace.path / "mlruns/mlflow.db")
    assert_copy_is_isolated(client, copy_workspace(workspace))
    assert mirror.sync_workspace(workspace.path)[1] == []
    assert get_champions(client) == {MODEL_NAME: 1, f"{MODEL_NAME}-2": 2}


def test_renamed_workspace_continues_even_if_its_copy_syncs_first(client, workspace, tmp_path):
    copy = copy_workspace(workspace)
    moved = Workspace(workspace.path.rename(tmp_path / "moved"), mirror=False)
    assert_copy_is_isolated(client, copy)
    assert promote_and_sync(moved) == []
    assert get_champions(client)[MODEL_NAME] == 2 and len(get_runs(client)) == 2 * RUN_COUNT


def test_backup_restored_at_the_same_path_continues(client, workspace):
    backup = copy_workspace(workspace)
    shutil.rmtree(workspace.path)
    backup.path.rename(workspace.path)
    assert_continues(client, workspace)


def test_deleting_the_owner_tag_transfers_the_runs(client, workspace):
    (experiment,) = [
        candidate
        for candidate in client.search_experiments()
        if candidate.tags.get("miptrack.family")
    ]
    (tag,) = [key for key in experiment.tags if key.startswith(OWNER_TAG)]
    client.delete_experiment_tag(experiment.experiment_id, tag)
    assert_continues(client, copy_workspace(workspace))


@pytest.mark.parametrize(
    ("differences", "is_same", "is_replacement"),
    [
        ({"host_id": 0, "device": 0}, True, False),  # another container with this volume
        ({"host_id": 0, "inode": 0}, False, False),  # a copy at this path on another machine
        ({"path": "missing", "device": 0, "inode": 0}, False, True),  # moved across file systems
        ({"path": "existing", "device": 0, "inode": 0}, False, False),  # copied across them
        ({"path": "existing", "device": 0}, False, False),  # a snapshot
    ],
)
def test_recorded_directory_is_classified(
    tmp_path, monkeypatch, differences, is_same, is_replacement
):
    monkeypatch.chdir(tmp_path)
    Path("existing").mkdir()
    identity = DirectoryIdentity.read(tmp_path)
    recorded = dataclasses.replace(identity, **differences)
    assert identity.is_same_directory(recorded) == is_same
    assert identity.is_replacement_of(recorded) == is_replacement


def test_artifact_directory_that_a_server_chose_is_not_rewritten(client, workspace, tmp_path):
    uri = (tmp_path / "served/1").as_uri()
    experiment_id = client.create_experiment("theirs", uri, {"miptrack.family": "theirs"})
    mirror.sync_workspace(workspace.path)
    assert client.get_experiment(experiment_id).artifact_location == uri


def test_job_names_the_store_before_it_is_created(workspace, tmp_path):
    file = tmp_path / "shared/mlflow.db"
    os.environ["MLFLOW_TRACKING_URI"] = format_sqlite_uri(file)
    notes = []

    class RecordingProgress(Progress):
        def note(self, text):
            notes.append((text, file.parent.exists()))

    with mirror_to_mlflow(Store(workspace.path), RecordingProgress()):
        ((text, existed),) = notes
    assert f"{file}, which MLFLOW_TRACKING_URI names" in text and not existed
    assert len(notes) == 1
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM runs").fetchone() == (RUN_COUNT,)


def test_ui_names_the_server_without_its_password(workspace, notes):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistened_socket.getsockname()[1]}"
        os.environ["MLFLOW_TRACKING_URI"] = f"http://me:secret@{address}"
        with pytest.raises(MiptrackError, match="does not answer"):
            Workspace(workspace.path, progress=notes).ui(open_browser=False)
    assert f"store at http://{address}, which" in notes.texts[-1]
