"""Open an MLflow store, create it, and update its artifact paths when it has moved."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import mlflow.store.db.utils
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from tracker.errors import StoreError
from tracker.filesystem import (
    create_directory,
    hold_lock,
    remove_staging_paths,
    replace_atomically,
)
from tracker.store.database import Store
from tracker.store.mlflow_location import MlflowLocation, format_sqlite_uri
from tracker.store.schema import load_queries

FAMILY_TAG = "miptrack.family"
_ENVIRONMENT_DEFAULTS = {
    # A command blocks during the sync, and the next command retries a failed one.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    # A pooled connection would keep writing to a file that has been deleted or moved.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    # Otherwise a saved model includes the uv lock file of the current directory's project.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
}


@contextmanager
def connect_client(store: Store, location: MlflowLocation) -> Iterator[MlflowClient]:
    """Yield a client for `location`, and raise MLflow's errors in the block as `StoreError`.

    Holds a lock per workspace, since concurrent syncs would create duplicate runs.
    """
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    mlflow.store.db.utils.MAX_RETRY_COUNT = 1  # no setting shortens its 100 s of retries
    try:
        create_directory(store.files_directory)
        (lock_path := store.files_directory / "mirror.lock").touch()
        with hold_lock(lock_path):
            if location.file:
                if not location.file.exists():
                    _create_database(location.file)
                _update_artifact_paths(location, location.file)
            yield MlflowClient(location.uri, location.uri)
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError, ImportError) as error:
        cause = location.redact(str(error)).partition("\n")[0].rstrip(".")
        remedy = "Check MLFLOW_TRACKING_URI, or unset it"
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            remedy = "If it is damaged, move it away and it is rebuilt"
        if "Max retries exceeded" in str(error) or "timeout" in cause:
            cause = "it does not answer"
        raise StoreError(
            f"The MLflow store at {location.display_name} cannot be used: {cause}. {remedy}."
        ) from error


def _create_database(file: Path) -> None:
    """Create MLflow's database atomically, since MLflow cannot open a partly created one."""
    create_directory(file.parent)
    with hold_lock(file.parent):  # another workspace may be creating the same store
        if not file.exists():
            remove_staging_paths(file)
            with replace_atomically(file) as staging_path:
                MlflowClient(format_sqlite_uri(staging_path)).search_experiments()


def _update_artifact_paths(location: MlflowLocation, file: Path) -> None:
    """Rewrite the absolute artifact paths in a moved database; MLflow has no API for that."""
    with closing(sqlite3.connect(file)) as database, database:
        if not database.execute(load_queries()["select_mlflow_tag_table"]).fetchall():
            return
        experiments = database.execute(
            load_queries()["select_mlflow_artifact_locations"], [FAMILY_TAG]
        )
        for family, old_uri in experiments.fetchall():
            directory = location.get_artifact_directory(family)
            # A directory with another name was chosen by a server, and does not move with `file`.
            if directory and old_uri.endswith(directory.name) and old_uri != directory.as_uri():
                for table in ("experiments", "runs", "model_versions"):
                    uris = {"old": old_uri, "new": directory.as_uri()}
                    database.execute(load_queries()[f"relocate_mlflow_{table}"], uris)
