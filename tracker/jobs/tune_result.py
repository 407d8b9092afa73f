"""The result of `tune`, and the settings files that it writes."""

import math
from dataclasses import dataclass
from pathlib import Path

from tracker.cssp.recommender import Recommender
from tracker.evaluation.budget import TuningBudget, ValidationEstimate
from tracker.jobs.evaluate import Evaluation, Speedup
from tracker.jobs.train import Trained
from tracker.jobs.tune_search import SolverResult, summarize_solvers
from tracker.runs import Objective
from tracker.search.scheduler import SearchScheduler
from tracker.serving.output_files import sanitize_file_name, write_settings
from tracker.solvers import load_solver
from tracker.spaces.space import Settings
from tracker.store.database import Store


@dataclass(frozen=True)
class UnconfirmedCandidate:
    """A version that may be faster than what is in use, but lacks the evidence for a promotion."""

    version: int
    solver: str
    changes: Settings
    settings_file: Path
    training_speedup: float
    """The search's estimate over the baseline, which selection biases upward."""


@dataclass(frozen=True)
class Tuned:
    """The result of `tune`. The field names are the keys of its JSON output."""

    family: str
    trained: Trained
    """The version that this campaign trained. An earlier version may have stayed champion."""
    champion: int | None
    """The champion's version number."""
    solver: str
    """The champion's solver."""
    is_default_kept: bool
    """Whether the champion uses the baseline of the baseline solver for every instance."""
    is_per_instance: bool
    changes: Settings
    """How the configuration in the settings file differs from its solver's baseline."""
    evaluation: Evaluation
    """The champion's result on the test set."""
    budget_needed_seconds: float | None
    """A budget that could confirm a speedup; None if the test has confirmed one."""
    repaid_after_solves: int | None
    """The number of solves after which the time saved exceeds the worker time spent on tuning."""
    settings_file: Path
    solution_file: Path | None
    """The best solution found, for a family of one instance."""
    solution_objective: float | None
    best_known_objective: float | None
    """Better than `solution_objective` if a run from before the first `tune` was better."""
    runs: int
    failures: dict[str, int]
    """The number of this campaign's failed runs, by status."""
    failures_of_default: int
    instances_searched: int
    training_instances: int
    seconds: float
    solver_share: float
    """The fraction of the workers' time that was spent inside the solver."""
    solvers: list[SolverResult]
    """The solvers that were searched, the baseline solver first."""
    validation: Speedup | None
    """The trained candidate's speedup over what was in use; None without a validation case."""
    candidate: UnconfirmedCandidate | None
    busy_cpu_share: float | None
    """The solver's CPU time over its wall time, if that shows a busy machine."""


def write_settings_file(store: Store, recommender: Recommender) -> Path:
    """Write a version's best fixed configuration in its solver's format, and return the path."""
    suffix = load_solver(recommender.solver).SETTINGS_SUFFIX
    path = store.root / f"{sanitize_file_name(recommender.family)}.v{recommender.version}{suffix}"
    settings = recommender.get_configuration(recommender.best_fixed).parameters
    return write_settings(path, recommender.solver, settings | recommender.fixed_parameters)


def build_result(
    scheduler: SearchScheduler,
    budget: TuningBudget,
    estimate: ValidationEstimate,
    trained: Trained,
    champion: Recommender,
    evaluation: Evaluation,
    validation: Speedup | None,
    candidate: UnconfirmedCandidate | None,
) -> Tuned:
    """Write the champion's settings file, and return the result of the finished campaign."""
    campaign, drivers = scheduler.campaign, scheduler.drivers
    with campaign.store.read() as session:
        failure_rows = session.fetch_rows(
            "count_campaign_failures",
            campaign_ids=[campaign.get_campaign_id(driver.solver) for driver in drivers],
            baseline_ids=[driver.scenario.baseline.configuration_id for driver in drivers],
        )
    required_seconds = break_even_solves = None
    if ((evaluation.over_baseline or evaluation).speedup_low or 0) > 1:
        break_even_solves = _count_break_even_solves(evaluation, budget)
    else:
        fixed_speedup = evaluation.policies.get("best_fixed", {}).get("speedup") or 1.0
        required_seconds = budget.estimate_required_seconds(fixed_speedup, estimate)
    is_per_instance = bool(champion.required_features)
    changes = champion.space.get_non_default_values(champion.best_fixed)
    is_other_solver = len(drivers) > 1 and champion.solver != drivers[0].solver
    solution = campaign.saved_solution
    return Tuned(
        family=champion.family,
        trained=trained,
        champion=champion.version,
        solver=champion.solver,
        is_default_kept=not (changes or is_per_instance or is_other_solver),
        is_per_instance=is_per_instance,
        changes=changes,
        evaluation=evaluation,
        budget_needed_seconds=required_seconds,
        repaid_after_solves=break_even_solves,
        settings_file=write_settings_file(campaign.store, champion),
        solution_file=solution.path if solution else None,
        solution_objective=solution.objective if solution else None,
        best_known_objective=campaign.best_objectives[solution.instance_id] if solution else None,
        runs=campaign.run_count,
        failures={row["status"]: row["runs"] for row in failure_rows},
        failures_of_default=sum(row["of_baseline"] for row in failure_rows),
        instances_searched=len(scheduler.best_driver.history.run_counts),
        training_instances=len(scheduler.best_driver.instance_ids),
        seconds=budget.elapsed_seconds,
        solver_share=campaign.solver_seconds / (budget.elapsed_seconds * campaign.runner.slots),
        solvers=summarize_solvers(scheduler),
        validation=validation,
        candidate=candidate,
        busy_cpu_share=campaign.load_monitor.busy_cpu_share,
    )


def _count_break_even_solves(evaluation: Evaluation, budget: TuningBudget) -> int | None:
    """Return after how many solves the time saved exceeds the worker time spent on tuning."""
    policies = evaluation.policies
    baseline, model = policies.get("baseline", policies["default"]), policies["model"]
    if (
        evaluation.objective != Objective.TIME
        or baseline["total"] <= model["total"]
        or baseline["failed"]
    ):
        return None
    seconds_saved_per_solve = (baseline["total"] - model["total"]) / evaluation.cases
    return math.ceil(budget.elapsed_seconds * budget.worker_count / seconds_saved_per_solve)
