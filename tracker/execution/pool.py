"""The `Runner` protocol, and the runner that uses supervised workers on this machine."""

import platform
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from tracker.execution.single_run import supervise_run
from tracker.processes.worker import Worker
from tracker.runs import RunRequest, RunResult

_MIN_WORKER_MEMORY_MB = 1_000
_USABLE_MEMORY_FRACTION = 0.8


class Runner(Protocol):
    slots: int
    """The number of concurrent runs."""
    machine: str
    """The type of machine that every run is made on."""

    def submit(self, request: RunRequest) -> Future[RunResult]:
        """Return the future result of `request`, which starts when a slot is free."""

    def close(self) -> None:
        """Stop immediately, and discard the runs in progress."""


def get_machine_type() -> str:
    """Return the architecture and CPU model, which are part of a setup."""
    cpu_models = []
    with suppress(OSError):
        cpu_models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{platform.machine()} {cpu_models[0] if cpu_models else platform.processor()}".strip()


def get_usable_memory_mb() -> float:
    """Return the memory that all workers together may use."""
    import psutil

    return _USABLE_MEMORY_FRACTION * psutil.virtual_memory().available / 2**20


def compute_job_count(threads: int) -> int:
    """Return how many runs of `threads` threads fit in the cores and the memory."""
    from joblib import cpu_count  # respects container quotas, unlike os.cpu_count

    return max(1, min(cpu_count() // threads, int(get_usable_memory_mb() // _MIN_WORKER_MEMORY_MB)))


class Pool:
    """A `Runner` with `slots` threads, each of which supervises one worker process."""

    def __init__(self, slots: int | None = None) -> None:
        """By default there are as many `slots` as single-threaded jobs fit on this machine."""
        self.slots = slots or compute_job_count(1)
        self.machine = get_machine_type()
        self._worker_memory_mb = get_usable_memory_mb() / self.slots
        self._executor = ThreadPoolExecutor(self.slots)
        self._workers: dict[int, Worker] = {}
        self._is_closing = False

    def submit(self, request: RunRequest) -> Future[RunResult]:
        return self.submit_function(lambda worker: supervise_run(worker, request))

    def submit_function[T](self, function: Callable[[Worker], T]) -> Future[T]:
        """Return the future result of calling `function` with the next free worker."""
        return self._executor.submit(lambda: function(self._get_thread_worker()))

    def close(self) -> None:
        self._is_closing = True
        for worker in list(self._workers.values()):
            worker.kill()
        self._executor.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            worker.close()

    def _get_thread_worker(self) -> Worker:
        thread_id = threading.get_ident()
        if thread_id not in self._workers:
            self._workers[thread_id] = Worker(self._worker_memory_mb)
        if self._is_closing:
            self._workers[thread_id].kill()
        return self._workers[thread_id]
