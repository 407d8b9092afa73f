"""Build the policies that an evaluation compares. A policy maps instance ids to configurations."""

import dataclasses
import functools
from collections.abc import Sequence

from tracker.cssp.recommender import Recommender
from tracker.evaluation.paired_runs import Policy
from tracker.serving.recommendation import build_recommendation_row
from tracker.spaces.space import Point
from tracker.store.database import Store
from tracker.store.records import Scenario, load_features


def build_fixed_policies(
    recommender: Recommender, best_fixed: Point, instance_ids: Sequence[int]
) -> dict[str, Policy]:
    """Return the policies `default` and `best_fixed`, each with one configuration throughout."""
    points = {"default": recommender.space.default, "best_fixed": best_fixed}
    return {
        name: dict.fromkeys(instance_ids, recommender.get_configuration(point))
        for name, point in points.items()
    }


def build_model_policy(
    store: Store,
    scenario: Scenario,
    recommender: Recommender,
    instance_ids: Sequence[int],
    campaign_id: int | None = None,
) -> Policy:
    """Return the configuration that `recommender` selects for each instance, and store these.

    With a `campaign_id`, the selections are also stored as that campaign's recommendations.
    """
    with store.read() as session:
        feature_vectors = load_features(session, instance_ids)
    # A feature that an instance lacks becomes a missing value, so every instance is evaluated.
    missing_values = dict.fromkeys(recommender.required_features)
    recommendations = [recommender.recommend(missing_values | vector) for vector in feature_vectors]
    space = recommender.space
    points = [
        space.find_nearest_point(recommendation.changes) for recommendation in recommendations
    ]
    setup = dataclasses.replace(scenario.setup, solver=recommender.solver)
    model_scenario = dataclasses.replace(scenario, setup=setup, space=space)
    tables = model_scenario.get_point_rows({space.default, *points})
    if campaign_id:
        tables["recommendations"] = [
            build_recommendation_row(instance_id, recommendation, campaign_id)
            for instance_id, recommendation in zip(instance_ids, recommendations, strict=True)
        ]
    store.record_rows(**tables)
    configurations = map(functools.cache(recommender.get_configuration), points)
    return dict(zip(instance_ids, configurations, strict=True))
