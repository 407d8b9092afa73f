"""`tune` against the tuners that come with CPLEX and Gurobi, at the same wall time.

The models fit the free editions. The vendors' licences may restrict publishing what this prints.

    python benchmarks/vendors.py [--budget 60]
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import (
    WORK_DIRECTORY,
    compute_geometric_mean,
    compute_shifted_mean,
    load_or_compute,
    open_campaign,
    score_contenders,
)

from tracker import Workspace, generate
from tracker.cli.output import format_table
from tracker.solvers import load_solver
from tracker.solvers.catalog import read_settings
from tracker.spaces.space import Settings

OUTPUT_DIRECTORY = WORK_DIRECTORY / "vendors"
SIZES = {"hydro": 1.9, "knapsack": 1.3, "job-shop": 1.3}
TRAINING_COUNT, TEST_COUNT = 30, 12
PILOT_FILE_COUNT = 2


def run_cplex_tuner(files: list[Path], seconds: float, output_path: Path) -> None:
    """Tune on as many files as fill `seconds`, going by a pilot run that is not charged.

    CPLEX stops when it has tried all its candidates, even if time is left.
    """
    started = time.monotonic()
    tune_cplex_problem_set(files[:PILOT_FILE_COUNT], seconds, output_path)
    file_count = int(0.9 * PILOT_FILE_COUNT * seconds / (time.monotonic() - started))
    if file_count > PILOT_FILE_COUNT:
        tune_cplex_problem_set(files[:file_count], seconds, output_path)


def tune_cplex_problem_set(files: list[Path], seconds: float, output_path: Path) -> None:
    import cplex

    with cplex.Cplex() as solver:
        for set_stream in (
            solver.set_log_stream,
            solver.set_results_stream,
            solver.set_warning_stream,
        ):
            set_stream(None)
        parameters = solver.parameters
        parameters.timelimit.set(seconds)
        parameters.tune.timelimit.set(seconds / 10)
        names = [str(file) for file in files]
        parameters.tune_problem_set(names, fixed_parameters_and_values=[(parameters.threads, 1)])
        parameters.write_file(str(output_path))


def run_gurobi_tuner(files: list[Path], seconds: float, output_path: Path) -> None:
    """Tune on the first file, since gurobipy tunes one model at a time, over several seeds."""
    import gurobipy

    with gurobipy.Env(params={"OutputFlag": 0}) as env, gurobipy.read(str(files[0]), env) as model:
        model.setParam("Threads", 1)
        model.setParam("TuneTimeLimit", seconds)
        model.tune()
        if model.TuneResultCount:
            model.getTuneResult(0)
        model.write(str(output_path))


def run_vendor_tuner(solver: str, files: list[Path], seconds: float) -> Settings:
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "tuned.prm")
        {"cplex": run_cplex_tuner, "gurobi": run_gurobi_tuner}[solver](files, seconds, output_path)
        settings = read_settings(solver, output_path)
    return {
        name: value for name, value in settings.items() if not load_solver(solver).is_reserved(name)
    }


def run_miptrack(solver: str, files: list[Path], seconds: float, root: Path) -> Settings:
    shutil.rmtree(root, ignore_errors=True)
    Workspace(root).tune(files, solver=solver, budget=seconds, jobs=1)
    champion = Workspace(root).recommender()
    return champion.get_configuration(champion.best_fixed).parameters


def compare_tuners(solver: str, kind: str, seconds: float) -> tuple[float, float, float]:
    """Return the mean test seconds of the default, the vendor's settings and miptrack's."""
    files = generate(kind, OUTPUT_DIRECTORY / kind, TRAINING_COUNT + TEST_COUNT, SIZES[kind])
    training_files, test_files = files[:TRAINING_COUNT], files[TRAINING_COUNT:]
    name = f"{solver}.{kind}.{seconds:g}"
    settings_by_method = {
        "default": {},
        "vendor": load_or_compute(
            OUTPUT_DIRECTORY / f"{name}.theirs.json",
            partial(run_vendor_tuner, solver, training_files, seconds),
        ),
        "miptrack": load_or_compute(
            OUTPUT_DIRECTORY / f"{name}.ours.json",
            partial(run_miptrack, solver, training_files, seconds, OUTPUT_DIRECTORY / name),
        ),
    }
    per_instance = {
        method: [settings] * len(test_files) for method, settings in settings_by_method.items()
    }
    scoring_root = OUTPUT_DIRECTORY / f"{name}.scoring"
    with open_campaign(scoring_root, test_files, solver=solver) as (campaign, instance_ids):
        runs = score_contenders(campaign, instance_ids, per_instance)
    default_seconds, vendor_seconds, miptrack_seconds = (
        compute_shifted_mean([run["charged"] for run in runs[method]]) for method in runs
    )
    return default_seconds, vendor_seconds, miptrack_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--budget", type=float, default=60, help="seconds for each tuner and family"
    )
    parser.add_argument("--solvers", nargs="+", default=["cplex", "gurobi"])
    arguments = parser.parse_args()
    rows = []
    for solver in arguments.solvers:
        means = {kind: compare_tuners(solver, kind, arguments.budget) for kind in SIZES}
        means["geometric mean"] = tuple(
            map(compute_geometric_mean, zip(*means.values(), strict=True))
        )
        for kind, (default_seconds, vendor_seconds, miptrack_seconds) in means.items():
            values = (
                default_seconds,
                default_seconds / vendor_seconds,
                default_seconds / miptrack_seconds,
                vendor_seconds / miptrack_seconds,
            )
            rows.append([solver, kind, *(f"{number:.2f}" for number in values)])
    print(
        format_table(
            ["solver", "family", "default s", "vendor", "miptrack", "miptrack ÷ vendor"], rows
        )
    )


if __name__ == "__main__":
    main()
