"""Intensification and adaptive capping: on which instance a configuration runs, and how long."""

import logging
import math
import statistics
from collections.abc import Mapping, Sequence

from tracker.runs import RunRequest
from tracker.search.options import SearchOptions, evaluate_schedule
from tracker.search.run_history import RunHistory
from tracker.search.state import SearchState
from tracker.spaces.space import Point

logger = logging.getLogger(__name__)

_MAX_LOSS = 50
"""Losses are clipped to this before `math.exp`, which would overflow."""


class Intensifier:
    """Turns configurations into run requests on the instances of one cluster.

    The set of instances in use grows with the run count. Only the default and the incumbent run
    on a new instance; a challenger runs where the surrogate can predict the incumbent's loss.
    """

    def __init__(
        self,
        history: RunHistory,
        state: SearchState,
        initial_cap_seconds: float,
        options: SearchOptions,
    ) -> None:
        self._history, self._state, self._options = history, state, options
        self._default = history.space.default
        self._initial_cap_loss = math.log(initial_cap_seconds)

    def needs_initial_run(self) -> bool:
        """Return whether the default must run before the surrogate can be fitted."""
        if not self._state.uncensored_instances:
            return True
        unused_instances, used_count = self._partition_instances()
        return bool(unused_instances) and used_count < self._options.initial_instance_count

    def request_initial_run(self) -> RunRequest | None:
        """Return a run of the default, or None if one is pending or every instance is refused."""
        unused_instances, used_count = self._partition_instances()
        if unused_instances:
            # After a capped run, the next instance may be easier. If not, the cap grows quickly.
            cap_loss = self._initial_cap_loss + self._options.initial_cap_log_growth * used_count
            return self._create_request(self._default, unused_instances[0], cap_loss)
        accepted_instances = self._state.evaluated_instances - self._state.refused_instances
        if not accepted_instances or self._get_pending_instances():
            return None
        return self._create_request(self._default, min(accepted_instances), None)

    def select_new_instances(self) -> list[int]:
        """Return the unused instances that are due to be added at the current run count."""
        state = self._state
        unused_instances, used_count = self._partition_instances()
        target_count = int(self._options.instance_growth_factor * math.sqrt(state.run_count))
        missing_count = target_count + len(state.trivial_instances) - used_count
        return unused_instances[: max(missing_count, 0)]

    def needs_baseline_run(self) -> bool:
        """Return whether to rerun the default, whose noise could explain a small speed-up."""
        state, options = self._state, self._options
        if state.screening_time_limit is not None or state.incumbent == self._default:
            return False
        if any(request.point == self._default for request in self._history.pending):
            return False
        return (
            state.log_speedup < options.significant_speedup_std_factor * state.log_speedup_std
            and state.baseline_seconds < options.max_baseline_share * state.total_seconds
        )

    def request_run(self, point: Point, new_instances: Sequence[int]) -> RunRequest:
        """Return a run of `point`. The incumbent takes the first of `new_instances`, if any."""
        return self._create_request(point, *self._select_instance_and_cap(point, new_instances))

    def _select_instance_and_cap(
        self, point: Point, new_instances: Sequence[int]
    ) -> tuple[int, float]:
        """Return the instance for `point`, and the loss at which its run is capped."""
        state, options = self._state, self._options
        trivial_instances = state.trivial_instances
        offsets = {
            instance: offset
            for instance, offset in state.instance_offsets.items()
            if instance not in trivial_instances
        } or state.instance_offsets
        median_offset = statistics.median_low(offsets.values())
        reference_slack = math.log(options.reference_cap_factor)
        if point == state.incumbent and new_instances:
            cap_loss = median_offset + state.incumbent_effect + reference_slack
            return new_instances[0], max(cap_loss, self._initial_cap_loss)
        instance = self._select_instance(point, offsets, median_offset)
        if point == self._default:
            return instance, offsets[instance] + reference_slack
        return instance, offsets[instance] + state.incumbent_effect + self._compute_cap_slack(point)

    def _select_instance(
        self, point: Point, offsets: Mapping[int, float], median_offset: float
    ) -> int:
        """Return the instance among `offsets` with the lowest weighted cost plus usage penalty."""
        history, options = self._history, self._options
        cost_weight = evaluate_schedule(options.cost_weight_schedule, history.used_budget_fraction)
        # Without a floor the easiest instances would get most runs, and what is fastest on them
        # often fails on the others.
        min_log_cost = self._compute_log_cost(median_offset) - options.max_log_cost_advantage

        def compute_selection_score(instance: int) -> float:
            repeat_factor = 1 + options.repeat_penalty * len(
                history.get_results_by_seed(point, instance)
            )
            usage_penalty = math.log((1 + history.run_counts[instance]) * repeat_factor)
            log_cost = max(self._compute_log_cost(offsets[instance]), min_log_cost)
            return cost_weight * log_cost + usage_penalty

        return min(offsets, key=compute_selection_score)

    def _compute_log_cost(self, instance_offset: float) -> float:
        """Return the logarithm of a run's seconds per unit of information; 0 unless tuning time.

        The shift scales a change in log time by seconds / (seconds + shift), and the information
        of the run by the square of that.
        """
        if (shift := self._history.time_shift) is None:
            return 0.0
        options = self._options
        predicted_loss = min(instance_offset + self._state.incumbent_effect, _MAX_LOSS)
        seconds = max(math.exp(predicted_loss) - shift, options.min_run_shift_factor * shift)
        return math.log(seconds + options.run_overhead_seconds) + 2 * math.log1p(shift / seconds)

    def _compute_cap_slack(self, point: Point) -> float:
        """Return the loss by which a run of `point` may exceed the incumbent's predicted loss."""
        options = self._options
        slack = options.cap_noise_factor * self._state.noise_std
        slack = min(max(slack, math.log(options.min_cap_factor)), math.log(options.max_cap_factor))
        if point in self._state.evaluated_points:
            slack += math.log(options.rerun_cap_factor)
        return slack

    def _get_pending_instances(self) -> set[int]:
        pending_instances = {request.instance_index for request in self._history.pending}
        return pending_instances.intersection(self._state.instances)

    def _partition_instances(self) -> tuple[list[int], int]:
        """Return the instances with no finished or pending run, and the number of the others."""
        used_instances = self._state.evaluated_instances | self._get_pending_instances()
        unused_instances = [i for i in self._state.instances if i not in used_instances]
        return unused_instances, len(used_instances)

    def _create_request(self, point: Point, instance: int, cap_loss: float | None) -> RunRequest:
        history = self._history
        cap_seconds = self._state.screening_time_limit
        if cap_seconds is None and cap_loss is not None:
            if point != self._default:
                cap_loss = min(cap_loss, history.max_cap_losses.get(instance, math.inf))
            cap_seconds = history.compute_cap_seconds(cap_loss)
        seed = history.get_unused_seed(instance)
        logger.debug(
            "Requesting %s on instance %d with seed %d and cap %.3g s",
            history.space.get_non_default_values(point),
            instance,
            seed,
            cap_seconds or math.inf,
        )
        return history.create_request(point, instance, seed, cap_seconds)
