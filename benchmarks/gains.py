"""Tune on training instances, then time the recommendations and the default on test instances.

    python benchmarks/gains.py DATA [CASE...]    # DATA holds the public families

The solver gets no opener that was found on the case's class of problem.
"""

import argparse
import math
import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness import (
    WORK_DIRECTORY,
    compute_shifted_mean,
    load_openers,
    load_or_compute,
    open_campaign,
    score_contenders,
    split_family_files,
)

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.execution.campaign import Campaign
from tracker.runs import Objective, RunStatus
from tracker.solvers import load_solver
from tracker.store.session import Row

OUTPUT_DIRECTORY = WORK_DIRECTORY / "gains"
NOISE_TOLERANCE = 1.1
"""A cost of up to this many times the default's counts as no worse."""


@dataclass(frozen=True)
class Case:
    family: str
    budget: str
    size: float = 1.0
    test_count: int = 20
    jobs: int = 1
    is_generated: bool = False
    """Use generated instances although a public family has the same name."""
    setup: dict[str, Any] = field(default_factory=dict)


CASES = {
    **{kind: Case(kind, "70s") for kind in ("set-cover", "auctions", "facility-location")},
    "independent-set": Case("independent-set", "150s"),
    "gisp": Case("gisp", "2m", test_count=50, jobs=2),
    "integral": Case(
        "mipcc23_rhs_obj",
        "4m",
        test_count=8,
        setup={"time_limit": 5, "objective": Objective.PRIMAL_DUAL_INTEGRAL},
    ),
    "slow-gisp": Case("gisp", "30m", size=1.8, test_count=4, is_generated=True),
    "slow-hydro": Case("hydro", "30m", size=6, test_count=4),
    **{
        f"highs-{kind}": Case(kind, "60s", test_count=12, setup={"solver": "highs"})
        for kind in ("hydro", "auctions", "facility-location")
    },
}


def get_costs(campaign: Campaign, runs: list[Row], objective: str) -> list[float]:
    """Return the cost of each of `runs` under `objective`."""
    if objective == Objective.TIME:
        return [run["charged"] for run in runs]
    performance = (
        Workspace(campaign.store.root).sql("FROM performance").query("objective == @objective")
    )
    cost_by_run = {
        (row.instance_id, row.configuration_id): row.cost for row in performance.itertuples()
    }
    return [cost_by_run[run["instance_id"], run["configuration_id"]] for run in runs]


def run_tuning(root: Path, case: Case, files: list[Path]) -> dict[str, Any]:
    """Tune in a new workspace at `root`; return the run count and the share of solver time."""
    shutil.rmtree(root, ignore_errors=True)
    initial_design = load_openers(case.family, case.setup.get("solver", "scip"))
    result = Workspace(root).tune(
        files,
        family=case.family,
        budget=case.budget,
        jobs=case.jobs,
        openers=initial_design,
        **case.setup,
    )
    return {"calls": result.runs, "solver_share": result.solver_share}


def measure_case(data_directory: Path, name: str) -> list[object]:
    """Return the row of the result table for the case `name`."""
    case = CASES[name]
    root, scoring_root = OUTPUT_DIRECTORY / name, OUTPUT_DIRECTORY / f"{name}.scoring"
    training_files, test_files = split_family_files(
        None if case.is_generated else data_directory, case.family, case.test_count, case.size
    )
    tuning = load_or_compute(
        OUTPUT_DIRECTORY / f"{name}.tuning.json", partial(run_tuning, root, case, training_files)
    )
    recommended_settings = [
        recommendation.parameters for recommendation in Workspace(root).recommend(test_files)
    ]
    shutil.rmtree(scoring_root, ignore_errors=True)
    setup = {"time_limit": 300} | case.setup
    settings_by_method = {"default": [{}] * len(test_files), "tuned": recommended_settings}
    with open_campaign(scoring_root, test_files, **setup) as (campaign, instance_ids):
        runs = score_contenders(campaign, instance_ids, settings_by_method)
    default_costs, tuned_costs = (
        get_costs(campaign, rows, campaign.scenario.objective) for rows in runs.values()
    )
    tolerance = 1e-6 + load_solver(campaign.scenario.setup.solver).DEFAULT_GAP
    is_same_optimum = [
        math.isclose(
            default["primal_bound"], tuned["primal_bound"], rel_tol=tolerance, abs_tol=1e-6
        )
        for default, tuned in zip(*runs.values(), strict=True)
        if default["reported_status"] == tuned["reported_status"] == RunStatus.OPTIMAL
    ]
    no_worse_count = sum(
        tuned <= NOISE_TOLERANCE * default
        for default, tuned in zip(default_costs, tuned_costs, strict=True)
    )
    return [
        name,
        tuning["calls"],
        f"{tuning['solver_share']:.0%}",
        f"{compute_shifted_mean(default_costs):.3g}",
        f"{compute_shifted_mean(tuned_costs):.3g}",
        f"{compute_shifted_mean(default_costs) / compute_shifted_mean(tuned_costs):.2f}",
        f"{no_worse_count}/{len(test_files)}",
        f"{sum(is_same_optimum)}/{len(is_same_optimum)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    arguments = parser.parse_args()
    rows = [
        load_or_compute(
            OUTPUT_DIRECTORY / f"{name}.json", partial(measure_case, arguments.data, name)
        )
        for name in arguments.cases
    ]
    headers = ["case", "calls", "in solver", "default", "tuned", "gain", "no worse", "same optimum"]
    print(format_table(headers, rows))


if __name__ == "__main__":
    main()
