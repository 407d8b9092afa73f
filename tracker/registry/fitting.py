"""Fit a model of any training method to the stored runs of a set of instances."""

from collections.abc import Sequence

import numpy as np

from tracker.cssp.dispatch import MODEL_CLASSES
from tracker.errors import UsageError
from tracker.selection.model_selection import fit_selector
from tracker.selection.protocol import Model, PolicyLevel
from tracker.spaces.space import Point
from tracker.store.database import Store
from tracker.store.records import Scenario, load_features, load_points
from tracker.surrogate.training_data import TrainingData


def check_method(method: str) -> str:
    """Return `method` in lower case. Raise `UsageError` if it is not a training method."""
    if method.lower() not in MODEL_CLASSES:
        raise UsageError(f"There is no method {method}; choose from {', '.join(MODEL_CLASSES)}.")
    return method.lower()


def fit_model(
    store: Store,
    scenario: Scenario,
    method: str,
    instance_ids: Sequence[int],
    seed: int,
    last_run_id: int,
) -> tuple[Model, dict[str, float]]:
    """Return a model and its training metrics.

    Only runs up to `last_run_id` are used, so equal arguments give an equal model.
    """
    if method in ("pao", "pai"):
        from tracker.paper.training import fit_paper_model

        return fit_paper_model(store, scenario, method, instance_ids, seed, last_run_id)
    with store.read() as session:
        runs = session.fetch_arrays(
            "select_training_runs",
            last_run_id=last_run_id,
            setup_id=scenario.setup.setup_id,
            objective=scenario.objective,
            instance_ids=list(instance_ids),
        )
        (failure_loss,) = session.fetch_column(
            "select_failure_loss",
            objective=scenario.objective,
            time_limit=scenario.setup.time_limit_seconds,
        )
        shift = session.fetch_rows("select_objective", objective=scenario.objective)[0]["shift"]
        points_by_id = load_points(session, scenario)
        excluded_ids = session.fetch_column(
            "select_exclusions", last_run_id=last_run_id, family=scenario.family
        )
        is_in_space = np.isin(runs["configuration_id"], list(points_by_id))
        runs = {name: column[is_in_space] for name, column in runs.items()}
        feature_vectors = load_features(session, np.unique(runs["instance_id"]).tolist())
    return fit_selector(
        scenario.space,
        _build_training_data(scenario, runs, points_by_id),
        feature_vectors,
        {points_by_id[id_] for id_ in excluded_ids if id_ in points_by_id},
        seed,
        PolicyLevel.FIXED if method == "fixed" else PolicyLevel.PER_INSTANCE,
        failure_loss,
        shift,
    )


def _build_training_data(
    scenario: Scenario, runs: dict[str, np.ndarray], points_by_id: dict[int, Point]
) -> TrainingData:
    """Return `runs` with indices for ids: the baseline is point 0, and instances are sorted."""
    baseline_id = scenario.baseline.configuration_id
    configuration_ids = runs["configuration_id"].tolist()
    if baseline_id not in configuration_ids:
        raise UsageError(
            f"{scenario.family} has no {scenario.objective} of the default configuration on its "
            "training instances to compare with. Make runs with `tune` or `collect`, or import "
            "them."
        )
    unique_ids = list(dict.fromkeys([baseline_id, *configuration_ids]))
    index_by_id = {configuration_id: index for index, configuration_id in enumerate(unique_ids)}
    instance_ids, instance_indices = np.unique(runs["instance_id"], return_inverse=True)
    return TrainingData(
        [scenario.space.default, *(points_by_id[id_] for id_ in unique_ids[1:])],
        len(instance_ids),
        np.array([index_by_id[id_] for id_ in configuration_ids]),
        instance_indices,
        runs["loss"],
        runs["is_censored"],
    )
