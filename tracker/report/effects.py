"""Estimate the effect of each parameter change from the stored runs, which are observational.

The model is a Bayesian linear regression of log speed-ups on indicators of the changes, with a
Tobit likelihood: the log speed-up of a frequently capped configuration is only an upper bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from tracker.spaces.space import Settings, format_value
from tracker.store.session import Row
from tracker.surrogate.gaussian_process import compute_hazard

_PRIOR_EFFECT_STD = 0.5
"""The prior standard deviation of one change's effect on log cost."""
_PRIOR_NOISE_VARIANCE = 0.16
_MAX_NEWTON_STEPS = 30
_NEWTON_TOLERANCE = 1e-4
_RESIDUAL_STDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
"""Candidates for the standard deviation of the interactions, which the additive model omits."""
_INTERCEPT = ""


@dataclass(frozen=True)
class Effect:
    """The speed-up from one change, with its 95% credible interval from `low` to `high`."""

    change: str
    speedup: float
    low: float
    high: float
    configuration_count: int
    """The number of stored configurations that make this change."""


class _Posterior(NamedTuple):
    log_marginal_likelihood: float
    """Up to an additive constant."""
    modes: np.ndarray
    stds: np.ndarray


def estimate_effects(gains: Sequence[Row], changes: Settings) -> list[Effect]:
    """Return the effect of each of `changes`, the largest speed-up first.

    `gains` holds rows of `select_report_gains`. Changes that only occur together share their
    effect, and their intervals stay wide.
    """
    if not (gains and changes):
        return []
    # The intercept absorbs the noise of the default's runs, which is common to all gains.
    columns = {_INTERCEPT: 0}
    nonzeros = [
        (row_index, columns.setdefault(change, len(columns)))
        for row_index, row in enumerate(gains)
        for change in [_INTERCEPT, *format_changes(row["choices"])]
    ]
    design = sparse.csr_array((np.ones(len(nonzeros)), tuple(np.transpose(nonzeros))))
    log_speedups = np.array([row["gain"] for row in gains], float)
    is_censored = np.array([row["is_censored"] for row in gains])
    noise_variances = _estimate_noise_variances(gains)
    posteriors = (
        _fit_posterior(design, log_speedups, is_censored, np.sqrt(noise_variances + std**2))
        for std in _RESIDUAL_STDS
    )
    posterior = max(posteriors, key=lambda fit: fit.log_marginal_likelihood)
    configuration_counts = design.sum(axis=0)
    speedups, lows, highs = np.exp(posterior.modes + np.outer([0, -1.96, 1.96], posterior.stds))
    effects = [
        Effect(change, speedups[j], lows[j], highs[j], int(configuration_counts[j]))
        for change in format_changes(changes)
        if (j := columns.get(change))
    ]
    return sorted(effects, key=lambda effect: -effect.speedup)


def format_changes(changes: Settings) -> list[str]:
    """Return a `name = value` string for each change."""
    return [f"{name} = {format_value(value)}" for name, value in changes.items()]


def _estimate_noise_variances(gains: Sequence[Row]) -> np.ndarray:
    """Return the variance of each row's mean gain, from the variance pooled over all rows."""
    samples = [(row["variance"], row["instances"] - 1) for row in gains if row["variance"]]
    # One pseudo-observation keeps the estimate positive when there are few runs.
    variances, degrees_of_freedom = np.transpose([(_PRIOR_NOISE_VARIANCE, 1), *samples])
    instance_counts = np.array([row["instances"] for row in gains], float)
    return np.average(variances, weights=degrees_of_freedom) / instance_counts


def _fit_posterior(
    design: sparse.csr_array, targets: np.ndarray, is_censored: np.ndarray, noise_stds: np.ndarray
) -> _Posterior:
    """Return the Laplace approximation of the coefficients' posterior, by Newton's method."""
    prior_precision = np.eye(design.shape[1]) / _PRIOR_EFFECT_STD**2
    modes = np.zeros(len(prior_precision))
    for _ in range(_MAX_NEWTON_STEPS):
        z = (targets - design @ modes) / noise_stds
        log_density = -(z**2 + np.log(2 * np.pi)) / 2
        hazard = compute_hazard(-z)  # the censored targets are upper bounds
        gradient = np.where(is_censored, -hazard, z) / noise_stds
        curvature = np.where(is_censored, hazard * (z + hazard), 1) / noise_stds**2
        precision = prior_precision + (design.T @ (design * curvature[:, None])).toarray()
        step = np.linalg.solve(precision, design.T @ gradient - prior_precision @ modes)
        modes += step
        if np.abs(step).max() < _NEWTON_TOLERANCE:
            break
    log_likelihood = np.where(is_censored, log_ndtr(z), log_density - np.log(noise_stds)).sum()
    complexity = (modes @ prior_precision @ modes + np.linalg.slogdet(precision)[1]) / 2
    stds = np.sqrt(np.linalg.inv(precision).diagonal())
    return _Posterior(log_likelihood - complexity, modes, stds)
