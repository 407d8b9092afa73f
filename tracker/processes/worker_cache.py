"""Cache one worker per thread, since starting a process takes longer than a short solve."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracker.processes.worker import Worker

# After a longer use, a worker may hold much memory and a restart is comparatively cheap.
_MAX_USE_SECONDS = 3.0
_thread_cache = threading.local()


def _get_inherited_state() -> tuple[object, ...]:
    """Return the process state that a worker inherits at its start; a change invalidates it."""
    directory = Path().stat()
    return os.getpid(), directory.st_dev, directory.st_ino, list(sys.path), dict(os.environ)


def _close_worker(worker: Worker, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child must not close its parent's worker
        worker.close()


class _CacheEntry:
    """Closes its worker when garbage-collected, at the latest when the thread or program exits."""

    def __init__(self) -> None:
        self.worker = Worker()
        self.inherited_state = _get_inherited_state()
        self.close = weakref.finalize(self, _close_worker, self.worker, os.getpid())


@contextmanager
def get_cached_worker() -> Iterator[Worker]:
    """Yield this thread's cached worker, or a new one if there is no valid one.

    The worker is cached afterwards, unless the block raises or exceeds `_MAX_USE_SECONDS`.
    """
    entry = vars(_thread_cache).pop("entry", None)
    if entry is None or entry.inherited_state != _get_inherited_state():
        entry = _CacheEntry()
    start_time = time.monotonic()
    try:
        yield entry.worker
    except BaseException:
        entry.close()  # a call may still be in progress
        raise
    if time.monotonic() < start_time + _MAX_USE_SECONDS:
        _thread_cache.entry = entry
    else:
        entry.close()
