"""The promotion rule, on paired log speedups given by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker.evaluation.gain_test import GainTest
from tracker.evaluation.promotion import Candidate, PolicyResult, decide_promotion
from tracker.selection.selector import PolicyLevel

NOISE = np.array([0.02, -0.03, 0.01, 0.04, -0.02, -0.01])


def decide_from_speedups(policy_level, can_restrict=True, case_count=6, **log_speedups):
    results = {"default": PolicyResult(np.zeros(case_count), 6)} | {
        name: log_speedup
        if isinstance(log_speedup, PolicyResult)
        else PolicyResult((log_speedup + NOISE)[:case_count], 6)
        for name, log_speedup in log_speedups.items()
    }
    return decide_promotion(Candidate(policy_level, can_restrict), results, "instances")


def test_tie_with_the_champion_is_not_promoted():
    champion = PolicyResult(1 + NOISE[::-1], 6)
    assert not decide_from_speedups(
        PolicyLevel.FIXED, best_fixed=1, model=1, champion=champion
    ).is_promoted
    assert not decide_from_speedups(
        PolicyLevel.FIXED, best_fixed=1, model=1, champion=1
    ).is_promoted
    assert decide_from_speedups(
        PolicyLevel.FIXED, best_fixed=1.3, model=1.3, champion=champion
    ).is_promoted


@pytest.mark.parametrize(
    "failure",
    [
        {"solved_count": 5},
        {"solved_count": 6, "has_wrong_answer": True},
        {"solved_count": 6, "is_lower_bound": True},
    ],
)
def test_faster_candidate_that_fails_more_is_rejected(failure):
    result = PolicyResult(2 + NOISE, **failure)
    assert (
        decide_from_speedups(PolicyLevel.FIXED, best_fixed=result, model=result).policy_level
        == PolicyLevel.DEFAULT
    )


def test_stored_version_is_not_promoted_on_one_case():
    decision = decide_from_speedups(
        PolicyLevel.PER_INSTANCE, False, case_count=1, best_fixed=0, model=3
    )
    assert not decision.is_promoted and not decision.is_checked


def test_per_instance_policy_can_win_without_its_fixed_configuration():
    decision = decide_from_speedups(PolicyLevel.PER_INSTANCE, best_fixed=-0.5, model=1)
    assert decision.policy_level == PolicyLevel.PER_INSTANCE and not decision.is_fixed_validated
    assert not decide_from_speedups(
        PolicyLevel.PER_INSTANCE, False, best_fixed=-0.5, model=1
    ).is_promoted


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(PolicyLevel), st.booleans(), st.integers(0, 8), st.integers(0, 2**32))
def test_champion_is_replaced_only_by_a_lower_mean_cost(
    policy_level, can_restrict, case_count, seed
):
    rng = np.random.default_rng(seed)
    names = ("best_fixed", "model", "champion")
    log_speedups = {name: rng.normal(rng.normal(), 0.3, case_count) for name in names}
    results = {name: PolicyResult(log_speedup, 6) for name, log_speedup in log_speedups.items()}
    decision = decide_from_speedups(policy_level, can_restrict, case_count, **results)
    assert decision.policy_level <= policy_level
    if decision.is_promoted:
        promoted = [np.zeros(case_count), log_speedups["best_fixed"], log_speedups["model"]][
            decision.policy_level
        ]
        assert case_count > 1 and promoted.mean() > log_speedups["champion"].mean()


def test_second_look_at_a_champion_needs_more_evidence_than_the_first():
    challenger = PolicyResult(1 + np.array([0.3, 0.1, 0.2, -0.1, 0.25, 0.0]), 6)
    results = {"default": PolicyResult(np.zeros(6), 6), "champion": PolicyResult(np.ones(6), 6)}
    results |= {"best_fixed": challenger, "model": challenger}
    first, second = (
        decide_promotion(Candidate(PolicyLevel.FIXED, False, gain_test=test), results, "instances")
        for test in (GainTest(), GainTest.create_second_test(None))
    )
    assert first.is_promoted and not second.is_promoted and second.is_unconfirmed
