import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tracker.store.database import Store


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def have_exited(processes):
    def has_exited(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_exited, processes))


def test_after_a_kill_the_same_command_makes_exactly_the_missing_runs(
    workspace, start_cli, write_instances, run_query
):
    directory = write_instances(range(1, 6))
    process = start_cli("collect", directory, "--solver", "fake", "--fix", "sleep=0.1", "--jobs", 1)
    wait_until(
        lambda: run_query("SELECT count(*) >= 3 FROM runs") == [(True,)]
    )  # SQL works meanwhile
    assert workspace.status()[0]["finished_at"] is None
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    ((before,),) = run_query("SELECT count(*) FROM runs")
    result = workspace.collect(directory, jobs=1)
    assert 3 <= before < 30 and (result.runs_known, result.runs_made) == (before, 30 - before)
    assert run_query(
        "SELECT count(*), count(DISTINCT (instance_id, configuration_id)) FROM runs"
    ) == [(30, 30)]
    assert workers and have_exited(workers)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_signal_stops_everything_and_the_interrupted_run_is_not_stored(
    start_cli, write_instances, run_query, signal_number
):
    process = start_cli("tune", write_instances([1, 2]), "--solver", "fake", "--fix", "act=hang")
    wait_until(
        lambda: run_query("FROM campaigns") and len(psutil.Process(process.pid).children()) > 1
    )
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal_number)
    _, err = process.communicate(timeout=5)
    if signal_number == signal.SIGINT:
        assert process.returncode == 130 and "same command" in err and "Traceback" not in err
    wait_until(lambda: have_exited(workers))
    assert run_query("FROM runs") == []


def test_killed_tune_resumes_without_repeating_a_run(
    workspace, start_cli, write_instances, run_query
):
    process = start_cli(
        "tune", write_instances(range(1, 21)), "--solver", "fake", "--fix", "sleep=0.02"
    )
    wait_until(lambda: run_query("SELECT count(*) >= 20 FROM runs") == [(True,)])
    process.kill()
    process.wait()
    assert workspace.tune(budget=15, jobs=1).changes["speed"] == 4
    repeats = """SELECT 1 FROM runs GROUP BY setup_id, instance_id, configuration_id, seed
        HAVING count(*) > 1"""
    assert run_query(repeats) == []


def test_solve_still_solves_while_another_program_holds_the_database(
    workspace, write_instances, run_query, monkeypatch
):
    monkeypatch.setattr("tracker.serving.loading._LOCK_TIMEOUT_SECONDS", 0.1)
    path = str(Store(workspace.path).path)
    hold = f"import duckdb; held = duckdb.connect({path!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as other:
        other.stdout.readline()
        assert workspace.solve(write_instances([4]) / "day4.lp").objective == 4
        other.communicate(b"\n")
    assert run_query("SELECT status FROM runs") == [("optimal",)]


def test_solve_still_solves_when_nothing_can_be_written(workspace, write_instances, notes):
    Store(workspace.path).files_directory.write_text("a file where the directory should be")
    assert workspace.solve(write_instances([4]) / "day4.lp").objective == 4
    assert any("unrecorded" in text for text in notes.texts)


RUNS = "instance,configuration,status,seconds\na,default,optimal,8\na,fast,optimal,2\n"
PRELUDE = """
import hashlib, os, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt():
    signal.raise_signal(signal.SIGINT)
"""


def run_main(workspace, setup_code, *arguments):
    """Runs the command line after `setup_code`, which arranges a call of `interrupt`."""
    script = f"{PRELUDE}{setup_code}\nfrom tracker.cli import main\nmain()"
    command = [sys.executable, "-c", script, "--workspace", workspace.path, *arguments]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=60)


def assert_interrupted(process):
    assert (process.returncode, process.stdout) == (130, ""), process.stderr
    assert process.stderr in ("", "Stopped.\n")


@pytest.mark.parametrize("module", ["typer", "duckdb", "pyarrow", "pandas"])
def test_sigint_while_a_library_loads_stops_the_import(workspace, tmp_path, run_query, module):
    (tmp_path / "runs.csv").write_text(RUNS)
    setup_code = f"""
pending = [{module!r}]
def audit(event, arguments):
    if event == "import" and arguments[0] in pending:
        pending.clear()
        interrupt()
sys.addaudithook(audit)"""
    assert_interrupted(run_main(workspace, setup_code, "import", tmp_path / "runs.csv"))
    assert run_query("FROM runs") == []


def test_sigint_while_duckdb_initializes_does_not_abort_the_process(workspace):
    setup_code = """
def profile(frame, event, _):
    if event == "call" and frame.f_code.co_qualname == "EnumType.__call__":
        while frame := frame.f_back:
            if frame.f_code.co_qualname.startswith("ExtensionFileLoader."):
                sys.setprofile(None)
                return interrupt()
def audit(event, arguments):
    if event == "import" and arguments[0] == "duckdb":
        sys.setprofile(profile)
sys.addaudithook(audit)"""
    assert_interrupted(run_main(workspace, setup_code, "status"))


def test_sigint_after_the_runs_are_inserted_rolls_the_import_back(workspace, tmp_path, run_query):
    (tmp_path / "runs.csv").write_text(RUNS)
    setup_code = """
from tracker.store.session import Session
insert = Session.insert
Session.insert = lambda self, table, rows: (
    interrupt() if table == "campaigns" else insert(self, table, rows)
)"""
    assert_interrupted(run_main(workspace, setup_code, "import", tmp_path / "runs.csv"))
    assert run_query("SELECT 1 FROM runs UNION SELECT 1 FROM instances") == []


@pytest.mark.parametrize(
    "statement",
    [
        "with suppress(KeyboardInterrupt): interrupt()",
        "weakref.finalize(set(), interrupt)",
        "with ExitStack() as stack: stack.callback(int, 'x'); interrupt()",
    ],
    ids=["discarded", "in_finalizer", "replaced"],
)
def test_lost_keyboard_interrupt_still_stops_the_command_and_cleans_up(
    workspace, tmp_path, statement
):
    setup_code = f"""
import weakref, tracker
from contextlib import ExitStack, suppress
def get_status(*_, **__):
    try:
        {statement}
        time.sleep(100)
    finally:
        time.sleep(0.05)
        os.mkdir({str(tmp_path / "cleaned")!r})
tracker.Workspace.status = get_status"""
    assert_interrupted(run_main(workspace, setup_code, "status"))
    assert (tmp_path / "cleaned").exists()


def test_sigint_ends_a_native_call_that_does_not_return(workspace):
    setup_code = """
import tracker, tracker.cli.interrupts
tracker.cli.interrupts._CLEANUP_TIMEOUT_SECONDS = 0.1
def get_status(*_, **__):
    threading.Timer(0.2, interrupt).start()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
tracker.Workspace.status = get_status"""
    assert_interrupted(run_main(workspace, setup_code, "status"))


def test_sigint_during_interpreter_shutdown_prints_no_traceback(workspace):
    process = run_main(workspace, "import atexit; atexit.register(interrupt)", "--version")
    assert (process.returncode, process.stderr) == (130, "")


def test_ignored_sigint_stays_ignored(workspace):
    setup_code = """
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.addaudithook(lambda event, _: event == "import" and interrupt())"""
    assert run_main(workspace, setup_code, "--version").returncode == 0
