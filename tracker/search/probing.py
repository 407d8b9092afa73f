"""Probing: the first runs of each solver's baseline, which settle the objective and time limit."""

import itertools
import time
from collections.abc import Iterator, Sequence

from tracker.execution.campaign import Campaign
from tracker.runs import RunRequest, RunStatus
from tracker.search.driver import SearchDriver, distribute_results

_MAX_BUDGET_FRACTION = 0.3
_FIRST_CAP_SHARE = 0.3
"""With several solvers, the first run of each is capped at this share of the time limit."""
_DECISIVE_TIMEOUT_MARGIN = 2
"""A solver's probing stops once its timeouts outnumber its other runs by this many."""


def probe_baselines(
    campaign: Campaign, drivers: Sequence[SearchDriver], can_fall_back: bool, deadline: float
) -> bool:
    """Run the baselines until one has a result, and return whether most runs of all time out.

    With `can_fall_back`, it continues until the answer is clear. Runs may be left pending if the
    answer is False.
    """
    start_time = time.monotonic()
    probe_deadline = start_time + _MAX_BUDGET_FRACTION * (deadline - start_time)

    def generate_requests(driver: SearchDriver) -> Iterator[RunRequest]:
        history = driver.history
        instances = driver.list_unmeasured_instances()
        if len(drivers) > 1 and history.time_shift is not None and instances:
            cap_seconds = _FIRST_CAP_SHARE * history.time_limit_seconds
            yield driver.request_run(history.space.default, instances[0], cap_seconds)
            instances = [*instances[1:], instances[0]]
        for instance in instances:
            if _compute_timeout_margin(driver) < _DECISIVE_TIMEOUT_MARGIN:
                yield driver.request_run(history.space.default, instance)

    requests = _interleave_requests([generate_requests(driver) for driver in drivers])

    def has_finishing_solver() -> bool:
        return any(_compute_timeout_margin(driver) < 0 for driver in drivers)

    def propose_requests() -> Iterator[RunRequest]:
        is_undecided = not has_finishing_solver() and time.monotonic() < probe_deadline
        has_result = any(driver.list_baseline_results() for driver in drivers)
        return requests if (can_fall_back and is_undecided) or not has_result else iter(())

    for completed in campaign.run_requests(propose_requests, lambda: deadline):
        distribute_results(drivers, completed)
        if has_finishing_solver() or time.monotonic() >= deadline:
            return False
    margins = [_compute_timeout_margin(d) for d in drivers if d.list_baseline_results()]
    return min(margins, default=0) > 0


def _compute_timeout_margin(driver: SearchDriver) -> int:
    """Return the number of the baseline's timeouts minus that of its other runs."""
    results = driver.list_baseline_results()
    return sum(1 if result.status == RunStatus.TIME_LIMIT else -1 for result in results)


def _interleave_requests(streams: Sequence[Iterator[RunRequest]]) -> Iterator[RunRequest]:
    """Yield one request of each stream in turn. Unlike `zip`, it draws none ahead of its use."""
    active_streams = list(streams)
    for stream in itertools.cycle(streams):
        if request := next(stream, None):
            yield request
        elif stream in active_streams:
            active_streams.remove(stream)
        if not active_streams:
            return
