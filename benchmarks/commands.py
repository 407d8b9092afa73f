"""Time every command from the shell and from Python, on a small and a large workspace.

The large one is the small one plus synthetic instances and runs, which are valid only for timing.
Every query scans those runs, but no model trains on them; paper_scale.py times that.
Shell commands update MLflow, and the methods run with `mirror=False`.
Results are kept in work/commands, so a stopped run resumes; delete that directory to start again.

    python benchmarks/commands.py [NAME...] [--runs 10000000] [--nonzeros 10000000] [--repeats 5]
"""

import argparse
import compileall
import importlib
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from harness import WORK_DIRECTORY, load_or_compute

from tracker import Workspace, generate
from tracker.cli.output import format_table
from tracker.execution.campaign import record_campaign
from tracker.jobs.progress import Progress
from tracker.runs import RunStatus
from tracker.store.database import Store
from tracker.store.records import require_scenario
from tracker.store.session import get_utc_now

ROOT = Path(__file__).parents[1]
WORK_DIRECTORY = WORK_DIRECTORY / "commands"
SIZES = ("small", "large")
INSTANCES, MODEL_SIZE, ROW_LENGTH = 10_000, 0.4, 20
JOURNAL_RUNS, MLFLOW_RUNS = 1_000, 20
READ = "import sys, pyscipopt; m = pyscipopt.Model(); m.hideOutput(); m.readProblem(sys.argv[1])"
SOLVE = f"{READ}; m.readParams(sys.argv[2]); m.optimize()"
# A child's peak memory starts at its parent's, so a small intermediate process spawns it.
TIMER_SCRIPT = """
import os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
wall, megabytes = time.perf_counter() - started, used.ru_maxrss / 1024
print(f"\\n[{wall}, {used.ru_utime + used.ru_stime}, {megabytes}]")
sys.exit(status != 0)
"""
QUERY = "SELECT status, count(*) FROM runs GROUP BY ALL"
# Ids are hashes, as real ones are: consecutive ids would let DuckDB skip most of a table.
SYNTHETIC_ROWS_SQL = """
INSERT INTO instances BY NAME
SELECT
    hash(n) >> 11 AS instance_id, 'models' AS family, 'i' || n AS name, 'seen' AS origin,
    now() AS added_at
FROM range({instances}) AS counted (n);
INSERT INTO feature_vectors
SELECT hash(n) >> 11, source, vector
FROM range({instances}) AS counted (n), (FROM feature_vectors LIMIT 1);
INSERT INTO observations BY NAME
SELECT
    hash(n % {instances}) >> 11 AS instance_id, n // {instances} AS seed, random() AS seconds,
    setup_id, configuration_id, 'optimal' AS reported_status, 1 AS sense, 7 AS primal_bound,
    7 AS dual_bound
FROM range({runs}) AS counted (n), (FROM observations LIMIT 1);
"""
PROBE_MESSAGE = "so the budget"
FIRST_RUN = """
SELECT min(finished_at - to_seconds(seconds + read_seconds)) FROM runs
WHERE campaign_id = (SELECT arg_max(campaign_id, started_at) FROM campaigns)
"""

Timing = Sequence[float | None]
"""Wall seconds, CPU seconds of all processes, and the peak megabytes of the largest."""
Timings = dict[str, list[Timing]]


@dataclass(frozen=True)
class Command:
    """`{new}` in `shell`, and the method's second argument, is a model that is new each time."""

    shell: Sequence[object]
    method: Callable[[Workspace, Path], object] | None
    is_quick: bool = True
    peer: Sequence[object] = ()
    """Arguments of a Python script that serves as the lower bound."""
    before: Callable[[Workspace], object] | None = None


def list_commands() -> dict[str, Command]:
    known = min((WORK_DIRECTORY / "models").iterdir())
    more, results, settings = (
        WORK_DIRECTORY / "more",
        WORK_DIRECTORY / "results.csv",
        WORK_DIRECTORY / "known.set",
    )
    features, scratch = WORK_DIRECTORY / "features.csv", WORK_DIRECTORY / "copies"
    slow = partial(Command, is_quick=False)

    def import_results(workspace: Workspace, _: object = None) -> object:
        return workspace.import_results(results, features=features, time_limit=9, family="old")

    return {
        "help": Command(["--help"], None, peer=["import typer"]),
        "recommend-new": Command(["recommend", "{new}"], Workspace.recommend, peer=[READ, "{new}"]),
        "recommend-known": Command(
            ["recommend", known], lambda w, _: w.recommend(known), peer=[READ, known]
        ),
        "solve-new": Command(["solve", "{new}"], Workspace.solve, peer=[SOLVE, "{new}", settings]),
        "solve-known": Command(
            ["solve", known], lambda w, _: w.solve(known), peer=[SOLVE, known, settings]
        ),
        "sql": slow(["sql", QUERY], lambda w, _: w.sql(QUERY)),
        "status": slow(["status"], lambda w, _: w.status()),
        "models": slow(["models"], lambda w, _: w.models()),
        "export": slow(["export", scratch / "m.json"], lambda w, _: w.export(scratch / "m.json")),
        "prune": slow(["prune", "--older-than", 0], lambda w, _: w.prune(older_than=0)),
        "report": slow(["report"], lambda w, _: w.report()),
        "generate": slow(
            ["generate", "set-cover", scratch / "made", "--count", 20, "--size", MODEL_SIZE],
            lambda w, _: generate("set-cover", w.path / "made", 20, MODEL_SIZE),
        ),
        "add": slow(["add", more, "--family", "models"], lambda w, _: w.add(more, family="models")),
        "import": slow(
            ["import", results, "--features", features, "--time-limit", 9, "--family", "old"],
            import_results,
        ),
        "collect": slow(
            ["collect", "--design", "random", "--configurations", 1, "--time-limit", 0.01],
            lambda w, _: w.collect(design="random", configurations=1, time_limit=0.01),
        ),
        "train": slow(["train"], lambda w, _: w.train()),
        "evaluate": slow(["evaluate"], lambda w, _: w.evaluate()),
        "promote": slow(["promote", 1], lambda w, _: w.promote(1)),
        "reproduce": slow(
            ["reproduce", "--family", "old", "--repetitions", 1],
            lambda w, _: w.reproduce(family="old", repetitions=1),
            before=import_results,
        ),
    }


def build_workspaces(runs: int) -> int:
    shutil.rmtree(WORK_DIRECTORY, ignore_errors=True)
    (known, *_) = generate("set-cover", WORK_DIRECTORY / "models", 20, MODEL_SIZE)
    generate("set-cover", WORK_DIRECTORY / "more", 60, MODEL_SIZE, seed=2)
    small = Workspace(WORK_DIRECTORY / "small")
    small.tune(WORK_DIRECTORY / "models", budget=15)
    small.recommend(known, output=WORK_DIRECTORY / "known.set")
    small.promote(1)  # brings MLflow up to date, if the budget left no time for it
    shutil.copytree(small.path, WORK_DIRECTORY / "large")
    with Store(WORK_DIRECTORY / "large").write() as session:
        session.connection.execute(SYNTHETIC_ROWS_SQL.format(instances=INSTANCES, runs=runs))
    rng = random.Random(0)
    rows = (
        f"i{k},{name},optimal,{rng.uniform(1, 9)}\n"
        for k in range(40)
        for name in ("default", *(f"c{n}" for n in range(24)))
    )
    (WORK_DIRECTORY / "results.csv").write_text(
        "instance,configuration,status,seconds\n" + "".join(rows)
    )
    rows = (f"i{k},{rng.random()},{rng.random()}\n" for k in range(40))
    (WORK_DIRECTORY / "features.csv").write_text("instance,a,b\n" + "".join(rows))
    return runs


def copy_workspace(size: str) -> Workspace:
    """Return a copy of the workspace `size`, so that each variant starts from the same database."""
    (WORK_DIRECTORY / "copies").mkdir(exist_ok=True)
    directory = tempfile.mkdtemp(dir=WORK_DIRECTORY / "copies")
    return Workspace(
        shutil.copytree(WORK_DIRECTORY / size, directory, dirs_exist_ok=True), mirror=False
    )


def time_python(*arguments: object) -> Timing:
    command_line = [sys.executable, "-S", "-c", TIMER_SCRIPT, sys.executable, *map(str, arguments)]
    process = subprocess.run(command_line, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{' '.join(command_line[5:])} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def time_shell(workspace: Workspace, *arguments: object) -> Timing:
    return time_python(ROOT / "cli.py", "--workspace", workspace.path, *arguments)


def get_child_cpu_seconds() -> float:
    """Return the CPU seconds of all child processes, both terminated and running."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    running = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return ended.ru_utime + ended.ru_stime + running


def time_call(call: Callable[..., object], *arguments: object, run_count: int = 1) -> Timing:
    child_cpu_seconds, own, started = (
        get_child_cpu_seconds(),
        time.process_time(),
        time.perf_counter(),
    )
    call(*arguments)
    wall, own = time.perf_counter() - started, time.process_time() - own
    return wall / run_count, (own + get_child_cpu_seconds() - child_cpu_seconds) / run_count, None


def time_command(command: Command, repeats: int) -> Timings:
    """Time the variants of `command` in shuffled order. A quick command has one warm-up run."""
    variants: dict[str, Callable[[Path], Timing]] = {}

    def fill_arguments(arguments: Sequence[object], new: Path) -> list[object]:
        return [new if argument == "{new}" else argument for argument in arguments]

    for size in SIZES:
        shell_workspace, python_workspace = copy_workspace(size), copy_workspace(size)
        for workspace in (shell_workspace, python_workspace) if command.before else ():
            command.before(workspace)
        variants[f"shell, {size}"] = lambda new, w=shell_workspace: time_shell(
            w, *fill_arguments(command.shell, new)
        )
        if command.method:
            variants[f"Python, {size}"] = partial(time_call, command.method, python_workspace)
    if command.peer:
        variants["peer"] = lambda new: time_python("-c", *fill_arguments(command.peer, new))
    files = generate(
        "set-cover",
        WORK_DIRECTORY / "new",
        1 + repeats if command.is_quick else 1,
        MODEL_SIZE,
        seed=1,
    )
    timings, rng = defaultdict(list), random.Random(0)
    for new in files:
        for name in rng.sample(list(variants), len(variants)):
            timings[name].append(variants[name](new))
    warm_up_count = 1 if command.is_quick else 0
    return {name: timings[name][warm_up_count:] for name in variants}


class ProbeInterrupter(Progress):
    def note(self, text: str) -> None:
        if PROBE_MESSAGE in text:
            raise InterruptedError


def time_tune_start() -> Timings:
    """Time `tune` from the call to its first run, with 60 files to add, and then stop it.

    Under a new time limit the default has no stored run, so the first is made at once.
    """
    timings, more = {}, WORK_DIRECTORY / "more"

    def tune_from_shell(root: Path) -> None:
        command_line = [sys.executable, ROOT / "cli.py", "tune", more, "--family", "models"]
        command_line += ["--time-limit", "9"]
        with subprocess.Popen(
            [*command_line, "--workspace", root], stderr=subprocess.PIPE
        ) as process:
            if not any(PROBE_MESSAGE in text.decode() for text in process.stderr):
                raise SystemExit("tune failed before its first run.")
            process.kill()

    def tune_from_python(root: Path) -> None:
        with suppress(InterruptedError):
            Workspace(root, progress=ProbeInterrupter(), mirror=False).tune(
                more, family="models", time_limit=9
            )

    for size in SIZES:
        for variant, tune in {"shell": tune_from_shell, "Python": tune_from_python}.items():
            workspace, started = copy_workspace(size), get_utc_now()
            tune(workspace.path)
            with workspace.cursor(FIRST_RUN) as cursor:
                delay = cursor.fetchall()[0][0] - started
            timings[f"{variant}, {size}"] = [(delay.total_seconds(), None, None)]
    return timings


def time_loaded_recommender(repeats: int) -> Timings:
    """Time `Recommender.recommend` on known features."""
    models = {size: copy_workspace(size).recommender() for size in SIZES}
    first = "(SELECT min(instance_id) FROM instances)"
    known = copy_workspace("small").sql(f"FROM features WHERE instance_id = {first}")
    features, timings = dict(zip(known.feature, known.value, strict=True)), defaultdict(list)
    for size in SIZES * repeats:
        timings[f"Python, {size}"].append(time_call(models[size].recommend, features))
    return timings


def write_covering_model(path: Path, nonzeros: int) -> None:
    rng, size = np.random.default_rng(0), nonzeros // ROW_LENGTH
    with path.open("w") as file:
        file.write("NAME big\nROWS\n N cost\n")
        file.writelines(f" G r{i}\n" for i in range(size))
        file.write("COLUMNS\n m 'MARKER' 'INTORG'\n")
        steps = rng.integers(1, size // ROW_LENGTH, (size, ROW_LENGTH)).cumsum(axis=1)
        for j, rows in enumerate((steps + rng.integers(size, size=(size, 1))) % size):
            entries = "".join([f" x{j} r{i} {1 + (i + j) % 97}\n" for i in rows.tolist()])
            file.write(f" x{j} cost {1 + j % 89}\n{entries}")
        file.write(" m 'MARKER' 'INTEND'\nRHS\n")
        file.writelines(f" rhs r{i} 50\n" for i in range(size))
        file.write("ENDATA\n")


def time_large_instance(nonzeros: int) -> dict[str, Timings]:
    with_instance, without_instance, path = (
        copy_workspace("small"),
        copy_workspace("small"),
        WORK_DIRECTORY / "copies" / "big.mps",
    )
    write_covering_model(path, nonzeros)
    add_timing, peer = time_shell(with_instance, "add", path), time_python("-c", READ, path)
    timings = {
        "add": add_timing,
        "recommend-new": time_shell(without_instance, "recommend", path),
        "recommend-known": time_shell(with_instance, "recommend", path),
    }
    return {
        f"{name}, {nonzeros:,} nonzeros": {"shell, small": [timing], "peer": [peer]}
        for name, timing in timings.items()
    }


def time_logging(repeats: int) -> dict[str, Timings]:
    """Return the seconds to log one run, with miptrack and with MLflow.

    As in a campaign, each run is synced to the journal, which is then replayed into the database.
    """
    from tracker.store.mlflow_location import MlflowLocation
    from tracker.tracking.worker.mirror import sync_workspace

    store = Store(copy_workspace("small").path)
    with store.read() as session:
        scenario = require_scenario(session, None)
        instance_id = session.fetch_rows("select_family_instances", family=scenario.family)[0][
            "instance_id"
        ]
    settings = {
        "setup_id": scenario.setup.setup_id,
        "instance_id": instance_id,
        "configuration_id": scenario.get_configuration_id(scenario.space.default),
        "seed": 0,
        "reported_status": RunStatus.OPTIMAL,
    }
    metric_values = {"seconds": 1.5, "nodes": 12, "primal_bound": 7.0, "dual_bound": 7.0}

    def log_to_journal() -> None:
        row = scenario.create_campaign_row("collect")
        with record_campaign(store, row):
            for _ in range(JOURNAL_RUNS):
                run = {"campaign_id": row["campaign_id"], "finished_at": get_utc_now()}
                store.record_rows(observations=[settings | metric_values | run])

    def log_to_mlflow() -> None:
        for _ in range(MLFLOW_RUNS):
            run_id = client.create_run(experiment).info.run_id
            metrics = [Metric(name, value, 0, 0) for name, value in metric_values.items()]
            client.log_batch(run_id, metrics, [Param(k, str(v)) for k, v in settings.items()])
            client.set_terminated(run_id)

    from mlflow import MlflowClient  # after tracker.tracking, which turns its telemetry off
    from mlflow.entities import Metric, Param

    # Before the first sync, which changes MLflow's defaults for the stores that are opened later.
    client = MlflowClient(MlflowLocation.resolve(copy_workspace("small").path).uri)
    experiment = client.create_experiment("a run a solve")
    sync_workspace(store.root)
    peer, stored, mirrored = [], [], []
    for _ in range(min(repeats, 3)):
        peer.append(time_call(log_to_mlflow, run_count=MLFLOW_RUNS))
        stored.append(time_call(log_to_journal, run_count=JOURNAL_RUNS))
        wall, cpu, _ = time_call(sync_workspace, store.root, run_count=JOURNAL_RUNS)
        mirrored.append((stored[-1][0] + wall, stored[-1][1] + cpu, None))
    return {
        "logging a run": {"Python, small": stored, "peer": peer},
        f"logging, mirrored every {JOURNAL_RUNS:,}": {"Python, small": mirrored, "peer": peer},
    }


def print_results(results: dict[str, Timings]) -> None:
    variants = [f"{variant}, {size}" for variant in ("shell", "Python") for size in SIZES] + [
        "peer"
    ]
    for index, (title, scale) in enumerate([("wall ms", 1000), ("CPU ms", 1000), ("peak MB", 1)]):
        rows = []
        for name, timings in results.items():
            found = (
                [timing[index] for timing in timings.get(variant, []) if timing[index]]
                for variant in variants
            )
            medians = [scale * statistics.median(values) if values else None for values in found]
            own, peer = medians[0] or medians[2], medians[-1]
            cells = [m and f"{m:,.{2 if m < 10 else 0}f}" for m in medians]
            if own:
                rows.append([name, *cells, peer and f"{own / peer:.3g}"])
        print(format_table([f"median {title}", *variants, "first ÷ peer"], rows), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these, such as recommend-new or logging")
    parser.add_argument("--runs", type=int, default=10_000_000)
    parser.add_argument("--nonzeros", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="of the quick commands")
    arguments = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    compileall.compile_dir(ROOT / "tracker", quiet=1)  # as an install does
    load_or_compute(
        WORK_DIRECTORY / f"workspaces-{arguments.runs}.json",
        partial(build_workspaces, arguments.runs),
    )
    # Otherwise the timing of the first method would include these imports.
    for module in ("sklearn.ensemble", "pandas", "pyomo.environ", "tracker.report.page"):
        importlib.import_module(module)
    groups: dict[str, Callable[[], dict[str, Timings]]] = {
        name: lambda name=name, command=command: {name: time_command(command, arguments.repeats)}
        for name, command in list_commands().items()
    }
    groups["tune"] = lambda: {"tune, until its first run": time_tune_start()}
    groups["warm"] = lambda: {"Recommender.recommend": time_loaded_recommender(arguments.repeats)}
    groups["big"] = partial(time_large_instance, arguments.nonzeros)
    groups["logging"] = partial(time_logging, arguments.repeats)
    if unknown := set(arguments.names) - set(groups):
        parser.error(f"there is no {unknown.pop()}; choose from {', '.join(groups)}")
    results: dict[str, Timings] = {}
    for name in arguments.names or groups:
        results |= load_or_compute(WORK_DIRECTORY / "timings" / f"{name}.json", groups[name])
        shutil.rmtree(WORK_DIRECTORY / "copies", ignore_errors=True)
    print_results(results)


if __name__ == "__main__":
    main()
