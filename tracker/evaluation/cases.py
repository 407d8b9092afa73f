"""Run the cases of an evaluation: each compared configuration on one instance with one seed.

A challenger is a configuration whose gain is measured, and a reference is one that it is measured
against. A reference may be capped, since a lower bound on its time is a lower bound on the gain.
"""

import math
import random
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tracker.evaluation.gain_test import MIN_CASES
from tracker.execution.campaign import Campaign
from tracker.runs import FINISHED, RunRequest, RunStatus
from tracker.spaces.configuration import Configuration
from tracker.store.records import Setup

_MIN_EVALUATION_SECONDS = 0.8
"""The runs get at least this long, even if the budget is already spent."""
_CAP_MARGIN_SECONDS = 0.1
_MIN_CAP_SHARE = 0.9
"""A reference that was stopped before this share of its cap was stopped by the deadline."""
# A capped challenger is slower than a reference if it exceeds FACTOR * its seconds + MARGIN.
_SLOWDOWN_FACTOR = 2
_SLOWDOWN_MARGIN_SECONDS = 1


class CaseRun(NamedTuple):
    status: str
    seconds: float


Case = tuple[int, int]
"""An instance id and a seed."""
CaseResults = dict[int, CaseRun]
"""The runs on one case, by configuration id."""


@dataclass(frozen=True)
class ComparedConfigurations:
    """The distinct configurations that the compared policies choose for one instance."""

    configurations: Mapping[int, Configuration]
    """By configuration id."""
    reference_ids: frozenset[int]
    """The configurations that only reference policies choose."""
    cap_factor: float
    """A reference is capped at this multiple of the slowest challenger's time. May be infinite."""
    min_cap_factor: float = math.inf
    """A case still counts if a reference is stopped earlier, but not before this multiple."""

    def compute_reference_cap(self, runs: CaseResults, is_minimal: bool = False) -> float | None:
        """Return the cap in seconds after the challengers' `runs`; None unless all finished.

        With `is_minimal`, it is the lowest cap at which the case counts.
        """
        factor = min(self.cap_factor, self.min_cap_factor) if is_minimal else self.cap_factor
        challengers = [
            runs.get(id_) for id_ in self.configurations if id_ not in self.reference_ids
        ]
        seconds = [
            run.seconds if run and run.status in FINISHED else math.inf for run in challengers
        ]
        cap_seconds = factor * max(seconds) + _CAP_MARGIN_SECONDS
        return cap_seconds if math.isfinite(cap_seconds) else None

    def is_usable(self, runs: CaseResults) -> bool:
        """Return whether a case counts. It does not if a run is missing or the deadline stopped it.

        The exception is a capped challenger that was already much slower than a reference,
        because dropping that case would bias the comparison in the challenger's favour.
        """
        if not self.configurations.keys() <= runs.keys():
            return False
        references = [runs[id_] for id_ in self.reference_ids]
        if capped_seconds := self.list_capped_challenger_seconds(runs):
            max_seconds = _compute_slowdown_threshold(min(capped_seconds))
            return any(run.status in FINISHED and run.seconds < max_seconds for run in references)
        min_seconds = _MIN_CAP_SHARE * (
            self.compute_reference_cap(runs, is_minimal=True) or math.inf
        )
        return all(
            run.status != RunStatus.CAPPED or run.seconds >= min_seconds for run in references
        )

    def list_capped_challenger_seconds(self, runs: CaseResults) -> list[float]:
        return [
            run.seconds
            for id_, run in runs.items()
            if id_ not in self.reference_ids and run.status == RunStatus.CAPPED
        ]


def _compute_slowdown_threshold(capped_seconds: float) -> float:
    """Return the time below which a reference beats a challenger that was capped at that time."""
    return (capped_seconds - _SLOWDOWN_MARGIN_SECONDS) / _SLOWDOWN_FACTOR


@dataclass
class UsableCases:
    """The usable cases of an evaluation."""

    results: dict[Case, CaseResults] = field(default_factory=dict)
    reused_count: int = 0
    """The number of cases whose runs were made by different commands."""

    @property
    def reused_share(self) -> float:
        return self.reused_count / max(len(self.results), 1)


@dataclass(frozen=True)
class EvaluationBudget:
    """The limits on the new runs of an evaluation."""

    campaign: Campaign
    case_count: int
    """The target number of cases, including stored ones. Instances get more seeds to reach it."""
    deadline: float = math.inf
    time_fraction: float = 1.0
    """The fraction of the time to `deadline` in which cases start, once there are enough."""
    case_seconds: float = 0.0
    """The expected time of one case, until some have been timed."""
    is_decided: Callable[[UsableCases], bool] = lambda usable_cases: False
    """Returns whether the evidence so far decides the comparison, so that no more cases start."""


class CaseRunner:
    """Makes the missing runs of cases while a budget lasts, and collects the usable ones."""

    def __init__(
        self,
        budget: EvaluationBudget,
        compared: Mapping[int, ComparedConfigurations],
        setups: Mapping[str, Setup],
        usable_cases: UsableCases,
    ) -> None:
        """`compared` is by instance id, and `setups` by solver."""
        self._budget, self._compared, self._setups = budget, compared, setups
        self._usable_cases = usable_cases
        self._rng = random.Random(0)
        self._queue: deque[RunRequest] = deque()
        self._started: dict[Case, CaseResults] = {}
        self._waiting_ids: dict[Case, set[int]] = {}
        """The references that run once the case's challengers have finished."""
        self._reused_cases: set[Case] = set()
        self._case_seconds: dict[Case, float] = {}
        self._finished_seconds = [budget.case_seconds]
        start_time = time.monotonic()
        # Overhead may have used up a short budget. The shutdown reserve covers the minimum.
        self._deadline = max(budget.deadline, start_time + _MIN_EVALUATION_SECONDS)
        self._soft_deadline = start_time + budget.time_fraction * (self._deadline - start_time)

    def run_cases(self, cases: Iterator[tuple[Case, CaseResults]], description: str) -> None:
        """Run `cases`, each of which comes with its stored runs. `description` labels progress."""
        campaign = self._budget.campaign

        def draw_request() -> RunRequest | None:
            while not self._queue and self._can_start_case() and (entry := next(cases, None)):
                self._start_case(*entry)
            return self._queue.popleft() if self._queue else None

        for completed in campaign.run_requests(
            lambda: iter(draw_request, None), lambda: self._deadline
        ):
            for request, result in completed:
                if result and (case := (request.instance_id, request.seed)) in self._started:
                    self._add_run(
                        case, request.configuration_id, CaseRun(result.status, result.seconds)
                    )
            campaign.progress.advance(len(self._started), self._budget.case_count, description)

    def _can_start_case(self) -> bool:
        started_count = len(self._started)
        expected_end = time.monotonic() + statistics.fmean(self._finished_seconds)
        latest_end = self._soft_deadline if started_count >= MIN_CASES else self._deadline
        is_out_of_time = expected_end > latest_end and started_count > 1
        return not (is_out_of_time or self._budget.is_decided(self._usable_cases))

    def _start_case(self, case: Case, stored_runs: CaseResults) -> None:
        compared = self._compared[case[0]]
        self._started[case], self._case_seconds[case] = dict(stored_runs), 0.0
        if stored_runs:
            self._reused_cases.add(case)
        missing_ids = compared.configurations.keys() - stored_runs.keys()
        is_capping = math.isfinite(compared.cap_factor)
        self._waiting_ids[case] = missing_ids & compared.reference_ids if is_capping else set()
        cap_seconds = None
        if (waiting_count := len(self._waiting_ids[case])) and math.isfinite(self._deadline):
            # If the challenger runs too long, the references still get the time to show that.
            share = _SLOWDOWN_FACTOR / (_SLOWDOWN_FACTOR + waiting_count)
            cap_seconds = max(share * (self._deadline - time.monotonic()), _CAP_MARGIN_SECONDS)
        self._enqueue_runs(case, missing_ids - self._waiting_ids[case], cap_seconds)
        self._enqueue_ready_references(case)

    def _add_run(self, case: Case, configuration_id: int, run: CaseRun) -> None:
        compared, runs = self._compared[case[0]], self._started[case]
        runs[configuration_id] = run
        self._case_seconds[case] += run.seconds
        self._enqueue_ready_references(case)
        if len(runs) == len(compared.configurations):
            self._finished_seconds.append(self._case_seconds[case])
            if compared.is_usable(runs):
                self._usable_cases.results[case] = runs
                self._usable_cases.reused_count += case in self._reused_cases

    def _enqueue_ready_references(self, case: Case) -> None:
        compared, runs = self._compared[case[0]], self._started[case]
        if len(runs) + len(self._waiting_ids[case]) == len(compared.configurations):
            # A case that has started is never abandoned, since that would drop the hard ones.
            is_late = time.monotonic() > self._soft_deadline
            is_minimal = is_late or self._budget.is_decided(self._usable_cases)
            cap_seconds = compared.compute_reference_cap(runs, is_minimal)
            if capped_seconds := compared.list_capped_challenger_seconds(runs):
                threshold_seconds = _compute_slowdown_threshold(min(capped_seconds))
                cap_seconds = max(threshold_seconds, _CAP_MARGIN_SECONDS)
            self._enqueue_runs(case, self._waiting_ids[case], cap_seconds)
            self._waiting_ids[case] = set()

    def _enqueue_runs(self, case: Case, ids: set[int], cap_seconds: float | None) -> None:
        instance_id, seed = case
        for configuration_id in self._rng.sample(sorted(ids), len(ids)):
            configuration = self._compared[instance_id].configurations[configuration_id]
            setup = self._setups[configuration.solver]
            self._queue.append(
                self._budget.campaign.create_request(
                    configuration, instance_id, seed, cap_seconds, setup
                )
            )
