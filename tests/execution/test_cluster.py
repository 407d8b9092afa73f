import inspect
import json
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from distributed import Client

import tracker
from tracker.errors import MiptrackError, UsageError
from tracker.execution import cluster, dask_worker
from tracker.execution.checking.answers import check_answer
from tracker.execution.cluster import Cluster
from tracker.instances.reading import register_instance
from tracker.jobs.progress import Progress
from tracker.runs import RunRequest

# The last tests kill a worker and the scheduler.
pytestmark = pytest.mark.xdist_group("cluster")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


class DaskProcesses:
    """A real scheduler and workers, each in a process and a directory of its own."""

    def __init__(self, directory):
        self.directory, self.processes = directory, {}

    def start_process(self, name, *arguments):
        self.processes[name] = psutil.Popen(
            [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard",
             "--dashboard-address", "127.0.0.1:0"],
            cwd=Path(tracker.__file__).parents[1],
            stderr=subprocess.DEVNULL,
        )  # fmt: skip

    def start_workers(self):
        """Start workers until there are two, and return their names by address."""
        for name in ("a", "b"):
            if name not in self.processes or self.processes[name].poll() is not None:
                self.start_process(
                    name, "worker", self.address, "--name", name, "--nthreads", "1", "--no-nanny",
                    "--local-directory", str(self.directory / name),
                )  # fmt: skip
        wait_until(lambda: len(self.client.nthreads()) == 2)
        return self.client.run(lambda dask_worker: dask_worker.name)

    def list_instance_copies(self, name=""):
        return list((self.directory / name).rglob("problem.npz"))

    def list_solver_processes(self, name):
        return self.processes[name].children()

    def patch_worker(self, address, name, value):
        """Make the function `name` return `value` on one worker. None restores the function."""

        def replace_function():
            original = vars(dask_worker).setdefault(f"real_{name}", getattr(dask_worker, name))
            setattr(dask_worker, name, original if value is None else lambda: value)

        self.client.run(replace_function, workers=[address])


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    dask = DaskProcesses(tmp_path_factory.mktemp("dask"))
    file = dask.directory / "scheduler.json"
    try:
        dask.start_process("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        dask.address = json.loads(file.read_text())["address"]
        with Client(dask.address, set_as_default=False, timeout=5) as dask.client:
            yield dask
    finally:
        for process in dask.processes.values():
            if process.poll() is None:
                process.kill()
                process.wait()


@pytest.fixture
def dask(dask_cluster):
    dask_cluster.workers = dask_cluster.start_workers()
    return dask_cluster


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """A quick run, and one that reaches its time limit."""
    directory = tmp_path_factory.mktemp("instances")

    def create_request(name, size, time_limit):
        register_instance(
            tracker.generate("set-cover", directory, 1, size=size)[0], directory / name
        )
        return RunRequest(
            solver="scip", instance_directory=directory / name, time_limit_seconds=time_limit
        )

    return create_request("quick", 0.2, 30), create_request("slow", 4, 2)


def test_instance_is_sent_once_per_worker_and_deleted_on_close(dask, requests, monkeypatch):
    sent, read_files = [], cluster._read_instance_files
    monkeypatch.setattr(
        cluster, "_read_instance_files", lambda request: sent.append(request) or read_files(request)
    )
    with closing(Cluster(dask.address, None)) as runner:
        assert runner.slots == 2
        results = [future.result(60) for future in [runner.submit(requests[0]) for _ in range(6)]]
        assert {(r.status, r.violation, r.sense) for r in results} == {("optimal", None, 1)}
        assert len(sent) == len(dask.list_instance_copies()) == 2
        pending_future = runner.submit(requests[1])
        wait_until(lambda: any(dask.client.processing().values()))
        runner.close()
    assert isinstance(pending_future.exception(60), MiptrackError)
    assert (
        not dask.list_instance_copies()
        + dask.list_solver_processes("a")
        + dask.list_solver_processes("b")
    )
    wait_until(
        lambda: not dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    )


def test_solver_crash_is_a_result_and_the_dask_worker_survives(dask, requests):
    with closing(Cluster(dask.address, 1)) as runner:
        runner.submit(requests[0]).result(60)
        future = runner.submit(requests[1])
        (solver,) = dask.list_solver_processes("a") + dask.list_solver_processes("b")
        wait_until(lambda: solver.status() == psutil.STATUS_RUNNING)
        solver.kill()
        result = future.result(60)
    assert (result.status, result.solver_status) == ("crashed", "signal SIGKILL")
    assert len(dask.client.nthreads()) == 2


@pytest.mark.parametrize(
    ("function", "expected_text"),
    [
        (dask_worker.get_machine_type, "other-cpu"),
        (dask_worker.compute_code_version, "another version"),
    ],
)
def test_incompatible_worker_is_reported_and_excluded(dask, function, expected_text):
    address, notes = next(iter(dask.workers)), []
    dask.patch_worker(address, function.__name__, "other-cpu")
    try:
        with closing(Cluster(dask.address, None, notes.append)) as runner:
            assert runner.slots == 1
    finally:
        dask.patch_worker(address, function.__name__, None)
    (note,) = notes
    assert expected_text in note


def test_code_version_covers_the_code_that_makes_and_checks_runs(monkeypatch):
    hashed = []
    monkeypatch.setattr(Path, "read_bytes", lambda path: hashed.append(path) or b"")
    dask_worker.compute_code_version.__wrapped__()
    modules = {
        inspect.getmodule(member)
        for member in (Cluster, RunRequest, check_answer, register_instance)
    }
    assert {Path(module.__file__) for module in modules} <= set(hashed)


def test_other_solver_version_makes_no_run(dask, requests):
    with closing(Cluster(dask.address, None, lambda _: None)) as runner:
        runner._get_solver_version = lambda _: "1.0"
        with pytest.raises(MiptrackError, match=r"has scip \d.*this machine has 1\.0"):
            runner.submit(requests[0]).result(60)


def test_workers_clean_up_after_the_idle_timeout(dask, requests):
    dask.client.run(lambda: setattr(dask_worker, "IDLE_TIMEOUT_SECONDS", 0.3))
    with closing(Cluster(dask.address, 1)) as runner:
        runner.submit(requests[0]).result(60)
        wait_until(
            lambda: (
                not dask.list_instance_copies()
                + dask.list_solver_processes("a")
                + dask.list_solver_processes("b")
            )
        )
        dask.client.run(lambda seconds: setattr(dask_worker, "IDLE_TIMEOUT_SECONDS", seconds), 600)
        assert runner.submit(requests[0]).result(60).status == "optimal"


def test_killed_worker_neither_loses_nor_duplicates_a_run(dask, tmp_path):
    (address,) = (address for address, name in dask.workers.items() if name == "a")

    class WorkerKiller(Progress):
        def advance(self, done, total, text):
            process = dask.processes["a"]
            if "runs" in text and process.poll() is None and dask.client.processing()[address]:
                process.kill()
                process.wait()

    files = tracker.generate("set-cover", tmp_path / "models", 2, size=0.2)
    workspace = tracker.Workspace(tmp_path, progress=WorkerKiller(), mirror=False)
    workspace.collect(files, design="random", configurations=4, seeds=3, scheduler=dask.address)
    assert dask.processes["a"].poll() is not None
    counts = workspace.sql(
        "SELECT count(*), count(DISTINCT (instance_id, configuration_id, seed)), "
        "count_if(status = 'optimal') FROM runs"
    )
    assert counts.values.tolist() == [[24, 24, 24]]
    assert not dask.list_instance_copies("b") + dask.list_solver_processes("b")


def test_lost_scheduler_ends_the_runs_with_an_error(dask_cluster, requests, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 1.5)
    if not dask_cluster.client.nthreads():
        dask_cluster.start_workers()
    with closing(Cluster(dask_cluster.address, None)) as runner:
        future = runner.submit(requests[1])
        wait_until(lambda: any(dask_cluster.client.processing().values()))
        dask_cluster.client.close()
        dask_cluster.processes["scheduler"].kill()
        with pytest.raises(MiptrackError, match="Finished runs are stored"):
            future.result(60)


def test_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistened_socket.getsockname()[1]}"
        with pytest.raises(MiptrackError, match=f"No Dask scheduler answers at {address}"):
            Cluster(address, None)


def test_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match=r"pip install .dask\[distributed\]"):
        Cluster("unused", None)
