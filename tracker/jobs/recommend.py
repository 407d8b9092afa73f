"""The `recommend` command: select a configuration for model files or stored instances."""

import tempfile
from pathlib import Path

from tracker.cssp.recommender import Recommendation, Recommender
from tracker.errors import UsageError
from tracker.importing.instances import read_instance
from tracker.jobs.progress import Progress
from tracker.processes.worker import Worker
from tracker.processes.worker_cache import get_cached_worker
from tracker.serving.options import RecommendationOptions
from tracker.serving.output_files import write_settings
from tracker.serving.recommendation import (
    ensure_database,
    open_recommendations,
    recommend_configuration,
    require_settings,
)
from tracker.serving.targets import Target
from tracker.store.database import Store


def recommend_configurations(
    store: Store,
    targets: list[Target],
    options: RecommendationOptions,
    output_path: Path | None,
    model_path: Path | None,
    progress: Progress,
) -> list[Recommendation]:
    """Return a recommendation for each of `targets`.

    Args:
        store: The workspace's database, in which the recommendations are recorded.
        targets: The instances to recommend for.
        options: The family, version, features and constraints.
        output_path: Where to write the solver's settings file, if anywhere.
        model_path: A model file from `export`, to use without the database.
        progress: Receives warnings.
    """
    with get_cached_worker() as worker:
        if model_path:
            recommender = Recommender.load(model_path)
            recommendations = _recommend_from_export(worker, recommender, targets, options)
        else:
            with open_recommendations(store, worker, targets, options, progress) as batch:
                recommendations = batch.recommendations
            ensure_database(store)
    if output_path:
        if len({recommendation.configuration_id for recommendation in recommendations}) != 1:
            raise UsageError("A settings file holds one configuration; give one instance.")
        require_settings(recommendations[0])
        write_settings(output_path, recommendations[0].solver, recommendations[0].parameters)
    return recommendations


def _recommend_from_export(
    worker: Worker, recommender: Recommender, targets: list[Target], options: RecommendationOptions
) -> list[Recommendation]:
    recommendations = []
    for target in targets:
        assert target.path
        with tempfile.TemporaryDirectory() as directory:
            computed_features = read_instance(worker, target.path, Path(directory, "instance"))
        features = computed_features | options.get_user_features(target.name)
        recommendations.append(recommend_configuration(recommender, features, target.name, options))
    return recommendations
