import dataclasses
import math
import time

import pytest

from tracker.evaluation.cases import (
    CaseRun,
    CaseRunner,
    ComparedConfigurations,
    EvaluationBudget,
    UsableCases,
)
from tracker.jobs.progress import Progress
from tracker.runs import RunRequest, RunResult
from tracker.spaces.configuration import Configuration

CHALLENGER_ID, REFERENCE_ID = 1, 2


def create_compared(cap_factor):
    return ComparedConfigurations(
        dict.fromkeys([CHALLENGER_ID, REFERENCE_ID]), {REFERENCE_ID}, cap_factor
    )


def test_reference_is_capped_only_after_the_challenger_has_finished():
    compared = create_compared(3)
    assert compared.compute_reference_cap({CHALLENGER_ID: CaseRun("optimal", 2)}) == 6.1
    for status in ("time_limit", "wrong", "capped"):
        assert compared.compute_reference_cap({CHALLENGER_ID: CaseRun(status, 2)}) is None


@pytest.mark.parametrize(
    ("challenger", "reference", "cap_factor", "is_usable"),
    [
        (("optimal", 2), ("capped", 6.1), 3, True),
        (("optimal", 2), ("capped", 3), 3, False),
        (("optimal", 2), ("capped", 6.1), math.inf, False),
        (("capped", 9), ("optimal", 2), 3, True),
        (("capped", 3), ("optimal", 2), 3, False),
        (("capped", 9), ("capped", 2), 3, False),
    ],
)
def test_case_that_the_deadline_stopped_counts_only_against_the_challenger(
    challenger, reference, cap_factor, is_usable
):
    runs = {CHALLENGER_ID: CaseRun(*challenger), REFERENCE_ID: CaseRun(*reference)}
    assert create_compared(cap_factor).is_usable(runs) == is_usable


class SimulatedCampaign:
    """Runs each request at once, for its true seconds or until its cap."""

    def __init__(self, true_seconds):
        self.true_seconds, self.progress = true_seconds, Progress()

    def create_request(self, configuration, instance_id, seed, cap_seconds, setup):
        ids = {"configuration_id": configuration.configuration_id, "instance_id": instance_id}
        return RunRequest(seed=seed, cap_seconds=cap_seconds, **ids)

    def run_requests(self, propose_requests, get_deadline):
        while request := next(propose_requests(), None):
            seconds = self.true_seconds[request.configuration_id]
            status = "capped" if seconds > request.cutoff_seconds else "optimal"
            yield [(request, RunResult(status, min(seconds, request.cutoff_seconds)))]


def test_challenger_that_hangs_leaves_its_reference_time_to_beat_it():
    configurations = {id_: Configuration(id_, "scip", "", {}, False) for id_ in (1, 2)}
    campaign = SimulatedCampaign({CHALLENGER_ID: math.inf, REFERENCE_ID: 3})
    budget, usable_cases = EvaluationBudget(campaign, 1, time.monotonic() + 30), UsableCases()
    compared = {7: ComparedConfigurations(configurations, {REFERENCE_ID}, 3)}
    CaseRunner(budget, compared, {"scip": None}, usable_cases).run_cases(iter([((7, 0), {})]), "")
    runs = usable_cases.results[7, 0]
    assert runs[CHALLENGER_ID].status == "capped" and runs[REFERENCE_ID] == ("optimal", 3)
    assert sum(run.seconds for run in runs.values()) < 30


def test_validation_accepts_any_bound_that_shows_no_loss():
    compared = dataclasses.replace(create_compared(3), min_cap_factor=1)
    runs = {CHALLENGER_ID: CaseRun("optimal", 20)}
    assert compared.compute_reference_cap(runs, is_minimal=True) == 20.1
    assert compared.is_usable(runs | {REFERENCE_ID: CaseRun("capped", 25)})
    assert not compared.is_usable(runs | {REFERENCE_ID: CaseRun("capped", 10)})
