"""The `train` command: fit a model on the training set, validate it and store it as a version."""

import dataclasses
import importlib.metadata
from dataclasses import dataclass

from tracker.cssp.recommender import Recommender
from tracker.errors import UsageError
from tracker.evaluation.gain_test import GainTest
from tracker.evaluation.splits import split_measured_instances
from tracker.evaluation.validation import ValidationResult, validate_candidate
from tracker.ids import generate_id
from tracker.registry.fitting import fit_model
from tracker.registry.versions import (
    create_baseline_recommender,
    promote_version,
    refresh_exclusions,
)
from tracker.release import get_release_version
from tracker.selection.protocol import PolicyLevel
from tracker.spaces.space import format_value
from tracker.store.database import Store
from tracker.store.records import Scenario, load_excluded_points
from tracker.store.schema import load_queries
from tracker.store.session import get_utc_now

_MAX_LISTED_CHANGES = 2


@dataclass(frozen=True)
class Trained:
    """The result of `train`. The field names are the keys of its JSON output."""

    family: str
    version: int
    method: str
    summary: str
    """What the version does, such as "keeps the default"."""
    is_champion: bool
    reason: str
    """Why it is, or is not, the champion."""
    is_checked: bool
    """False if validation lacked the runs for a decision."""
    metrics: dict[str, float]
    solver: str
    replacement: str | None
    """A message that names the champion that it replaced without a comparison, and the cause."""


@dataclass(frozen=True)
class FittedCandidate:
    """A fitted model that is not stored yet, with the inputs that reproduce it."""

    recommender: Recommender
    metrics: dict[str, float]
    seed: int
    last_run_id: int
    instance_ids: list[int]

    @property
    def is_cross_validated(self) -> bool:
        """Whether model selection used measured costs only, and none that were predicted."""
        return self.metrics.get("measured_share") == 1


def train_version(
    store: Store, scenario: Scenario, method: str, seed: int, where: str | None
) -> Trained:
    """Fit, validate and register a version from stored runs alone, and return the result.

    `where` is an SQL condition on `instances` that restricts the training set.
    """
    data_split = split_measured_instances(store, scenario, seed)
    instance_ids = data_split.train
    if where:
        instance_ids = _filter_instances(store, scenario.family, instance_ids, where)
    candidate = fit_candidate(store, scenario, method, instance_ids, seed)
    with store.read() as session:
        (noise_std,) = session.fetch_column("select_latest_noise_std", **scenario.key_columns)
    validation = validate_candidate(
        store,
        scenario,
        candidate.recommender,
        data_split,
        budget=None,
        # After `tune`, this is a second look at the same validation runs.
        gain_test=GainTest() if noise_std is None else GainTest.create_second_test(noise_std),
        is_cross_validated=candidate.is_cross_validated,
    )
    return register_version(store, scenario, candidate, validation, subset=where)


def _filter_instances(
    store: Store, family: str, instance_ids: list[int], condition: str
) -> list[int]:
    with store.read() as session:
        statement = load_queries()["select_instances_where"].format(condition=condition)
        matching_ids = {row[0] for row in session.execute_sql(statement, [family]).fetchall()}
    selected_ids = [instance_id for instance_id in instance_ids if instance_id in matching_ids]
    if not selected_ids:
        raise UsageError(f"No training instance of {family} meets the condition {condition}.")
    return selected_ids


def fit_candidate(
    store: Store, scenario: Scenario, method: str, instance_ids: list[int], seed: int
) -> FittedCandidate:
    """Return a model of `method`, fitted on all stored runs of `instance_ids` in `scenario`."""
    space, solver = scenario.space, scenario.setup.solver
    refresh_exclusions(store, scenario.family)
    with store.read() as session:
        last_run_id = session.fetch_column("select_last_run_id")[0]
        point_rows = session.fetch_rows(
            "select_space_points", space_id=space.space_id, solver=solver
        )
        excluded_points = load_excluded_points(session, scenario.family, solver, space)
    model, metrics = fit_model(store, scenario, method, instance_ids, seed, last_run_id)
    recommender = create_baseline_recommender(scenario)
    imported_names = {}
    for row in point_rows:
        generated_name = recommender.get_configuration(
            space.find_nearest_point(row["choices"])
        ).name
        if generated_name != row["name"]:
            imported_names[generated_name] = row["name"]
    recommender = dataclasses.replace(
        recommender,
        method=method,
        model=model,
        imported_names=imported_names,
        excluded_configurations=excluded_points,
    )
    return FittedCandidate(recommender, metrics, seed, last_run_id, instance_ids)


def register_version(
    store: Store,
    scenario: Scenario,
    candidate: FittedCandidate,
    validation: ValidationResult,
    *,
    campaign_id: int | None = None,
    subset: str | None = None,
) -> Trained:
    """Store `candidate` as the family's next version, and return the result.

    The version is restricted to the policy level that `validation` supports, and is promoted if
    that was decided. `campaign_id` and `subset`, the SQL condition that selected the training
    instances, are stored with it.
    """
    decision = validation.decision
    assert candidate.recommender.model
    model = candidate.recommender.model.restrict_policy(
        decision.policy_level, decision.is_fixed_validated
    )
    recommender = dataclasses.replace(candidate.recommender, model=model)
    summary = _summarize_recommender(recommender)
    sklearn_version = importlib.metadata.version("scikit-learn")
    with store.write() as session:
        version = session.fetch_column("select_next_version", family=scenario.family)[0]
        row = {
            **scenario.key_columns,
            "model_id": generate_id(),
            "version": version,
            "method": recommender.method,
            "campaign_id": campaign_id,
            "space_id": scenario.space.space_id,
            "seed": candidate.seed,
            "last_run_id": candidate.last_run_id,
            "training_instances": candidate.instance_ids,
            "subset": subset,
            "code_version": f"miptrack {get_release_version()}, scikit-learn {sklearn_version}",
            "summary": summary,
            "metrics": candidate.metrics,
            "body": dataclasses.replace(recommender, version=version).to_dict(),
            "created_at": get_utc_now(),
        }
        session.insert("model_versions", [row])
        session.execute(
            "update_pick_version", version=version, evaluation_id=validation.evaluation_id
        )
        if decision.is_promoted:
            reason = validation.replacement or decision.reason
            promote_version(store, session, scenario.family, version, reason)
    return Trained(
        family=scenario.family,
        version=version,
        method=recommender.method,
        summary=summary,
        is_champion=decision.is_promoted,
        reason=decision.reason,
        is_checked=decision.is_checked,
        metrics=candidate.metrics,
        solver=recommender.solver,
        replacement=validation.replacement if decision.is_promoted else None,
    )


def _summarize_recommender(recommender: Recommender) -> str:
    """Return a phrase that completes the sentence "Version N ..."."""
    model = recommender.model
    assert model
    if not model.portfolio:
        return f"is the paper's {type(model).__name__} model"
    if model.policy_level == PolicyLevel.PER_INSTANCE:
        return f"chooses among {len(model.portfolio)} configurations by instance"
    if model.policy_level == PolicyLevel.DEFAULT:
        return "keeps the default"
    changes = recommender.space.get_non_default_values(recommender.best_fixed)
    if len(changes) > _MAX_LISTED_CHANGES:
        return f"changes {len(changes)} settings"
    return "sets " + ", ".join(f"{name}={format_value(value)}" for name, value in changes.items())
