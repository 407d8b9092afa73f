"""Scenarios for `test_forking.py`, which checks what they print.

python tests/store/fork_scenarios.py WORKSPACE FUNCTION
"""

import logging
import os
import signal
import sys
import threading
import warnings
from pathlib import Path

from tracker.filesystem import hold_lock
from tracker.store import forking
from tracker.store.database import BusyError, Store

ROW = {"campaign_id": 1, "elapsed_seconds": 1, "configuration_id": 1, "estimated_speedup": 1}
store = Store(Path(sys.argv[1]))
entered, forked = threading.Event(), threading.Event()
read_descriptor, write_descriptor = os.pipe()


def count_rows():
    with store.read(2) as session:
        return session.execute_sql("SELECT count(*) FROM incumbents").fetchone()[0]


def record_row():
    store.record_rows(incumbents=[ROW])


def record_and_count_rows():
    record_row()
    return count_rows()


def start_thread(function):
    """Return a thread that runs `function`, once that has set `entered`."""
    thread = threading.Thread(target=function)
    thread.start()
    entered.wait()
    return thread


def fork_child(function):
    """Fork a child that prints `function()` once the parent has called `join_child` or died."""
    if os.fork() == 0:
        os.close(write_descriptor)
        os.read(read_descriptor, 1)
        try:
            print(function(), flush=True)
        except BusyError as error:
            print(error, flush=True)
        finally:
            os._exit(0)
    forked.set()


def join_child():
    os.close(write_descriptor)
    os.wait()


def fork_during_transaction():
    def insert_row():
        with store.write() as session:
            entered.set()
            forked.wait(0.3)
            logging.getLogger("takes the lock that logging holds across a fork")
            session.insert("incumbents", [ROW])

    thread = start_thread(insert_row)
    fork_child(record_and_count_rows)
    thread.join()
    print(count_rows(), flush=True)
    join_child()
    print(count_rows())


def fork_during_journal_append():
    record_row()
    os.fsync = lambda descriptor: (entered.set(), forked.wait())
    thread = start_thread(record_row)
    fork_child(lambda: "child")
    thread.join()
    print(record_and_count_rows(), flush=True)
    join_child()


def kill_parent_holding_lock():
    def commit_transaction():
        with store.write(10):
            return "written"

    store.files_directory.mkdir()
    with hold_lock(store.files_directory):
        fork_child(commit_transaction)
        os.kill(os.getpid(), signal.SIGKILL)


def fork_with_open_connection():
    def hold_connection():
        with store.read():
            entered.set()
            forked.wait()

    forking._FORK_TIMEOUT_SECONDS = 0.05
    thread = start_thread(hold_connection)
    fork_child(record_and_count_rows)
    thread.join()
    join_child()
    print(count_rows())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    globals()[sys.argv[2]]()
