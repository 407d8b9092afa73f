"""The submit-and-wait loop, on a runner whose runs complete immediately or never."""

import time
from concurrent.futures import Future

import pytest

from tracker.errors import SolverUnavailableError
from tracker.execution import campaign as campaign_module
from tracker.execution.campaign import Campaign
from tracker.execution.single_run import convert_outcome
from tracker.runs import Objective
from tracker.solvers.base import Outcome
from tracker.spaces.configuration import Configuration
from tracker.spaces.space import Space
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup

DEFAULT = Configuration(0, "scip", "default", {}, True)
SOLVED_ID, REFUSED_ID, HANGING_ID = 1, 2, 3


class FakeRunner:
    slots, machine = 2, "test"

    def __init__(self):
        self.requests = []

    def submit(self, request):
        self.requests.append(request)
        future = Future()
        if request.instance_id == SOLVED_ID:
            future.set_result(convert_outcome(Outcome("optimal", seconds=1.0), sense=1))
        elif request.instance_id == REFUSED_ID:
            future.set_exception(SolverUnavailableError("The model exceeds the licence."))
        return future

    def close(self):
        pass


@pytest.fixture
def campaign(workspace, notes):
    setup = Setup("scip", "1", "test", 600.0, 0.0, 1, {})
    scenario = Scenario("family", setup, Space(()), Objective.TIME)
    row = scenario.create_campaign_row("collect")
    with Campaign(Store(workspace.path), scenario, FakeRunner(), notes, row) as campaign:
        yield campaign


def test_request_is_drawn_only_for_a_free_slot(campaign):
    requests = (campaign.create_request(DEFAULT, SOLVED_ID, seed) for seed in range(5))
    first_batch = next(campaign.run_requests(lambda: requests))
    assert sorted(request.seed for request, _ in first_batch) == [0, 1]
    assert next(requests).seed == 2


def test_deadline_caps_the_stored_run_but_not_the_returned_request(campaign, run_query):
    request, deadline = campaign.create_request(DEFAULT, SOLVED_ID, 0), time.monotonic() + 60
    requests = iter([request])
    ((returned, _),) = next(campaign.run_requests(lambda: requests, lambda: deadline))
    (submitted,) = campaign.runner.requests
    assert returned == request and 0 < submitted.cutoff_seconds <= 60
    campaign.store.flush()
    assert run_query("SELECT cap_seconds FROM observations") == [(submitted.cap_seconds,)]


def test_refused_instance_has_no_result(campaign):
    request = campaign.create_request(DEFAULT, REFUSED_ID, 0)
    requests = iter([request])
    assert list(campaign.run_requests(lambda: requests)) == [[(request, None)]]
    campaign.check_refusals(instance_count=2)
    with pytest.raises(SolverUnavailableError, match="exceeds the licence"):
        campaign.check_refusals(instance_count=1)


def test_loop_ends_after_the_deadline_despite_a_pending_run(campaign, monkeypatch):
    monkeypatch.setattr(campaign_module, "_POLL_INTERVAL_SECONDS", 0)
    requests = iter([campaign.create_request(DEFAULT, HANGING_ID, 0)])
    deadline = time.monotonic() + 60

    def get_deadline():
        return deadline

    for completed in campaign.run_requests(lambda: requests, get_deadline):
        assert completed == []
        deadline = time.monotonic() - 60
    assert len(campaign.runner.requests) == 1 and campaign.run_count == 0
