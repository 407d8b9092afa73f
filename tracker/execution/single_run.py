"""One run: solve in a worker, check the solution there, and turn any failure into a result."""

import re
import resource
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tracker.processes.worker import Worker, WorkerLostError
from tracker.runs import FAILURES, RunRequest, RunResult, RunStatus
from tracker.solvers import load_solver
from tracker.solvers.base import Outcome, Request

# A worker's timeout is the run's cutoff plus these allowances.
GRACE_SECONDS = 5.0
_GRACE_FRACTION = 0.1
_MIN_READ_BYTES_PER_SECOND = 1e6

# A run that stops before this fraction of its cap has reached another limit, such as on nodes.
_MIN_CAP_FRACTION = 0.9


def supervise_run(worker: Worker, request: RunRequest) -> RunResult:
    """Return the result of `request` from `worker`. A crash or a timeout is a result too."""
    start_time = time.perf_counter()
    try:
        timeout_seconds = _compute_timeout(request)
        return worker.call(f"{__name__}:execute_run", request, timeout_seconds=timeout_seconds)
    except WorkerLostError as error:
        outcome = Outcome(error.status, str(error), seconds=time.perf_counter() - start_time)
        return replace(convert_outcome(outcome), log_tail=error.log_tail)


def execute_run(request: RunRequest) -> RunResult:
    """Solve `request` in this process, and return the checked result.

    The imports are local, so that only the worker loads NumPy.
    """
    from tracker.execution.checking.answers import check_answer, solve_reformulation
    from tracker.execution.checking.coefficients import check_huge_coefficients
    from tracker.execution.checking.names import Names
    from tracker.instances.stored import StoredInstance

    deadline = time.monotonic() + _compute_timeout(request) - GRACE_SECONDS / 2
    instance = StoredInstance(request.instance_directory)
    start_time = time.perf_counter()
    problem = instance.load()
    load_seconds = time.perf_counter() - start_time
    check_huge_coefficients(problem, request.solver, Names(instance, request.aliases))
    _reset_peak_memory()
    if request.reformulation:
        outcome, solved_problem = solve_reformulation(request, problem)
    else:
        solver_request = Request(instance, request.settings, request.seed, request.cutoff_seconds)
        outcome, solved_problem = load_solver(request.solver).solve(solver_request), problem
    peak_memory_mb = _get_peak_memory_mb()
    outcome.read_seconds += load_seconds
    result = check_answer(request, problem, outcome, solved_problem, deadline)
    return replace(result, peak_memory_mb=peak_memory_mb)


def convert_outcome(
    outcome: Outcome,
    sense: int | None = None,
    violation: str | None = None,
    cap_seconds: float | None = None,
) -> RunResult:
    """Return a solver's `outcome` as a result: `wrong` if there is a `violation`, and `capped` if
    it stopped at `cap_seconds`."""
    is_capped = (
        outcome.status == RunStatus.TIME_LIMIT
        and cap_seconds is not None
        and outcome.seconds >= _MIN_CAP_FRACTION * cap_seconds
    )
    reported_status = RunStatus.CAPPED if is_capped else outcome.status
    status = RunStatus.WRONG if violation else reported_status
    return RunResult(
        status,
        outcome.seconds,
        component_seconds=outcome.component_seconds,
        component_successes=outcome.component_successes,
        reported_status=reported_status,
        solver_status=outcome.solver_status,
        primal_bound=outcome.primal_bound,
        dual_bound=outcome.dual_bound,
        nodes=outcome.nodes,
        read_seconds=outcome.read_seconds,
        cpu_seconds=outcome.cpu_seconds,
        curve=outcome.curve,
        sense=sense,
        violation=violation,
        fault=violation or (outcome.solver_status if status in FAILURES else None),
    )


def _compute_timeout(request: RunRequest) -> float:
    """Return the seconds after which the worker is killed."""
    size_bytes = sum(file.stat().st_size for file in request.instance_directory.glob("*.npz"))
    solve_seconds = request.cutoff_seconds * (1 + _GRACE_FRACTION) + GRACE_SECONDS
    return solve_seconds + size_bytes / _MIN_READ_BYTES_PER_SECOND


def _reset_peak_memory() -> None:
    with suppress(OSError):  # only Linux has this file
        Path("/proc/self/clear_refs").write_text("5")


def _get_peak_memory_mb() -> float:
    if sys.platform == "linux":
        # getrusage would count the parent's memory at the time of the fork.
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
