"""Run the searches of one or more solvers on a campaign's workers, and select the best solver."""

import logging
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tracker.execution.campaign import Campaign
from tracker.runs import RunRequest
from tracker.search.driver import SearchDriver, distribute_results
from tracker.search.options import DEFAULT_OPTIONS, SearchOptions
from tracker.search.solver_allocation import (
    SolverEstimate,
    compute_expected_improvements,
    compute_lead_probabilities,
    compute_mean_losses,
)
from tracker.spaces.space import Value

logger = logging.getLogger(__name__)

_MIN_SEARCH_SECONDS = 0.01
_REPORT_INTERVAL_SECONDS = 0.25


class SearchScheduler:
    """Gives each free worker to a solver's search. At least one baseline must have a result."""

    def __init__(
        self,
        campaign: Campaign,
        drivers: Sequence[SearchDriver],
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        self.campaign, self.drivers, self._options = campaign, drivers, options
        self.best_driver = min(drivers, key=SearchDriver.estimate_baseline_seconds)
        """The driver whose incumbent has the lowest estimated loss."""
        self._mean_losses: dict[SearchDriver, float] = {}
        """Of each incumbent on an average instance; only for drivers that have a result."""
        self._weights = dict.fromkeys(drivers, 1.0)
        """The target share of the time, relative to the largest. A dropped solver has none."""
        self._finalists: list[SearchDriver] = []
        self._refitted_run_counts: dict[SearchDriver, int] = {}
        self._progress = 0.0
        self._paired_requests: list[tuple[SearchDriver, int, float | None]] = []

    def start_searches(
        self,
        name: str,
        seconds: float,
        initial_designs: Mapping[str, Sequence[Mapping[str, Value]]],
    ) -> None:
        """Create the search algorithm `name` for each solver, for `seconds` of wall time in all.

        `initial_designs` replaces the built-in design of each solver for which it has one.
        """
        baseline_seconds = self.best_driver.estimate_baseline_seconds()
        for driver in self.drivers:
            driver.start_search(name, seconds, baseline_seconds, initial_designs.get(driver.solver))

    def run_searches(
        self, compute_deadline: Callable[[], float], report_progress: Callable[[], None]
    ) -> None:
        """Run the searches until the deadline.

        `report_progress` and `compute_deadline` are called at intervals, since the deadline may
        depend on what the searches have found.
        """
        self._update_estimates()
        start_time = report_time = time.monotonic()
        deadline = compute_deadline()

        def propose_requests() -> Iterator[RunRequest]:
            budget_seconds = max(deadline - start_time, _MIN_SEARCH_SECONDS)
            self._progress = (time.monotonic() - start_time) / budget_seconds
            for driver in self.drivers:
                driver.history.used_budget_fraction = self._progress
            return iter(self._draw_request, None)

        def get_deadline() -> float:
            return deadline

        for completed in self.campaign.run_requests(propose_requests, get_deadline):
            distribute_results(self.drivers, completed)
            for driver in self.drivers:
                driver.record_incumbent()
            if time.monotonic() > report_time + _REPORT_INTERVAL_SECONDS:
                self._update_estimates()
                report_progress()
                deadline, report_time = compute_deadline(), time.monotonic()
        self._update_estimates()

    def estimate_speedup(self, driver: SearchDriver, is_tuned: bool = False) -> float | None:
        """Return the speedup of the best solver's incumbent over the baseline of `driver`.

        With `is_tuned`, it is over the incumbent of `driver`. Returns None if it has no result.
        """
        own_speedup = 1.0 if is_tuned else driver.search.speedup
        if driver is self.best_driver:
            return own_speedup
        if driver not in self._mean_losses:
            return None
        return own_speedup * math.exp(
            self._mean_losses[driver] - self._mean_losses[self.best_driver]
        )

    def _update_estimates(self) -> None:
        if len(self.drivers) == 1:
            return
        for driver in self.drivers:
            # A search that gets no further run would never learn from its latest results.
            is_paused = driver is not self.best_driver and not driver.history.pending
            if is_paused and self._refitted_run_counts.get(driver) != driver.run_count:
                self._refitted_run_counts[driver] = driver.run_count
                driver.search.refit()
        reliable = [driver for driver in self.drivers if driver.is_reliable] or self.drivers
        estimates = {
            driver: SolverEstimate(losses, driver.evaluated_point_count)
            for driver in reliable
            if (losses := driver.estimate_losses())
        }
        self._weights = dict.fromkeys(reliable, 1.0)
        if not estimates:
            return
        solver_estimates = list(estimates.values())
        self._mean_losses = dict(
            zip(estimates, compute_mean_losses(solver_estimates).tolist(), strict=True)
        )
        self.best_driver = min(estimates, key=self._mean_losses.__getitem__)
        log_cap_factor = math.log(self._options.other_solver_cap_factor)
        cap_losses = {
            i: loss + log_cap_factor for i, loss in estimates[self.best_driver].losses.items()
        }
        for driver in self.drivers:
            driver.history.max_cap_losses = {} if driver is self.best_driver else cap_losses
        remaining_share = 1 - self._progress / self._options.max_exploration_progress
        improvements = compute_expected_improvements(solver_estimates, remaining_share)
        probabilities = compute_lead_probabilities(solver_estimates)
        logger.debug(
            "Solvers %s: expected improvements %s, probabilities of leading %s",
            [driver.solver for driver in estimates],
            improvements.round(3),
            probabilities.round(2),
        )
        options, self._finalists = self._options, []
        for driver, improvement, probability in zip(
            estimates, improvements, probabilities, strict=True
        ):
            self._weights[driver] = improvement / (improvements.max() or 1)
            if self._weights[driver] < options.min_improvement_share:
                del self._weights[driver]
            if probability >= options.min_finalist_probability:
                self._finalists.append(driver)
        # The best solver's incumbent needs intensification even if its expected improvement is 0.
        self._weights[self.best_driver] = max(
            self._weights.get(self.best_driver, 0), options.min_best_solver_weight
        )

    def _draw_request(self) -> RunRequest | None:
        """Return the next run, or None if every solver that can still win waits for a result."""
        if not self._paired_requests and self._progress >= self._options.final_comparison_progress:
            self._paired_requests = self._plan_finalist_pair()
        if self._paired_requests:
            driver, instance, cap_seconds = self._paired_requests.pop(0)
            return driver.request_run(driver.search.incumbent, instance, cap_seconds)
        priorities = {d: d.estimate_used_seconds() / weight for d, weight in self._weights.items()}
        requests = (
            driver.draw_request() for driver in sorted(priorities, key=priorities.__getitem__)
        )
        return next(filter(None, requests), None)

    def _plan_finalist_pair(self) -> list[tuple[SearchDriver, int, float | None]]:
        """Return a run of each finalist on the least used instance, if there are several."""
        finalists = self._finalists
        if len(finalists) < 2:
            return []
        run_counts = [
            sum(driver.history.run_counts[instance] for driver in finalists)
            for instance in range(len(self.best_driver.instance_ids))
        ]
        median_loss = statistics.median(self.best_driver.estimate_losses().values())
        cap_loss = median_loss + math.log(self._options.reference_cap_factor)
        cap_seconds = self.best_driver.history.compute_cap_seconds(cap_loss)
        return [(driver, int(np.argmin(run_counts)), cap_seconds) for driver in finalists]
