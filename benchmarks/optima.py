"""Compare the objective values from `solve` with known optima.

    python benchmarks/optima.py DIRECTORY [--time-limit 5] [--solver scip]

DIRECTORY has optima.csv, with the columns file and objective.
"""

import argparse
import csv
import math
import tempfile
from collections import Counter
from pathlib import Path

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.runs import RunStatus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--time-limit", type=float, default=5)
    parser.add_argument("--solver", default="scip")
    arguments = parser.parse_args()
    outcome_counts: Counter[str] = Counter()
    with (
        tempfile.TemporaryDirectory() as root,
        (arguments.directory / "optima.csv").open() as optima_file,
    ):
        for row in csv.DictReader(optima_file):
            path = arguments.directory / row["file"]
            result = Workspace(root).solve(
                path, time_limit=arguments.time_limit, solver=arguments.solver
            )
            outcome = result.status
            if outcome == RunStatus.OPTIMAL:
                known_objective = float(row["objective"])
                is_equal = math.isclose(
                    result.objective, known_objective, rel_tol=1e-6 + result.gap, abs_tol=1e-6
                )
                outcome = "optimal, and equal" if is_equal else "optimal, but different"
            if outcome not in ("optimal, and equal", RunStatus.TIME_LIMIT):
                print(row["file"], row["objective"], result)
            outcome_counts[outcome] += 1
    print(format_table(["outcome", "instances"], outcome_counts.most_common()))


if __name__ == "__main__":
    main()
