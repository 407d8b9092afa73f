"""MLflow's UI on loopback, inside this process.

`mlflow ui` would start it as a child of its own, which outlives a killed parent.
"""

import os
import socket
import threading
from pathlib import Path

from tracker.errors import UsageError
from tracker.store.database import Store
from tracker.store.mlflow_location import MlflowLocation

_HOST = "127.0.0.1"
_server_threads: list[threading.Thread] = []


def start_server(root: Path, port: int) -> tuple[str, bool, list[str]]:
    """Sync the workspace `root`, and serve the UI on `port` unless the store is an HTTP server.

    Returns the URL of the runs of the most recently used family, whether this process serves it,
    and messages for the user.
    """
    location = MlflowLocation.resolve(root)
    is_remote = location.uri.startswith(("http://", "https://"))
    # Before the slow imports, so that a port in use is reported quickly.
    listener = None if is_remote else _open_listener(port)
    from tracker.tracking.worker.mirror import sync_workspace

    experiment_ids, messages = sync_workspace(root)
    with Store(root).read() as session:
        family = next(iter(session.fetch_column("select_latest_family")), None)
    page = f"/{experiment_ids[family]}/runs" if family in experiment_ids else ""
    if listener:
        origin = _start_server_thread(listener, location.uri, root)
    else:
        origin = location.display_name.rstrip("/")
    return f"{origin}/#/experiments{page}?workflowType=machine_learning", not is_remote, messages


def wait_for_server() -> None:
    """Block until the server that `start_server` started stops."""
    _server_threads[0].join()


def _open_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0).lower()}. "
            "Choose another with --port."
        ) from error


def _start_server_thread(listener: socket.socket, uri: str, root: Path) -> str:
    """Serve the store at `uri` on `listener` in a daemon thread, and return the base URL."""
    os.environ.update(
        # The variables through which `mlflow ui` configures its child.
        _MLFLOW_SERVER_FILE_STORE=uri,
        _MLFLOW_SERVER_REGISTRY_STORE=uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=(root / "mlruns").as_uri(),
        _MLFLOW_SGI_NAME="uvicorn",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_ENABLE_AI_GATEWAY="false",
    )
    import uvicorn
    from mlflow.server.fastapi_app import app
    from starlette.responses import Response
    from starlette.routing import Mount

    # MLflow's chat assistant can send runs to language models, and has no option to disable it.
    app.router.routes.insert(0, Mount("/ajax-api/3.0/mlflow/assistant", Response(status_code=404)))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    _server_threads.append(threading.Thread(target=server.run, args=([listener],), daemon=True))
    _server_threads[0].start()
    return f"http://{_HOST}:{listener.getsockname()[1]}"
