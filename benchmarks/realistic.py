"""miptrack against the untuned solvers, SMAC3, irace and Optuna, on models of several seconds.

Each tuner gets SCIP and HiGHS, the same training instances, two workers and eight minutes. The
results are cached, so an interrupted benchmark resumes. The tuned settings are then timed on
instances that no tuner saw, in interleaved order.

    pip install --group benchmark    # and Rscript with irace on the PATH
    python benchmarks/realistic.py DATA [--tuners NAME...] [--solvers scip,highs]
"""

import argparse
import json
import random
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from harness import (
    REALISTIC_GAPS,
    SHIFT_SECONDS,
    SOLVER_KEY,
    WORK_DIRECTORY,
    compute_charged_seconds,
    compute_geometric_mean,
    compute_shifted_mean,
    create_scenario,
    load_openers,
    load_or_compute,
    open_campaign,
    record_configuration,
    run_requests,
    split_family_files,
)
from peers.task import TuningTask
from threadpoolctl import threadpool_limits

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.cli.tune_summary import format_tuned
from tracker.ids import compute_content_id
from tracker.spaces.space import Settings

OUTPUT_DIRECTORY = WORK_DIRECTORY / "realistic"
WORKER_COUNT = 2
HARD_FAMILY = "unit_commitment_hard"
GAPS = REALISTIC_GAPS | {HARD_FAMILY: 0.001}
PEERS = [f"{name}.{space}" for name in ("smac", "irace", "optuna") for space in ("compact", "full")]
MAX_SLOWDOWN = 1.25


def get_budget_seconds(family: str) -> float:
    return 1800.0 if family == HARD_FAMILY else 480.0


def get_setup(family: str) -> dict[str, float]:
    """Return the gap and the time limit of the peers and of scoring: that of `tune` by default."""
    return {"gap": GAPS[family], "time_limit": 200 if family == HARD_FAMILY else 60}


def run_miptrack(
    root: Path, files: list[Path], family: str, solvers: list[str], seed: int
) -> dict[str, Any]:
    workspace = Workspace(root)
    result = workspace.tune(
        files,
        family=family,
        budget=get_budget_seconds(family),
        solver=",".join(solvers),
        gap=GAPS[family],
        jobs=WORKER_COUNT,
        seed=seed,
        openers={solver: load_openers(family, solver) for solver in solvers},
    )
    print(format_tuned(result, ""))

    def load_settings(version: int | None) -> Settings:
        recommender = workspace.recommender(version=version)
        parameters = recommender.get_configuration(recommender.best_fixed).parameters
        return parameters | {SOLVER_KEY: recommender.solver}

    return {
        "settings": load_settings(None),
        "candidate": result.candidate and load_settings(result.candidate.version),
        "is_confirmed": not result.is_default_kept,
        "runs": result.runs,
        "solver_share": result.solver_share,
    }


def run_tuner(data: Path, family: str, solvers: list[str], tuner: str, seed: int) -> dict[str, Any]:
    """Return the tuner's final settings, its run count and its share of time in the solver."""
    root = OUTPUT_DIRECTORY / f"{family}.{'-'.join(solvers)}.{tuner}.{seed}"
    shutil.rmtree(root, ignore_errors=True)
    files = split_family_files(data, family)[0]
    if tuner == "miptrack":
        return run_miptrack(root, files, family, solvers, seed)
    name, space = tuner.split(".")
    budget_seconds = get_budget_seconds(family)
    with open_campaign(root, files, WORKER_COUNT, **get_setup(family)) as (campaign, instance_ids):
        scenarios = [create_scenario(solver=solver, **get_setup(family)) for solver in solvers]
        task = TuningTask(
            campaign, scenarios, instance_ids, budget_seconds, seed, space == "compact"
        )
        _, settings = peers.TUNERS[name](task)[-1]
    return {
        "settings": {SOLVER_KEY: solvers[0]} | settings,
        "runs": task.run_count,
        "solver_share": task.solver_seconds / budget_seconds / WORKER_COUNT,
    }


def measure_seconds(
    data: Path, family: str, all_settings: list[Settings], seed: int
) -> list[list[float]]:
    """Return the seconds of each of `all_settings` on each test instance."""
    root, files = OUTPUT_DIRECTORY / f"{family}.scoring", split_family_files(data, family)[1]
    with open_campaign(root, files, WORKER_COUNT, **get_setup(family)) as (campaign, instance_ids):
        requests, rng = {}, random.Random(seed)
        for instance_id in instance_ids:
            for index in rng.sample(range(len(all_settings)), len(all_settings)):
                parameters = dict(all_settings[index])
                setup = create_scenario(
                    solver=parameters.pop(SOLVER_KEY), **get_setup(family)
                ).setup
                campaign.store.record_rows(setups=[setup.to_row()])
                configuration = record_configuration(campaign, parameters, setup.solver)
                requests[index, instance_id] = campaign.create_request(
                    configuration, instance_id, seed, setup=setup
                )
        results = dict(zip(requests, run_requests(campaign, list(requests.values())), strict=True))
    return [
        [compute_charged_seconds(requests[index, id_], results[index, id_]) for id_ in instance_ids]
        for index in range(len(all_settings))
    ]


def score_settings(
    data: Path, family: str, contenders: dict[str, Settings], seed_count: int
) -> dict[str, np.ndarray]:
    """Return each contender's seconds by seed and test instance. Equal settings share runs."""
    keys = {name: json.dumps(settings, sort_keys=True) for name, settings in contenders.items()}
    distinct_keys = sorted(set(keys.values()))
    seconds = np.array(
        [
            load_or_compute(
                OUTPUT_DIRECTORY
                / f"{family}.scores.{compute_content_id(distinct_keys):x}.{seed}.json",
                partial(measure_seconds, data, family, list(map(json.loads, distinct_keys)), seed),
            )
            for seed in range(seed_count)
        ]
    )
    return {name: seconds[:, distinct_keys.index(key)] for name, key in keys.items()}


def report_family(
    data: Path, family: str, solvers: list[str], results: dict[str, dict[str, Any]], seed_count: int
) -> dict[str, float]:
    """Print the family's table, and return each tuner's speed-up over the best untuned solver."""
    contenders: dict[str, Settings] = {solver: {SOLVER_KEY: solver} for solver in solvers}
    for name, result in results.items():
        contenders[name] = result["settings"]
        if result.get("candidate"):
            contenders[f"{name}, unconfirmed"] = result["candidate"]
    seconds = score_settings(data, family, contenders, seed_count)
    means = {name: compute_shifted_mean(times.ravel()) for name, times in seconds.items()}
    best_untuned = min(solvers, key=means.__getitem__)

    def count_slowdowns(name: str, reference: str) -> str:
        log_ratios = np.log((seconds[name] + SHIFT_SECONDS) / (seconds[reference] + SHIFT_SECONDS))
        is_slower = log_ratios.mean(axis=0) > np.log(MAX_SLOWDOWN)
        return f"{is_slower.sum()} of {len(is_slower)}"

    rows = [
        [
            name, settings[SOLVER_KEY], f"{means[name]:.2f}",
            f"{means[best_untuned] / means[name]:.2f}",
            count_slowdowns(name, solvers[0]), count_slowdowns(name, best_untuned),
            results.get(name, {}).get("runs", ""), results.get(name, {}).get("is_confirmed", ""),
        ]
        for name, settings in contenders.items()
    ]  # fmt: skip
    names = ["solver", "seconds", "over best untuned", "slower than baseline", "than best untuned"]
    print(format_table([family, *names, "runs", "confirmed"], rows), end="\n\n", flush=True)
    return {name: means[best_untuned] / means[name] for name in results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--families", nargs="+", default=list(REALISTIC_GAPS), choices=list(GAPS))
    parser.add_argument(
        "--tuners", nargs="+", default=["miptrack", *PEERS], choices=["miptrack", *PEERS]
    )
    parser.add_argument("--solvers", default="scip,highs", help="the first is the baseline solver")
    parser.add_argument("--seed", type=int, default=0, help="seed of the tuners")
    parser.add_argument("--scoring-seeds", type=int, default=2, help="0 makes no test runs")
    arguments = parser.parse_args()
    solvers, speedups = arguments.solvers.split(","), []
    for family in arguments.families:
        results = {
            tuner: load_or_compute(
                OUTPUT_DIRECTORY / f"{family}.{'-'.join(solvers)}.{tuner}.{arguments.seed}.json",
                partial(run_tuner, arguments.data, family, solvers, tuner, arguments.seed),
            )
            for tuner in arguments.tuners
        }
        if arguments.scoring_seeds:
            speedups.append(
                report_family(arguments.data, family, solvers, results, arguments.scoring_seeds)
            )
    for tuner in arguments.tuners if speedups else ():
        mean = compute_geometric_mean([row[tuner] for row in speedups])
        print(f"{tuner}: {mean:.2f}× the best untuned solver, in geometric mean")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
