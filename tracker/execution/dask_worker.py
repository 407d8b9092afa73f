"""A Dask worker's side of a cluster: its copies of instances, and its supervised processes."""

import asyncio
import dataclasses
import hashlib
import math
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from tracker.errors import MiptrackError, StoreError
from tracker.execution.pool import get_machine_type, get_usable_memory_mb
from tracker.execution.single_run import supervise_run
from tracker.instances.directories import create_directory_atomically
from tracker.instances.stored import StoredInstance
from tracker.processes.worker import Worker
from tracker.runs import RunRequest, RunResult
from tracker.solvers import load_solver

# A coordinator that was killed never closes its state, so idle state expires.
IDLE_TIMEOUT_SECONDS = 600.0
_IDLE_CHECK_COUNT = 10
_RUN_PACKAGES = ("execution", "solvers", "instances")


class IncompatibleWorkerError(MiptrackError):
    """A Dask worker cannot be used. The message is a predicate that follows its address."""


@cache
def compute_code_version() -> str:
    """Return a hash of the code that makes runs; two checkouts may share a version number."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in _RUN_PACKAGES for file in (root / package).rglob("*.py"))
    files.append(root / "runs.py")
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def get_solver_version(solver: str) -> str:
    """Return the version of `solver` that is installed on this machine."""
    return load_solver(solver).version()


class _CoordinatorState:
    """The instance copies and worker processes of one coordinator on one Dask worker."""

    def __init__(self, coordinator_id: str, dask_worker: Any) -> None:
        thread_count = dask_worker.state.nthreads
        memory_limit_mb = (dask_worker.memory_manager.memory_limit or math.inf) / 2**20
        self.directory = Path(dask_worker.local_directory, coordinator_id)
        self.closed = threading.Event()
        self.solver_versions: dict[str, str] = {}
        self._workers = [
            Worker(min(memory_limit_mb, get_usable_memory_mb()) / thread_count)
            for _ in range(thread_count)
        ]
        self._idle_workers: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)
        self._last_use_time = time.monotonic()
        self.cleanup_thread = threading.Thread(
            target=self._clean_up_when_closed, args=(coordinator_id,), daemon=True
        )
        self.cleanup_thread.start()

    @contextmanager
    def acquire_worker(self) -> Iterator[Worker]:
        worker = self._idle_workers.get()
        try:
            yield worker
        finally:
            self._last_use_time = time.monotonic()
            self._idle_workers.put(worker)

    def _clean_up_when_closed(self, coordinator_id: str) -> None:
        while not self.closed.wait(IDLE_TIMEOUT_SECONDS / _IDLE_CHECK_COUNT):
            is_idle = self._idle_workers.qsize() == len(self._workers)
            if is_idle and time.monotonic() > self._last_use_time + IDLE_TIMEOUT_SECONDS:
                self.closed.set()
        for worker in self._workers:
            worker.kill()
        for worker in [self._idle_workers.get() for _ in self._workers]:
            worker.close()
            self._idle_workers.put(worker)  # otherwise a run that arrives now would block forever
        shutil.rmtree(self.directory, ignore_errors=True)
        del _states[coordinator_id]


_states: dict[str, _CoordinatorState] = {}


def describe_worker() -> tuple[str, str]:
    """Return this Dask worker's code version and machine type."""
    return compute_code_version(), get_machine_type()


async def store_instance(
    coordinator_id: str, instance_name: str, files: dict[str, bytes], dask_worker: Any
) -> None:
    """Store an instance's `files`. This runs on the Dask worker's event loop."""
    if coordinator_id not in _states:
        _states[coordinator_id] = _CoordinatorState(coordinator_id, dask_worker)
    directory = _states[coordinator_id].directory / instance_name

    def write_files() -> None:
        with create_directory_atomically(directory, directory.is_dir) as staging_directory:
            for file_name, content in files.items():
                (staging_directory / file_name).write_bytes(content)

    try:
        await asyncio.to_thread(write_files)
    except StoreError as error:
        raise IncompatibleWorkerError(
            f"cannot store instances on its disk ({error.__cause__})"
        ) from None


def run_request(
    coordinator_id: str, request: RunRequest, expected_version: str
) -> RunResult | None:
    """Return the result of `request`, or None if the run did not start or was terminated."""
    state = _states.get(coordinator_id)
    if state is None:
        return None
    solver, directory = request.solver, state.directory / request.instance_directory.name
    with state.acquire_worker() as worker:
        if state.closed.is_set() or not StoredInstance(directory).is_complete:
            return None
        try:
            if solver not in state.solver_versions:
                state.solver_versions[solver] = worker.call(
                    f"{__name__}:get_solver_version", solver
                )
        except MiptrackError as error:
            raise IncompatibleWorkerError(f"cannot load {solver} ({error})") from None
        if (version := state.solver_versions[solver]) != expected_version:
            raise IncompatibleWorkerError(
                f"has {solver} {version}, and this machine has {expected_version}"
            )
        result = supervise_run(worker, dataclasses.replace(request, instance_directory=directory))
    # Slurm ends a job by sending SIGTERM to all its processes, and the solver may exit first.
    is_terminated = state.closed.is_set() or result.solver_status == "signal SIGTERM"
    return None if is_terminated else result


async def close_state(coordinator_id: str) -> None:
    """Stop the coordinator's workers and delete its instance copies."""
    if state := _states.get(coordinator_id):
        state.closed.set()
        await asyncio.to_thread(state.cleanup_thread.join)
