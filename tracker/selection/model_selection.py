"""Fit a `Selector`, and choose its policy level by cross-validation and paired t-tests."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import stdtrit

from tracker.selection.candidates import estimate_loss_table
from tracker.selection.clustering import NoveltyDetector
from tracker.selection.forest import Forest
from tracker.selection.protocol import PolicyLevel
from tracker.selection.scaling import Features, Scaler
from tracker.selection.selector import Selector
from tracker.spaces.encoding import encode_points
from tracker.spaces.space import Point, Space
from tracker.surrogate.gaussian_process import MAX_POINTS, fit_surrogate, select_informative_points
from tracker.surrogate.prior import Prior
from tracker.surrogate.training_data import TrainingData

_MAX_PORTFOLIO_SIZE = 20
_FOLD_COUNT = 5
_MIN_INSTANCES_FOR_SELECTION = 10
_MIN_LOG_IMPROVEMENT = 0.01
_SIGNIFICANCE_LEVEL = 0.02
"""Overlapping folds double the false positive rate: at 0.05, pure noise passes 10% of tests."""
_TIMEOUT_PENALTY = 10.0
"""Added to the loss when choosing, since in log cost a timeout is close to a slow solve."""


def is_significant_improvement(improvements: np.ndarray, confidence: float = 0.95) -> bool:
    """Return whether paired reductions in log cost pass a one-sided t-test and exceed 0.01."""
    count = len(improvements)
    if count < 2:
        return False
    standard_error = improvements.std(ddof=1) / np.sqrt(count)
    threshold = max(_MIN_LOG_IMPROVEMENT, stdtrit(count - 1, confidence) * standard_error)
    return bool(improvements.mean() > threshold)


def fit_selector(
    space: Space,
    training_data: TrainingData,
    feature_vectors: Sequence[Features],
    excluded_points: Collection[Point],
    seed: int,
    max_level: PolicyLevel = PolicyLevel.PER_INSTANCE,
    failure_loss: float = np.inf,
    shift: float = 0.0,
) -> tuple[Selector, dict[str, float]]:
    """Return the selector and its training metrics.

    A policy level is used only if it improves on the simpler ones in cross-validation.

    Args:
        training_data: The runs; at least one for each instance.
        feature_vectors: The features of each instance of `training_data`.
        excluded_points: Configurations that must not enter the portfolio.
        max_level: The most complex policy level to consider.
        failure_loss: The loss of a run that failed or timed out: that of twice the time limit.
        shift: The constant that was added to each cost before taking the logarithm.
    """
    prior = Prior.from_space(space)
    # `losses` has a row per instance and a column per candidate; column 0 is the baseline.
    candidates, losses, is_measured = estimate_loss_table(
        prior, training_data, feature_vectors, excluded_points
    )
    # The penalty is proportional to the shifted cost, so it is negligible far below the time limit.
    penalties = _TIMEOUT_PENALTY * np.exp(np.minimum(losses - failure_loss, 0))
    scaler = Scaler.fit(feature_vectors)
    inputs = scaler.transform(feature_vectors)
    can_select = (
        max_level == PolicyLevel.PER_INSTANCE
        and len(inputs) >= _MIN_INSTANCES_FOR_SELECTION
        and len(scaler.names) > 0
        and bool(np.ptp(_centre_rows(losses), axis=0).max() > _MIN_LOG_IMPROVEMENT)
    )
    baseline_losses = losses[:, 0]
    fixed_losses, selected_losses = _cross_validate(inputs, losses, penalties, can_select, seed)
    members = _build_portfolio(losses)

    if is_measured[:, members].all() and len(inputs) > 1:
        # Bonferroni correction: the folds overlap, so one candidate can win all of them by chance.
        confidence = 1 - _SIGNIFICANCE_LEVEL / len(candidates)
        is_fixed_better = is_significant_improvement(baseline_losses - fixed_losses, confidence)
    else:
        # Estimated losses are already pessimistic, and new runs validate the choice before use.
        is_fixed_better = bool(losses.mean(axis=0).argmin() > 0)
    level, policy_losses, instance_forest = PolicyLevel.DEFAULT, baseline_losses, None
    if is_fixed_better:
        level, policy_losses = PolicyLevel.FIXED, fixed_losses
    if can_select and is_significant_improvement(
        policy_losses - selected_losses, 1 - _SIGNIFICANCE_LEVEL
    ):
        level, policy_losses = PolicyLevel.PER_INSTANCE, selected_losses
        instance_forest = _fit_instance_forest(
            inputs, losses[:, members], penalties[:, members], seed
        )

    portfolio = tuple(candidates[member] for member in members)
    selector = Selector(
        level,
        portfolio,
        _centre_rows(losses)[:, members].mean(axis=0),
        scaler,
        NoveltyDetector.fit(feature_vectors),
        instance_forest,
        _fit_configuration_forest(space, prior, training_data, seed),
        shift_ratios=tuple(_compute_shift_ratio(training_data, p, shift) for p in portfolio),
    )
    return selector, {
        "training_speedup": float(np.exp((baseline_losses - policy_losses).mean())),
        "portfolio_size": len(members),
        "measured_share": float(is_measured[:, members].mean()),
    }


def _compute_shift_ratio(training_data: TrainingData, point: Point, shift: float) -> float:
    """Return `shift` over the mean cost of `point`; at most 1000, as in SQL's `unshifted`."""
    losses = training_data.losses[training_data.point_indices == training_data.points.index(point)]
    return float(shift / max(np.exp(losses.mean()) - shift, shift / 1000))


def _centre_rows(table: np.ndarray) -> np.ndarray:
    return table - table.mean(axis=1, keepdims=True)


def _fit_instance_forest(
    inputs: np.ndarray, losses: np.ndarray, penalties: np.ndarray, seed: int
) -> Forest:
    """Return a forest from features to the members' centred losses and timeout penalties.

    Its splits group instances that are similar both in difficulty and in the members' ranking.
    """
    from scipy.stats import rankdata

    def normalise_variance(table: np.ndarray) -> np.ndarray:
        return table / (np.sqrt(table.var(axis=0).sum()) or 1)

    feature_count = inputs.shape[1]
    return Forest.fit(
        inputs,
        np.hstack([_centre_rows(losses), _centre_rows(penalties)]),
        seed,
        n_estimators=100,
        split_targets=normalise_variance(losses) + normalise_variance(rankdata(losses, axis=1)),
        max_features=max(round(0.3 * feature_count), min(feature_count, 10)),
        min_samples_leaf=2,
        max_leaf_nodes=160,
    )


def _fit_configuration_forest(
    space: Space, prior: Prior, training_data: TrainingData, seed: int
) -> Forest:
    """Return a forest, small enough to embed in a MIP, that approximates the surrogate's mean."""
    points = [
        training_data.points[index]
        for index in select_informative_points(training_data, MAX_POINTS)
    ]
    losses = fit_surrogate(prior, training_data).predict_mean(points)[:, None]
    return Forest.fit(encode_points(space, points), losses, seed, n_estimators=8, max_leaf_nodes=12)


def _build_portfolio(losses: np.ndarray) -> list[int]:
    """Return columns of `losses`: the baseline, the single best, then greedy additions.

    Each addition minimises the portfolio's oracle (virtual best) loss.
    """
    members = list(dict.fromkeys([0, int(losses.mean(axis=0).argmin())]))
    while len(members) < min(_MAX_PORTFOLIO_SIZE, losses.shape[1]):
        best_losses = losses[:, members].min(axis=1, keepdims=True)
        oracle_losses = np.minimum(losses, best_losses).mean(axis=0)
        oracle_losses[members] = np.inf
        members.append(int(oracle_losses.argmin()))
    return members


def _cross_validate(
    inputs: np.ndarray, losses: np.ndarray, penalties: np.ndarray, can_select: bool, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each instance's out-of-fold loss under the fixed and the per-instance policy.

    The two are equal unless `can_select` is True.
    """
    fixed_losses, selected_losses = np.empty((2, len(losses)))
    folds = np.random.default_rng(seed).permutation(len(losses)) % _FOLD_COUNT
    for fold in np.unique(folds):
        test_rows = np.flatnonzero(folds == fold)
        train_rows = np.flatnonzero(folds != fold) if len(losses) > 1 else test_rows
        single_best = losses[train_rows].mean(axis=0).argmin()
        fixed_losses[test_rows] = selected_losses[test_rows] = losses[test_rows, single_best]
        if can_select:
            members = np.array(_build_portfolio(losses[train_rows]))
            cells = np.ix_(train_rows, members)
            forest = _fit_instance_forest(inputs[train_rows], losses[cells], penalties[cells], seed)
            penalised_losses = np.add(*np.hsplit(forest.predict(inputs[test_rows]), 2))
            selected_losses[test_rows] = losses[test_rows, members[penalised_losses.argmin(axis=1)]]
    return fixed_losses, selected_losses
