"""Measure the time per run beyond reading and solving: checking, recording and communication.

python benchmarks/overhead.py [--runs 300]
"""

import argparse
import tempfile
import time
from pathlib import Path

from harness import open_campaign, record_configuration, run_request

from tracker import generate
from tracker.cli.output import format_table
from tracker.runs import RunResult

CAP_SECONDS = 0.05


def measure_overhead(kind: str, size: float, run_count: int) -> list[object]:
    """Return a table row with the milliseconds per run of solving, reading and overhead."""
    with tempfile.TemporaryDirectory() as directory:
        files = generate(kind, Path(directory, "models"), 5, size)
        with open_campaign(Path(directory), files) as (campaign, instance_ids):
            default = record_configuration(campaign, {})

            def run_default(index: int, seed: int) -> RunResult:
                instance_id = instance_ids[index % len(instance_ids)]
                request = campaign.create_request(default, instance_id, seed, CAP_SECONDS)
                return run_request(campaign, request)

            for index in range(len(instance_ids)):  # starts the worker and writes SCIP's files
                run_default(index, seed=0)
            start_time = time.perf_counter()
            results = [run_default(index, seed=index) for index in range(run_count)]
            campaign.store.flush()
            wall_seconds = time.perf_counter() - start_time
    solve_seconds = sum(result.seconds for result in results)
    read_seconds = sum(result.read_seconds for result in results)
    totals = solve_seconds, read_seconds, wall_seconds - solve_seconds - read_seconds
    return [f"{kind}, size {size:g}", *(f"{1000 * total / run_count:.1f}" for total in totals)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    run_count = parser.parse_args().runs
    sizes = {"knapsack": 0.2, "hydro": 1, "set-cover": 2}
    rows = [measure_overhead(kind, size, run_count) for kind, size in sizes.items()]
    print(format_table(["ms a run", "solving", "reading", "overhead"], rows))


if __name__ == "__main__":
    main()
