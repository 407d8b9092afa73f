"""The state of the search on one instance cluster: its runs, surrogate and incumbent."""

import dataclasses
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tracker.runs import RunRequest, RunResult
from tracker.search.component_profile import ComponentProfile
from tracker.search.options import DEFAULT_OPTIONS, SearchOptions, evaluate_schedule
from tracker.search.run_history import REFUSED, RunHistory
from tracker.search.screening import compute_screening_loss, estimate_remaining_gap
from tracker.spaces.space import Point
from tracker.surrogate.gaussian_process import (
    Surrogate,
    compute_stds,
    fit_surrogate,
    select_informative_points,
)
from tracker.surrogate.prior import Prior
from tracker.surrogate.training_data import TrainingData

logger = logging.getLogger(__name__)


class SearchState:
    """`update` reads new runs and is cheap; `refit` recomputes the estimates from them.

    A run that was capped in an earlier search, perhaps very early, is training data for the
    surrogate, but does not count as an evaluation of its configuration or its instance.
    """

    surrogate: Surrogate
    """Set by `refit`."""

    def __init__(
        self,
        history: RunHistory,
        instances: Sequence[int],
        prior: Prior,
        screening_time_limit: float | None,
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        """With a `screening_time_limit`, only runs with that cap count, by their screening loss."""
        default = history.space.default
        self.instances = instances
        self.screening_time_limit = screening_time_limit

        # Set by `refit`
        self.elites = [default]
        """The best evaluated configurations, the incumbent first."""
        self.incumbent_effect = 0.0
        """The incumbent's predicted loss on an instance, less the instance's offset."""
        self.log_speedup = 0.0
        """The default's predicted loss less the incumbent's."""
        self.log_speedup_std = 0.0
        self.noise_std = 0.0
        """The standard deviation of one run's loss."""
        self.instance_offsets: dict[int, float] = {}
        """The surrogate's offset of each instance with an uncensored run."""

        # Set by `update`
        self.run_count = 0
        self.evaluated_points = {default}
        self.capped_run_counts: Counter[Point] = Counter()
        self.uncensored_results: dict[Point, list[RunResult]] = defaultdict(list)
        self.evaluated_instances: set[int] = set()
        """Includes `refused_instances`."""
        self.uncensored_instances: set[int] = set()
        self.refused_instances: set[int] = set()
        self.total_seconds = 0.0
        self.baseline_seconds = 0.0
        """Solver time of the default's runs."""
        self.exploration_seconds = 0.0
        """Solver time of the first run of each other configuration."""

        self._history, self._prior, self._options = history, prior, options
        self._default = default
        self._point_indices = {default: 0}
        self._instance_indices = {instance: index for index, instance in enumerate(instances)}
        self._best_primal_bounds = dict.fromkeys(instances, math.inf)
        self._profile = ComponentProfile(history.space)
        self._training_rows: dict[int, tuple[int, int, float, bool]] = {}
        """Point index, instance index, loss and censoring flag, by index in the history."""
        self._earlier_run_count = len(history.runs)
        self._read_run_count = self._read_revision_count = 0

    @property
    def incumbent(self) -> Point:
        return self.elites[0]

    @property
    def trivial_instances(self) -> set[int]:
        """Instances that are solved so fast that the shift hides any difference in time."""
        if not (shift := self._history.time_shift):
            return set()
        max_offset = math.log(self._options.trivial_shift_factor * shift)
        return {i for i, offset in self.instance_offsets.items() if offset < max_offset}

    @property
    def improvement_potential(self) -> float:
        """The approximate number of instances whose loss can still decrease.

        An instance counts with the incumbent's loss above that of zero seconds, up to 1. It counts
        as 1 before it has an estimate, and as 0 if it is trivial or has only censored runs.
        """
        if (shift := self._history.time_shift) is None:
            return len(self._instance_indices)
        trivial_instances = self.trivial_instances
        min_offset = math.log(shift) - self.incumbent_effect
        unevaluated_count = len(self._instance_indices) - len(self.evaluated_instances)
        unfitted_count = len(self.uncensored_instances) - len(self.instance_offsets)
        reducible_loss = sum(
            min(max(offset - min_offset, 0.0), 1.0)
            for instance, offset in self.instance_offsets.items()
            if instance not in trivial_instances
        )
        return unevaluated_count + unfitted_count + reducible_loss

    def update(self) -> None:
        """Read the runs that were added to the history or revised since the last call."""
        runs, revised_indices = self._history.runs, self._history.revised_indices
        for run_index in range(self._read_run_count, len(runs)):
            request, result = runs[run_index]
            if request.instance_index in self._instance_indices:
                self._add_run(run_index, request, result)
        stale_indices = self._training_rows.keys() & revised_indices[self._read_revision_count :]
        if self.screening_time_limit is not None and len(runs) > self._read_run_count:
            stale_indices = set(self._training_rows)  # screening losses use the best primal bound
        for run_index in stale_indices:
            self._set_training_row(run_index, *runs[run_index])
        self._read_run_count, self._read_revision_count = len(runs), len(revised_indices)

    def refit(self) -> None:
        """Fit the surrogate and select the incumbent. Requires at least one uncensored run."""
        columns = map(np.array, zip(*self._training_rows.values(), strict=True))
        data = TrainingData(list(self._point_indices), len(self._instance_indices), *columns)
        incumbent_results = self.uncensored_results[self.incumbent]
        self._profile.update_time_shares(incumbent_results[-self._options.profiled_run_count :])
        prior = dataclasses.replace(self._prior, components=self._profile.build_components())
        self.surrogate = fit_surrogate(prior, data, self.noise_std)
        self.noise_std = self.surrogate.noise_std
        self.instance_offsets = {
            instance: self.surrogate.instance_offsets[self._instance_indices[instance]]
            for instance in sorted(self.uncensored_instances)
        }
        previous_incumbent = self.incumbent
        self.elites = self._select_elites(data)
        self.incumbent_effect = self.surrogate.predict_mean([self.incumbent])[0]
        mean, covariance = self.surrogate.predict_differences([self.incumbent, self._default])
        self.log_speedup, self.log_speedup_std = mean[1], compute_stds(covariance)[1]
        logger.debug(
            "Refitted the surrogate to %d runs: noise %.3f, incumbent's log speed-up %.3f ± %.3f",
            len(self._training_rows),
            self.noise_std,
            self.log_speedup,
            self.log_speedup_std,
        )
        if self.incumbent != previous_incumbent:
            logger.debug(
                "New incumbent: %s", self._history.space.get_non_default_values(self.incumbent)
            )

    def _select_elites(self, data: TrainingData) -> list[Point]:
        """Return the best configurations, by upper confidence bound relative to the incumbent."""
        options = self._options
        point_indices = select_informative_points(data, options.max_ranked_point_count)
        points = [self.incumbent, self._default, *(data.points[index] for index in point_indices)]
        eligible_points = [
            point
            for point in dict.fromkeys(points)
            if point == self._default
            or (self.uncensored_results[point] and point not in self._history.excluded_points)
        ]
        mean, covariance = self.surrogate.predict_differences(eligible_points)
        # The factor grows, because late in the search few runs remain to correct a wrong choice.
        schedule = options.incumbent_std_factor_schedule
        std_factor = evaluate_schedule(schedule, self._history.used_budget_fraction)
        ranking = np.argsort(mean + std_factor * compute_stds(covariance))
        return [eligible_points[index] for index in ranking[: options.max_elite_count]]

    def _add_run(self, run_index: int, request: RunRequest, result: RunResult) -> None:
        point, instance = request.point, request.instance_index
        self._best_primal_bounds[instance] = min(
            self._best_primal_bounds[instance], result.normalized_primal_bound
        )
        if result.status == REFUSED:
            self.evaluated_instances.add(instance)
            self.refused_instances.add(instance)
        loss, is_censored = self._compute_loss(request, result)
        if loss is None:
            return
        self._point_indices.setdefault(point, len(self._point_indices))
        self._set_training_row(run_index, request, result)
        self._profile.add_run(point, result)
        if is_censored and run_index < self._earlier_run_count:
            return
        self.run_count += 1
        self.total_seconds += result.seconds
        if point == self._default:
            self.baseline_seconds += result.seconds
        if point not in self.evaluated_points:
            self.exploration_seconds += result.seconds
        self.evaluated_points.add(point)
        self.evaluated_instances.add(instance)
        if is_censored:
            self.capped_run_counts[point] += 1
        else:
            self.uncensored_instances.add(instance)
            self.uncensored_results[point].append(result)

    def _set_training_row(self, run_index: int, request: RunRequest, result: RunResult) -> None:
        loss, is_censored = self._compute_loss(request, result)
        if loss is not None:
            point_index = self._point_indices[request.point]
            instance_index = self._instance_indices[request.instance_index]
            self._training_rows[run_index] = point_index, instance_index, loss, is_censored

    def _compute_loss(self, request: RunRequest, result: RunResult) -> tuple[float | None, bool]:
        """Return the run's loss, or None if it is no training data, and whether it is censored."""
        time_limit = self.screening_time_limit
        if time_limit is None or result.status == REFUSED:
            if result.is_capped and result.loss is not None and math.isinf(result.gap):
                # A bound just above the incumbent would leave the harmful setting plausible.
                return result.loss + math.log(self._options.no_solution_factor), True
            return result.loss, result.is_capped
        if request.cap_seconds != time_limit:
            return None, False
        if self._history.time_shift is None:
            gap = result.gap
        else:
            gap = estimate_remaining_gap(result, self._best_primal_bounds[request.instance_index])
        return compute_screening_loss(result, time_limit, gap, self._options), False
