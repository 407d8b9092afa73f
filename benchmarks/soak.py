"""Soak test of a workspace: kills, concurrent jobs, a full or read-only disk, a lost MLflow store.

python benchmarks/soak.py [--kills 200] [--seed 0] [--folder DIR] [--only SCENARIO ...]

Each job logs every write that miptrack has acknowledged. After every fault, each logged write must
match exactly one row. With --folder, a later invocation resumes after the last verified kill.
The two disk scenarios mount a small tmpfs in a private mount namespace, which requires Linux.
"""

import argparse
import importlib
import itertools
import json
import multiprocessing
import os
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

import psutil

from tracker import Workspace, generate
from tracker.errors import MiptrackError, UsageError
from tracker.jobs.progress import Progress
from tracker.runs import RunStatus
from tracker.store import schema
from tracker.store.database import Store

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]
# Imported before the jobs are forked, so that a kill interrupts real work rather than an import.
PRELOADED_MODULES = [
    "tracker.jobs.tune", "tracker.jobs.import_results", "tracker.jobs.solve",
    "tracker.jobs.collect", "pandas", "pyscipopt", "sklearn.ensemble", "sklearn.cluster",
]  # fmt: skip
TABLE_ROW_COUNT, BUDGET_SECONDS, KILLS_PER_MIRROR_KILL = 90, 4, 50
VIOLATION_QUERIES = {
    "dangling references": "FROM orphans",
    "a run id used twice": "SELECT run_id FROM observations GROUP BY run_id HAVING count(*) > 1",
    "a run stored twice": """SELECT finished_at FROM observations WHERE finished_at IS NOT NULL
        GROUP BY instance_id, configuration_id, finished_at HAVING count(*) > 1""",
    "an import stored in part or twice": f"""SELECT seed FROM observations
        WHERE finished_at IS NULL GROUP BY seed HAVING count(*) <> {TABLE_ROW_COUNT}""",
    "features stored twice": """SELECT instance_id FROM feature_vectors
        GROUP BY instance_id, source HAVING count(*) > 1""",
    "a gap or a repeat in the versions": """SELECT family FROM models GROUP BY family
        HAVING list_sort(list(version)) <> range(1, count(*) + 1)""",
    "a partial migration": "FROM duckdb_columns WHERE column_name = 'halfway'",
}
STORED_WRITE_QUERIES = {
    "run": "SELECT strftime(finished_at, '%Y-%m-%d %H:%M:%S.%f') FROM observations",
    "import": "SELECT seed FROM observations WHERE finished_at IS NULL",
    "version": "SELECT family || ' ' || version FROM models",
}
DIGEST_QUERY = """SELECT
    max(run_id), sum(hash(run_id, instance_id, configuration_id, seed, seconds))
    FROM observations WHERE run_id <= ?"""
MIGRATION_SQL = """ALTER TABLE observations ADD halfway INTEGER DEFAULT 1;
    CREATE TABLE rewritten AS SELECT * EXCLUDE (halfway) FROM observations;
    ALTER TABLE observations DROP halfway; DROP TABLE rewritten;"""
DISK_SCENARIOS = {"full-disk", "read-only"}
EVENT_LOG_NAME = "events.jsonl"


@dataclass(frozen=True)
class Sandbox:
    """A workspace at `root`, and a directory on a healthy disk for input files and an event log."""

    root: Path
    data_directory: Path

    def open_workspace(self, **options: Any) -> Workspace:
        return Workspace(self.root, **{"mirror": False} | options)

    def log_event(self, kind: str, value: object) -> None:
        with (self.data_directory / EVENT_LOG_NAME).open("a") as file:
            file.write(json.dumps([kind, value]) + "\n")

    def read_events(self, kind: str) -> list[Any]:
        """Return the logged values of `kind`, oldest first."""
        lines = (self.data_directory / EVENT_LOG_NAME).read_text().splitlines()
        return [value for name, value in map(json.loads, lines) if name == kind]


Job = Callable[[Sandbox], object]


def populate_workspace(sandbox: Sandbox) -> None:
    """Create one family with imported runs, and one with files, runs and a champion."""
    sandbox.log_event("import", 0)
    files = generate("set-cover", sandbox.data_directory / "models", 8, 0.15)
    generate("set-cover", sandbox.data_directory / "new", 1, 0.15, seed=1)
    workspace = sandbox.open_workspace()
    workspace.import_results(write_results_table(sandbox, 0), family="table", time_limit=9)
    workspace.collect(files[1:], family="models", design="random", configurations=1, jobs=1)
    workspace.train(family="models")
    workspace.add(files[0], family="models")


def write_results_table(sandbox: Sandbox, seed: int) -> Path:
    """Write a CSV file of random runs with `seed`, and return its path."""
    rng, names = random.Random(seed), ("default", "bold", "careful")
    rows = (
        f"i{index // 3},{names[index % 3]},{seed},optimal,{rng.random()}\n"
        for index in range(TABLE_ROW_COUNT)
    )
    path = sandbox.data_directory / "table.csv"
    path.write_text("instance,configuration,seed,status,seconds\n" + "".join(rows))
    return path


def tune_family(sandbox: Sandbox) -> None:
    try:
        result = sandbox.open_workspace().tune(family="models", budget=BUDGET_SECONDS, jobs=1)
    except UsageError as error:
        if "ran out" not in str(error):  # so short a budget may run out on a busy machine
            raise
    else:
        sandbox.log_event("version", f"models {result.trained.version}")


def import_table(sandbox: Sandbox, **options: Any) -> None:
    """Import the next table, which after a kill is the same table again."""
    seed = max(sandbox.read_events("import")) + 1
    table_path = write_results_table(sandbox, seed)
    sandbox.open_workspace(**options).import_results(table_path, family="table")
    sandbox.log_event("import", seed)


def train_version(sandbox: Sandbox) -> None:
    result = sandbox.open_workspace().train(family="table")
    sandbox.log_event("version", f"table {result.version}")


def apply_migration(sandbox: Sandbox) -> None:
    """Apply an extra migration that reuses the last version number.

    It is therefore always pending in this process, and other processes see no newer schema.
    """
    last_script = schema.list_scripts("migrations")[-1]
    if not last_script.stem.endswith("again"):
        directory = sandbox.data_directory / "schemas"
        shutil.rmtree(directory, ignore_errors=True)
        schema.SCHEMA_DIRECTORY = shutil.copytree(schema.SCHEMA_DIRECTORY, directory)
        (directory / "migrations" / f"{last_script.stem}_again.sql").write_text(MIGRATION_SQL)
    with Store(sandbox.root).write():
        pass
    sandbox.log_event("migration", None)


def solve_instances(sandbox: Sandbox) -> None:
    """Solve an instance that was solved before, one that was only added, and a new one."""
    added_file, solved_file, *_ = sorted(sandbox.data_directory.glob("models/*"))
    for file in (solved_file, added_file, *sandbox.data_directory.glob("new/*")):
        result = sandbox.open_workspace().solve(file, family="models")
        assert result.status == RunStatus.OPTIMAL, result


MAX_CPU_SECONDS: dict[Job, float] = {
    tune_family: BUDGET_SECONDS,
    import_table: 1.0,
    train_version: 2.0,
    apply_migration: 1.2,
}
"""The latest time at which each job is killed. It allows the job to finish at least once."""


def verify_database(sandbox: Sandbox) -> None:
    """Assert that the database is consistent, and has lost or changed no acknowledged write."""
    with Store(sandbox.root).read() as session:
        for violation, query in VIOLATION_QUERIES.items():
            assert not (rows := session.execute_sql(query).fetchall()), f"{violation}: {rows[:5]}"
        for kind, query in STORED_WRITE_QUERIES.items():
            stored = {value for (value,) in session.execute_sql(query).fetchall()}
            lost = set(sandbox.read_events(kind)) - stored
            assert not lost, f"{kind} lost: {lost}"
        if digests := sandbox.read_events("digest"):
            last_run_id, digest = digests[-1]
            rows = session.execute_sql(DIGEST_QUERY, [last_run_id]).fetchall()
            assert rows == [(last_run_id, digest)], "old runs changed"
        sandbox.log_event("digest", session.execute_sql(DIGEST_QUERY, [2**62]).fetchall()[0])


def start_job(job: Job, sandbox: Sandbox, repeat: bool = False) -> BaseProcess:
    """Return a forked process that runs `job`, in a loop if `repeat`, and logs its stored runs."""

    def run_job() -> None:
        record_rows = Store.record_rows

        def record_and_log_rows(store: Store, **tables: Any) -> None:
            record_rows(store, **tables)
            for row in tables.get("observations", ()):
                sandbox.log_event("run", f"{row['finished_at']:%Y-%m-%d %H:%M:%S.%f}")

        Store.record_rows = record_and_log_rows  # type: ignore[assignment,method-assign]
        job(sandbox)
        while repeat and os.getppid() == parent_pid:
            job(sandbox)

    parent_pid = os.getpid()
    process = multiprocessing.get_context("fork").Process(target=run_job, daemon=True)
    process.start()
    return process


def run_jobs(sandbox: Sandbox, *jobs: Job) -> None:
    """Run `jobs` concurrently, and assert that all succeed."""
    for process in [start_job(job, sandbox) for job in jobs]:
        process.join()
        assert process.exitcode == 0, f"a job failed in {sandbox.root}"


def measure_cpu_seconds(pid: int | None = None) -> float:
    """Return the CPU time of process `pid`, or of this one, and its live and exited children."""
    parent, total = psutil.Process(pid), 0.0
    for process in (parent, *parent.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def kill_jobs(sandbox: Sandbox, cpu_limits: dict[Job, float]) -> None:
    """Start the jobs together, kill each at its limit in CPU seconds, and verify the database.

    CPU time, unlike wall time, makes the point of the kill independent of the machine's load.
    """
    running = {start_job(job, sandbox, repeat=True): limit for job, limit in cpu_limits.items()}
    workers = []
    while running:
        for process in running:
            assert process.is_alive(), f"a job failed before it was killed in {sandbox.root}"
        remaining_seconds = {
            process: limit - measure_cpu_seconds(process.pid) for process, limit in running.items()
        }
        process = min(running, key=remaining_seconds.__getitem__)
        if remaining_seconds[process] > 0:
            time.sleep(max(0.02, remaining_seconds[process] / 2))
            continue
        handle = psutil.Process(process.pid)
        handle.suspend()  # so that it starts no worker between the listing and the kill
        workers += handle.children(recursive=True)
        handle.kill()
        process.join()
        del running[process]
    deadline = time.monotonic() + 10
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"{worker} outlived its parent"
                time.sleep(0.02)
    run_jobs(sandbox, verify_database)


def run_kill_scenario(sandbox: Sandbox, kill_count: int, seed: int) -> str:
    """Kill all four jobs together, then each alone, and repeat until `kill_count` kills."""
    rounds = itertools.cycle([list(MAX_CPU_SECONDS), *([job] for job in MAX_CPU_SECONDS)])
    for round_index, jobs in enumerate(rounds):
        kills_per_round = sandbox.read_events("killed")
        if sum(kills_per_round) >= kill_count:
            break
        if round_index >= len(kills_per_round):
            rng = random.Random(f"{seed} {round_index}")
            kill_jobs(sandbox, {job: rng.uniform(0, MAX_CPU_SECONDS[job]) for job in jobs})
            sandbox.log_event("killed", len(jobs))
    kinds = (*STORED_WRITE_QUERIES, "migration")
    counts = (f"{kind}s {len(sandbox.read_events(kind)):,}" for kind in kinds)
    return f"{sum(kills_per_round)} kills; acknowledged and kept: {', '.join(counts)}"


def run_concurrency_scenario(sandbox: Sandbox, kill_count: int, seed: int) -> str:
    initial_run_count = len(sandbox.read_events("run"))
    run_jobs(sandbox, tune_family, import_table, train_version, solve_instances)
    assert len(sandbox.read_events("run")) >= initial_run_count + 3
    run_jobs(sandbox, verify_database)
    return "tune, import, train and solve at once; all succeeded"


@contextmanager
def move_to_tmpfs(sandbox: Sandbox) -> Iterator[Sandbox]:
    """Yield `sandbox` with its workspace moved to a 32 MB file system."""
    (mount_point := sandbox.data_directory / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "soak", mount_point], check=True)
    try:
        yield Sandbox(Path(shutil.move(sandbox.root, mount_point)), sandbox.data_directory)
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)


def solve_and_try_to_write(sandbox: Sandbox) -> None:
    solve_instances(sandbox)
    assert sandbox.open_workspace().recommend(sandbox.data_directory / "new", family="models")
    assert not sandbox.open_workspace().sql("FROM runs").empty
    for job in (import_table, train_version, tune_family, apply_migration):
        try:
            job(sandbox)
        except MiptrackError as error:
            assert "No space left" in str(error) or "Read-only" in str(error), error
            sandbox.log_event("write_error", str(error))


def run_full_disk_scenario(sandbox: Sandbox, kill_count: int, seed: int) -> str:
    rng = random.Random(seed)
    free_sizes = [0, *(int(2 ** rng.uniform(12, 22)) for _ in range(kill_count // 20))]
    with move_to_tmpfs(sandbox) as sandbox:
        filler_path = sandbox.root.parent / "filler"
        for free_bytes in free_sizes:
            filler_bytes = max(0, shutil.disk_usage(sandbox.root).free - free_bytes)
            filler_path.write_bytes(bytes(filler_bytes))
            run_jobs(sandbox, solve_and_try_to_write)
            filler_path.unlink()
            run_jobs(sandbox, verify_database)
        run_jobs(sandbox, import_table)
        run_jobs(sandbox, verify_database)
    assert sandbox.read_events("write_error")
    free_kb = ", ".join(str(free_bytes // 1000) for free_bytes in sorted(free_sizes))
    return f"solved with {free_kb} kB free; recovered once space was freed"


def run_read_only_scenario(sandbox: Sandbox, kill_count: int, seed: int) -> str:
    with move_to_tmpfs(sandbox) as sandbox:
        subprocess.run(["mount", "-o", "remount,bind,ro", sandbox.root.parent], check=True)
        run_jobs(sandbox, solve_and_try_to_write)
        run_jobs(sandbox, verify_database)
    assert len(sandbox.read_events("write_error")) == 4
    return "solved and answered SQL; every write failed with its cause"


class SyncListener(Progress):
    """Detects the message of a failed MLflow sync."""

    has_failed = False

    def note(self, text: str) -> None:
        self.has_failed |= "MLflow is behind" in text


def import_with_unreachable_mlflow(sandbox: Sandbox) -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as server:
        os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{server.getsockname()[1]}"
    import_table(sandbox, mirror=True, progress=(listener := SyncListener()))
    assert listener.has_failed


def import_and_verify_mirror(sandbox: Sandbox) -> None:
    """Run one job, and assert that MLflow has each campaign and version once, with artifacts."""
    import_table(sandbox, mirror=True, progress=(listener := SyncListener()))
    assert not listener.has_failed
    verify_database(sandbox)
    with closing(sqlite3.connect(sandbox.root / "mlruns/mlflow.db")) as database:
        mlflow_runs = database.execute("SELECT run_uuid, artifact_uri FROM runs").fetchall()
        ((version_count,),) = database.execute("SELECT count(*) FROM model_versions").fetchall()
    workspace = sandbox.open_workspace()
    expected_run_ids = workspace.sql("FROM mirrors")["mlflow_run_id"]
    assert sorted(run_id for run_id, _ in mlflow_runs) == sorted(expected_run_ids)
    assert len(mlflow_runs) >= len(workspace.sql("FROM campaigns")) + version_count
    assert version_count == len(workspace.models())
    for _, artifact_uri in mlflow_runs:
        directory = Path(url2pathname(artifact_uri.removeprefix("file://")))
        assert directory.is_relative_to(sandbox.root) and any(directory.iterdir()), artifact_uri


def run_mlflow_scenario(sandbox: Sandbox, kill_count: int, seed: int) -> str:
    rng, mirror_kill_count = random.Random(seed), kill_count // KILLS_PER_MIRROR_KILL
    run_jobs(sandbox, import_with_unreachable_mlflow)
    start_cpu_seconds = measure_cpu_seconds()
    run_jobs(sandbox, import_and_verify_mirror)
    full_sync_seconds = measure_cpu_seconds() - start_cpu_seconds
    old_root = sandbox.root
    sandbox = Sandbox(old_root.rename(sandbox.data_directory / "moved"), sandbox.data_directory)
    run_jobs(sandbox, import_and_verify_mirror)
    assert not old_root.exists()
    shutil.rmtree(sandbox.root / "mlruns")
    for _ in range(mirror_kill_count):
        kill_jobs(sandbox, {import_and_verify_mirror: rng.uniform(0.4, 1) * full_sync_seconds})
    run_jobs(sandbox, import_and_verify_mirror)
    return f"unreachable, moved, deleted, and killed {mirror_kill_count} times; always recovered"


SCENARIOS = {
    "concurrency": run_concurrency_scenario,
    "full-disk": run_full_disk_scenario,
    "read-only": run_read_only_scenario,
    "mlflow": run_mlflow_scenario,
    "kills": run_kill_scenario,
}
"""Each takes a sandbox, the values of --kills and --seed, and returns a summary."""


def enter_mount_namespace() -> str | None:
    """Re-execute this script in a mount namespace.

    Returns None if it is already in one, or the error message if the machine does not allow it.
    """
    if os.environ.get("SOAK_HAS_NAMESPACE"):
        return None
    with tempfile.TemporaryDirectory() as directory:
        command = " ".join([*UNSHARE_COMMAND, "mount -t tmpfs soak ."])
        probe = subprocess.run(command, shell=True, cwd=directory, capture_output=True, text=True)
    if not probe.returncode:
        os.environ["SOAK_HAS_NAMESPACE"] = "1"
        os.execvp(UNSHARE_COMMAND[0], [*UNSHARE_COMMAND, sys.executable, *sys.argv])
    return probe.stderr.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="other fault counts scale with it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--folder", dest="directory", type=Path, help="keep the workspace of `kills` here"
    )
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    arguments = parser.parse_args()
    mount_error = enter_mount_namespace() if DISK_SCENARIOS & set(arguments.only) else None
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for module in PRELOADED_MODULES:
        importlib.import_module(module)
    with tempfile.TemporaryDirectory() as temporary_directory:
        (template := Path(temporary_directory, "template").resolve()).mkdir()
        run_jobs(Sandbox(template / "workspace", template), populate_workspace)
        for name in arguments.only:
            directory = Path(temporary_directory, name).resolve()
            if name == "kills" and arguments.directory:
                directory = arguments.directory.resolve()
            if not (directory / EVENT_LOG_NAME).exists():
                shutil.copytree(template, directory, dirs_exist_ok=True)
            start_cpu_seconds = measure_cpu_seconds()
            if mount_error and name in DISK_SCENARIOS:
                summary = f"NOT RUN, as this machine allows no mount: {mount_error}"
            else:
                sandbox = Sandbox(directory / "workspace", directory)
                summary = SCENARIOS[name](sandbox, arguments.kills, arguments.seed)
            cpu_seconds = measure_cpu_seconds() - start_cpu_seconds
            print(f"{name:<11} {cpu_seconds:4.0f} CPU s  {summary}", flush=True)


if __name__ == "__main__":
    main()
