"""Divide the search's time among solvers, by the expected improvement of each.

A solver's final loss is modelled as its incumbent's loss now, less the gain that the rest of its
search may find. The first is normal, and the second exponential. The gain shrinks with the
configurations that the solver has already tried, and with the time that is left.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_INSTANCE_STD = 0.35
"""The standard deviation of one solver's loss on one instance, around its mean effect."""
_UNPAIRED_STD = 1.0
"""The standard deviation of the loss of a solver that shares no instance with another."""
_INITIAL_GAIN = 0.9
"""The mean log speedup that tuning finds from the default."""
_GAIN_DECAY_POINT_COUNT = 3
_GAIN_DECAY_EXPONENT = 0.6
_SAMPLE_COUNT = 2_000


@dataclass(frozen=True)
class SolverEstimate:
    """What the search on one solver has found so far."""

    losses: Mapping[int, float]
    """The incumbent's estimated loss, by instance index. It must not be empty."""
    evaluated_point_count: int
    """The number of configurations that have run, apart from the default."""


def compute_mean_losses(estimates: Sequence[SolverEstimate]) -> np.ndarray:
    """Return each incumbent's loss on an average instance, corrected for the instances it ran on.

    These are the solver effects of an additive model of solver and instance, by least squares.
    """
    instances = sorted({instance for estimate in estimates for instance in estimate.losses})
    table = np.array([[e.losses.get(i, math.nan) for i in instances] for e in estimates])
    is_known = ~np.isnan(table)
    # The instance effects are eliminated, which leaves one normal equation for each solver.
    weights = is_known / is_known.sum(axis=0)
    matrix = np.diag(is_known.sum(axis=1)) - weights @ is_known.T
    instance_means = np.nanmean(table, axis=0)
    effects = np.linalg.lstsq(matrix, np.nansum(table - instance_means, axis=1))[0]
    return effects + np.nanmean(table - effects[:, None], axis=0).mean()


def compute_expected_improvements(
    estimates: Sequence[SolverEstimate], remaining_share: float
) -> np.ndarray:
    """Return by how much each solver's further search is expected to lower the best loss.

    So the best solver's value is its own remaining gain, which is small once it is well tuned, and
    another solver's is the chance and the margin of overtaking it.
    """
    rng = np.random.default_rng(0)
    losses = _sample_losses(estimates, rng)
    point_counts = np.array([estimate.evaluated_point_count for estimate in estimates])
    decays = (1 + point_counts / _GAIN_DECAY_POINT_COUNT) ** _GAIN_DECAY_EXPONENT
    mean_gains = _INITIAL_GAIN * math.sqrt(max(remaining_share, 0)) / decays
    final_losses = losses - mean_gains * rng.exponential(size=losses.shape)
    return np.maximum(losses.min(axis=1, keepdims=True) - final_losses, 0).mean(axis=0)


def compute_lead_probabilities(estimates: Sequence[SolverEstimate]) -> np.ndarray:
    """Return each incumbent's probability of having the lowest loss now."""
    leaders = _sample_losses(estimates, np.random.default_rng(0)).argmin(axis=1)
    return np.bincount(leaders, minlength=len(estimates)) / _SAMPLE_COUNT


def _sample_losses(estimates: Sequence[SolverEstimate], rng: np.random.Generator) -> np.ndarray:
    """Return samples of the incumbents' true mean losses, with one column for each solver."""
    stds = []
    for estimate in estimates:
        other_instances = {i for other in estimates if other is not estimate for i in other.losses}
        paired_count = len(other_instances.intersection(estimate.losses))
        stds.append(_INSTANCE_STD / math.sqrt(paired_count) if paired_count else _UNPAIRED_STD)
    return rng.normal(compute_mean_losses(estimates), stds, (_SAMPLE_COUNT, len(estimates)))
