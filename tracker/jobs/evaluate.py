"""The `evaluate` command: score a version on the test set, or cross-validate methods."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracker.cssp.recommender import Recommender
from tracker.errors import UsageError
from tracker.evaluation.cases import EvaluationBudget
from tracker.evaluation.gain_test import GainTest
from tracker.evaluation.paired_runs import Comparison, EvaluationKey, evaluate_policies
from tracker.evaluation.policies import build_fixed_policies, build_model_policy
from tracker.evaluation.references import Reference, add_references, load_references
from tracker.evaluation.splits import DataSplit, split_measured_instances
from tracker.evaluation.validation import validate_candidate
from tracker.execution.campaign import Campaign, record_campaign
from tracker.execution.pool import Runner
from tracker.formatting import format_count
from tracker.jobs.progress import Progress
from tracker.registry.fitting import fit_model
from tracker.registry.scenarios import localize_scenario
from tracker.registry.versions import (
    Version,
    create_baseline_recommender,
    load_version,
    promote_version,
    refresh_exclusions,
)
from tracker.report.data import UNTUNED_POLICIES
from tracker.spaces.configuration import Configuration
from tracker.spaces.space import Point
from tracker.store.database import Store
from tracker.store.records import IMPORTED_MACHINE, Scenario
from tracker.store.session import Row

_FOLD_COUNT = 5
_MIN_CASES_WITH_HELD_OUT_SEEDS = 10
_VALIDATION_SHARE = 0.5
_SECOND_VALIDATION_CASES = 80
"""More than `tune` runs, so that a second validation adds evidence. It stops once it is decided."""
_SECOND_VALIDATION_FACTOR = 3
"""Multiplies the case count instead, where validation cannot stop early."""


@dataclass(frozen=True)
class Speedup:
    """A version's speedup over one reference. A value that could not be measured is None."""

    solver: str
    """The reference's solver."""
    cost: float | None
    """The reference's shifted geometric mean cost."""
    cases: int
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    wins: int
    losses: int
    worst_slowdown: float | None
    is_lower_bound: bool
    """Whether runs of the reference were capped, so that `cost` and `speedup` are too low."""


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. The field names are the keys of its JSON output.

    `default`, `best_fixed`, `model` and `oracle` are the shifted geometric mean costs of these
    policies. A value that could not be measured is None.
    """

    family: str
    objective: str
    model_version: int | None
    method: str
    side: str
    """`test`, or `folds` for a cross-validation."""
    holds_out: str
    """`instances` or `seeds`."""
    cases: int
    default: float | None
    best_fixed: float | None
    model: float | None
    oracle: float | None
    speedup: float | None
    """Of the model over the default; the next two fields are its confidence interval."""
    speedup_low: float | None
    speedup_high: float | None
    policies: dict[str, Row]
    """The rows of the view `evaluation_summary`, by policy."""
    evaluation_id: int
    solver: str
    over_baseline: Speedup | None
    """Over the baseline of the first solver that `tune` was given; None if that is `solver`."""
    over_untuned: Speedup | None
    """Over the best untuned solver; None if no other solver was compared."""


def load_version_or_latest(store: Store, family: str, version: int | None) -> Version | None:
    """Return the requested version, by default the latest, or None if the family has none."""
    with store.read() as session:
        version = version or session.fetch_column("select_next_version", family=family)[0] - 1
        return load_version(session, family, version) if version else None


def evaluate_version(
    store: Store,
    version: Version,
    runner: Runner,
    seed_count: int,
    budget_seconds: float,
    progress: Progress,
) -> Evaluation:
    """Return the test result of `version`, after validating it if that is still pending.

    Args:
        store: The workspace's database.
        version: The version to evaluate.
        runner: Executes missing runs, unless the setup is imported or an instance has no copy.
        seed_count: The number of seeds for each held-out instance.
        budget_seconds: The wall-clock limit, which may be infinite.
        progress: Receives messages and the number of completed cases.
    """
    scenario, recommender = version.scenario, version.recommender
    deadline = time.monotonic() + budget_seconds
    data_split = split_measured_instances(store, scenario, seed=0)
    options = {"version": recommender.version, "seeds": seed_count}
    if not _can_run_holdout(store, scenario, data_split, progress):
        _, holdout_unit = data_split.get_holdout("test")
        if holdout_unit == "seeds":
            return cross_validate(store, scenario, [recommender.method], 0, progress)[0]
        campaign_row = scenario.create_campaign_row("evaluate", options=options)
        with record_campaign(store, campaign_row):
            return evaluate_on_test_set(
                store, scenario, recommender, data_split, campaign_row["campaign_id"], None
            )

    scenario = localize_scenario(scenario, runner.machine)
    campaign_row = scenario.create_campaign_row("evaluate", options=options)
    with Campaign(store, scenario, runner, progress, campaign_row) as campaign:

        def create_budget(side: str, time_share: float) -> EvaluationBudget:
            instance_ids, holdout_unit = data_split.get_holdout(side)
            case_count = len(instance_ids) * seed_count
            if holdout_unit == "seeds":
                case_count = max(case_count, _MIN_CASES_WITH_HELD_OUT_SEEDS)
            return EvaluationBudget(campaign, case_count, deadline, time_share)

        validation_budget = create_budget("validation", _VALIDATION_SHARE)
        _validate_if_pending(store, scenario, recommender, data_split, validation_budget, progress)
        test_budget = create_budget("test", 1.0)
        references = load_references(store, scenario, recommender.version)
        return evaluate_on_test_set(
            store, scenario, recommender, data_split, campaign.campaign_id, test_budget, references
        )


def _can_run_holdout(
    store: Store, scenario: Scenario, data_split: DataSplit, progress: Progress
) -> bool:
    """Return whether new runs are possible on the held-out instances; report missing copies."""
    if scenario.setup.machine == IMPORTED_MACHINE:
        return False
    instance_ids = {*data_split.get_holdout("validation")[0], *data_split.get_holdout("test")[0]}
    directories = map(store.get_instance_directory, instance_ids)
    if missing_count := sum(not directory.is_dir() for directory in directories):
        instances = format_count(missing_count, "held-out instance")
        progress.note(
            f"{instances} of {scenario.family} had no copy in {store.files_directory}, "
            f"so only stored runs "
            "are used. `miptrack add` restores copies."
        )
    return not missing_count


def _validate_if_pending(
    store: Store,
    scenario: Scenario,
    recommender: Recommender,
    data_split: DataSplit,
    budget: EvaluationBudget,
    progress: Progress,
) -> None:
    """Validate a version that lacks the evidence for a promotion, and promote it if it wins."""
    version = recommender.version
    assert version
    with store.read() as session:
        (state,) = session.fetch_rows(
            "select_validation_state", family=scenario.family, version=version
        )
    if not state["is_pending"]:
        return
    gain_test = GainTest(noise_std=state["noise_std"])
    if state["is_validated"]:
        gain_test = GainTest.create_second_test(state["noise_std"])
    if state["noise_std"] is not None:  # a candidate of `tune`
        case_count = _SECOND_VALIDATION_FACTOR * budget.case_count
        if scenario.objective.is_time and not recommender.required_features:
            case_count = max(budget.case_count, _SECOND_VALIDATION_CASES)
        budget = dataclasses.replace(budget, case_count=case_count)
    validation = validate_candidate(store, scenario, recommender, data_split, budget, gain_test)
    decision = validation.decision
    if decision.is_promoted:
        with store.write() as session:
            promote_version(store, session, scenario.family, version, decision.reason)
    outcome = "now" if decision.is_promoted else "not"
    progress.note(f"Version {version} is {outcome} the champion: {decision.reason}.")


def evaluate_on_test_set(
    store: Store,
    scenario: Scenario,
    recommender: Recommender,
    data_split: DataSplit,
    campaign_id: int,
    budget: EvaluationBudget | None,
    references: Mapping[str, Reference] | None = None,
    cap_factor: float = math.inf,
) -> Evaluation:
    """Return the test result of `recommender`. Without a `budget`, only stored runs are used.

    `references` are the baselines of other solvers, by policy. They and the default are capped at
    `cap_factor` times the version's time.
    """
    instance_ids, holdout_unit = data_split.get_holdout("test")
    best_fixed = _find_best_fixed_point(store, scenario, recommender, data_split.train)
    policies = build_fixed_policies(recommender, best_fixed, instance_ids)
    policies["model"] = build_model_policy(store, scenario, recommender, instance_ids, campaign_id)
    evaluation_key = EvaluationKey("test", holdout_unit, recommender.version, campaign_id)
    comparison = add_references(Comparison(policies, (), cap_factor), references or {}, scenario)
    evaluation_id, _ = evaluate_policies(store, scenario, comparison, evaluation_key, budget)
    refresh_exclusions(store, scenario.family)
    return _load_evaluation(
        store, scenario, evaluation_id, evaluation_key, recommender.method, model_policy="model"
    )


def cross_validate(
    store: Store, scenario: Scenario, methods: Sequence[str], seed: int, progress: Progress
) -> list[Evaluation]:
    """Return the result of each of `methods` on the same stored folds, from stored runs alone."""
    campaign_row = scenario.create_campaign_row("evaluate", seed=seed, options={"methods": methods})
    folds, last_run_id = _assign_folds(store, scenario, seed)
    fold_numbers = sorted(set(folds.values()))
    if len(fold_numbers) < 2:
        raise UsageError(
            f"{scenario.family} has too few instances with runs to cross-validate. "
            "`collect` or import runs on more."
        )
    baseline = create_baseline_recommender(scenario)
    policies: dict[str, dict[int, Configuration]] = {
        name: {} for name in ("default", "best_fixed", *methods)
    }
    for index, test_fold in enumerate(fold_numbers):
        progress.advance(index, len(fold_numbers), f"fold {index + 1} of {len(fold_numbers)}")
        test_ids = [instance_id for instance_id, fold in folds.items() if fold == test_fold]
        training_ids = [instance_id for instance_id, fold in folds.items() if fold != test_fold]
        for method in methods:
            model, _ = fit_model(store, scenario, method, training_ids, seed, last_run_id)
            recommender = dataclasses.replace(baseline, method=method, model=model)
            policies[method] |= build_model_policy(store, scenario, recommender, test_ids)
        best_fixed = _find_best_fixed_point(store, scenario, recommender, training_ids)
        for name, policy in build_fixed_policies(baseline, best_fixed, test_ids).items():
            policies[name] |= policy
    evaluation_key = EvaluationKey("folds", "instances", None, campaign_row["campaign_id"])
    with record_campaign(store, campaign_row):
        evaluation_id, _ = evaluate_policies(
            store, scenario, Comparison(policies), evaluation_key, None
        )
    return [
        _load_evaluation(store, scenario, evaluation_id, evaluation_key, name, model_policy=name)
        for name in methods
    ]


def _assign_folds(store: Store, scenario: Scenario, seed: int) -> tuple[dict[int, int], int]:
    """Return the fold of each instance that has runs, by instance id, and the latest run id."""
    family = scenario.family
    with store.write() as session:
        instance_ids = session.fetch_column(
            "select_measured_instances", family=family, setup_id=scenario.setup.setup_id
        )
        session.execute(
            "assign_folds",
            family=family,
            instance_ids=instance_ids,
            seed=str(seed),
            folds=_FOLD_COUNT,
        )
        folds = dict(session.execute("select_folds", family=family).fetchall())
        last_run_id = session.fetch_column("select_last_run_id")[0]
    return {instance_id: folds[instance_id] for instance_id in instance_ids}, last_run_id


def _find_best_fixed_point(
    store: Store, scenario: Scenario, recommender: Recommender, training_ids: Sequence[int]
) -> Point:
    """Return the configuration with the lowest training loss, whether or not it is validated."""
    model = recommender.model
    if model is None or model.best_member is None:
        with store.read() as session:
            last_run_id = session.fetch_column("select_last_run_id")[0]
        model, _ = fit_model(store, scenario, "fixed", training_ids, 0, last_run_id)
    assert model.best_member is not None
    return model.best_member


def _load_evaluation(
    store: Store,
    scenario: Scenario,
    evaluation_id: int,
    evaluation_key: EvaluationKey,
    method: str,
    model_policy: str,
) -> Evaluation:
    """Return a stored evaluation, with the policy named `model_policy` reported as `model`."""
    with store.read() as session:
        rows = session.fetch_rows("select_evaluation_summary", evaluation_id=evaluation_id)
    rows_by_policy = {row.pop("policy"): row for row in rows}
    stored_names = {
        "default": "default",
        "best_fixed": "best_fixed",
        "model": model_policy,
        "oracle": "oracle",
    }
    policies = {
        name: rows_by_policy[stored_name]
        for name, stored_name in (
            stored_names | {"baseline": "baseline", "untuned": "untuned"}
        ).items()
        if stored_name in rows_by_policy
    }
    untuned_names = [name for name in UNTUNED_POLICIES if name in policies]
    over_untuned = None
    if len(untuned_names) > 1:
        best_name = min(untuned_names, key=lambda name: policies[name]["cost"] or math.inf)
        over_untuned = load_speedup(store, evaluation_id, best_name)
    model_row = policies.get("model", {})
    return Evaluation(
        family=scenario.family,
        objective=scenario.objective,
        model_version=evaluation_key.model_version,
        method=method,
        side=evaluation_key.side,
        holds_out=evaluation_key.holds_out,
        cases=model_row.get("cases", 0),
        **{name: policies.get(name, {}).get("cost") for name in stored_names},
        speedup=model_row.get("speedup"),
        speedup_low=model_row.get("speedup_low"),
        speedup_high=model_row.get("speedup_high"),
        policies=policies,
        evaluation_id=evaluation_id,
        solver=scenario.setup.solver,
        over_baseline=load_speedup(store, evaluation_id, "baseline")
        if "baseline" in policies
        else None,
        over_untuned=over_untuned,
    )


def load_speedup(
    store: Store, evaluation_id: int, reference: str, policy: str = "model"
) -> Speedup | None:
    """Return the speedup of `policy` over `reference`; None if they share no case."""
    with store.read() as session:
        row = session.fetch_row(
            "select_speedup_over", evaluation_id=evaluation_id, reference=reference, policy=policy
        )
    return Speedup(**row) if row else None
