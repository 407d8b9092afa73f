"""A campaign: the runs of one job, and the loop that submits, awaits and records them."""

import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from tracker.errors import InputError, SolverUnavailableError, StoreError
from tracker.execution.best_solution import BestSolutionFile, open_best_solution
from tracker.execution.machine_load import LoadMonitor, describe_busy_machine
from tracker.execution.pool import Runner
from tracker.jobs.progress import Progress
from tracker.registry.saved_setups import get_fixed_parameters
from tracker.runs import RunRequest, RunResult, RunStatus
from tracker.spaces.configuration import Configuration
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup
from tracker.store.session import Row, get_utc_now

_FLUSH_INTERVAL_SECONDS = 30.0
_POLL_INTERVAL_SECONDS = 0.5
_MIN_CAP_SECONDS = 0.01
_MAX_OVERRUN_SECONDS = 1.0
"""How long after the deadline the loop waits for a solver that exceeds its cap."""

type CompletedRuns = list[tuple[RunRequest, RunResult | None]]
"""Requests with their results. The result is None if the solver refused the instance."""


def build_request(
    setup: Setup, configuration: Configuration, instance_id: int, instance_directory: Path
) -> RunRequest:
    """Return the request to run `configuration` under `setup`, with seed 0 and no cap."""
    return RunRequest(
        setup_id=setup.setup_id,
        configuration_id=configuration.configuration_id,
        instance_id=instance_id,
        solver=setup.solver,
        instance_directory=instance_directory,
        settings=configuration.parameters | get_fixed_parameters(setup),
        time_limit_seconds=setup.time_limit_seconds,
    )


def build_observation_row(request: RunRequest, result: RunResult) -> Row:
    """Return the run as a row of the table `observations`, finished now."""
    return {
        "setup_id": request.setup_id,
        "instance_id": request.instance_id,
        "configuration_id": request.configuration_id,
        "seed": request.seed,
        "cap_seconds": request.cap_seconds,
        "reported_status": result.reported_status,
        "solver_status": result.solver_status,
        "seconds": result.seconds,
        "read_seconds": result.read_seconds,
        "cpu_seconds": result.cpu_seconds,
        "peak_memory_mb": result.peak_memory_mb,
        "nodes": result.nodes,
        "sense": result.sense,
        "primal_bound": result.primal_bound,
        "dual_bound": result.dual_bound,
        "violation": result.violation,
        "is_solution_trusted": True,
        "log_tail": result.log_tail,
        "curve": build_curve_column(result),
        "profile": [
            {
                "component": name,
                "seconds": seconds,
                "successes": result.component_successes.get(name),
            }
            for name, seconds in result.component_seconds.items()
        ],
        "finished_at": get_utc_now(),
    }


def build_curve_column(result: RunResult) -> list[Row]:
    """Return `result.curve` in the format of `observations.curve`."""
    return [
        {"seconds": seconds, "primal": primal, "dual": dual}
        for seconds, primal, dual in result.curve
    ]


@contextmanager
def record_campaign(store: Store, campaign_row: Row) -> Iterator[None]:
    """Record `campaign_row` on entry, and set its `finished_at` unless the block raises."""
    store.record_rows(campaigns=[campaign_row])
    try:
        yield
        store.record_rows(campaigns=[campaign_row | {"finished_at": get_utc_now()}])
    finally:
        with suppress(StoreError):  # the rows are safe in the journal
            store.flush()


class Campaign:
    """Makes runs on `runner` and records them in `store`. Leaving its context closes `runner`.

    A row of `campaigns` has one setup, so a job with several solvers has one row for each.
    """

    def __init__(
        self, store: Store, scenario: Scenario, runner: Runner, progress: Progress, row: Row
    ) -> None:
        self.store, self.scenario, self.runner, self.progress = store, scenario, runner, progress
        self.run_count = 0
        self.solver_seconds = 0.0
        self.refusals: dict[str, dict[int, str]] = defaultdict(dict)
        """By solver, its error message for each instance id that it refused."""
        self.load_monitor = LoadMonitor()
        self._is_load_reported = False
        self._pending: dict[Future[RunResult], tuple[RunRequest, float | None]] = {}
        """Each run in progress: the caller's request, and its cap given the deadline."""
        self._rows = {scenario.setup.solver: row}
        self._deferred_rows: dict[str, list[Row]] = {}
        self._exit_stack = ExitStack()
        self._last_flush_time = time.monotonic()
        with store.read() as session:
            rows = session.fetch_rows("select_best_objectives", family=scenario.family)
            self.best_solution = open_best_solution(
                store, session, scenario.family, may_create=row["kind"] == "tune"
            )
        self.best_objectives = {row["instance_id"]: row["best_bound"] for row in rows}
        """The best checked objective value by instance id."""
        self.unbounded_instance_ids = {
            row["instance_id"] for row in rows if row["is_called_unbounded"]
        }
        """The instances that some run reported as unbounded."""

    def __enter__(self) -> Self:
        self.add_solver(self.scenario, self._rows[self.scenario.setup.solver])
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._exit_stack.callback(self.runner.close)  # runs first, before the rows are finished
        self._exit_stack.__exit__(*exception_info)

    @property
    def campaign_id(self) -> int:
        """The id of the row of the current scenario's solver."""
        return self.get_campaign_id(self.scenario.setup.solver)

    @property
    def saved_solution(self) -> BestSolutionFile | None:
        """The file of a single instance's best solution, once it holds one."""
        file = self.best_solution
        return file if file and file.objective is not None else None

    def enter_context[T](self, context: AbstractContextManager[T]) -> T:
        """Enter `context` until the campaign ends, and return its value."""
        return self._exit_stack.enter_context(context)

    def get_campaign_id(self, solver: str) -> int:
        """Return the id of the row of `solver`, or else of the current scenario's solver."""
        return self._rows.get(solver, self._rows[self.scenario.setup.solver])["campaign_id"]

    def add_solver(self, scenario: Scenario, row: Row) -> None:
        """Record `row`, to which the runs of the solver of `scenario` then belong."""
        self._rows[scenario.setup.solver] = row
        self.store.record_rows(**scenario.get_definition_rows())
        self.enter_context(record_campaign(self.store, row))

    def change_scenario(self, scenario: Scenario) -> None:
        """Make `scenario` the current one, and that of its solver's row."""
        self.scenario = scenario
        row = self._rows[scenario.setup.solver]
        row |= scenario.key_columns
        self.store.record_rows(**scenario.get_definition_rows(), campaigns=[row])

    def defer_rows(self, **tables: list[Row]) -> None:
        """Record these rows together with the next run, which saves a write to the disk."""
        for name, rows in tables.items():
            self._deferred_rows.setdefault(name, []).extend(rows)

    def create_request(
        self,
        configuration: Configuration,
        instance_id: int,
        seed: int,
        cap_seconds: float | None = None,
        setup: Setup | None = None,
    ) -> RunRequest:
        """Return a request for `run_requests`. `setup` defaults to that of the scenario."""
        directory = self.store.get_instance_directory(instance_id)
        request = build_request(setup or self.scenario.setup, configuration, instance_id, directory)
        keeps_solution = self.best_solution is not None
        return dataclasses.replace(
            request, seed=seed, cap_seconds=cap_seconds, keeps_solution=keeps_solution
        )

    def run_requests(
        self,
        propose_requests: Callable[[], Iterator[RunRequest]],
        get_deadline: Callable[[], float] = lambda: math.inf,
    ) -> Iterator[CompletedRuns]:
        """Fill the free slots, wait, and yield the completed runs; repeat until none is pending.

        Runs are recorded before they are yielded. The list is empty if none completed within the
        poll interval. Runs still pending when the caller leaves the loop go to the next loop.

        Args:
            propose_requests: Called once per iteration. A request is drawn from its iterator only
                when a slot is free, and is then always submitted.
            get_deadline: Returns the `time.monotonic` value after which no run starts. Each run
                is capped to end by then.
        """
        while True:
            requests, deadline = propose_requests(), get_deadline()
            while len(self._pending) < self.runner.slots and time.monotonic() < deadline:
                if (request := next(requests, None)) is None:
                    break
                self._submit_request(request, deadline)
            if not self._pending:
                return
            yield self._wait_for_results()
            if time.monotonic() > get_deadline() + _MAX_OVERRUN_SECONDS:
                return

    def check_refusals(self, instance_count: int) -> None:
        """Raise `SolverUnavailableError` if the solver refused all `instance_count` instances."""
        refusals = self.refusals[self.scenario.setup.solver]
        if len(refusals) == instance_count:
            raise SolverUnavailableError(next(iter(refusals.values())))

    def _submit_request(self, request: RunRequest, deadline: float) -> None:
        remaining_seconds = max(_MIN_CAP_SECONDS, deadline - time.monotonic())
        seconds = min(request.cutoff_seconds, remaining_seconds)
        cap_seconds = seconds if seconds < request.time_limit_seconds else None
        future = self.runner.submit(dataclasses.replace(request, cap_seconds=cap_seconds))
        self._pending[future] = request, cap_seconds

    def _wait_for_results(self) -> CompletedRuns:
        completed: CompletedRuns = []
        rows = []
        try:
            for future in wait(self._pending, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                request, cap_seconds = self._pending.pop(future)
                try:
                    result = future.result()
                    self._update_statistics(request.instance_id, result)
                except (SolverUnavailableError, InputError) as error:
                    self._add_refusal(request, str(error))
                    completed.append((request, None))
                    continue
                row = build_observation_row(request, result)
                campaign_id = self.get_campaign_id(request.solver)
                rows.append(row | {"cap_seconds": cap_seconds, "campaign_id": campaign_id})
                completed.append((request, result))
        finally:  # an interrupt must not lose completed runs
            if rows:
                self.store.record_rows(**self._deferred_rows, observations=rows)
                self._deferred_rows.clear()
        if time.monotonic() > self._last_flush_time + _FLUSH_INTERVAL_SECONDS:
            self.store.flush()
            self._last_flush_time = time.monotonic()
        return completed

    def _add_refusal(self, request: RunRequest, message: str) -> None:
        if not self.refusals[request.solver]:
            self.progress.note(f"{message} Such instances are left out.")
        self.refusals[request.solver][request.instance_id] = message

    def _update_statistics(self, instance_id: int, result: RunResult) -> None:
        self.run_count += 1
        self.solver_seconds += result.seconds
        self.load_monitor.add_run(result.seconds, result.cpu_seconds)
        if not self._is_load_reported and (cpu_share := self.load_monitor.busy_cpu_share):
            self._is_load_reported = True
            self.progress.note(describe_busy_machine(cpu_share))
        objective, best = result.primal_bound, self.best_objectives.get(instance_id)
        if (
            objective is not None
            and not result.violation
            and (best is None or (result.sense or 1) * (objective - best) < 0)
        ):
            self.best_objectives[instance_id] = objective
        if result.reported_status == RunStatus.UNBOUNDED:
            self.unbounded_instance_ids.add(instance_id)
        if self.best_solution:
            self.best_solution.save_if_better(instance_id, result)
