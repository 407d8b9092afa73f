"""A supervised process that may crash, hang or exhaust its memory without affecting the caller.

It is a plain subprocess, since `multiprocessing` would import the user's script again.
"""

import json
import math
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import IO, Any, Self, cast

from tracker.errors import MiptrackError, StoreError

_BOOTSTRAP_CODE = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from tracker.processes.child import serve_requests; serve_requests(int(sys.argv[2]))"
)
_POLL_SECONDS = 0.1
_LOG_TAIL_BYTES = 2_000
# Solvers leak memory, so a process is replaced after this many calls or at half its memory limit.
_MAX_CALLS_PER_PROCESS = 500


class WorkerLostError(MiptrackError):
    """A call crashed, timed out or exceeded the memory limit, and its process was stopped."""

    def __init__(self, status: str, cause: str, log_tail: str) -> None:
        super().__init__(cause)
        self.status = status
        """The value of a `RunStatus`: crashed, killed or memory_limit."""
        self.log_tail = log_tail


class Worker:
    """Calls functions in a subprocess, which is started on demand and limited to `memory_mb`.

    A single thread makes the calls and must outlive them, because Linux kills the subprocess when
    the thread that started it exits. Any thread may call `kill`.
    """

    def __init__(self, memory_mb: float = math.inf) -> None:
        self._memory_limit_mb = memory_mb
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._log_file = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed in `close`
        except OSError as error:
            raise StoreError(
                f"No temporary file can be written: {error.strerror}. "
                "Set TMPDIR to a writable directory with free space."
            ) from error
        self._call_count = 0
        self._is_kill_requested = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: str, *arguments: object, timeout_seconds: float = math.inf) -> Any:
        """Return the result of `function`, given as `module:name`, called in the subprocess.

        A `MiptrackError` that it raises is re-raised here. Any other failure, and exceeding
        `timeout_seconds`, raises `WorkerLostError`.
        """
        self.send(function, *arguments)
        return self.receive(timeout_seconds)

    def send(self, function: str, *arguments: object) -> None:
        """Start a call without waiting for it; `receive` returns its result."""
        self._write_request(function, arguments)
        self._call_count += 1

    def preload(self, *modules: str) -> None:
        """Start importing `modules` in the subprocess. Import errors are ignored."""
        for module in modules:
            self._write_request(module, None)

    def _write_request(self, name: str, arguments: tuple[object, ...] | None) -> None:
        if self._process is None or self._process.poll() is not None:
            self._stop_process()
            bootstrap_arguments = json.dumps(sys.path), str(os.getpid())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP_CODE, *bootstrap_arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log_file,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # so that only the parent receives Ctrl-C
            )
        self._log_file.truncate(0)
        requests = cast(IO[bytes], self._process.stdin)
        with suppress(BrokenPipeError):  # `receive` reports that the process died
            pickle.dump((name, arguments), requests)
            requests.flush()

    def receive(self, timeout_seconds: float = math.inf) -> Any:
        """Wait for the call that `send` started, and return or raise as `call` does."""
        process = cast(subprocess.Popen[bytes], self._process)
        replies = cast(IO[bytes], process.stdout)
        deadline = time.monotonic() + timeout_seconds
        while not select.select([replies], [], [], _POLL_SECONDS)[0]:
            if self._is_kill_requested or time.monotonic() > deadline:
                raise self._stop_with_error("killed", f"no answer after {timeout_seconds:.1f} s")
            if self._measure_resident_mb() > self._memory_limit_mb:
                raise self._stop_with_error(
                    "memory_limit", f"took more than {self._memory_limit_mb:,.0f} MB"
                )
        try:
            kind, value = pickle.load(replies)
        except EOFError, pickle.UnpicklingError:
            exit_code = process.wait()
            if exit_code < 0:
                cause = f"signal {signal.Signals(-exit_code).name}"
            else:
                cause = f"exit status {exit_code}"
            raise self._stop_with_error("crashed", cause) from None
        if kind == "raised":
            raise value
        if kind != "returned":
            raise self._stop_with_error(kind, value)
        if (
            self._call_count >= _MAX_CALLS_PER_PROCESS
            or self._measure_resident_mb() > self._memory_limit_mb / 2
        ):
            self._stop_process()
        return value

    def kill(self) -> None:
        """Abort the call in progress and any later one."""
        self._is_kill_requested = True

    def close(self) -> None:
        """Stop the subprocess and delete its log."""
        self._stop_process()
        self._log_file.close()

    def _measure_resident_mb(self) -> float:
        if self._process is None or math.isinf(self._memory_limit_mb):
            return 0.0
        import psutil

        try:
            return psutil.Process(self._process.pid).memory_info().rss / 2**20
        except psutil.NoSuchProcess:
            return 0.0

    def _stop_with_error(self, status: str, cause: str) -> WorkerLostError:
        self._stop_process()
        self._log_file.seek(max(0, self._log_file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return WorkerLostError(status, cause, self._log_file.read().decode(errors="replace"))

    def _stop_process(self) -> None:
        process, self._process, self._call_count = self._process, None, 0
        if process is not None:
            # Kill the process group, since the solver may have started subprocesses.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(BrokenPipeError):
                process.__exit__(None, None, None)
            process.wait()
