"""Sync the MLflow store with the database.

Each MLflow run has a tag with its subject's id, and a tag with the subject's state that is written
last. A sync is therefore idempotent: after an interrupted sync, or with a new store, the next sync
logs every run whose state tag is missing or outdated.
"""

import math
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.mlflow_tags import MLFLOW_LOGGED_ARTIFACTS
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH

from tracker.report import plots
from tracker.store.database import Store
from tracker.store.mlflow_location import MlflowLocation
from tracker.store.session import Row, get_utc_now, to_json
from tracker.tracking.worker.backend import FAMILY_TAG, connect_client
from tracker.tracking.worker.contents import ContentsReader, RunContents
from tracker.tracking.worker.ownership import OWNER_TAG, SUBJECT_TAG, claim_runs, is_active
from tracker.tracking.worker.registry import format_model_name, register_versions, save_model

_STATE_TAG = "miptrack.state"
_WORKSPACE_TIMEOUT_SECONDS = 3.0
_MAX_JSON_CELLS = 200_000
"""The UI shows JSON tables but not Parquet, and loads them whole."""


def prepare_store(root: Path) -> None:
    """Open or create the MLflow store, the slow first step of a sync, while a job runs.

    Creates nothing unless `root` is a workspace or becomes one within the timeout.
    """
    store, deadline = Store(root), time.monotonic() + _WORKSPACE_TIMEOUT_SECONDS
    while not store.exists():
        if time.monotonic() > deadline:
            return
        time.sleep(0.1)
    with connect_client(store, MlflowLocation.resolve(root)):
        pass


def sync_workspace(root: Path) -> tuple[dict[str, str], list[str]]:
    """Sync the workspace `root`. Return the experiment ids by family, and messages for the user."""
    store, location = Store(root), MlflowLocation.resolve(root)
    with store.read() as session:
        families = [row["family"] for row in session.fetch_rows("select_families")]
    experiment_ids, messages = {}, []
    with connect_client(store, location) as client:
        for family in families:
            experiment_id, model_name = _sync_family(store, location, client, family)
            if experiment_id:
                experiment_ids[family] = experiment_id
            if model_name not in (None, base_name := format_model_name(family)):
                messages.append(
                    f"The MLflow model {base_name} belongs to another workspace or program, so "
                    f"this workspace's versions of {family} are registered as {model_name}."
                )
    return experiment_ids, messages


def _sync_family(
    store: Store, location: MlflowLocation, client: MlflowClient, family: str
) -> tuple[str | None, str | None]:
    """Sync `family`. Return its experiment id and registered model name, each None if absent."""
    with store.read() as session:
        subjects = session.fetch_rows("select_mirror_subjects", family=family)
        versions = session.fetch_rows("select_mirror_versions", family=family)
    if not subjects:
        return None, None
    artifact_directory = location.get_artifact_directory(family)
    experiment = _open_experiment(client, family, artifact_directory)
    owner_id, runs = claim_runs(client, experiment, store, subjects, location.is_external)
    owner_tags = {OWNER_TAG: owner_id} if owner_id else {}
    reader, mirror_rows = ContentsReader(family), []
    for subject in subjects:
        subject_id, state = subject["subject_id"], subject["state"]
        if subject_id not in runs:
            start_ms = _to_epoch_ms(subject["started_at"])
            tags = owner_tags | {SUBJECT_TAG: str(subject_id)}
            runs[subject_id] = client.create_run(experiment.experiment_id, start_ms, tags)
        run_id = runs[subject_id].info.run_id
        is_stale = runs[subject_id].data.tags.get(_STATE_TAG) != state
        lacks_artifacts = (
            artifact_directory and not (artifact_directory / run_id / "artifacts").is_dir()
        )
        if is_active(runs[subject_id]) and (is_stale or lacks_artifacts):
            with store.read() as session:
                contents = reader.read_subject(session, subject)
            _log_run(client, runs[subject_id], subject, contents)
        if (subject["mirrored_run_id"], subject["mirrored_state"]) != (run_id, state):
            mirror_rows.append({"subject_id": subject_id, "mlflow_run_id": run_id, "state": state})
    for row in versions:
        run, is_champion = runs[row["model_id"]], str(row["is_champion"]).lower()
        if is_active(run) and run.data.tags.get("champion") != is_champion:
            client.set_tag(run.info.run_id, "champion", is_champion)
    model_name = register_versions(client, family, versions, runs, owner_tags) if versions else None
    if mirror_rows:
        with store.write() as session:
            session.insert("mirrors", mirror_rows)
    return experiment.experiment_id, model_name


def _open_experiment(
    client: MlflowClient, family: str, artifact_directory: Path | None
) -> Experiment:
    """Return the family's experiment, restored or created if necessary."""
    name = family[:200]
    while experiment := client.get_experiment_by_name(name):
        if experiment.tags.get(FAMILY_TAG) == family:
            if experiment.lifecycle_stage == "deleted":  # its name is still reserved
                client.restore_experiment(experiment.experiment_id)
            return experiment
        name += " (miptrack)"
    # Without its kind, the UI opens an experiment in the view for language models.
    tags = {FAMILY_TAG: family, "mlflow.experimentKind": "custom_model_development"}
    experiment_id = client.create_experiment(
        name, artifact_directory.as_uri() if artifact_directory else None, tags
    )
    return client.get_experiment(experiment_id)


def _to_epoch_ms(timestamp: datetime) -> int:
    return int(timestamp.replace(tzinfo=UTC).timestamp() * 1000)


def _log_run(client: MlflowClient, run: Run, subject: Row, contents: RunContents) -> None:
    run_id, start_ms = run.info.run_id, _to_epoch_ms(subject["started_at"])
    if _STATE_TAG in run.data.tags:
        client.delete_tag(run_id, _STATE_TAG)
    table_names = _log_artifacts(run, contents)
    tags = contents.tags | {
        "mlflow.runName": contents.name,
        "mlflow.source.name": "miptrack",
        MLFLOW_LOGGED_ARTIFACTS: to_json([{"path": name, "type": "table"} for name in table_names]),
    }
    if subject["kind"] == "campaign":
        tags["interrupted"] = str(subject["is_interrupted"]).lower()
    now_ms = _to_epoch_ms(get_utc_now())
    metrics = [
        Metric(name, math.nan if value is None else float(value), now_ms, 0)
        for name, value in contents.metrics.items()
    ]
    search = contents.report_data.search if subject["kind"] == "campaign" else None
    for step, row in enumerate(search.incumbents if search else []):
        found_ms = start_ms + int(1000 * row["elapsed_seconds"])
        metrics.append(Metric("search_speedup", row["estimated_speedup"], found_ms, step))
    parameters = [
        Param(name, str(value)[:MAX_PARAM_VAL_LENGTH])
        for name, value in contents.parameters.items()
        if value is not None and name not in run.data.params
    ]
    client.log_batch(run_id, metrics, parameters, [RunTag(*tag) for tag in tags.items()])
    end_ms = _to_epoch_ms(contents.ended_at) if contents.ended_at else start_ms
    client.set_terminated(run_id, "KILLED" if subject["is_interrupted"] else "FINISHED", end_ms)
    client.set_tag(run_id, _STATE_TAG, subject["state"])


def _log_artifacts(run: Run, contents: RunContents) -> list[str]:
    """Upload the tables, plots and model, and return the file names of the JSON tables.

    `MlflowClient.log_table` is not used because it would append to the table of an earlier sync.
    """
    # The client caches the artifact location by run id, which a copied workspace shares.
    artifacts = get_artifact_repository(run.info.artifact_uri)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for name, table in contents.tables.items():
            if table.size > _MAX_JSON_CELLS:
                table.to_parquet(directory / f"{name}.parquet", index=False)
                if f'"{name}.json"' in run.data.tags.get(MLFLOW_LOGGED_ARTIFACTS, ""):
                    artifacts.delete_artifacts(f"{name}.json")
            elif len(table):
                table.to_json(
                    directory / f"{name}.json",
                    orient="split",
                    index=False,
                    date_format="iso",
                    double_precision=15,
                )
        for name, png in plots.draw_plots(contents.report_data).items():
            (directory / f"{name}.png").write_bytes(png)
        if contents.model:
            save_model(contents.model, directory / "model")
        artifacts.log_artifacts(temporary_directory)
        return sorted(path.name for path in directory.glob("*.json"))
