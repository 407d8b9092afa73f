"""Random search and ParamILS: model-free searches that compare configurations by racing.

A race runs two configurations on the same sequence of instance-seed pairs, with adaptive capping.
"""

import itertools
import logging
import math
import random
from collections.abc import Generator, Iterator, Sequence

from tracker.runs import RunRequest
from tracker.search.options import DEFAULT_OPTIONS, SearchOptions
from tracker.search.run_history import RunHistory
from tracker.spaces.space import Point

logger = logging.getLogger(__name__)

type RequestGenerator[T] = Generator[RunRequest | None, None, T]
"""Yields the runs that it needs, or None to wait for another worker, and then returns a `T`."""

_MISSING_LOSS = 1e9
"""Replaces the loss of a run that has none. It is finite, so that two of them cancel."""
_MAX_LOG_SPEEDUP = 50.0
"""Gains are clipped to this before `math.exp`, which would overflow."""


class RandomSearch:
    """Races uniformly sampled challengers against the incumbent, like SMAC's ROAR."""

    def __init__(
        self,
        history: RunHistory,
        instances: Sequence[int],
        seed: int,
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        self.incumbent = history.space.default
        self.speedup = 1.0
        self.noise = 0.0
        self._history, self._instances, self._options = history, instances, options
        self._rng = random.Random(seed)
        self._pair_counts: dict[Point, int] = {}
        """Number of instance-seed pairs on which a configuration must be beaten; 1 if absent."""
        self._race_count = 0

    @property
    def cluster_incumbents(self) -> list[Point]:
        """The only incumbent, since this search does not cluster the instances."""
        return [self.incumbent]

    def refit(self) -> None:
        """Do nothing, since the incumbent changes only when a race ends."""

    def predict_losses(self) -> dict[int, float]:
        """Return no predictions, since this search has no model."""
        return {}

    def generate_requests(self) -> Iterator[RunRequest | None]:
        """Yield the requests for one worker, or None while it must wait for another's result."""
        while True:
            yield from self._challenge_incumbent(self._history.space.sample_point(self._rng))

    def _challenge_incumbent(self, challenger: Point) -> RequestGenerator[None]:
        incumbent = self.incumbent
        log_speedup = yield from self._run_race(challenger, incumbent)
        # Another worker may have replaced the incumbent during the race.
        if log_speedup and (
            incumbent == self.incumbent or self.incumbent in self._history.excluded_points
        ):
            self.incumbent = self._history.get_canonical_point(challenger)
            self.speedup *= math.exp(log_speedup)
            logger.debug(
                "New incumbent: %s", self._history.space.get_non_default_values(self.incumbent)
            )

    def _run_race(self, challenger: Point, defender: Point) -> RequestGenerator[float]:
        """Return the challenger's mean gain in loss, or 0 once its total exceeds the defender's.

        As in FocusedILS, the number of instance-seed pairs grows at every win and every few races.
        """
        history, options = self._history, self._options
        challenger, defender = (
            history.get_canonical_point(challenger),
            history.get_canonical_point(defender),
        )
        self._race_count += 1
        if challenger == defender or self._race_count % options.races_per_intensification == 0:
            self._pair_counts[defender] = self._pair_counts.get(defender, 1) + 1
        pair_count, total_gain = self._pair_counts.get(defender, 1), 0.0
        for pair_index in range(pair_count):
            total_gain += yield from self._measure_loss(defender, pair_index, math.inf)
            cap_loss = total_gain + options.racing_cap_slack
            total_gain -= yield from self._measure_loss(challenger, pair_index, cap_loss)
            if total_gain < 0 or challenger in history.excluded_points:
                logger.debug(
                    "Rejected challenger %s after %d of %d instance-seed pairs",
                    history.space.get_non_default_values(challenger),
                    pair_index + 1,
                    pair_count,
                )
                return 0.0
        if total_gain > 0:
            self._pair_counts[challenger] = pair_count + 1
        log_speedup = min(total_gain / pair_count, _MAX_LOG_SPEEDUP)
        logger.debug(
            "Challenger %s has log speed-up %.3f on %d instance-seed pairs",
            history.space.get_non_default_values(challenger),
            log_speedup,
            pair_count,
        )
        return log_speedup

    def _measure_loss(
        self, point: Point, pair_index: int, cap_loss: float
    ) -> RequestGenerator[float]:
        """Return the loss on an instance-seed pair, or a lower bound of at least `cap_loss`.

        A run in the history is reused, unless it was capped earlier than `cap_loss` requires.
        """
        history = self._history
        seed, instance_index = divmod(pair_index, len(self._instances))
        instance, cap_seconds = (
            self._instances[instance_index],
            history.compute_cap_seconds(cap_loss),
        )
        while self._is_pending(point, instance, seed):
            yield None
        result = history.get_results_by_seed(point, instance).get(seed)
        if result is None or (result.is_capped and result.seconds < (cap_seconds or math.inf)):
            yield history.create_request(point, instance, seed, cap_seconds)
            result = history.get_results_by_seed(point, instance)[seed]
        if result is None or result.loss is None:
            return _MISSING_LOSS
        if result.is_capped:
            return max(result.loss, min(cap_loss, _MISSING_LOSS))
        return result.loss

    def _is_pending(self, point: Point, instance: int, seed: int) -> bool:
        results = self._history.get_results_by_seed(point, instance)
        return seed in results and results[seed] is None


class ParamILS(RandomSearch):
    """Iterated local search in the one-exchange neighbourhood (Hutter et al., 2009)."""

    def generate_requests(self) -> Iterator[RunRequest | None]:
        """Yield the requests for one worker, or None while it must wait for another's result."""
        space, options = self._history.space, self._options
        for _ in range(options.paramils_initial_sample_count):
            yield from self._challenge_incumbent(space.sample_point(self._rng))
        current = yield from self._find_local_optimum(self.incumbent)
        while True:
            perturbed = current
            for _ in range(options.paramils_perturbation_steps):
                perturbed = next(self._shuffle_neighbors(perturbed), perturbed)
            local_optimum = yield from self._find_local_optimum(perturbed)
            if (yield from self._run_race(local_optimum, current)):
                current = local_optimum
            if self._rng.random() < options.paramils_restart_probability:
                current = space.sample_point(self._rng)
                logger.debug("Restarting ParamILS from %s", space.get_non_default_values(current))

    def _find_local_optimum(self, point: Point) -> RequestGenerator[Point]:
        """Return the point at which first-improvement local search from `point` ends."""
        visited = {point}
        while True:
            yield from self._challenge_incumbent(point)
            neighbors = self._shuffle_neighbors(point)
            for neighbor in itertools.filterfalse(visited.__contains__, neighbors):
                visited.add(neighbor)
                if (yield from self._run_race(neighbor, point)):
                    point = neighbor
                    break
            else:
                return point

    def _shuffle_neighbors(self, point: Point) -> Iterator[Point]:
        space = self._history.space
        moves = space.list_moves(point)
        self._rng.shuffle(moves)
        return (space.apply_changes(point, {index: value}) for index, value in moves)
