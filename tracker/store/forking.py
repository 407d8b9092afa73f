"""Keep open DuckDB connections out of forked processes.

DuckDB caches one database instance per path. A child that is forked while a connection is open
inherits that instance without its file lock, and would read and write an outdated state of the
file. So a fork first waits for the connections of other threads to close.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

# Bounded, because the thread with the connection may be waiting for the thread that forks.
_FORK_TIMEOUT_SECONDS = 10.0
_state_changed = threading.Condition()
_connections: list[tuple[int, Path]] = []
"""The thread id and database path of each open connection."""
_forking_thread_ids: set[int] = set()
_inherited_paths: set[Path] = set()


def is_inherited(database_path: Path) -> bool:
    """Return whether this process was forked with the database open, and must not connect."""
    return database_path in _inherited_paths


@contextmanager
def defer_forks(database_path: Path) -> Iterator[None]:
    """Make other threads' forks wait for this block, which connects to `database_path`."""
    connection = threading.get_ident(), database_path
    with _state_changed:
        _state_changed.wait_for(lambda: not _forking_thread_ids)
        _connections.append(connection)
    try:
        yield
    finally:
        with _state_changed:
            _connections.remove(connection)
            _state_changed.notify_all()


def _wait_for_other_threads() -> None:
    own_id = threading.get_ident()
    _state_changed.acquire()  # until the fork is done
    _forking_thread_ids.add(own_id)
    _state_changed.wait_for(
        lambda: all(thread_id == own_id or is_inherited(path) for thread_id, path in _connections),
        _FORK_TIMEOUT_SECONDS,
    )


def _resume_parent() -> None:
    _forking_thread_ids.discard(threading.get_ident())
    _state_changed.notify_all()
    _state_changed.release()


def _resume_child() -> None:
    _forking_thread_ids.clear()
    _inherited_paths.update(path for _, path in _connections)
    _state_changed.release()


# `before` hooks run in reverse order of registration. Those of these modules take locks that a
# thread may need before it closes its connection, so they must run after this one.
for _module_name in "logging", "tracker.filesystem":
    import_module(_module_name)
os.register_at_fork(
    before=_wait_for_other_threads, after_in_parent=_resume_parent, after_in_child=_resume_child
)
