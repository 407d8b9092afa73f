"""Supervised workers on the machines of a Dask cluster.

Each run is a Dask task pinned to one Dask worker. Otherwise Dask could move it to another type
of machine, and would copy and evict instances on its own.
"""

import logging
import math
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tracker.errors import InputError, MiptrackError, UsageError
from tracker.execution import dask_worker
from tracker.execution.dask_worker import IncompatibleWorkerError
from tracker.instances.stored import StoredInstance
from tracker.runs import RunRequest, RunResult

CONNECT_TIMEOUT_SECONDS = 5.0
NO_WORKER_TIMEOUT_SECONDS = 120.0
"""How long a run waits in a cluster that has lost all its workers."""
_POLL_INTERVAL_SECONDS = 0.5
_MAX_ATTEMPTS = 5
_LOG = logging.getLogger(__name__)
_MAX_SLOTS = 4_096
_RESUME_HINT = "Finished runs are stored; repeat the command to resume."


@dataclass(eq=False)
class _Node:
    """One Dask worker."""

    address: str
    threads: int
    busy_threads: int = 0
    instance_names: set[str] = field(default_factory=set)
    upload_lock: threading.Lock = field(default_factory=threading.Lock)


class Cluster:
    """A `Runner` on the Dask scheduler at `address`, with at most `jobs` concurrent runs.

    `slots` changes as workers join and leave. `note` is called when a worker is excluded.
    """

    def __init__(
        self,
        address: str,
        jobs: int | None,
        note: Callable[[str], None] = _LOG.warning,
    ) -> None:
        self.slots = 1
        self.machine = ""
        self._address, self._note = address, note
        self._max_slots = min(jobs or _MAX_SLOTS, _MAX_SLOTS)
        self._coordinator_id = f"miptrack-{uuid.uuid4().hex}"
        self._get_solver_version = cache(dask_worker.get_solver_version)
        self._state_changed = threading.Condition()
        self._nodes: dict[str, _Node] = {}
        self._exclusion_reasons: dict[str, str] = {}
        self._pending_futures: dict[Any, str] = {}
        """The address of the worker that each Dask future is pinned to."""
        self._failure_message: str | None = None
        self._has_result = False
        """Before the first result, a cluster of only incompatible workers fails immediately."""
        self._closing = threading.Event()
        self._client = _connect_client(address)
        self._executor = ThreadPoolExecutor(self._max_slots)
        try:
            self._wait_for_workers()
        except BaseException:
            self._client.close()
            raise
        threading.Thread(target=self._monitor_workers, daemon=True).start()

    def submit(self, request: RunRequest) -> Future[RunResult]:
        return self._executor.submit(
            self._run_with_retries, request, self._get_solver_version(request.solver)
        )

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._set_failure("The cluster is closed.")
        if self._client.status == "running":
            with suppress(OSError):  # the workers then clean up after their idle timeout
                self._client.sync(
                    self._close_worker_states, callback_timeout=CONNECT_TIMEOUT_SECONDS
                )
        self._client.close()
        self._executor.shutdown(wait=False, cancel_futures=True)

    async def _close_worker_states(self) -> None:
        await self._client.run(dask_worker.close_state, self._coordinator_id, on_error="ignore")

    def _wait_for_workers(self) -> None:
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
        self._update_nodes()
        while not self._nodes:
            if self._exclusion_reasons or time.monotonic() > deadline:
                raise MiptrackError(self._describe_missing_workers())
            time.sleep(_POLL_INTERVAL_SECONDS)
            self._update_nodes()

    def _monitor_workers(self) -> None:
        try:
            while not self._closing.wait(_POLL_INTERVAL_SECONDS):
                self._update_nodes()
        except Exception as error:  # noqa: BLE001 - a closed Dask client raises many types
            self._set_failure(
                f"The Dask scheduler at {self._address} is gone ({error}). {_RESUME_HINT}"
            )

    def _update_nodes(self) -> None:
        """Remove the workers that have left, and add the compatible ones that have joined."""
        thread_counts: dict[str, int] = self._client.nthreads()
        with self._state_changed:
            self._nodes = {
                address: node for address, node in self._nodes.items() if address in thread_counts
            }
            self._exclusion_reasons = {
                address: reason
                for address, reason in self._exclusion_reasons.items()
                if address in thread_counts
            }
            # Dask would keep these waiting for their worker to reconnect.
            orphaned_futures = [
                future
                for future, address in self._pending_futures.items()
                if address not in thread_counts
            ]
            joined = sorted(
                thread_counts.keys() - self._nodes.keys() - self._exclusion_reasons.keys()
            )
        if orphaned_futures:
            self._client.cancel(orphaned_futures)
        responses = (
            self._client.run(dask_worker.describe_worker, workers=joined, on_error="return")
            if joined
            else {}
        )
        machines = {}
        for address, response in responses.items():
            if isinstance(response, OSError):  # shutting down, or not listening yet
                continue
            if isinstance(response, Exception):
                self._exclude_worker(address, f"cannot load miptrack ({response})")
            elif response[0] != dask_worker.compute_code_version():
                self._exclude_worker(address, "has another version of miptrack than this machine")
            else:
                machines[address] = response[1]
        if machines and not self.machine:
            threads = Counter(
                m for address, m in machines.items() for _ in range(thread_counts[address])
            )
            self.machine = max(sorted(threads), key=threads.__getitem__)
        with self._state_changed:
            for address, machine in machines.items():
                if machine == self.machine:
                    self._nodes[address] = _Node(address, thread_counts[address])
                else:
                    self._exclude_worker(
                        address, f"is a {machine}, and runs are made on {self.machine}"
                    )
            self.slots = max(1, min(self._max_slots, sum(n.threads for n in self._nodes.values())))
            self._state_changed.notify_all()

    def _exclude_worker(self, address: str, reason: str) -> None:
        with self._state_changed:
            self._nodes.pop(address, None)
            if reason not in self._exclusion_reasons.values():
                self._note(f"The Dask worker {address} {reason}. Such workers are left out.")
            self._exclusion_reasons[address] = reason

    def _describe_missing_workers(self) -> str:
        if not self._exclusion_reasons:
            return f"The Dask scheduler at {self._address} has no workers. Start some, and retry."
        address, reason = next(iter(self._exclusion_reasons.items()))
        return (
            f"No worker of {self._address} can be used: {address} {reason}. Give the workers one "
            "type of machine, and the same packages as this one."
        )

    def _set_failure(self, message: str) -> None:
        with self._state_changed:
            self._failure_message = self._failure_message or message
            self._state_changed.notify_all()

    def _run_with_retries(self, request: RunRequest, version: str) -> RunResult:
        """Retry on lost workers. Attempts never overlap, so there is at most one result."""
        lost_count = 0
        while lost_count < _MAX_ATTEMPTS:
            node = self._acquire_node(request.instance_directory.name)
            try:
                if result := self._run_on_node(node, request, version):
                    return result
                lost_count += 1
                self._closing.wait(
                    2 * _POLL_INTERVAL_SECONDS
                )  # until the monitor notices the lost worker
            except IncompatibleWorkerError as error:
                self._exclude_worker(node.address, str(error))
            finally:
                with self._state_changed:
                    node.busy_threads -= 1
                    self._state_changed.notify()
        raise MiptrackError(
            f"One run lost its Dask worker {_MAX_ATTEMPTS} times; see the workers' logs. "
            f"{_RESUME_HINT}"
        )

    def _acquire_node(self, instance_name: str) -> _Node:
        """Reserve a free thread, preferably on a worker that has the instance, and return it."""
        deadline = math.inf
        with self._state_changed:
            while not self._failure_message:
                if free_nodes := [
                    node for node in self._nodes.values() if node.busy_threads < node.threads
                ]:
                    node = max(
                        free_nodes,
                        key=lambda n: (instance_name in n.instance_names, -n.busy_threads),
                    )
                    node.busy_threads += 1
                    return node
                now = time.monotonic()
                deadline = (
                    math.inf if self._nodes else min(deadline, now + NO_WORKER_TIMEOUT_SECONDS)
                )
                if now > deadline or (
                    self._exclusion_reasons and not self._nodes and not self._has_result
                ):
                    raise MiptrackError(self._describe_missing_workers())
                self._state_changed.wait(_POLL_INTERVAL_SECONDS)
            raise MiptrackError(self._failure_message)

    def _run_on_node(self, node: _Node, request: RunRequest, version: str) -> RunResult | None:
        from distributed import KilledWorker

        name, future, result = request.instance_directory.name, None, None
        try:
            with node.upload_lock:
                if name not in node.instance_names:
                    files = _read_instance_files(request)
                    self._client.run(
                        dask_worker.store_instance,
                        self._coordinator_id,
                        name,
                        files,
                        workers=[node.address],
                    )
                    node.instance_names.add(name)
            future = self._client.submit(
                dask_worker.run_request, self._coordinator_id, request, version,
                key=f"miptrack-{uuid.uuid4().hex}", workers=[node.address],
            )  # fmt: skip
            with self._state_changed:
                self._pending_futures[future] = node.address
            result = future.result()
        except CancelledError, KilledWorker, OSError:
            pass
        except MiptrackError:
            raise
        except Exception as error:
            raise MiptrackError(
                f"Dask could not make a run: {error}. Check that the scheduler at {self._address} "
                f"is up, with the same packages as this machine. {_RESUME_HINT}"
            ) from error
        finally:
            with self._state_changed:
                self._pending_futures.pop(future, None)
        if result is None:
            node.instance_names.discard(name)
        else:
            self._has_result = True
        return result


def _connect_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError(
            "--scheduler needs Dask distributed. Run: pip install 'dask[distributed]'"
        ) from error
    try:
        return Client(
            address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, name="miptrack"
        )
    except (OSError, ValueError, TypeError) as error:
        raise MiptrackError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://HOST:8786."
        ) from error


def _read_instance_files(request: RunRequest) -> dict[str, bytes]:
    """Return the contents of the instance's array files by name; a solver needs no others."""
    instance = StoredInstance(request.instance_directory)
    if not instance.is_complete:
        raise InputError(f"{instance.directory} has lost its model; add the instance's file again.")
    return {file.name: file.read_bytes() for file in instance.directory.glob("*.npz")}
