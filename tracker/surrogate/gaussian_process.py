"""The surrogate: a Gaussian process over configurations, fitted to censored runs.

The loss of configuration x on instance i, which is the logarithm of its shifted cost, is

    y = a_i + f(x) + ε,    f ~ GP(m, k),    ε ~ N(0, σ²)

with an offset a_i for each instance and the effect f(x) of the configuration. The prior mean m and
the embedding u are defined in `prior`. With u = u(x) and u' = u(x'), the kernel is

    k(x, x') = Σ_j v_j u_j u'_j  +  v_rbf · exp(-|u - u'|² / (2 ℓ²))  +  v_point · [u = u']

The linear term is for additive effects of parameters, and the RBF term for their interactions.

A run that was capped at loss c says only that y ≥ c, so its likelihood is the Tobit likelihood
Φ((a_i + f(x) - c) / σ). Expectation propagation (EP) replaces that by a Gaussian site: an
observation t of variance σ² / τ. An uncensored run is the site t = y, τ = 1.

Given the sites and with the offsets integrated out, the runs have a precision matrix Λ and an
information vector h for the effects of the training points X. With K = k(X, X), the posterior is

    E[f(x)]          = m(x) + k(x, X) · (I + ΛK)⁻¹ h
    Cov[f(x), f(x')] = k(x, x') - k(x, X) · (I + ΛK)⁻¹ Λ · k(X, x')

Matrices have one row per configuration, not per run, so a fit is linear in the number of runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from tracker.spaces.space import Point
from tracker.surrogate.prior import Prior
from tracker.surrogate.training_data import TrainingData

MAX_POINTS = 300
"""Largest number of configurations that a surrogate is fitted to."""
_ITERATION_COUNT = 4

_LINEAR_VARIANCE = 0.6
"""Initial and smallest v_j."""
_STUDENT_T_DEGREES_OF_FREEDOM = 3
"""Of the heavy-tailed prior on the linear coefficients, which the updates of v_j approximate."""
_RBF_VARIANCE = 0.15
_RBF_SQUARED_LENGTH_SCALE = 0.4
_POINT_VARIANCE = 0.03**2
_FULLY_CENSORED_VARIANCE = 0.3**2
"""Added to v_point for a training point whose runs are all censored."""
_OFFSET_PRECISION = 0.02
"""Prior precision of each a_i around the mean loss, in units of 1 / σ²."""

_PRIOR_NOISE_STD = 0.25
_PRIOR_NOISE_RUN_COUNT = 5
"""Weight of `_PRIOR_NOISE_STD` in the estimate of σ, as a number of runs."""
_MIN_NOISE_STD = 0.05
_MAX_SQUARED_RESIDUAL = 1.0
"""Limits the influence of an outlier on the estimate of σ."""
_INITIAL_SITE_PRECISION = 0.7
"""τ of a censored run before the first EP update."""

# Numerical safeguards
_MAX_SITE_SHARE = 0.999
_MAX_Z_SCORE = 6
_MIN_VARIANCE = 1e-12
_SQUARED_DISTANCE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Surrogate:
    """The posterior of the Gaussian process, in the notation of the module's docstring."""

    prior: Prior
    training_coordinates: np.ndarray
    """u(X)."""
    linear_variances: np.ndarray
    """v_j."""
    weights: np.ndarray
    """(I + ΛK)⁻¹ h."""
    precision: np.ndarray
    """(I + ΛK)⁻¹ Λ."""
    instance_offsets: np.ndarray
    """The posterior mean of each a_i."""
    noise_std: float
    """σ."""

    def predict_mean(self, points: Sequence[Point]) -> np.ndarray:
        """Return the posterior mean of the effect f(x) of each of `points`."""
        coordinates, prior_mean = self.prior.embed_points(points)
        cross_kernel = self._compute_kernel(coordinates, self.training_coordinates)
        return prior_mean + cross_kernel @ self.weights

    def predict_differences(self, points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean and covariance of f(x) - f(`points[0]`) over `points`."""
        coordinates, prior_mean = self.prior.embed_points(points)
        cross_kernel = self._compute_kernel(coordinates, self.training_coordinates)
        mean = prior_mean + cross_kernel @ self.weights
        prior_covariance = self._compute_kernel(coordinates, coordinates)
        covariance = prior_covariance - cross_kernel @ self.precision @ cross_kernel.T
        return mean - mean[0], covariance - covariance[0] - covariance[:, :1] + covariance[0, 0]

    def _compute_kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left * self.linear_variances @ right.T + _compute_nonlinear_kernel(left, right)


def compute_stds(covariance: np.ndarray) -> np.ndarray:
    """Return the standard deviations of a covariance matrix, all strictly positive."""
    return np.sqrt(np.maximum(covariance.diagonal(), _MIN_VARIANCE))


def select_informative_points(data: TrainingData, max_count: int) -> np.ndarray:
    """Return the sorted indices of at most `max_count` points that have runs.

    If there are more, the earliest take a sixth of the count, the best a quarter, those with the
    most runs a sixth, and the latest the rest.
    """
    run_counts = data.count_runs_per_point()
    evaluated = np.flatnonzero(run_counts)
    if len(evaluated) <= max_count:
        return evaluated
    instance_run_counts = np.maximum(1, np.bincount(data.instance_indices))
    instance_means = np.bincount(data.instance_indices, data.losses) / instance_run_counts
    residuals = data.losses - instance_means[data.instance_indices]
    shrunk_effects = np.bincount(data.point_indices, residuals, len(run_counts)) / (run_counts + 1)
    by_priority = np.concatenate(
        [
            evaluated[: max_count // 6],
            evaluated[np.argsort(shrunk_effects[evaluated])][: max_count // 4],
            evaluated[np.argsort(-run_counts[evaluated])][: max_count // 6],
            evaluated[::-1],
        ]
    )
    return np.sort(list(dict.fromkeys(by_priority.tolist()))[:max_count])


def fit_surrogate(prior: Prior, data: TrainingData, initial_noise_std: float = 0.0) -> Surrogate:
    """Return the surrogate for the runs of at most `MAX_POINTS` configurations of `data`.

    Each iteration updates the variances v_j, computes the posterior given the sites, and then
    updates the sites and σ. An `initial_noise_std` of 0 starts σ from its prior value.
    """
    noise_std = initial_noise_std or _PRIOR_NOISE_STD
    selected_indices = select_informative_points(data, MAX_POINTS)
    selected_runs = data.select_runs(np.isin(data.point_indices, selected_indices))
    runs = TrainingData(
        [data.points[index] for index in selected_indices],
        data.instance_count,
        np.searchsorted(selected_indices, selected_runs.point_indices),
        selected_runs.instance_indices,
        selected_runs.losses,
        selected_runs.is_censored,
    )
    is_censored, point_count = runs.is_censored, len(runs.points)
    coordinates, prior_mean = prior.embed_points(runs.points)
    # One bad value can get every run of a point capped, and the runs do not show which value it is.
    # The extra variance attributes less of that loss to the point's other values.
    is_fully_censored = np.bincount(runs.point_indices, ~is_censored, point_count) == 0
    nonlinear_kernel = _compute_nonlinear_kernel(coordinates, coordinates)
    nonlinear_kernel += np.diag(_FULLY_CENSORED_VARIANCE * is_fully_censored)

    mean_loss = runs.losses.mean()
    observed = runs.losses - mean_loss - prior_mean[runs.point_indices]
    site_mean = observed + noise_std * is_censored
    site_precision = np.where(is_censored, _INITIAL_SITE_PRECISION, 1.0)
    variances, weights = np.full(coordinates.shape[1], _LINEAR_VARIANCE), np.zeros(point_count)
    for _ in range(_ITERATION_COUNT):
        # A coordinate with a large fitted coefficient gets a larger variance, so it shrinks less.
        coefficients = variances * (weights @ coordinates)
        variances = _LINEAR_VARIANCE + coefficients**2 / _STUDENT_T_DEGREES_OF_FREEDOM
        kernel = coordinates * variances @ coordinates.T + nonlinear_kernel
        posterior = _SitePosterior(runs, kernel, site_mean, site_precision, noise_std)
        weights = posterior.weights
        if is_censored.any():
            run_variances = posterior.compute_run_variances()
            sites = _update_ep_sites(
                observed, posterior.run_means, run_variances, site_mean, site_precision, noise_std
            )
            uncensored_sites = observed, np.ones_like(observed)
            site_mean, site_precision = np.where(is_censored, sites, uncensored_sites)
        noise_std = _estimate_noise_std(
            observed - posterior.run_means, is_censored, posterior.degrees_of_freedom, noise_std
        )
    offsets = posterior.instance_offsets + mean_loss
    return Surrogate(
        prior, coordinates, variances, weights, posterior.precision, offsets, noise_std
    )


class _SitePosterior:
    """The Gaussian posterior of f(X) and the offsets, given one site per run.

    Let C[x, i] be the sum of τ over the runs of x on i, n_i = Σ_x C[x, i] + `_OFFSET_PRECISION`,
    and s_x and s_i the sums of τ t over the runs of x and on i. The offsets have a diagonal block
    in the joint precision matrix, so its Schur complement integrates them out:

        Λ = (diag(Σ_i C) - C diag(1 / n) Cᵀ) / σ²,    h = (s_x - C (s_i / n)) / σ²
    """

    def __init__(
        self,
        runs: TrainingData,
        kernel: np.ndarray,
        site_mean: np.ndarray,
        site_precision: np.ndarray,
        noise_std: float,
    ) -> None:
        point_count, instance_count = len(runs.points), runs.instance_count
        cell_indices = runs.point_indices * instance_count + runs.instance_indices
        flat_precision = np.bincount(cell_indices, site_precision, point_count * instance_count)
        cell_precision = flat_precision.reshape(point_count, instance_count)
        offset_precision = cell_precision.sum(0) + _OFFSET_PRECISION
        offset_loadings = cell_precision / offset_precision
        point_sums = np.bincount(runs.point_indices, site_precision * site_mean, point_count)
        instance_sums = np.bincount(
            runs.instance_indices, site_precision * site_mean, instance_count
        )

        schur_complement = np.diag(cell_precision.sum(1)) - offset_loadings @ cell_precision.T
        information_matrix = schur_complement / noise_std**2
        information_vector = point_sums - cell_precision @ (instance_sums / offset_precision)
        solution = np.linalg.solve(
            np.eye(point_count) + information_matrix @ kernel,
            np.column_stack([information_vector / noise_std**2, information_matrix]),
        )
        self.weights, self.precision = solution[:, 0], solution[:, 1:]
        effects = kernel @ self.weights
        self.instance_offsets = (instance_sums - cell_precision.T @ effects) / offset_precision
        self.run_means = effects[runs.point_indices] + self.instance_offsets[runs.instance_indices]
        """The posterior mean of a_i + f(x) for each run."""
        offset_count = (cell_precision.sum(0) > 0).sum()
        effective_parameter_count = (self.precision * kernel).sum()
        self.degrees_of_freedom = site_precision.sum() - offset_count - effective_parameter_count
        """Of the residuals."""
        self._runs, self._kernel, self._offset_loadings = runs, kernel, offset_loadings
        self._conditional_offset_variances = noise_std**2 / offset_precision

    def compute_run_variances(self) -> np.ndarray:
        """Return the posterior variance of a_i + f(x) for each run."""
        runs, kernel, loadings = self._runs, self._kernel, self._offset_loadings
        effect_covariance = kernel - kernel @ self.precision @ kernel
        cross_covariance = effect_covariance @ loadings  # of f(x) and -a_i
        offset_variances = (loadings * cross_covariance).sum(0) + self._conditional_offset_variances
        return (
            effect_covariance[runs.point_indices, runs.point_indices]
            - 2 * cross_covariance[runs.point_indices, runs.instance_indices]
            + offset_variances[runs.instance_indices]
        )


def _update_ep_sites(
    lower_bound: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    site_mean: np.ndarray,
    site_precision: np.ndarray,
    noise_std: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return t and τ of each censored run after one parallel EP update.

    Removing a run's site from its posterior N(`mean`, `variance`) gives the cavity N(μ, v). With
    s² = v + σ², z = (`lower_bound` - μ) / s and the hazard λ, the moments match for

        t = μ + s / (λ(z) - z),    τ = σ² δ / (s² - v δ),    δ = λ(z) (λ(z) - z)

    A Laplace approximation would not do: the posterior mode lies just above the bound, so a very
    slow configuration would appear only slightly slower than its cap.
    """
    site_share = np.minimum(site_precision * variance / noise_std**2, _MAX_SITE_SHARE)
    cavity_mean = (mean - site_share * site_mean) / (1 - site_share)
    cavity_variance = variance / (1 - site_share)
    predictive_std = np.sqrt(cavity_variance + noise_std**2)
    z = np.clip((lower_bound - cavity_mean) / predictive_std, -_MAX_Z_SCORE, _MAX_Z_SCORE)
    hazard = compute_hazard(z)
    mean_excess = hazard - z
    variance_factor = hazard * mean_excess
    return (
        cavity_mean + predictive_std / mean_excess,
        noise_std**2 * variance_factor / (predictive_std**2 - cavity_variance * variance_factor),
    )


def _estimate_noise_std(
    residuals: np.ndarray, is_censored: np.ndarray, degrees_of_freedom: float, noise_std: float
) -> float:
    """Return the next estimate of σ, from the residuals pooled with the prior value.

    A censored run contributes σ² z λ(z), with z = max(residual / σ, 0): the amount by which its
    expected squared residual exceeds σ².
    """
    z = residuals / noise_std
    squares = np.where(is_censored, noise_std**2 * z.clip(0) * compute_hazard(z), residuals**2)
    prior_squares = _PRIOR_NOISE_RUN_COUNT * _PRIOR_NOISE_STD**2
    sum_of_squares = squares.clip(max=_MAX_SQUARED_RESIDUAL).sum() + prior_squares
    variance = sum_of_squares / (max(degrees_of_freedom, 0) + _PRIOR_NOISE_RUN_COUNT)
    return max(_MIN_NOISE_STD, float(np.sqrt(variance)))


def compute_hazard(z: np.ndarray) -> np.ndarray:
    """Return λ(z) = φ(z) / (1 - Φ(z)), the inverse Mills ratio."""
    return np.exp(-(z**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(-z))


def _compute_nonlinear_kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the RBF term plus the v_point term of k, between two arrays of coordinates."""
    squared_distance = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T
    correlation = np.exp(-squared_distance / (2 * _RBF_SQUARED_LENGTH_SCALE))
    is_same_point = squared_distance < _SQUARED_DISTANCE_TOLERANCE
    return _RBF_VARIANCE * correlation + _POINT_VARIANCE * is_same_point
