"""irace: elitist iterated racing with adaptive capping. It needs `Rscript` and irace."""

import os
import re
import signal
import socketserver
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from peers.task import Choice, Trajectory, TuningTask

_INCUMBENT_LINE = re.compile(r"Best-so-far configuration:\s+(\d+)")


def write_scenario(task: TuningTask, directory: Path) -> None:
    """Write the parameters, the initial configurations and the instances for `irace.R`."""
    lines = []
    for name, dimension in task.dimensions.items():
        conditions = " & ".join(
            f"{parent} %in% c({', '.join(f'"{value}"' for value in values)})"
            for parent, values in dimension.parents.items()
        )
        kind, values = "o" if dimension.is_ordered else "c", map(str, range(dimension.value_count))
        lines.append(
            f'{name} "" {kind} ({", ".join(values)})' + (conditions and f" | {conditions}")
        )
    defaults = [
        " ".join(str(choice.get(name, "NA")) for name in task.dimensions)
        for choice in task.list_defaults()
    ]
    (directory / "parameters.txt").write_text("\n".join([*lines, ""]))
    (directory / "defaults.txt").write_text("\n".join([" ".join(task.dimensions), *defaults, ""]))
    (directory / "instances.txt").write_text("".join(f"{id_}\n" for id_ in task.instance_ids))


def run_irace(task: TuningTask) -> Trajectory:
    """Run irace from the solvers' defaults, and return its trajectory."""
    choices: dict[str, Choice] = {}

    class RunHandler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            choice_id, instance_id, cap, *assignments = self.rfile.readline().decode().split()
            pairs = (assignment.split("=") for assignment in assignments)
            choice = choices[choice_id] = {name: int(value) for name, value in pairs}
            with suppress(TimeoutError):
                seconds = task.measure_seconds(choice, int(instance_id), float(cap))
                self.wfile.write(f"{min(seconds, float(cap))}\n".encode())

    with (
        tempfile.TemporaryDirectory() as directory,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), RunHandler) as server,
    ):
        write_scenario(task, Path(directory))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        arguments = (
            server.server_address[1], task.seed + 1, task.worker_count,
            int(task.budget_seconds * task.worker_count), task.time_limit_seconds,
        )  # fmt: skip
        with subprocess.Popen(
            ["Rscript", Path(__file__).with_name("irace.R"), *map(str, arguments)],
            cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            start_new_session=True,
        ) as process:  # fmt: skip
            timer = threading.Timer(
                task.remaining_seconds, os.killpg, (process.pid, signal.SIGKILL)
            )
            timer.start()
            lines = []
            for line in process.stdout or ():
                lines.append(line)
                if match := _INCUMBENT_LINE.search(line):
                    task.report_incumbent(choices[match[1]])
            timer.cancel()
        server.shutdown()
    if process.returncode and task.remaining_seconds > 0:
        raise SystemExit("irace failed:\n" + "".join(lines[-20:]))
    return task.trajectory
