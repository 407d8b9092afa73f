"""The promotion rule: from paired costs on the validation cases to a decision. It does no I/O."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tracker.evaluation.gain_test import MIN_CASES, GainTest
from tracker.selection.protocol import PolicyLevel
from tracker.spaces.space import format_value
from tracker.store.records import Scenario

# Confidence levels of the comparisons that need less evidence than `GainTest.confidence`.
_SIGN_ONLY_CONFIDENCE = 0.5
_PER_INSTANCE_CONFIDENCE = 0.8

_MIN_DECISION_CASES = 2
_MIN_REPORTED_SLOWDOWN = 1.1
POLICY_NAMES = {
    PolicyLevel.DEFAULT: "default",
    PolicyLevel.FIXED: "best_fixed",
    PolicyLevel.PER_INSTANCE: "model",
}
_ACTIVE_REFERENCE_LABELS = {"champion": "the champion", "baseline": "the baseline solver"}
"""The policies that stand for what is in use, if that is not the candidate's own default."""


@dataclass(frozen=True)
class PolicyResult:
    """One policy's results on the validation cases."""

    log_speedups: np.ndarray
    """Over the baseline, for each case in an order that all policies share; NaN if not measured."""
    solved_count: float
    """0 for an objective that does not need runs to finish."""
    has_wrong_answer: bool = False
    is_lower_bound: bool = False
    """Whether some runs were capped. The policy may then be beaten, but cannot win."""


@dataclass(frozen=True)
class Candidate:
    """What the rule needs to know about the model under validation."""

    policy_level: PolicyLevel
    """The level that training selected."""
    can_restrict: bool
    """Whether it can still be stored at a lower level, or without its fixed configuration."""
    is_cross_validated: bool = False
    """Whether it won on measured runs alone, so that validation only has to agree in sign."""
    changes_solver: bool = False
    """Whether another solver is in use. The gain over that solver is then the one to confirm."""
    gain_test: GainTest = dataclasses.field(default_factory=GainTest)


@dataclass(frozen=True)
class PromotionDecision:
    policy_level: PolicyLevel
    """The level to store the version at."""
    is_promoted: bool
    reason: str
    is_checked: bool = True
    """False if runs were missing, so that nothing could be decided."""
    is_fixed_validated: bool = True
    """False for a per-instance policy whose best fixed configuration did not beat the baseline."""
    is_unconfirmed: bool = False
    """Whether the candidate was not promoted only for lack of evidence."""


def decide_promotion(
    candidate: Candidate, results: Mapping[str, PolicyResult], holdout_unit: str
) -> PromotionDecision:
    """Return the level at which to store `candidate`, and whether it becomes the champion.

    If nothing else is in use, a version that keeps the baseline is promoted.

    Args:
        candidate: The model under validation.
        results: By policy: `default`, `best_fixed`, `model`, and `champion` or `baseline` if that
            is in use.
        holdout_unit: `instances` or `seeds`, for the wording of the reason.
    """
    reference_name = next((name for name in _ACTIVE_REFERENCE_LABELS if name in results), None)
    decision = _decide_level_and_promotion(candidate, results, reference_name, holdout_unit)
    is_adopted = decision.is_promoted and (
        decision.policy_level > PolicyLevel.DEFAULT or candidate.changes_solver
    )
    has_change = candidate.policy_level > PolicyLevel.DEFAULT or candidate.changes_solver
    if (
        has_change
        and not is_adopted
        and _has_positive_mean_gain(results["model"], results[reference_name or "default"])
    ):
        return dataclasses.replace(decision, is_unconfirmed=True)
    return decision


def _has_positive_mean_gain(result: PolicyResult, reference: PolicyResult) -> bool:
    """Return whether `result` is correct, and either ahead of `reference` or hardly measured."""
    differences = result.log_speedups - reference.log_speedups
    if result.has_wrong_answer or (len(differences) and not differences.any()):
        return False
    return len(differences) < MIN_CASES or bool(differences.mean() > 0)


def _decide_level_and_promotion(
    candidate: Candidate,
    results: Mapping[str, PolicyResult],
    reference_name: str | None,
    holdout_unit: str,
) -> PromotionDecision:
    validation_set = f"the validation {holdout_unit}"
    if any(np.isnan(result.log_speedups).any() for result in results.values()):
        reason = f"some configurations that it selects were never measured on {validation_set}"
        return PromotionDecision(candidate.policy_level, False, reason, is_checked=False)
    if len(results["default"].log_speedups) < _MIN_DECISION_CASES:
        is_baseline = candidate.can_restrict or candidate.policy_level == PolicyLevel.DEFAULT
        level = PolicyLevel.DEFAULT if is_baseline else candidate.policy_level
        reason = f"the budget allowed fewer than {_MIN_DECISION_CASES} validation cases"
        return PromotionDecision(
            level, is_baseline and not reference_name, reason, is_checked=False
        )

    level, is_fixed_validated = _select_policy_level(candidate, results)
    if level == PolicyLevel.DEFAULT < candidate.policy_level:
        reason = f"it was not significantly better than the default on {validation_set}"
    else:
        reason = f"it passed the comparison with the default on {validation_set}"
    if not candidate.can_restrict and (level < candidate.policy_level or not is_fixed_validated):
        if level > PolicyLevel.DEFAULT:
            reason = (
                f"only one of its fixed and per-instance policies passed on {validation_set}; "
                "`train` stores a version with that policy"
            )
        return PromotionDecision(candidate.policy_level, False, reason)
    is_promoted = True
    if reference_name:
        test = candidate.gain_test
        if not candidate.changes_solver and level > PolicyLevel.DEFAULT:
            test = dataclasses.replace(test, confidence=test.champion_confidence)
        is_promoted, reason = _compare_to_reference(
            results[POLICY_NAMES[level]],
            results[reference_name],
            _ACTIVE_REFERENCE_LABELS[reference_name],
            test,
        )
        reason += f" on {validation_set}"
    return PromotionDecision(level, is_promoted, reason, is_fixed_validated=is_fixed_validated)


def _select_policy_level(
    candidate: Candidate, results: Mapping[str, PolicyResult]
) -> tuple[PolicyLevel, bool]:
    """Return the highest level that beats the simpler ones, and `is_fixed_validated`."""
    baseline, fixed, per_instance = results["default"], results["best_fixed"], results["model"]
    test = candidate.gain_test
    if candidate.is_cross_validated or candidate.changes_solver:
        test = dataclasses.replace(test, confidence=_SIGN_ONLY_CONFIDENCE)
    is_fixed_better = candidate.policy_level > PolicyLevel.DEFAULT and _is_better(
        fixed, baseline, test
    )
    per_instance_test = GainTest(confidence=min(test.confidence, _PER_INSTANCE_CONFIDENCE))
    if (
        candidate.policy_level == PolicyLevel.PER_INSTANCE
        and _is_better(per_instance, baseline, test)
        and (not is_fixed_better or _is_better(per_instance, fixed, per_instance_test))
    ):
        # PaO and PaI have no fixed configuration: their `best_fixed` is the baseline.
        has_fixed = bool(fixed.log_speedups.any())
        return PolicyLevel.PER_INSTANCE, is_fixed_better or not has_fixed
    return PolicyLevel.FIXED if is_fixed_better else PolicyLevel.DEFAULT, True


def _compare_to_reference(
    challenger: PolicyResult, active_reference: PolicyResult, label: str, test: GainTest
) -> tuple[bool, str]:
    """Return whether `challenger` replaces `active_reference`, called `label`, and the reason."""
    differences = challenger.log_speedups - active_reference.log_speedups
    if not differences.any():
        return False, f"it had the same costs as {label}"
    if _is_better(challenger, active_reference, test, ignore_ties=True):
        return True, f"it beat {label}"
    if differences.mean() < -math.log(_MIN_REPORTED_SLOWDOWN):
        return False, f"it was worse than {label}"
    return False, f"it was not significantly better than {label}"


def _is_better(
    result: PolicyResult, reference: PolicyResult, test: GainTest, ignore_ties: bool = False
) -> bool:
    """Return whether `result` is correct, solves as many cases and costs significantly less.

    With `ignore_ties`, the test omits the cases in which both policies share one run.
    """
    differences = result.log_speedups - reference.log_speedups
    if ignore_ties:
        differences = differences[differences != 0]
    solves_as_many = result.solved_count >= reference.solved_count - 1e-9
    is_eligible = not (result.has_wrong_answer or result.is_lower_bound)
    return is_eligible and solves_as_many and test.is_confirmed(differences)


def list_setup_changes(old: Scenario, new: Scenario, is_objective_explicit: bool) -> list[str]:
    """Return a description of each difference that makes the two scenarios incomparable.

    Another solver is no such difference, nor are the fixed settings and the baseline that come
    with it. The objective counts only if `is_objective_explicit`, that is, if the user chose it.
    """
    values: dict[str, tuple[object, object]] = {
        "the gap": (f"{old.setup.stopping_gap:g}", f"{new.setup.stopping_gap:g}"),
        "the thread count": (old.setup.threads, new.setup.threads),
    }
    if is_objective_explicit:
        values["the objective"] = old.objective, new.objective
    changes = [
        f"{name} changed from {old_value} to {new_value}"
        for name, (old_value, new_value) in values.items()
        if old_value != new_value
    ]
    if old.setup.solver == new.setup.solver:
        if old.setup.fixed != new.setup.fixed:
            fixed = ", ".join(
                f"{name}={format_value(value)}" for name, value in new.setup.fixed.items()
            )
            changes.append(f"the fixed settings changed to {fixed or 'none'}")
        if old.baseline.configuration_id != new.baseline.configuration_id:
            changes.append("the baseline changed")
    return changes
