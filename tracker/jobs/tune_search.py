"""The first half of `tune`: measure the baselines, search, and estimate what validation needs."""

import dataclasses
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracker.durations import format_duration
from tracker.errors import UsageError
from tracker.evaluation.budget import TuningBudget, ValidationEstimate
from tracker.evaluation.references import Reference
from tracker.execution.campaign import Campaign
from tracker.registry.saved_setups import SavedSetup
from tracker.registry.scenarios import ResolvedSetup, compute_measured_time_limit
from tracker.registry.versions import activate_setup
from tracker.runs import RUN_OVERHEAD_SECONDS
from tracker.search.driver import SearchDriver
from tracker.search.probing import probe_baselines
from tracker.search.scheduler import SearchScheduler
from tracker.spaces.space import Value
from tracker.store.records import Scenario

_MIN_RUN_SECONDS = 0.002
_UNTUNED_MARGIN = 2
"""Another solver's default is tested too if its estimate is within this factor of the best."""


@dataclass(frozen=True)
class SolverResult:
    """One solver's part of the search. Its costs are estimates from the training instances."""

    solver: str
    runs: int
    solver_seconds: float
    default_cost: float | None
    tuned_cost: float | None
    """Of its incumbent; optimistic, since the incumbent was selected on the same runs."""


def measure_baselines(
    campaign: Campaign,
    setups: Sequence[ResolvedSetup],
    training_ids: Sequence[int],
    seed: int,
    budget: TuningBudget,
) -> SearchScheduler:
    """Run the baselines, settle the objective and the time limit, and save the setups."""
    progress, first = campaign.progress, setups[0]
    progress.advance(0, 0, "measuring the default")
    startup_seconds = budget.elapsed_seconds

    def probe_scenarios(scenarios: Sequence[Scenario], can_fall_back: bool) -> bool:
        for scenario in reversed(scenarios):
            campaign.change_scenario(scenario)
        drivers[:] = [
            SearchDriver(campaign, scenario, training_ids, seed) for scenario in scenarios
        ]
        return probe_baselines(campaign, drivers, can_fall_back, budget.run_deadline)

    drivers: list[SearchDriver] = []
    limit_seconds = first.scenario.setup.time_limit_seconds
    if probe_scenarios([s.scenario for s in setups], bool(first.fallback)) and first.fallback:
        probe_scenarios([s.fallback for s in setups if s.fallback], can_fall_back=False)
        progress.note(
            f"Most default runs reached the time limit of {limit_seconds:g} s, so the objective is "
            f"now {first.fallback.objective}. "
            f"Time limit: {first.fallback.setup.time_limit_seconds:g} s."
        )
    elif first.is_time_limit_provisional and first.scenario.objective.needs_finished_runs:
        slowest_seconds = max(driver.estimate_slowest_baseline_seconds() for driver in drivers)
        new_limit = compute_measured_time_limit(limit_seconds, slowest_seconds or limit_seconds)
        if new_limit < limit_seconds:
            progress.note(f"The default is fast, so the time limit is now {new_limit:g} s.")
            scenarios = [s.scenario.replace_time_limit(new_limit) for s in setups]
            probe_scenarios(scenarios, can_fall_back=False)
    if not any(driver.list_baseline_results() for driver in drivers):
        campaign.check_refusals(len(training_ids))
        raise _build_budget_error(campaign, budget, startup_seconds)
    # The baseline solver is saved last, which makes it the family's current one.
    for driver, setup in reversed(list(zip(drivers, setups, strict=True))):
        activate_setup(campaign.store, SavedSetup(driver.scenario, setup.options))
    scheduler = SearchScheduler(campaign, drivers)
    baseline_seconds = scheduler.best_driver.estimate_baseline_seconds()
    run_count = budget.seconds * budget.worker_count / (baseline_seconds + RUN_OVERHEAD_SECONDS)
    progress.note(
        f"A default run of {scheduler.best_driver.solver} takes about {baseline_seconds:.2g} s, "
        f"so the budget allows about {float(f'{run_count:.2g}'):,.0f} runs, and more with faster "
        "configurations."
    )
    return scheduler


def _build_budget_error(
    campaign: Campaign, budget: TuningBudget, startup_seconds: float
) -> UsageError:
    min_budget_seconds = max(60, 8 * campaign.scenario.setup.time_limit_seconds)
    solution = campaign.saved_solution
    hint = f" The best solution is in {solution.path}." if solution else ""
    return UsageError(
        f"The budget of {format_duration(budget.seconds)} ran out before the default had "
        f"finished one run. Give a --budget of at least {format_duration(min_budget_seconds)}, "
        "or a shorter --time-limit. Adding the files and starting took "
        f"{format_duration(startup_seconds)}; the files stay added.{hint}"
    )


def search_configurations(
    scheduler: SearchScheduler,
    budget: TuningBudget,
    search_name: str,
    initial_designs: Mapping[str, Sequence[Mapping[str, Value]]],
    has_champion: bool,
) -> ValidationEstimate:
    """Search on the training set until validation is due, and return the final estimate.

    The best solver's scenario becomes the campaign's current one.
    """
    campaign = scheduler.campaign
    scheduler.start_searches(search_name, budget.run_deadline - time.monotonic(), initial_designs)
    start_time = time.monotonic()

    def compute_deadline() -> float:
        estimate = _estimate_validation(scheduler)
        return budget.compute_search_deadline(start_time, estimate, has_champion)

    def report_progress() -> None:
        best_driver = scheduler.best_driver
        best = f"{best_driver.search.speedup:.1f}× with {best_driver.solver}"
        campaign.progress.advance(
            0, 0, f"searching: {campaign.run_count:,} runs, best so far {best}"
        )

    scheduler.run_searches(compute_deadline, report_progress)
    for driver in scheduler.drivers:
        if not driver.is_reliable and driver is not scheduler.best_driver:
            campaign.progress.note(
                f"{driver.solver} was dropped, since it refused an instance or its default gave a "
                "wrong answer."
            )
    campaign.change_scenario(scheduler.best_driver.scenario)
    return _estimate_validation(scheduler)


def summarize_solvers(scheduler: SearchScheduler) -> list[SolverResult]:
    """Return each solver's part of the search so far."""
    best_driver = scheduler.best_driver
    best_loss = statistics.fmean(best_driver.estimate_losses().values() or [0.0])

    def compute_cost(speedup: float | None) -> float | None:
        if speedup is None:
            return None
        return max(speedup * math.exp(best_loss) - best_driver.cost_shift, 0)

    return [
        SolverResult(
            driver.solver,
            driver.run_count,
            driver.solver_seconds,
            compute_cost(scheduler.estimate_speedup(driver)),
            compute_cost(scheduler.estimate_speedup(driver, is_tuned=True)),
        )
        for driver in scheduler.drivers
    ]


def select_references(scheduler: SearchScheduler, solver: str) -> dict[str, Reference]:
    """Return the baselines of other solvers to compare a version of `solver` with, by policy."""
    return {
        name: Reference.from_baseline(driver.scenario)
        for name, driver in _select_reference_drivers(scheduler, solver).items()
    }


def _select_reference_drivers(scheduler: SearchScheduler, solver: str) -> dict[str, SearchDriver]:
    first = scheduler.drivers[0]
    if len(scheduler.drivers) == 1:
        return {}
    selected = {} if first.solver == solver else {"baseline": first}
    speedups = {
        driver: speedup
        for driver in scheduler.drivers
        if (speedup := scheduler.estimate_speedup(driver))
    }
    others = [driver for driver in speedups if driver.solver not in (solver, first.solver)]
    best = min(others, key=speedups.__getitem__, default=None)
    if best and speedups[best] < _UNTUNED_MARGIN * min(speedups.values()):
        selected["untuned"] = best
    return selected


def _estimate_validation(scheduler: SearchScheduler) -> ValidationEstimate:
    best_driver, search = scheduler.best_driver, scheduler.best_driver.search
    references = [best_driver, *_select_reference_drivers(scheduler, best_driver.solver).values()]
    estimate = ValidationEstimate(
        scheduler.estimate_speedup(scheduler.drivers[0]) or search.speedup,
        search.noise,
        best_driver.estimate_baseline_seconds(),
        [driver.estimate_baseline_seconds() for driver in references],
        len(search.cluster_incumbents),
    )
    shift, losses = best_driver.history.time_shift, best_driver.estimate_losses().values()
    if shift is None or not losses:
        return estimate
    # The incumbent has run on more instances than the baselines, and on harder ones.
    shifted_seconds = statistics.fmean(map(math.exp, losses))
    candidate_seconds, *reference_seconds = (
        min(
            max(speedup * shifted_seconds - shift, _MIN_RUN_SECONDS),
            best_driver.history.time_limit_seconds,
        )
        for speedup in (1.0, *(scheduler.estimate_speedup(d) or math.inf for d in references))
    )
    return dataclasses.replace(
        estimate, candidate_seconds=candidate_seconds, reference_seconds=reference_seconds
    )
