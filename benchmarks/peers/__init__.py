"""The other tuners, on miptrack's workers. Each returns its incumbents as (seconds, settings)."""

import time
from collections.abc import Callable
from functools import partial

from harness import run_search

from peers.irace_tuner import run_irace
from peers.optuna_tuner import run_optuna
from peers.smac_tuner import run_smac
from peers.task import Trajectory, TuningTask
from tracker.search.run_history import Search


def run_built_in_search(name: str, task: TuningTask) -> Trajectory:
    """Run miptrack's black-box search `name` on the first solver's whole space."""
    space, trajectory = task.campaign.scenario.space, [(0.0, {})]

    def append_incumbent(search: Search) -> None:
        if (best := space.to_settings(search.incumbent)) != trajectory[-1][1]:
            trajectory.append((min(time.monotonic() - task.start_time, task.budget_seconds), best))

    run_search(
        task.campaign,
        task.instance_ids,
        task.budget_seconds,
        name,
        task.seed,
        None,
        append_incumbent,
    )
    task.run_count, task.solver_seconds = task.campaign.run_count, task.campaign.solver_seconds
    return trajectory


TUNERS: dict[str, Callable[[TuningTask], Trajectory]] = {
    "smac": run_smac,
    "irace": run_irace,
    "optuna": run_optuna,
    **{name: partial(run_built_in_search, name) for name in ("paramils", "random")},
}
