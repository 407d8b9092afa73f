"""Choose a configuration for each target, and record the recommendation."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tracker.cssp.recommender import Recommendation, Recommender
from tracker.errors import StoreError, UsageError
from tracker.ids import compute_content_id, generate_id
from tracker.importing.instances import build_feature_vector_row, build_instance_row, read_instance
from tracker.instances.versioning import is_copy_current
from tracker.jobs.progress import Progress
from tracker.processes.worker import Worker
from tracker.registry.saved_setups import get_default_setup, get_fixed_parameters
from tracker.registry.versions import ServedVersion
from tracker.runs import Objective
from tracker.selection.scaling import Features
from tracker.selection.structural_similarity import resembles_prototypes
from tracker.serving.loading import load_recommender
from tracker.serving.options import RecommendationOptions
from tracker.serving.targets import Target
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup
from tracker.store.session import Row, get_utc_now


@dataclass(frozen=True)
class RecommendationBatch:
    """One recommendation for each target, in the same order."""

    recommender: Recommender
    setup: Setup | None
    """This and `recommender` are those for the last target. None if the family has no setup."""
    targets: list[Target]
    recommendations: list[Recommendation]
    gap: float | None = None
    """Overrides the setup's stopping gap."""


def require_settings(recommendation: Recommendation) -> None:
    """Raise `UsageError` for a configuration imported by name, which would run as the default."""
    if not recommendation.parameters and recommendation.configuration_id != compute_content_id(
        recommendation.solver, {}
    ):
        raise UsageError(
            f"The recommended configuration is {recommendation.configuration}, "
            "which was imported by "
            "name, so its settings are not known. Look them up by that name, or import the runs "
            "with parameter columns."
        )


def ensure_database(store: Store) -> None:
    """Create the database if it is missing. Otherwise recommendations stay in the journal."""
    if not store.path.exists():
        with suppress(StoreError):
            store.flush()


def recommend_configuration(
    recommender: Recommender, features: Features, instance_name: str, options: RecommendationOptions
) -> Recommendation:
    """Return the recommendation for `features` under the constraints in `options`."""
    return recommender.recommend(
        features, instance_name, options.require, options.forbid, options.formulation
    )


@contextmanager
def open_recommendations(
    store: Store,
    worker: Worker,
    targets: list[Target],
    options: RecommendationOptions,
    progress: Progress,
) -> Iterator[RecommendationBatch]:
    """Record and yield a recommendation for each of `targets`.

    Within the block, each target that is a file has a parsed copy, even in a read-only workspace.
    """
    served = load_recommender(store, targets, options, progress)
    recommender, setup = served.recommender, served.setup
    if options.solver and options.solver.lower() != recommender.solver:
        raise UsageError(
            f"{recommender.family} is tuned for {recommender.solver}, not for {options.solver}. "
            "Leave out --solver, or `tune` with it first."
        )
    tables: dict[str, list[Row]] = {"instances": [], "feature_vectors": [], "recommendations": []}
    recommendations = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for target in targets:
            instance_id = target.instance_id
            tables["feature_vectors"] += _parse_target(store, worker, target, temporary_directory)
            recommender, setup = _restrict_setup(served, target, options, progress)
            given_features = options.get_user_features(target.name)
            target.features |= given_features
            # The stored features of an added or imported instance are training data, so they stay.
            if given_features and target.is_looked_up and set(target.origins.values()) <= {"seen"}:
                tables["feature_vectors"].append(
                    build_feature_vector_row(instance_id, "user", given_features)
                )
            recommendation = recommend_configuration(
                recommender, target.features, target.name, options
            )
            recommendations.append(recommendation)
            if recommender.family not in target.origins:
                row = build_instance_row(instance_id, recommender.family, target.name, "seen")
                tables["instances"].append(row)
            row = build_recommendation_row(instance_id, recommendation)
            tables["recommendations"].append(row | {"given_features": given_features or None})
        tables |= _build_configuration_rows(recommender, setup, recommendations)
        try:
            store.record_rows(**tables)
        except StoreError as error:
            progress.note(f"{error} The recommendation is unrecorded.")
        yield RecommendationBatch(recommender, setup, targets, recommendations, options.gap)


def _parse_target(
    store: Store, worker: Worker, target: Target, temporary_directory: str
) -> list[Row]:
    """Parse the target's file unless its copy is current, and return new `feature_vectors` rows.

    The copy goes to `temporary_directory` if the workspace cannot be written.
    """
    target.directory = store.get_instance_directory(target.instance_id)
    if not target.path or (target.features and is_copy_current(target.directory)):
        return []
    try:
        computed_features = read_instance(worker, target.path, target.directory)
    except StoreError:
        target.directory = Path(temporary_directory, str(target.instance_id))
        computed_features = read_instance(worker, target.path, target.directory)
    target.features = computed_features | target.features
    return [build_feature_vector_row(target.instance_id, "computed", computed_features)]


def _build_configuration_rows(
    recommender: Recommender, setup: Setup | None, recommendations: list[Recommendation]
) -> dict[str, list[Row]]:
    """Return the rows that `recommendations` refer to, by table."""
    space = recommender.space
    points = {space.default}
    points.update(
        space.find_nearest_point(recommendation.changes) for recommendation in recommendations
    )
    tables = {"configurations": [vars(recommender.get_configuration(point)) for point in points]}
    if setup:
        scenario = Scenario(recommender.family, setup, space, Objective.TIME)
        tables["points"] = scenario.get_point_rows(points)["points"]
    else:
        tables["families"] = [{"family": recommender.family}]
    return tables


def _restrict_setup(
    served: ServedVersion, target: Target, options: RecommendationOptions, progress: Progress
) -> tuple[Recommender, Setup | None]:
    """Return the recommender and the setup that apply to `target`.

    A family's gap and fixed parameters apply to its own instances, to instances that resemble
    them, and whenever `options` names the family or a version. Others get the solver's defaults.
    """
    recommender, setup = served.recommender, served.setup
    if (
        not recommender.fixed_parameters
        or (setup and not (setup.stopping_gap or setup.fixed))
        or options.family
        or options.version
        or target.origins.get(recommender.family, "seen") != "seen"
        or resembles_prototypes(target.features, served.prototypes)
    ):
        return recommender, setup
    default_setup = get_default_setup(recommender.solver)
    if setup:
        gap = min(setup.stopping_gap, default_setup.stopping_gap)
        default_setup = dataclasses.replace(setup, stopping_gap=gap, fixed={})
    if default_setup != setup:
        progress.note(
            f"{target.name} does not resemble the instances of {recommender.family}, so that "
            "family's gap and fixed settings do not apply. Name it with --family to apply them."
        )
    return dataclasses.replace(
        recommender, fixed_parameters=get_fixed_parameters(default_setup)
    ), default_setup


def build_recommendation_row(
    instance_id: int, recommendation: Recommendation, campaign_id: int | None = None
) -> Row:
    """Return the row of `recommendations` for `recommendation`."""
    columns = (
        "family", "configuration_id", "model_version", "formulation", "predicted", "r", "status",
        "seconds", "novelty", "reason",
    )  # fmt: skip
    return {name: getattr(recommendation, name) for name in columns} | {
        "recommendation_id": generate_id(),
        "campaign_id": campaign_id,
        "instance_id": instance_id,
        "created_at": get_utc_now(),
    }
