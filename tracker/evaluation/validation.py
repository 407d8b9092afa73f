"""Run a candidate, the baseline and the champion on the validation set, and decide on promotion."""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tracker.cssp.recommender import Recommender
from tracker.evaluation.cases import CaseRun, EvaluationBudget, UsableCases
from tracker.evaluation.gain_test import MIN_CASES, REFERENCE_CAP_FACTOR, GainTest
from tracker.evaluation.paired_runs import (
    REFERENCE_POLICIES,
    Comparison,
    EvaluationKey,
    Policy,
    evaluate_policies,
)
from tracker.evaluation.policies import build_fixed_policies, build_model_policy
from tracker.evaluation.promotion import (
    Candidate,
    PolicyResult,
    PromotionDecision,
    decide_promotion,
    list_setup_changes,
)
from tracker.evaluation.references import Reference, add_references
from tracker.evaluation.splits import DataSplit
from tracker.registry.saved_setups import get_serving_setup, is_runnable
from tracker.registry.scenarios import localize_setup
from tracker.registry.versions import Version, load_active_version, refresh_exclusions
from tracker.runs import FINISHED, Objective, RunStatus
from tracker.selection.protocol import PolicyLevel
from tracker.store.database import Store
from tracker.store.records import IMPORTED_MACHINE, Scenario

_MIN_INSTANCES_FOR_MEANS = 8
"""With fewer, a test on per-instance means lacks power at any budget, so seeds are the unit."""


@dataclass(frozen=True)
class ValidationResult:
    decision: PromotionDecision
    evaluation_id: int | None = None
    """None if the decision needed no evaluation."""
    replacement: str | None = None
    """A message that names the champion that is replaced without a comparison, and the cause."""
    has_champion: bool = False
    """Whether a champion stays in use if the candidate is not promoted."""


@dataclass(frozen=True)
class SetupRequest:
    """States that the user requested the candidate's setup, as with `tune`."""

    is_objective_explicit: bool
    """Whether the user also chose the objective."""
    baseline: Reference | None = None
    """The baseline solver, if the candidate has another. It is in use unless a champion is."""
    scenarios: Sequence[Scenario] = ()
    """The requested scenario of each solver, if there are several."""


def validate_candidate(
    store: Store,
    scenario: Scenario,
    recommender: Recommender,
    data_split: DataSplit,
    budget: EvaluationBudget | None,
    gain_test: GainTest,
    *,
    is_cross_validated: bool = False,
    setup_request: SetupRequest | None = None,
) -> ValidationResult:
    """Return the promotion decision for `recommender`. The caller stores and promotes it.

    Args:
        store: The workspace's database.
        scenario: The scenario that the candidate was trained in.
        recommender: The candidate. Its `version` is None if it is not stored yet.
        data_split: The family's training, validation and test sets.
        budget: The limit on new runs; with None, only stored runs are used.
        gain_test: The test that confirms a gain.
        is_cross_validated: Whether the candidate won a cross-validation on measured runs.
        setup_request: If given, an incomparable champion is replaced; otherwise it stays.
    """
    assert recommender.model
    candidate = Candidate(
        recommender.model.policy_level,
        can_restrict=bool(recommender.model.portfolio) and recommender.version is None,
        is_cross_validated=is_cross_validated,
        gain_test=gain_test,
    )
    with store.read() as session:
        active = load_active_version(session, scenario.family)
    champion = active if active and active.recommender.version else None
    replacement = None
    if active and (conflicts := _list_incompatibilities(active, scenario, setup_request)):
        cause = " and ".join(conflicts)
        if setup_request is None:
            reason = f"it cannot be compared with what `solve` uses now, since {cause}"
            return ValidationResult(
                PromotionDecision(candidate.policy_level, False, reason, is_checked=False)
            )
        if champion:
            version = champion.recommender.version
            replacement = f"Version {version} is replaced without a comparison, since {cause}."
        champion = None
    active_reference = champion or (setup_request.baseline if setup_request else None)
    decision, evaluation_id = _run_validation(
        store, scenario, recommender, candidate, active_reference, data_split, budget
    )
    return ValidationResult(decision, evaluation_id, replacement, champion is not None)


def _list_incompatibilities(
    active: Version, scenario: Scenario, setup_request: SetupRequest | None
) -> list[str]:
    """Return the reasons why a version of `scenario` cannot be compared with `active`."""
    old = active.scenario
    requested = setup_request.scenarios if setup_request else ()
    new = next((other for other in requested if other.setup.solver == old.setup.solver), scenario)
    is_old_imported, is_new_imported = (
        old.setup.machine == IMPORTED_MACHINE,
        new.setup.machine == IMPORTED_MACHINE,
    )
    if old.setup.solver != new.setup.solver and (is_new_imported or not active.recommender.version):
        return [f"the solver changed from {old.setup.solver} to {new.setup.solver}"]
    if not is_new_imported and not is_runnable(old):
        return [f"miptrack cannot run its {old.setup.solver} configurations here"]
    if is_old_imported != is_new_imported:
        new = dataclasses.replace(new, setup=get_serving_setup(new.setup))
        # The user did not request the baseline of an import, so the spaces are not compared.
        old = dataclasses.replace(old, setup=get_serving_setup(old.setup), space=new.space)
    is_objective_explicit = setup_request is None or setup_request.is_objective_explicit
    return list_setup_changes(old, new, is_objective_explicit)


def _run_validation(
    store: Store,
    scenario: Scenario,
    recommender: Recommender,
    candidate: Candidate,
    active_reference: Version | Reference | None,
    data_split: DataSplit,
    budget: EvaluationBudget | None,
) -> tuple[PromotionDecision, int | None]:
    """Return the decision, and the id of the evaluation behind it if one was needed.

    `active_reference` is what is in use, unless that is the candidate's own baseline.
    """
    instance_ids, holdout_unit = data_split.get_holdout("validation")
    level = candidate.policy_level
    if active_reference is None and level == PolicyLevel.DEFAULT:
        reason = "no configuration beat the default on the training instances"
        return PromotionDecision(level, True, reason), None
    if budget is None and holdout_unit == "seeds":
        if active_reference is None and candidate.is_cross_validated:
            reason = "it won in cross-validation; there is no validation set"
            return PromotionDecision(level, True, reason), None
        return PromotionDecision(level, False, "there is no validation set", is_checked=False), None

    if budget and len(instance_ids) < _MIN_INSTANCES_FOR_MEANS:
        holdout_unit = "seeds"
    comparison = _build_comparison(store, scenario, recommender, active_reference, instance_ids)
    candidate = dataclasses.replace(candidate, changes_solver=bool(comparison.other_setups))
    if budget and scenario.objective.is_time:
        budget = _add_early_stopping(store, scenario, budget, comparison, candidate, holdout_unit)
    campaign_id = budget.campaign.campaign_id if budget else None
    evaluation_key = EvaluationKey("validation", holdout_unit, recommender.version, campaign_id)
    evaluation_id, usable_cases = evaluate_policies(
        store, scenario, comparison, evaluation_key, budget
    )
    refresh_exclusions(store, scenario.family)
    results = _load_policy_results(store, scenario, comparison.policies, evaluation_id)
    gain_test = dataclasses.replace(candidate.gain_test, reused_share=usable_cases.reused_share)
    candidate = dataclasses.replace(candidate, gain_test=gain_test)
    return decide_promotion(candidate, results, holdout_unit), evaluation_id


def _build_comparison(
    store: Store,
    scenario: Scenario,
    recommender: Recommender,
    active_reference: Version | Reference | None,
    instance_ids: list[int],
) -> Comparison:
    policies = build_fixed_policies(recommender, recommender.best_fixed, instance_ids)
    policies["model"] = build_model_policy(store, scenario, recommender, instance_ids)
    if isinstance(active_reference, Version):
        policies["champion"] = build_model_policy(
            store, scenario, active_reference.recommender, instance_ids
        )
    comparison = Comparison(policies, cap_factor=REFERENCE_CAP_FACTOR, min_cap_factor=1)
    if isinstance(active_reference, Reference):
        comparison = add_references(comparison, {"baseline": active_reference}, scenario)
    elif active_reference and active_reference.scenario.setup.solver != scenario.setup.solver:
        champion_scenario = active_reference.scenario.replace_time_limit(
            scenario.setup.time_limit_seconds
        )
        setup = localize_setup(champion_scenario.setup, scenario.setup.machine)
        comparison = dataclasses.replace(comparison, other_setups=[setup])
    return comparison


def _add_early_stopping(
    store: Store,
    scenario: Scenario,
    budget: EvaluationBudget,
    comparison: Comparison,
    candidate: Candidate,
    holdout_unit: str,
) -> EvaluationBudget:
    """Return `budget` with a rule that stops once the decision is clear, to save time for the test.

    A per-instance policy is not stopped, since it must also be compared with its fixed one.
    """
    policies = comparison.policies
    model = policies["model"]
    if model != policies["best_fixed"]:
        return budget
    with store.read() as session:
        shift = session.fetch_rows("select_objective", objective=Objective.TIME)[0]["shift"]

    def compute_loss(run: CaseRun) -> float:
        is_timed = run.status in (*FINISHED, RunStatus.CAPPED)
        return math.log((run.seconds if is_timed else scenario.setup.time_limit_seconds) + shift)

    def compute_gains(usable_cases: UsableCases, reference: Policy) -> np.ndarray:
        gains = defaultdict(list)
        for (instance_id, seed), runs in usable_cases.results.items():
            unit = instance_id, seed if holdout_unit == "seeds" else None
            gains[unit].append(
                compute_loss(runs[reference[instance_id].configuration_id])
                - compute_loss(runs[model[instance_id].configuration_id])
            )
        return np.array(list(map(statistics.fmean, gains.values())))

    def is_decided(usable_cases: UsableCases) -> bool:
        if policies.get("champion") == model:
            return len(usable_cases.results) >= MIN_CASES
        test = dataclasses.replace(candidate.gain_test, reused_share=usable_cases.reused_share)
        gains = {
            name: compute_gains(usable_cases, policies[name])
            for name in REFERENCE_POLICIES
            if policies.get(name, model) != model
        }
        # A new solver may be promoted with its default, so a loss to that decides nothing.
        decisive_names = gains.keys() - ({"default"} if candidate.changes_solver else set())
        return any(test.is_futile(gains[name]) for name in decisive_names) or all(
            test.is_confirmed_early(values, len(model)) for values in gains.values()
        )

    return dataclasses.replace(budget, is_decided=is_decided)


def _load_policy_results(
    store: Store, scenario: Scenario, policies: Mapping[str, Policy], evaluation_id: int
) -> dict[str, PolicyResult]:
    with store.read() as session:
        rows = session.fetch_rows("select_evaluation_pairs", evaluation_id=evaluation_id)
        excluded_ids = set(
            session.fetch_column("select_excluded_configurations", family=scenario.family)
        )
    rows_by_policy = defaultdict(list)
    for row in rows:
        rows_by_policy[row["policy"]].append(row)
    results = {}
    for name, policy in policies.items():
        solved_count = sum(row["solved"] or 0 for row in rows_by_policy[name])
        results[name] = PolicyResult(
            log_speedups=np.array([row["log_gain"] for row in rows_by_policy[name]], dtype=float),
            solved_count=solved_count if scenario.objective.needs_finished_runs else 0,
            is_lower_bound=any(row["capped"] for row in rows_by_policy[name]),
            has_wrong_answer=any(
                configuration.configuration_id in excluded_ids for configuration in policy.values()
            ),
        )
    return results
