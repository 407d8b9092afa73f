"""`tune` on a heterogeneous family, against a search for one configuration at the same budget.

    python benchmarks/portfolio.py DATA    # DATA holds families/mixed

The fixed method is the same search with all instances in one cluster. It searches for the whole
budget, since it is neither validated nor tested.
"""

import argparse
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from harness import (
    WORK_DIRECTORY,
    compute_shifted_mean,
    load_or_compute,
    open_campaign,
    run_search,
    score_contenders,
    split_family_files,
)
from threadpoolctl import threadpool_limits

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.spaces.space import Settings

OUTPUT_DIRECTORY = WORK_DIRECTORY / "portfolio"
BUDGET_SECONDS, TIME_LIMIT_SECONDS, TEST_COUNT = 1200.0, 20.0, 39
SETUP = {"time_limit": TIME_LIMIT_SECONDS}


def tune_per_instance(
    training_files: list[Path], test_files: list[Path]
) -> dict[str, list[Settings]]:
    """Return the settings that `tune` recommends for each test instance."""
    shutil.rmtree(OUTPUT_DIRECTORY / "tuning", ignore_errors=True)
    workspace = Workspace(OUTPUT_DIRECTORY / "tuning")
    workspace.tune(
        training_files, family="mixed", budget=BUDGET_SECONDS, time_limit=TIME_LIMIT_SECONDS, jobs=1
    )
    return {
        "tune": [recommendation.parameters for recommendation in workspace.recommend(test_files)]
    }


def tune_fixed(training_files: list[Path], test_files: list[Path]) -> dict[str, list[Settings]]:
    """Return the incumbent of a search without clusters, once for each test instance."""
    root = OUTPUT_DIRECTORY / "fixed"
    shutil.rmtree(root, ignore_errors=True)
    with (
        open_campaign(root, training_files, **SETUP) as (campaign, instance_ids),
        mock.patch("tracker.search.driver.cluster_instances", lambda rows, _: np.zeros(len(rows))),
    ):
        search, space = run_search(campaign, instance_ids, BUDGET_SECONDS), campaign.scenario.space
    return {"search for one fixed": [space.to_settings(search.incumbent)] * len(test_files)}


def measure_test_seconds(
    test_files: list[Path], settings_by_method: dict[str, list[Settings]]
) -> dict[str, list[float]]:
    with open_campaign(OUTPUT_DIRECTORY / "scoring", test_files, **SETUP) as (
        campaign,
        instance_ids,
    ):
        runs = score_contenders(
            campaign, instance_ids, {"default": [{}] * len(test_files)} | settings_by_method
        )
    return {name: [run["charged"] for run in rows] for name, rows in runs.items()}


def main() -> None:
    methods = {"by-instance": tune_per_instance, "fixed": tune_fixed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--only", choices=list(methods), help="tune by this method only, and make no test runs"
    )
    arguments = parser.parse_args()
    training_files, test_files = split_family_files(arguments.data, "mixed", TEST_COUNT)
    settings_by_method: dict[str, list[Settings]] = {}
    for method in [arguments.only] if arguments.only else methods:
        settings_by_method |= load_or_compute(
            OUTPUT_DIRECTORY / f"{method}.json",
            partial(methods[method], training_files, test_files),
        )
    if not arguments.only:
        seconds = load_or_compute(
            OUTPUT_DIRECTORY / "scores.json",
            partial(measure_test_seconds, test_files, settings_by_method),
        )
        rows = [
            [
                name,
                f"{compute_shifted_mean(times):.2f}",
                f"{compute_shifted_mean(times) / compute_shifted_mean(seconds['tune']):.2f}",
                sum(run_seconds < TIME_LIMIT_SECONDS for run_seconds in times),
            ]
            for name, times in seconds.items()
        ]
        print(format_table(["", "seconds", "over tune's", f"solved of {len(test_files)}"], rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
