"""miptrack against SMAC3, Optuna, ParamILS and random search, at the same budget.

Each tuner gets the same runner and training instances, a fresh workspace, one worker and 180 s.
Results are cached, so an interrupted benchmark resumes and the other tuners run only once. The
incumbents are then timed on test instances, in interleaved order.

    pip install --group benchmark
    python benchmarks/tuners.py DATA    # DATA holds families/gisp, network_flow and covering
"""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import peers
from harness import (
    WORK_DIRECTORY,
    compute_geometric_mean,
    compute_shifted_mean,
    load_openers,
    load_or_compute,
    open_campaign,
    score_contenders,
    split_family_files,
)
from peers.task import TuningTask
from threadpoolctl import threadpool_limits

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.ids import compute_content_id
from tracker.runs import Objective
from tracker.solvers.catalog import load_space
from tracker.spaces.space import Settings

BUDGET_SECONDS, TIME_LIMIT_SECONDS, TEST_COUNT = 180.0, 30.0, 10
CAP_FACTOR = 3.0
"""A test run is capped at this many times the default's time, plus one second."""
CHECKPOINT_SECONDS = (BUDGET_SECONDS / 4, BUDGET_SECONDS)
PEER_RESULTS_DIRECTORY = Path(__file__).parent / "peer_choices"
OUTPUT_DIRECTORY = WORK_DIRECTORY / "tuners"
SEED_COUNTS = {"miptrack": 2, "smac": 2, "optuna": 2, "paramils": 1, "random": 1}
FAMILIES = ("gisp", "network_flow", "covering", "hydro", "auctions", "facility-location")


def run_tuner(data_directory: Path, family: str, tuner: str, seed: int) -> dict[str, Any]:
    """Return the tuner's incumbent trajectory, run count and share of time in the solver."""
    root = OUTPUT_DIRECTORY / f"{family}.{tuner}.{seed}"
    files = split_family_files(data_directory, family, TEST_COUNT)[0]
    shutil.rmtree(root, ignore_errors=True)
    if tuner in peers.TUNERS:
        with open_campaign(root, files, time_limit=TIME_LIMIT_SECONDS) as (campaign, instance_ids):
            task = TuningTask(campaign, [campaign.scenario], instance_ids, BUDGET_SECONDS, seed)
            trajectory = peers.TUNERS[tuner](task)
        solver_share = task.solver_seconds / BUDGET_SECONDS
        return {"trajectory": trajectory, "runs": task.run_count, "solver_share": solver_share}
    workspace = Workspace(root)
    result = workspace.tune(
        files,
        family=family,
        budget=BUDGET_SECONDS,
        time_limit=TIME_LIMIT_SECONDS,
        objective=Objective.TIME,
        jobs=1,
        seed=seed,
        openers=load_openers(family),
    )
    incumbents = workspace.sql(
        "SELECT elapsed_seconds, parameters FROM incumbents "
        "JOIN configurations USING (configuration_id) ORDER BY elapsed_seconds"
    )
    trajectory = [(0.0, {})]
    trajectory += [(seconds, json.loads(text)) for seconds, text in incumbents.to_numpy()]
    champion = workspace.recommender()  # the default, if validation rejected the incumbent
    trajectory.append((BUDGET_SECONDS, champion.get_configuration(champion.best_fixed).parameters))
    return {"trajectory": trajectory, "runs": result.runs, "solver_share": result.solver_share}


def get_result_path(family: str, tuner: str, seed: int) -> Path:
    directory = OUTPUT_DIRECTORY if tuner == "miptrack" else PEER_RESULTS_DIRECTORY
    return directory / f"{family}.{tuner}.{seed}.json"


def get_incumbent_at(trajectory: list[tuple[float, Settings]], seconds: float) -> Settings:
    return [settings for elapsed, settings in trajectory if elapsed <= seconds][-1]


def measure_test_seconds(
    data_directory: Path, family: str, settings_by_method: dict[str, Settings]
) -> dict[str, list[float]]:
    files = split_family_files(data_directory, family, TEST_COUNT)[1]
    root = OUTPUT_DIRECTORY / f"{family}.scoring"
    per_instance = {name: [settings] * len(files) for name, settings in settings_by_method.items()}
    with open_campaign(root, files, time_limit=TIME_LIMIT_SECONDS) as (campaign, instance_ids):
        rows_by_method = score_contenders(campaign, instance_ids, per_instance, CAP_FACTOR)
    return {name: [row["charged"] for row in rows] for name, rows in rows_by_method.items()}


def compute_speedups(
    data_directory: Path, family: str, tuning_results: dict[str, list[dict[str, Any]]]
) -> dict[str, float]:
    """Return the geometric mean speed-up over the seeds, keyed by `tuner@seconds`."""
    space = load_space("scip")
    opener = space.to_settings(space.find_nearest_point(load_openers(family)[0]))
    settings_by_method: dict[str, Settings] = {
        "default": {},
        "default again": {},
        "best opener": opener,
    }
    for tuner, results in tuning_results.items():
        for seed, result in enumerate(results):
            settings_by_method |= {
                f"{tuner}@{t:g}#{seed}": get_incumbent_at(result["trajectory"], t)
                for t in CHECKPOINT_SECONDS
            }
    path = OUTPUT_DIRECTORY / f"{family}.scores.{compute_content_id(settings_by_method):x}.json"
    seconds = load_or_compute(
        path, partial(measure_test_seconds, data_directory, family, settings_by_method)
    )
    seed_speedups: dict[str, list[float]] = {}
    for name, times in seconds.items():
        speedup = compute_shifted_mean(seconds["default"]) / compute_shifted_mean(times)
        seed_speedups.setdefault(name.partition("#")[0], []).append(speedup)
    return {name: compute_geometric_mean(values) for name, values in seed_speedups.items()} | {
        "default seconds": compute_shifted_mean(seconds["default"])
    }


def plot_speedups(means: dict[str, float], tuners: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for tuner in tuners:
        curve = [1.0, *(means[f"{tuner}@{seconds:g}"] for seconds in CHECKPOINT_SECONDS)]
        axes.plot([0, *CHECKPOINT_SECONDS], curve, marker="o", label=tuner)
    axes.axhline(means["best opener"], color="grey", linestyle=":", label="best opener, no tuning")
    axes.set(xlabel="Budget (s)", ylabel="Held-out speed-up over the default")
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--families", nargs="+", default=FAMILIES, choices=FAMILIES)
    parser.add_argument("--tuners", nargs="+", default=list(SEED_COUNTS), choices=list(SEED_COUNTS))
    parser.add_argument("--seeds", type=int, default=2, help="maximum number of seeds per tuner")
    parser.add_argument("--no-scoring", action="store_true", help="tune, but make no test runs")
    arguments = parser.parse_args()
    tuning_results = {
        family: {
            tuner: [
                load_or_compute(
                    get_result_path(family, tuner, seed),
                    partial(run_tuner, arguments.data, family, tuner, seed),
                )
                for seed in range(min(SEED_COUNTS[tuner], arguments.seeds))
            ]
            for tuner in arguments.tuners
        }
        for family in arguments.families
    }
    if arguments.no_scoring:
        return
    by_family = {
        family: compute_speedups(arguments.data, family, tuning_results[family])
        for family in tuning_results
    }
    names = [name for name in by_family[arguments.families[0]] if name != "default"]
    means = {
        name: compute_geometric_mean([row[name] for row in by_family.values()]) for name in names
    }
    rows = [[name, *(f"{row[name]:.2f}" for row in (*by_family.values(), means))] for name in names]
    for tuner in arguments.tuners:
        shares = [
            compute_geometric_mean([result["solver_share"] for result in results[tuner]])
            for results in tuning_results.values()
        ]
        rows.append(
            [f"{tuner} in solver", *(f"{s:.0%}" for s in (*shares, compute_geometric_mean(shares)))]
        )
    print(format_table(["speed-up", *by_family, "geometric mean"], rows))
    plot_speedups(means, arguments.tuners, OUTPUT_DIRECTORY / "speedup.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
