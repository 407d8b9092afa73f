"""Decide which runs a solve needs until its answer can be trusted."""

from collections.abc import Callable
from dataclasses import replace

from tracker.errors import SolverUnavailableError
from tracker.execution.bounds import is_claim_refuted
from tracker.jobs.progress import Progress
from tracker.runs import FAILURES, FINISHED, Reformulation, RunResult, RunStatus, Solution
from tracker.solvers import load_solver
from tracker.solvers.tolerances import INDICATOR_SOLVER, get_tolerances
from tracker.spaces.configuration import Configuration, build_configuration
from tracker.spaces.space import Space
from tracker.store.records import Setup

_NUMERICAL_FAILURES = (RunStatus.WRONG, RunStatus.CRASHED)
_UNCHECKABLE_CLAIMS = (RunStatus.INFEASIBLE, RunStatus.UNBOUNDED)
_TIE_TOLERANCE = 1e-6
# Indicator constraints have a weak relaxation, so their run is limited once two others agree.
MIN_CROSS_CHECK_SECONDS = 10.0
CROSS_CHECK_TIME_FACTOR = 2.0

type RunFunction = Callable[[Configuration, Setup, Reformulation | None], RunResult]
"""Makes one run on the instance that is being solved."""


class RetrySequence:
    """The runs of one solve. They share the time limit of `setup`."""

    def __init__(self, setup: Setup, make_run: RunFunction, progress: Progress) -> None:
        self._setup = setup
        self._make_run = make_run
        self._progress = progress
        self.elapsed_seconds = 0.0
        self.best_solution: Solution | None = None
        self.reasons: list[str] = []
        """Why each retry was made."""

    def run(
        self, recommended: Configuration, baseline: Configuration, can_reformulate: bool
    ) -> tuple[Configuration, RunResult]:
        """Return the configuration and the result whose status and dual bound answer the solve."""
        configuration, result = recommended, self._run_once(recommended, self._setup)
        if recommended != baseline and result.status in (*FAILURES, *_UNCHECKABLE_CLAIMS):
            if not self._has_time_left():
                return recommended, _discard_claim(result)
            name = recommended.name
            if result.status in FAILURES:
                self._report_retry(f"{name} failed ({result.fault}), so the default took over")
            else:
                self.reasons.append(f"the default checked {name}'s claim: {result.status}")
            configuration, result = baseline, self._run_once(baseline, self._setup)
        if can_reformulate and self._needs_reformulation(result):
            return self._run_reformulations(configuration, result, baseline)
        return configuration, result

    def _needs_reformulation(self, result: RunResult) -> bool:
        if result.is_badly_scaled:
            return result.status in (*FINISHED, *_NUMERICAL_FAILURES)
        has_strict_settings = bool(get_tolerances(self._setup.solver).strict_settings)
        return has_strict_settings and result.status in _NUMERICAL_FAILURES

    def _run_reformulations(
        self, configuration: Configuration, original: RunResult, baseline: Configuration
    ) -> tuple[Configuration, RunResult]:
        """Retry with tightened big-M terms and, if that is inconclusive, with indicators."""
        if not self._has_time_left():
            return configuration, _discard_claim(original)
        name = configuration.name
        if original.status in FAILURES:
            self._report_retry(f"{name} failed ({original.fault}), so it is retried strictly")
        tightening = Reformulation("tightening", self._get_cutoff())
        tightened = self._run_strictly(configuration, tightening)
        if self._is_refuted(original) and original.status not in FAILURES:
            self._report_retry(f"a strict retry refuted {name}'s claim: {original.status}")
        is_suspect = tightened.status in FINISHED and tightened.is_badly_scaled
        if tightened.status not in FAILURES and not is_suspect:
            return configuration, tightened

        is_agreed = tightened.status == original.status and not self._is_refuted(original)
        for checker in self._list_indicator_configurations(baseline):
            if not self._has_time_left():
                break
            seconds = max(MIN_CROSS_CHECK_SECONDS, CROSS_CHECK_TIME_FACTOR * self.elapsed_seconds)
            is_limited = is_agreed and tightened.status in FINISHED
            indicators = Reformulation("indicators", self._get_cutoff())
            cross_check = self._run_strictly(checker, indicators, seconds if is_limited else None)
            is_agreed = is_agreed and not self._is_refuted(tightened)
            if cross_check.status in FINISHED:
                return checker, cross_check
            if cross_check.status not in FAILURES and is_limited == is_agreed:
                return (configuration, tightened) if is_agreed else (checker, cross_check)
        if tightened.status in FAILURES:
            return configuration, original if original.status in FAILURES else tightened
        return configuration, tightened if is_agreed else _discard_claim(tightened)

    def _list_indicator_configurations(self, baseline: Configuration) -> list[Configuration]:
        configurations = [baseline] if get_tolerances(baseline.solver).supports_indicators else []
        if baseline.solver != INDICATOR_SOLVER:
            configurations.append(build_configuration(Space(()), (), INDICATOR_SOLVER, ""))
        return configurations

    def _run_strictly(
        self,
        configuration: Configuration,
        reformulation: Reformulation,
        time_limit_seconds: float | None = None,
    ) -> RunResult:
        setup, solver = self._setup, configuration.solver
        if solver != setup.solver:
            version = load_solver(solver).version()
            setup = replace(setup, solver=solver, solver_version=version, fixed={})
        setup = replace(setup, fixed=setup.fixed | get_tolerances(solver).strict_settings)
        try:
            return self._run_once(configuration, setup, reformulation, time_limit_seconds)
        except SolverUnavailableError as error:  # the added rows exceed a licence's size limit
            return RunResult(RunStatus.CRASHED, seconds=0.0, fault=str(error))

    def _run_once(
        self,
        configuration: Configuration,
        setup: Setup,
        reformulation: Reformulation | None = None,
        time_limit_seconds: float | None = None,
    ) -> RunResult:
        remaining_seconds = setup.time_limit_seconds - self.elapsed_seconds
        seconds = min(remaining_seconds, time_limit_seconds or remaining_seconds)
        setup = replace(setup, time_limit_seconds=seconds)
        result = self._make_run(configuration, setup, reformulation)
        self.elapsed_seconds += result.seconds
        self._update_best_solution(result)
        if result.status not in FAILURES and self._is_refuted(result):
            fault = f"its claim ({result.status}) cuts off a checked solution"
            return replace(result, status=RunStatus.WRONG, fault=fault)
        return result

    def _update_best_solution(self, result: RunResult) -> None:
        """Set `best_solution` to the solution of `result`, unless that is absent or worse.

        A later run has tighter tolerances, so its solution wins a tie.
        """
        solution, best = result.solution, self.best_solution
        if solution and best and result.sense:
            regret = result.sense * (solution.objective - best.objective)
            if regret > _TIE_TOLERANCE * max(1, abs(best.objective)):
                return
        self.best_solution = solution or best

    def _is_refuted(self, result: RunResult) -> bool:
        """Return whether `best_solution` refutes `result`.

        Unlike the check in the database, this includes solutions derived from rejected runs.
        """
        if self.best_solution is None or result.sense is None:
            return False
        return is_claim_refuted(
            result.reported_status,
            result.sense,
            result.dual_bound,
            self.best_solution.objective,
            self._setup.stopping_gap,
        )

    def _get_cutoff(self) -> float | None:
        return self.best_solution.objective if self.best_solution else None

    def _has_time_left(self) -> bool:
        return self.elapsed_seconds < self._setup.time_limit_seconds

    def _report_retry(self, reason: str) -> None:
        self.reasons.append(reason)
        self._progress.note(f"{reason}.")


def _discard_claim(result: RunResult) -> RunResult:
    """Return an unconfirmed `result` as a timeout without a dual bound. A failure is unchanged."""
    if result.status in FAILURES:
        return result
    return replace(result, status=RunStatus.TIME_LIMIT, dual_bound=None)
