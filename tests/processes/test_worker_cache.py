import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tracker.processes.worker_cache import get_cached_worker


def call_worker(function="os:getpid", *arguments):
    with get_cached_worker() as worker:
        return worker.call(function, *arguments)


def test_worker_is_cached_after_a_short_use_and_closed_after_a_long_one(monkeypatch):
    first_pid = call_worker()
    monkeypatch.setattr("tracker.processes.worker_cache._MAX_USE_SECONDS", 0)
    assert call_worker() == first_pid != os.getpid()
    assert not psutil.pid_exists(first_pid)


def test_worker_is_replaced_when_the_directory_or_environment_changes(monkeypatch, tmp_path):
    first_pid = call_worker()
    monkeypatch.chdir(tmp_path)
    assert call_worker("os:getcwd") == str(tmp_path) and not psutil.pid_exists(first_pid)
    monkeypatch.setenv("LICENCE_FILE", "new")
    assert call_worker("os:getenv", "LICENCE_FILE") == "new"


def test_interrupted_call_leaves_no_stale_reply():
    with pytest.raises(KeyboardInterrupt), get_cached_worker() as worker:
        worker.send("builtins:abs", -1)
        raise KeyboardInterrupt
    assert call_worker("builtins:abs", -2) == 2


def test_worker_that_died_while_idle_is_replaced():
    os.kill(first_pid := call_worker(), signal.SIGKILL)
    os.waitid(os.P_PID, first_pid, os.WEXITED | os.WNOWAIT)
    assert call_worker() != first_pid


def test_thread_has_its_own_worker_which_ends_with_it():
    with ThreadPoolExecutor(1) as pool:
        thread_pid = pool.submit(call_worker).result()
        assert thread_pid != call_worker()
    assert not psutil.pid_exists(thread_pid)


def test_forked_process_neither_uses_nor_closes_its_parents_worker():
    script = """
import os, sys
from test_worker_cache import call_worker
first_pid = call_worker()
if os.fork() == 0:
    sys.exit(call_worker() == first_pid)
assert os.wait()[1] == 0 and call_worker() == first_pid"""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_failed_preload_is_ignored():
    with get_cached_worker() as worker:
        worker.preload("no_such_module", "colorsys")
        assert worker.call("sys:modules.__contains__", "colorsys") is True
