"""Bayesian optimisation on one instance cluster.

`BayesianOptimizer.ask` is one iteration of the loop:

1. Run the default on the first instances, until one run is uncensored.
2. Refit the surrogate to all runs, and update the incumbent (`state`).
3. Sample candidates near the incumbent and from the initial design (`proposals`).
4. Select a batch by expected improvement (`acquisition`).
5. Give each selected configuration an instance and an adaptive cap (`intensification`).

Unlike in SMAC, a challenger is not raced against the incumbent until one of them loses. Evaluated
and new configurations compete for every run in the acquisition function, and the surrogate
compares them across instances.
"""

import logging
import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from tracker.runs import RunRequest
from tracker.search.acquisition import BatchAcquisition
from tracker.search.initial_design import compute_decayed_bonuses
from tracker.search.intensification import Intensifier
from tracker.search.options import DEFAULT_OPTIONS, SearchOptions, evaluate_schedule
from tracker.search.proposals import sample_crossovers, sample_neighbors
from tracker.search.run_history import RunHistory
from tracker.search.state import SearchState
from tracker.spaces.space import Point
from tracker.surrogate.prior import Prior

logger = logging.getLogger(__name__)


class BayesianOptimizer:
    """Requests runs on one instance cluster, and reads their results from the run history."""

    def __init__(
        self,
        history: RunHistory,
        instances: Sequence[int],
        prior_bonuses: dict[Point, float],
        rng: np.random.Generator,
        initial_cap_seconds: float,
        screening_time_limit: float | None = None,
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        """Create an optimizer whose incumbent is the default.

        Args:
            history: The runs of all clusters.
            instances: The cluster's instance indices, in the order in which they are added.
            prior_bonuses: The initial design, with the bonus of each configuration.
            rng: Generator for sampling candidates.
            initial_cap_seconds: Cap of the first run on an instance.
            screening_time_limit: If given, the cap of every run, in seconds.
            options: Numeric parameters of the search.
        """
        prior = Prior.from_space(history.space, list(prior_bonuses))
        self.state = SearchState(history, instances, prior, screening_time_limit, options)
        self.prior_bonuses = prior_bonuses
        self._intensifier = Intensifier(history, self.state, initial_cap_seconds, options)
        self._history, self._space = history, history.space
        self._rng, self._options = rng, options
        self._batch: list[Point] = []

    def compute_scheduling_priority(self) -> float:
        """Return the scheduling priority of this instance cluster; the lowest value runs next.

        It grows with the time used and with the run count, so a cluster of fast instances gets
        less time but more runs than a cluster of slow ones.
        """
        state, options = self.state, self._options
        state.update()
        overhead = options.run_overhead_seconds + options.refit_seconds * options.refits_per_run
        used_seconds = state.total_seconds + state.run_count * overhead
        potential = max(state.improvement_potential, options.min_improvement_potential)
        return used_seconds * math.sqrt(1 + state.run_count) / potential

    def ask(self) -> RunRequest | None:
        """Return the next run, or None if a pending run must finish first or none is possible."""
        self.state.update()
        if self._intensifier.needs_initial_run():
            return self._intensifier.request_initial_run()
        new_instances = self._intensifier.select_new_instances()
        self._batch = [point for point in self._batch if point not in self._history.excluded_points]
        if not self._batch:
            self.state.refit()
            self._batch = self._select_batch(len(new_instances))
        return self._intensifier.request_run(self._batch.pop(0), new_instances)

    def _select_batch(self, new_instance_count: int) -> list[Point]:
        """Return the configurations to run before the next refit."""
        run_seconds = self._estimate_run_seconds()
        batch_size = self._compute_batch_size(run_seconds)
        batch = [self._space.default] if self._intensifier.needs_baseline_run() else []
        batch += [self.state.incumbent] * min(batch_size - len(batch), new_instance_count)
        acquired_count = batch_size - len(batch)
        max_new_count = min(self._count_new_points_due(batch_size, run_seconds), acquired_count)
        logger.debug(
            "Batch of size %d: %d by expected improvement, of which at most %d new",
            batch_size,
            acquired_count,
            max(max_new_count, 0),
        )
        return batch + self._maximize_acquisition(acquired_count, max_new_count)

    def _estimate_run_seconds(self) -> float:
        """Return the mean time of the incumbent's latest runs, or else 1 s, plus the overhead."""
        results = self.state.uncensored_results[self.state.incumbent]
        latest_seconds = [result.seconds for result in results[-self._options.run_time_window :]]
        return float(np.mean(latest_seconds or [1])) + self._options.run_overhead_seconds

    def _compute_batch_size(self, run_seconds: float) -> int:
        """Return the number of runs that amortises a refit. Early batches are smaller."""
        options = self._options
        return min(
            math.ceil(options.refit_seconds / options.max_refit_share / run_seconds),
            options.max_batch_size,
            1 + self.state.run_count // options.runs_per_batch_increment,
        )

    def _count_new_points_due(self, batch_size: int, run_seconds: float) -> int:
        """Return how many new configurations would bring exploration to its target share."""
        state, progress = self.state, self._history.used_budget_fraction
        if progress >= self._options.max_exploration_progress:
            return 0
        target_share = evaluate_schedule(self._options.exploration_share_schedule, progress)
        target_seconds = target_share * (state.total_seconds + batch_size * run_seconds)
        return round((target_seconds - state.exploration_seconds) / run_seconds)

    def _maximize_acquisition(self, count: int, max_new_count: int) -> list[Point]:
        """Return `count` configurations, greedily by acquisition value; elites may repeat."""
        state = self.state
        pending_points = sorted(request.point for request in self._history.pending)
        run_counts = Counter({p: len(state.uncensored_results[p]) for p in state.elites})
        run_counts.update(pending_points)
        new_points = self._sample_new_points(run_counts) if max_new_count > 0 else []
        candidates = [*run_counts, *new_points]  # the elites come first, led by the incumbent
        is_elite = np.arange(len(candidates)) < len(state.elites)
        is_new = np.arange(len(candidates)) >= len(run_counts)

        mean, covariance = state.surrogate.predict_differences(candidates)
        mean[is_new] -= compute_decayed_bonuses(
            self.prior_bonuses, new_points, len(state.evaluated_points), self._options
        )
        acquisition = BatchAcquisition(mean, covariance, state.noise_std)
        for point in pending_points:
            acquisition.condition_on_pending(candidates.index(point))

        selected: list[Point] = []
        while len(selected) < count:
            is_eligible = is_elite | is_new if max_new_count > 0 else is_elite
            index, acquisition_value = acquisition.select_maximum(is_eligible)
            point = self._history.get_canonical_point(candidates[index])
            if is_new[index]:
                is_new[index] = False
                is_alias = point != candidates[index]
                if is_alias and (point in state.evaluated_points or point in run_counts):
                    continue
                max_new_count -= 1
            elif run_counts[state.incumbent] <= run_counts[point]:
                # As in SMAC, no challenger gets more runs than the incumbent has.
                point = state.incumbent
            logger.debug(
                "Selected %s: acquisition value %.3g among %d candidates, %d earlier runs",
                self._space.get_non_default_values(point),
                acquisition_value,
                len(candidates),
                run_counts[point],
            )
            selected.append(point)
            run_counts[point] += 1
            acquisition.condition_on_pending(index)
        return selected

    def _sample_new_points(self, skipped_points: Collection[Point]) -> list[Point]:
        """Return candidates that have not been evaluated and are not in `skipped_points`."""
        space, state, options = self._space, self.state, self._options
        partners = [
            *state.elites[1 : options.crossover_elite_count],
            *list(self.prior_bonuses)[-options.crossover_design_count :],
            space.default,
        ]
        candidates = [
            *self.prior_bonuses,
            *sample_neighbors(space, state.incumbent, state.surrogate, self._rng, options),
            *sample_crossovers(space, state.incumbent, partners, self._rng),
        ]
        new_points = [
            point
            for point in dict.fromkeys(candidates)
            if point not in state.evaluated_points and point not in skipped_points
        ]
        if new_points:
            return new_points
        # A small space is exhausted. Retry points with only capped runs, which may be due to noise.
        return [
            point
            for point, capped_run_count in state.capped_run_counts.items()
            if capped_run_count < options.max_capped_runs
            and not state.uncensored_results[point]
            and point not in skipped_points
            and point not in self._history.excluded_points
        ]
