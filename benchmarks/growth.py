"""Incremental tuning against tuning from scratch, after a family has grown by a tenth.

The incremental run gets a fifth of the budget.

    python benchmarks/growth.py [KIND]
"""

import argparse
import shutil

from harness import (
    WORK_DIRECTORY,
    compute_shifted_mean,
    load_openers,
    open_campaign,
    score_contenders,
    split_family_files,
)

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.spaces.space import Settings

OUTPUT_DIRECTORY = WORK_DIRECTORY / "growth"
BUDGET_SECONDS, TEST_COUNT = 120.0, 27


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", default="workload")
    kind = parser.parse_args().kind
    all_files, test_files = split_family_files(None, kind, TEST_COUNT)
    initial_files = all_files[: round(len(all_files) / 1.1)]
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    settings_by_method: dict[str, list[Settings]] = {"default": [{}] * len(test_files)}
    for workspace_name, files, budget in (
        ("kept", initial_files, BUDGET_SECONDS),
        ("kept", all_files, BUDGET_SECONDS / 5),
        ("fresh", all_files, BUDGET_SECONDS),
    ):
        workspace = Workspace(OUTPUT_DIRECTORY / workspace_name)
        result = workspace.tune(
            files, family=kind, budget=budget, jobs=1, openers=load_openers(kind)
        )
        name = f"{workspace_name} workspace, {len(files)} instances, {result.seconds:.0f} s"
        settings_by_method[f"{name}: version {result.champion}"] = [
            recommendation.parameters for recommendation in workspace.recommend(test_files)
        ]
    with open_campaign(OUTPUT_DIRECTORY / "scoring", test_files) as (campaign, instance_ids):
        runs = score_contenders(campaign, instance_ids, settings_by_method)
    means = {
        name: compute_shifted_mean([run["charged"] for run in rows]) for name, rows in runs.items()
    }
    rows = [[name, f"{mean:.3f}", f"{means['default'] / mean:.2f}"] for name, mean in means.items()]
    print(format_table(["", "seconds", "speed-up"], rows))


if __name__ == "__main__":
    main()
