"""The prior of the Gaussian process: its mean function m(x) and its input embedding u(x).

Both come from the space and from solver statistics. Let b(x) be the one-hot encoding of x, whose
entries are called bits, and s(x) the prior standard deviation of each bit's effect. Let e_c(x) be
the share of its default work that component c does under x. Then

    u(x) = [ (b(x) · step_matrix) ∘ s(x),  0.6 · [e_c(x) = 0] · std_c,  (1 - e_c(x)) · std_c ]
    m(x) = (b(x) ∘ s(x)) · bit_means  +  Σ_c (1 - e_c(x)) · mean_c  +  cost of increased efforts

where mean_c and std_c describe the effect of disabling c. The entries for a component are the same
whichever parameter reduced it, so what is learned from one such parameter holds for the others.
Without statistics the component terms vanish, and s is proportional to the parameter's `weight`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracker.spaces.encoding import encode_points
from tracker.spaces.space import Point, Space

_STD_PER_WEIGHT = 0.05
"""Prior standard deviation of the effect of a parameter with weight 1."""
_MEAN_CHANGE_EFFECT = 0.3
"""Prior mean of a change's effect, in standard deviations: most changes increase the loss."""
_MAX_DISABLED_EFFORT = 1e-6
"""A component with at most this effort counts as disabled."""
_DISABLED_STD_FACTOR = 0.6
"""Standard deviation of the step from almost no effort to none, relative to `disabling_std`."""
_MAX_TIME_SHARE = 0.8
"""Largest share of the time that disabling one component is expected to save."""
_DISPLACED_WORK_SHARE = 0.6
"""Share of the time of an always successful component that is spent elsewhere without it."""


@dataclass(frozen=True)
class Components:
    """The parts of a solver that its statistics name, such as one separator, as arrays."""

    time_share: np.ndarray
    """Each component's share of the solving time."""
    success_rate: np.ndarray
    """From 0 for a component that never succeeds to 1 for one that succeeds very often."""
    effort: np.ndarray
    """For each bit and component, the share of the component's work that remains under the bit."""
    parameter_mask: np.ndarray
    """For each component and parameter, whether the parameter's `spends_on` matches it."""

    @property
    def disabling_mean(self) -> np.ndarray:
        """The prior mean of the change in loss when a component is disabled; at most 0."""
        log_remaining_time = np.log1p(-np.minimum(self.time_share, _MAX_TIME_SHARE))
        return (1 - _DISPLACED_WORK_SHARE * self.success_rate) * log_remaining_time

    @property
    def disabling_std(self) -> np.ndarray:
        """The prior standard deviation of that change; small if the component never succeeds."""
        return 0.02 + 0.3 * self.time_share + self.success_rate * (0.2 + 1.5 * self.time_share)


@dataclass(frozen=True)
class Prior:
    """The mean function and the embedding of the module's docstring, for one space."""

    space: Space
    step_matrix: np.ndarray
    """Maps bits to coordinates. An ordered value includes each step from the default to it."""
    bit_means: np.ndarray
    """The prior mean of each bit's effect, in standard deviations."""
    effort_direction: np.ndarray
    """For each bit, -1 if it reduces the work of some components, 1 if it increases it, or 0."""
    components: Components | None = None

    @classmethod
    def from_space(cls, space: Space, initial_design: Sequence[Point] = ()) -> Prior:
        """Return a prior without components. Values frequent in `initial_design` are favoured."""
        step_matrix = np.zeros((space.offsets[-1],) * 2)
        bit_means, effort_direction = np.zeros((2, space.offsets[-1]))
        design_frequency = encode_points(space, initial_design).sum(0) / (len(initial_design) + 1)
        for parameter, first_bit in zip(space.parameters, space.offsets, strict=False):
            default, last_value = parameter.default, len(parameter.values) - 1
            for value in set(range(last_value + 1)) - {default}:
                bit, is_above = first_bit + value, value > default
                if parameter.is_ordered:
                    steps = range(default + 1, value + 1) if is_above else range(value, default)
                    step_size = 1 / np.sqrt(last_value - default if is_above else default)
                    step_matrix[bit, first_bit + steps.start : first_bit + steps.stop] = step_size
                else:
                    step_matrix[bit, bit] = 1
                if parameter.spends_on:
                    effort_direction[bit] = 1 if is_above else -1
                if effort_direction[bit] >= 0:
                    bit_means[bit] = _MEAN_CHANGE_EFFECT - design_frequency[bit]
        return cls(space, step_matrix, bit_means, effort_direction)

    def embed_points(self, points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates u(x), one row per point, and the prior means m(x)."""
        components = self.components
        bits = encode_points(self.space, points)
        value_counts = np.diff(self.space.offsets)
        stds = np.repeat([_STD_PER_WEIGHT * p.weight for p in self.space.parameters], value_counts)
        component_coordinates, component_mean = np.zeros((len(points), 0)), np.zeros(len(points))
        if components:
            # The product of the efforts under the point's bits; the floor avoids log(0).
            floored_effort: np.ndarray = np.maximum(components.effort, _MAX_DISABLED_EFFORT**2)
            log_effort: np.ndarray = bits @ np.log(floored_effort)
            effort = np.exp(log_effort)
            is_disabled = effort <= _MAX_DISABLED_EFFORT
            enabled_shares = ~is_disabled * components.time_share
            parameter_shares = np.minimum(enabled_shares @ components.parameter_mask, 1)
            bit_shares = np.repeat(parameter_shares, value_counts, axis=1)
            total_share = np.minimum(enabled_shares.sum(1, keepdims=True), 1)
            # A bit that reduces effort matters in proportion to the time of its enabled components.
            # Other bits, such as a branching rule, matter more as all components take less time.
            stds = np.where(
                self.effort_direction < 0,
                0.4 * stds + (0.15 + 0.5 * stds) * bit_shares,
                stds * (1.5 - 0.8 * total_share),
            )
            component_coordinates = np.hstack(
                [
                    _DISABLED_STD_FACTOR * is_disabled * components.disabling_std,
                    (1 - effort) * components.disabling_std,
                ]
            )
            # A bit that increases effort is expected to add half the time of its components.
            increase_mean = (bits * bit_shares) @ (self.effort_direction > 0) / 2
            component_mean = (1 - effort) @ components.disabling_mean + increase_mean
        coordinates = np.hstack([bits @ self.step_matrix * stds, component_coordinates])
        return coordinates, component_mean + (bits * stds) @ self.bit_means
