"""Measure the results per second that one coordinator records, through `collect` and the database.

Usage: python benchmarks/coordinator.py [--runs N] [--slots N] [--profile]

Every run is answered at once with one real result, so that solving costs nothing: first in this
process, then by a Dask scheduler and worker on loopback, which share this machine's cores.
"""

import argparse
import cProfile
import pstats
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import psutil
from distributed import Client

import tracker
from tracker.execution import dask_worker
from tracker.execution.cluster import Cluster
from tracker.execution.pool import Runner, get_machine_type
from tracker.execution.preparation import list_runnable_instances
from tracker.execution.single_run import execute_run
from tracker.jobs.collect import collect, sample_design
from tracker.jobs.progress import Progress
from tracker.registry.scenarios import PreviousSetups, SetupOptions, resolve_scenario
from tracker.runs import RunRequest, RunResult
from tracker.store.database import Store

CONFIGURATION_COUNT = 50


class InstantRunner:
    def __init__(self, slots: int, result: RunResult) -> None:
        self.slots, self.machine, self.result = slots, get_machine_type(), result

    def submit(self, request: RunRequest) -> Future[RunResult]:
        future: Future[RunResult] = Future()
        future.set_result(self.result)
        return future

    def close(self) -> None:
        pass


def stub_runs(result: RunResult) -> None:
    """Make every run return `result`. This is called on the Dask worker."""
    dask_worker.supervise_run = lambda worker, request: result
    dask_worker.Worker.call = lambda worker, function, solver: dask_worker.get_solver_version(
        solver
    )


@contextmanager
def open_dask_runner(slots: int, result: RunResult, directory: str) -> Iterator[Runner]:
    file = f"{directory}/scheduler.json"
    common_arguments = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    common_arguments += ["--dashboard-address", "127.0.0.1:0"]
    roles = [
        ["scheduler", "--port", "0"],
        ["worker", "--nthreads", str(slots), "--no-nanny", "--local-directory", directory],
    ]
    with ExitStack() as stack:
        for role in roles:
            command = [sys.executable, "-m", "dask", *role, *common_arguments]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        client = stack.enter_context(Client(scheduler_file=file))
        client.wait_for_workers(1, timeout=60)
        client.run(stub_runs, result)
        yield stack.enter_context(closing(Cluster(client.scheduler.address, None)))


def get_cpu_seconds() -> np.ndarray:
    """Return the CPU seconds of this process, and of Dask's scheduler and worker if they run."""
    processes = [psutil.Process(), *sorted(psutil.Process().children(), key=lambda p: p.pid)]
    return np.array([sum(process.cpu_times()[:2]) for process in processes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--profile", action="store_true", help="the main thread, without Dask")
    options = parser.parse_args()
    print("runner      runs  seconds  results/s  CPU ms each: coordinator, scheduler, worker")
    for name in ["instant"] if options.profile else ["instant", "dask"]:
        with tempfile.TemporaryDirectory() as directory:
            files = tracker.generate("set-cover", Path(directory, "models"), 1, size=0.2)
            family = tracker.Workspace(directory, mirror=False).add(files).family
            store = Store(Path(directory))
            setup = resolve_scenario(
                family, SetupOptions(), PreviousSetups(), get_machine_type(), 60
            )
            (instance_id,) = list_runnable_instances(store, family, Progress())
            instance_directory = store.get_instance_directory(instance_id)
            result = execute_run(RunRequest(solver="scip", instance_directory=instance_directory))
            seed_count = max(1, options.runs // CONFIGURATION_COUNT)
            design = sample_design(setup.scenario, "random", CONFIGURATION_COUNT, 0, seed_count)
            instant = nullcontext(InstantRunner(options.slots, result))
            with (
                open_dask_runner(options.slots, result, directory)
                if name == "dask"
                else instant as runner,
                cProfile.Profile() if options.profile else nullcontext() as profile,
            ):
                start_time, start_cpu_seconds = time.perf_counter(), get_cpu_seconds()
                collected = collect(
                    store, setup, runner, "random", design, seed_count, 0, Progress()
                )
                runs = collected.runs_made
                seconds = time.perf_counter() - start_time
                cpu_text = ", ".join(
                    f"{ms:.1f}" for ms in (get_cpu_seconds() - start_cpu_seconds) * 1000 / runs
                )
            print(f"{name:8} {runs:7,} {seconds:8.1f} {runs / seconds:10.0f}  {cpu_text}")
            if profile:
                pstats.Stats(profile).sort_stats("cumulative").print_stats(25)


if __name__ == "__main__":
    main()
