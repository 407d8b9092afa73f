from concurrent.futures import Future

import pytest

from tracker.execution.pool import Pool
from tracker.execution.single_run import execute_run


@pytest.fixture
def inline_runs(monkeypatch):
    """Makes a campaign's runs in the test process, so that a budget of seconds is enough."""

    def submit(_, request):
        future = Future()
        future.set_result(execute_run(request))
        return future

    monkeypatch.setattr(Pool, "submit", submit)
    # The fake solvers report seconds that they do not spend, so the deadline must not cap them.
    monkeypatch.setattr("tracker.evaluation.cases._MIN_EVALUATION_SECONDS", 60)
