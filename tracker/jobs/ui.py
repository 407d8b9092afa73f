"""The `ui` command: sync the MLflow mirror and serve its web UI."""

import webbrowser

from tracker.errors import MiptrackError, UsageError
from tracker.jobs.progress import Progress
from tracker.processes.worker import Worker, WorkerLostError
from tracker.store.database import Store
from tracker.tracking.process import announce_external_store


def serve_ui(store: Store, port: int, open_browser: bool, progress: Progress) -> None:
    """Sync the mirror and serve the MLflow UI on `port` until interrupted; 0 picks a free port.

    If MLFLOW_TRACKING_URI names an HTTP server, this reports that server's URL and returns.
    """
    if not 0 <= port < 2**16:
        raise UsageError(f"Port {port} is out of range; choose one from 1 to 65535.")
    with store.read(allow_stale=True):  # raises if the directory is not a workspace
        progress.note("Bringing MLflow up to date.")
    announce_external_store(store, progress)
    with Worker() as worker:
        try:
            url, is_local, messages = worker.call(
                "tracker.tracking.worker.server:start_server", store.root, port
            )
            for message in messages:
                progress.note(message)
            suffix = " until you press Ctrl-C" if is_local else ""
            progress.note(f"MLflow is at {url}{suffix}")
            if open_browser:
                webbrowser.open(url)
            if is_local:
                worker.call("tracker.tracking.worker.server:wait_for_server")
        except WorkerLostError as error:
            raise MiptrackError(f"The MLflow UI stopped ({error}). Start it again.") from error
