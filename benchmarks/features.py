"""Time feature computation and instance registration against SCIP's reading of the same file.

Usage: python benchmarks/features.py [--nonzeros N] [--repeats N]
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyscipopt

from tracker.instances.features import compute_features
from tracker.instances.reading import read_problem, register_instance
from tracker.instances.stored import StoredInstance

ROW_LENGTH = 20


def write_models(directory: Path, nonzeros: int) -> list[Path]:
    """Return the paths of one seeded covering model, half binary, in MPS and LP format."""
    rng = np.random.default_rng(0)
    size = max(nonzeros // ROW_LENGTH, ROW_LENGTH)
    model = pyscipopt.Model()
    model.hideOutput()
    variables = [model.addVar(vtype="BC"[j % 2], obj=rng.uniform(1, 100)) for j in range(size)]
    for _ in range(size):
        columns = rng.choice(size, ROW_LENGTH, replace=False)
        terms = (rng.integers(1, 1000).item() * variables[j] for j in columns)
        model.addCons(pyscipopt.quicksum(terms) >= rng.uniform(1, 100))
    paths = [directory / "covering.mps", directory / "covering.lp"]
    for path in paths:
        model.writeProblem(str(path), verbose=False)
    return paths


def time_call(step: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    step(*arguments)
    return time.perf_counter() - start


def measure_steps(path: Path, repeats: int) -> dict[str, float]:
    """Return the median seconds of each step. Steps are interleaved, so load affects them alike."""
    samples = defaultdict(list)
    for repeat in range(repeats):
        model = pyscipopt.Model()
        model.hideOutput()
        samples["SCIP reads"].append(time_call(model.readProblem, str(path)))
        model.freeProb()
        directory = path.with_name(f"{path.name}-{repeat}")
        samples["register"].append(time_call(register_instance, path, directory))
        samples["parse"].append(time_call(read_problem, path))
        samples["features"].append(time_call(compute_features, StoredInstance(directory).load()))
    return {step: statistics.median(times) for step, times in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nonzeros", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{arguments.nonzeros:,} nonzeros, median of {arguments.repeats}\n")
    print("| Format | Step | Seconds | Against SCIP's read |\n|---|---|---:|---:|")
    with tempfile.TemporaryDirectory() as directory:
        for path in write_models(Path(directory), arguments.nonzeros):
            medians = measure_steps(path, arguments.repeats)
            for step, median in medians.items():
                ratio = median / medians["SCIP reads"]
                print(f"| {path.suffix} | {step} | {median:.3f} | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
