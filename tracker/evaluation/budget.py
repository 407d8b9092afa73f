"""How `tune` divides its wall-clock budget between search, validation and test.

A case is one instance and one seed, on which every compared configuration runs. All deadlines are
values of `time.monotonic`.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracker.evaluation.gain_test import MIN_CASES, REFERENCE_CAP_FACTOR, GainTest
from tracker.runs import RUN_OVERHEAD_SECONDS

MAX_VALIDATION_CASES = 60
_RESERVED_TEST_CASES = 5
_MIN_TEST_CASES = 3
"""An undecided validation leaves time for this many."""

_MIN_EVALUATION_SHARE, _MAX_EVALUATION_SHARE = 0.25, 0.35
"""Bounds on the fraction of the remaining time that is reserved for validation and test.

The lower one is generous, since the search may overestimate its speedup threefold, and an
unconfirmed gain costs more than a shorter search.
"""
_CLEAR_SPEEDUP, _MIN_CLEAR_EVALUATION_SHARE = 8, 0.15
"""With this estimate on a single cluster, a few cases are enough."""
_MIN_VALIDATION_SHARE, _MAX_VALIDATION_SHARE = 0.7, 0.85

_POWER_Z_SCORE = 2.93
"""z(0.95) + z(0.9), for a one-sided test at the 5% level with 90% power."""
_SEQUENTIAL_CASE_SHARE = 0.6
"""A sequential test needs about this share of that sample size on average."""
_SPEEDUP_SHRINKAGE = 0.7
"""The fraction of the search's log speedup that held-out instances typically confirm."""
_MIN_LOG_SPEEDUP = 0.03
_MIN_PROMISING_SPEEDUP = 1.1
"""Below this estimate, more search is worth more than a longer validation."""
_MIN_TARGET_SPEEDUP = 1.2
_SPEEDUP_OVER_CHAMPION = 1.5

_FITTING_SECONDS = 1.5
_FINALIZATION_SECONDS = 5.0
_MAX_OVERRUN_FACTOR = 1.05


@dataclass(frozen=True)
class ValidationEstimate:
    """The search's estimates, from which the size and duration of the validation follow."""

    speedup: float
    """Of the incumbent over the baseline in use."""
    noise_std: float
    """The standard deviation of one run's log cost."""
    candidate_seconds: float
    """The incumbent's mean time."""
    reference_seconds: Sequence[float]
    """The mean time of each reference: the solver's own default, and those of other solvers."""
    cluster_count: int = 1
    """The number of instance clusters. Selection among their incumbents is validated as well."""

    def compute_sample_size(self, log_speedup: float) -> int:
        """Return the cases that a paired one-sided 5% test needs for 90% power at `log_speedup`."""
        gain_std = GainTest(noise_std=self.noise_std).prior_gain_std
        effect = min(max(log_speedup, _MIN_LOG_SPEEDUP), math.log(REFERENCE_CAP_FACTOR))
        return math.ceil((_POWER_Z_SCORE * gain_std / effect) ** 2) + 1

    @property
    def validation_case_count(self) -> int:
        """The number of cases that validation is expected to need."""
        log_speedup = _SPEEDUP_SHRINKAGE * math.log(max(self.speedup, 1.0))
        expected_count = math.ceil(_SEQUENTIAL_CASE_SHARE * self.compute_sample_size(log_speedup))
        case_count = max(expected_count, MIN_CASES + 1, 2 * self.cluster_count)
        return min(case_count, MAX_VALIDATION_CASES)

    @property
    def validation_case_seconds(self) -> float:
        """The time of all runs on one validation case, in which the references are capped."""
        return self._compute_case_seconds(REFERENCE_CAP_FACTOR * self.candidate_seconds)

    @property
    def test_case_seconds(self) -> float:
        return self._compute_case_seconds(math.inf)

    def compute_evaluation_seconds(self, validation_case_count: int) -> float:
        """Return the worker time of a validation of that size and of the test."""
        test_seconds = _RESERVED_TEST_CASES * self.test_case_seconds
        return validation_case_count * self.validation_case_seconds + test_seconds

    def _compute_case_seconds(self, cap_seconds: float) -> float:
        run_seconds = [
            self.candidate_seconds,
            *(min(s, cap_seconds) for s in self.reference_seconds),
        ]
        if self.cluster_count > 1:  # the best fixed configuration runs beside the selected one
            run_seconds.append(self.reference_seconds[0])
        return sum(run_seconds) + len(run_seconds) * RUN_OVERHEAD_SECONDS


@dataclass(frozen=True)
class TuningBudget:
    """The wall-clock budget of one `tune` command."""

    start_time: float
    """The value of `time.monotonic` when the command started."""
    seconds: float
    worker_count: int
    """The number of concurrent runs."""

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def run_deadline(self) -> float:
        """When all runs must end, to leave time for storing the model and mirroring it."""
        return self.start_time + self.seconds - min(_FINALIZATION_SECONDS, 0.2 * self.seconds)

    @property
    def hard_deadline(self) -> float:
        """When the command must return, even if the MLflow mirror has not finished."""
        return self.start_time + _MAX_OVERRUN_FACTOR * self.seconds

    def compute_search_deadline(
        self, search_start: float, estimate: ValidationEstimate, has_champion: bool
    ) -> float:
        """Return when the search must stop: earlier if its speedup needs more cases to confirm."""
        remaining_seconds = max(self.run_deadline - search_start, 0.01)
        if has_champion:  # the gain over it is not estimated, and is usually small
            estimate = replace(estimate, speedup=min(estimate.speedup, _SPEEDUP_OVER_CHAMPION))
        is_promising = estimate.speedup > _MIN_PROMISING_SPEEDUP
        case_count = estimate.validation_case_count if is_promising else MIN_CASES
        is_clear = estimate.cluster_count == 1 and estimate.speedup >= _CLEAR_SPEEDUP
        min_share = _MIN_CLEAR_EVALUATION_SHARE if is_clear else _MIN_EVALUATION_SHARE
        share = (
            estimate.compute_evaluation_seconds(case_count) / self.worker_count / remaining_seconds
        )
        share = min(max(share, min_share), _MAX_EVALUATION_SHARE)
        fitting_seconds = min(_FITTING_SECONDS, 0.2 * remaining_seconds)
        return self.run_deadline - share * remaining_seconds - fitting_seconds

    def compute_validation_share(self, estimate: ValidationEstimate) -> float:
        """Return the fraction of the remaining time that validation may take if it is undecided."""
        remaining_seconds = max(self.run_deadline - time.monotonic(), 0.01)
        test_seconds = _MIN_TEST_CASES * estimate.test_case_seconds / self.worker_count
        share = 1 - test_seconds / remaining_seconds
        return min(max(share, _MIN_VALIDATION_SHARE), _MAX_VALIDATION_SHARE)

    def estimate_required_seconds(self, speedup: float, estimate: ValidationEstimate) -> float:
        """Return a budget that could find and confirm `speedup`, or 1.2 if that is larger."""
        log_speedup = math.log(max(speedup, _MIN_TARGET_SPEEDUP))
        worker_seconds = estimate.compute_evaluation_seconds(
            estimate.compute_sample_size(log_speedup)
        )
        evaluation_seconds = worker_seconds / self.worker_count
        return max(2 * self.seconds, evaluation_seconds / _MAX_EVALUATION_SHARE)
