"""Sync the MLflow mirror with the database, in a worker process.

MLflow takes seconds to import and changes global state, so no caller's process ever loads it.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tracker.errors import MiptrackError
from tracker.jobs.progress import Progress
from tracker.processes.worker import Worker, WorkerLostError
from tracker.runs import RunStatus
from tracker.store.database import Store
from tracker.store.mlflow_location import MlflowLocation

_TIMEOUT_SECONDS = 600.0


def announce_external_store(store: Store, progress: Progress) -> None:
    """Tell the user if the MLflow store is outside the workspace. Call before writing to it."""
    location = MlflowLocation.resolve(store.root)
    if location.is_external:
        origin = "MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else "a link"
        progress.note(
            f"Runs, instance names, features and models are mirrored to the MLflow store at "
            f"{location.display_name}, which {origin} names."
        )


@contextmanager
def mirror_to_mlflow(
    store: Store, progress: Progress, deadline: float = math.inf
) -> Iterator[None]:
    """Start MLflow in a worker while the block runs, and sync the mirror when the block ends.

    A sync that fails or passes `deadline`, a `time.monotonic` value, is reported to `progress`
    and raises nothing.
    """
    announce_external_store(store, progress)
    with Worker() as worker:
        worker.send("tracker.tracking.worker.mirror:prepare_store", store.root)
        yield
        deadline = min(deadline, time.monotonic() + _TIMEOUT_SECONDS)
        try:
            worker.receive(deadline - time.monotonic())
            remaining_seconds = deadline - time.monotonic()
            _, messages = worker.call(
                "tracker.tracking.worker.mirror:sync_workspace",
                store.root,
                timeout_seconds=remaining_seconds,
            )
        except MiptrackError as error:
            is_timeout = isinstance(error, WorkerLostError) and error.status == RunStatus.KILLED
            cause = "the sync timed out" if is_timeout else str(error).rstrip(".")
            messages = [f"MLflow is behind: {cause}. The next job, or `miptrack ui`, catches up."]
        for message in messages:
            progress.note(message)
