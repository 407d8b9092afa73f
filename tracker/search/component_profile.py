"""Solver statistics for the prior: each component's time, success rate and controlling parameters.

A component is a part of the solver that its statistics name, such as one separator. A bit is one
value of one parameter in the one-hot encoding. An effort is the share of a component's work under
the default that remains under a bit.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tracker.runs import RunResult
from tracker.spaces.encoding import encode_points
from tracker.spaces.space import Point, Space
from tracker.surrogate.prior import Components

_DISABLING_VALUES = ("off", "none", "o", -1, 0)
"""First values that are assumed to disable a component, until a run shows that they do not."""
_MIN_ENABLED_EFFORT = 0.6
"""Effort under a first value that does not disable the component."""
_MAX_SUCCESSES_PER_RUN = 30
"""Mean number of successes at which the success rate reaches 1."""
_DEFAULT_SUCCESS_RATE = 0.3
"""Success rate of a component whose successes the solver does not count."""
_RUN_TIME_SHIFT_SECONDS = 0.01
"""Added to each run's time, so that a time share is defined for runs of zero seconds."""


def _compute_efforts(space: Space) -> np.ndarray:
    """Return, for each bit and parameter, the effort of the components in its `spends_on`."""
    efforts = np.ones((space.offsets[-1], len(space.parameters)))
    for index, parameter in enumerate(space.parameters):
        if parameter.spends_on and parameter.default:
            reduced_efforts = np.linspace(_MIN_ENABLED_EFFORT, 1, parameter.default, endpoint=False)
            if parameter.values[0] in _DISABLING_VALUES:
                reduced_efforts[0] = 0
            first_bit = space.offsets[index]
            efforts[first_bit : first_bit + parameter.default, index] = reduced_efforts
    # If a parameter can disable its components, so do the parent values that make it inactive.
    for (child, _), *conditions in space.clauses:
        if len(conditions) == 1 and efforts[space.offsets[child], child] == 0:
            ((parent, values),) = conditions
            efforts[[space.offsets[parent] + value for value in values], child] = 0
    efforts[encode_points(space, [space.default])[0] > 0] = 1
    return efforts


class ComponentProfile:
    """Accumulates the solver statistics of the runs on one instance cluster, by component name."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._efforts = _compute_efforts(space)
        self._time_shares: dict[str, float] = {}
        self._success_counts: Counter[str] = Counter()
        self._run_counts: Counter[str] = Counter()
        """Runs that reported a success count for the component."""
        self._enabled_bits: dict[str, np.ndarray] = {}
        """Mask of the bits under which the component has been seen to run."""
        self._parameter_masks: dict[str, np.ndarray] = {}
        """Mask of the parameters whose `spends_on` matches the component."""

    def add_run(self, point: Point, result: RunResult) -> None:
        """Record which components ran under `point`, and their success counts."""
        bits = encode_points(self._space, [point])[0] > 0
        self._success_counts.update(result.component_successes)
        self._run_counts.update(result.component_successes.keys())
        for name in result.component_seconds:
            self._enabled_bits[name] = bits | self._enabled_bits.get(name, False)
            if name not in self._parameter_masks:
                matches = [name.startswith(p.spends_on) for p in self._space.parameters]
                self._parameter_masks[name] = np.array(matches)

    def update_time_shares(self, incumbent_results: Sequence[RunResult]) -> None:
        """Keep, for each component, the largest time share that it has had under any incumbent."""
        total_seconds = sum(run.seconds + _RUN_TIME_SHIFT_SECONDS for run in incumbent_results)
        for name in {name for run in incumbent_results for name in run.component_seconds}:
            seconds = sum(run.component_seconds.get(name, 0.0) for run in incumbent_results)
            time_share = min(seconds / total_seconds, 1.0)
            self._time_shares[name] = max(self._time_shares.get(name, 0.0), time_share)

    def build_components(self) -> Components | None:
        """Return the profiled components that a parameter controls, or None if there are none."""
        names = sorted(name for name in self._time_shares if self._parameter_masks[name].any())
        if not names:
            return None
        return Components(
            time_share=np.array([self._time_shares[name] for name in names]),
            success_rate=np.array([self._compute_success_rate(name) for name in names]),
            effort=np.column_stack([self._estimate_effort(name) for name in names]),
            parameter_mask=np.array([self._parameter_masks[name] for name in names]),
        )

    def _estimate_effort(self, name: str) -> np.ndarray:
        """Return the component's effort under each bit; never 0 where it has been seen to run."""
        effort = self._efforts[:, self._parameter_masks[name]].min(axis=1)
        return np.where(self._enabled_bits[name], effort.clip(_MIN_ENABLED_EFFORT), effort)

    def _compute_success_rate(self, name: str) -> float:
        """Return the component's successes per run on a logarithmic scale from 0 to 1."""
        if not (run_count := self._run_counts[name]):
            return _DEFAULT_SUCCESS_RATE
        successes_per_run = self._success_counts[name] / run_count
        return min(1.0, math.log1p(successes_per_run) / math.log1p(_MAX_SUCCESSES_PER_RUN))
