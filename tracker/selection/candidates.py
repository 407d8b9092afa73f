"""Select the candidates for a portfolio, and complete their loss table with the surrogate."""

from collections.abc import Collection, Sequence

import numpy as np

from tracker.selection.clustering import cluster_instances
from tracker.selection.scaling import Features
from tracker.spaces.space import Point
from tracker.surrogate.gaussian_process import (
    MAX_POINTS,
    Surrogate,
    compute_stds,
    fit_surrogate,
    select_informative_points,
)
from tracker.surrogate.prior import Prior
from tracker.surrogate.training_data import TrainingData

_MIN_DESIGN_COVERAGE = 0.5
"""Share of the table that a factorial design has measured, in all and for each candidate."""
_MIN_DESIGN_INSTANCES = 3
"""On fewer instances, the runs of any search would reach `_MIN_DESIGN_COVERAGE`."""
_STD_FACTOR = 0.5
"""Standard deviations that are added to a predicted loss to make it pessimistic."""
_UNEVALUATED_PENALTY = 0.3
"""Loss added for a candidate that has no uncensored run on the instance's cluster."""
_MAX_EXTRAPOLATION_FACTOR = 3
"""A gain is assumed for instances up to this many times harder than any with an uncensored run."""
_EXTRAPOLATION_PENALTY = 0.15
"""Smallest loss of a candidate above the default's on an instance that is harder still."""


def estimate_loss_table(
    prior: Prior,
    data: TrainingData,
    feature_vectors: Sequence[Features],
    excluded_points: Collection[Point],
) -> tuple[list[Point], np.ndarray, np.ndarray]:
    """Return the candidates, their losses by instance and candidate, and a mask of measured losses.

    The default is the first candidate. If the runs form a factorial design, such as a grid or an
    imported table, the configurations that ran on most instances are candidates and keep their
    measured losses. All other losses are estimated by one surrogate per instance cluster, and the
    best configuration of each cluster is then a candidate too.
    """
    instance_count = data.instance_count
    point_indices, instance_indices, mean_losses = _average_uncensored_runs(data)
    instance_counts = np.bincount(point_indices, minlength=len(data.points))
    is_allowed = np.array([point not in excluded_points for point in data.points])
    is_design = _is_factorial_design(data, len(mean_losses))
    selected_indices = {0}
    if is_design:
        is_covered = instance_counts >= _MIN_DESIGN_COVERAGE * instance_count
        selected_indices.update(np.flatnonzero(is_allowed & is_covered).tolist())

    cluster_fits = []
    if not is_design or (instance_counts[list(selected_indices)] < instance_count).any():
        labels = cluster_instances(feature_vectors)
        for label in np.unique(labels):
            runs = data.select_runs(labels[data.instance_indices] == label)
            surrogate = fit_surrogate(prior, runs)
            cluster_fits.append((labels == label, runs, surrogate))
            selected_indices.add(_select_best_point(runs, surrogate, is_allowed))

    candidate_indices = np.array(sorted(selected_indices))
    candidates = [data.points[index] for index in candidate_indices]
    losses = np.full((instance_count, len(candidates)), np.nan)
    is_candidate = np.isin(point_indices, candidate_indices)
    columns = np.searchsorted(candidate_indices, point_indices[is_candidate])
    losses[instance_indices[is_candidate], columns] = mean_losses[is_candidate]
    has_run = ~np.isnan(losses)
    is_measured = has_run & is_design
    for is_in_cluster, runs, surrogate in cluster_fits:
        effects = np.tile(surrogate.predict_mean(candidates), (instance_count, 1))
        if len(cluster_fits) > 1:
            # Validation accepts or rejects the choices for all clusters together, so an uncertain
            # choice for one cluster would put the others' gains at risk.
            effects += _STD_FACTOR * compute_stds(surrogate.predict_differences(candidates)[1])
            hard_instances = _find_extrapolated_instances(runs, surrogate)
            min_effect = effects[0, 0] + _EXTRAPOLATION_PENALTY
            hard_effects: np.ndarray = effects[hard_instances, 1:]
            hard_effects = np.maximum(hard_effects, min_effect)
            effects[hard_instances, 1:] = hard_effects
        estimates = surrogate.instance_offsets[:, None] + effects
        is_unevaluated = ~has_run[is_in_cluster].any(axis=0) & (candidate_indices > 0)
        estimates[:, is_unevaluated] += _UNEVALUATED_PENALTY
        is_estimated = is_in_cluster[:, None] & ~is_measured
        losses[is_estimated] = estimates[is_estimated]
    return candidates, losses, is_measured


def _average_uncensored_runs(data: TrainingData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the point index, instance index and mean loss of each pair with an uncensored run."""
    runs = data.select_runs(~data.is_censored)
    cells, run_cells = np.unique(
        runs.point_indices * data.instance_count + runs.instance_indices, return_inverse=True
    )
    mean_losses = np.bincount(run_cells, runs.losses) / np.maximum(1, np.bincount(run_cells))
    return cells // data.instance_count, cells % data.instance_count, mean_losses


def _is_factorial_design(data: TrainingData, measured_cell_count: int) -> bool:
    """Return whether most configurations ran on most instances, and no run was capped."""
    cell_count = data.instance_count * np.count_nonzero(data.count_runs_per_point())
    return bool(
        data.instance_count >= _MIN_DESIGN_INSTANCES
        and measured_cell_count >= _MIN_DESIGN_COVERAGE * cell_count
        and not data.is_censored.any()
    )


def _select_best_point(runs: TrainingData, surrogate: Surrogate, is_allowed: np.ndarray) -> int:
    """Return the index of the best allowed point, or 0 if it does not clearly beat the default."""
    informative_indices = select_informative_points(runs, MAX_POINTS)
    indices = [0, *(index for index in informative_indices if index > 0 and is_allowed[index])]
    mean, covariance = surrogate.predict_differences([runs.points[index] for index in indices])
    run_counts = np.maximum(runs.count_runs_per_point()[indices], 1)
    best = int((mean + surrogate.noise_std / np.sqrt(run_counts)).argmin())
    if mean[best] + _STD_FACTOR * compute_stds(covariance)[best] < 0:
        return int(indices[best])
    return 0


def _find_extrapolated_instances(runs: TrainingData, surrogate: Surrogate) -> np.ndarray:
    """Return the instances that have only censored runs and are far harder than all the others.

    A configuration that is fast on easy instances may be very slow on these.
    """
    uncensored_instances = runs.instance_indices[~runs.is_censored]
    max_offset = surrogate.instance_offsets[uncensored_instances].max(initial=-np.inf)
    max_loss = max_offset + np.log(_MAX_EXTRAPOLATION_FACTOR)
    return np.setdiff1d(runs.instance_indices[runs.losses > max_loss], uncensored_instances)
