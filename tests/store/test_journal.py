import subprocess
import sys

import pytest

from tracker.errors import StoreError
from tracker.store.database import BusyError, Store

INCUMBENT = {"campaign_id": 1, "elapsed_seconds": 1, "configuration_id": 1, "estimated_speedup": 1}


def test_corrupt_record_is_rejected_and_the_others_are_stored(workspace, run_query):
    store = Store(workspace.path)
    for _ in range(3):
        store.record_rows(incumbents=[INCUMBENT])
    (file,) = store.journal_directory.iterdir()
    file.write_bytes(file.read_bytes().replace(b"]}", b"damage", 1))
    with pytest.raises(StoreError, match=r"are kept in .*\.rejected"):
        store.flush()
    assert run_query("SELECT count(*) FROM incumbents") == [(2,)]
    assert [b"damage" in path.read_bytes() for path in store.journal_directory.iterdir()] == [True]


def test_record_truncated_at_any_offset_loses_no_other_record(workspace, run_query):
    store = Store(workspace.path)
    store.record_rows(incumbents=[INCUMBENT])
    (file,) = store.journal_directory.iterdir()
    record = file.read_bytes()
    with file.open("wb") as stream:
        for length in range(len(record)):
            padding = b"\0" if length % 2 else b""
            stream.write(record + padding + record[:length])
    assert run_query("SELECT count(*) FROM incumbents") == [(len(record),)]


def test_rows_recorded_while_the_database_is_locked_are_replayed_later(workspace, run_query):
    store = Store(workspace.path)
    script = f"import duckdb; db = duckdb.connect({str(store.path)!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        store.record_rows(incumbents=[INCUMBENT])
        store.flush()
        with pytest.raises(BusyError, match="Another program"), store.read(timeout_seconds=0.1):
            pass
        process.communicate(b"\n")
    assert run_query("SELECT count(*) FROM incumbents") == [(1,)]


def test_file_left_after_its_commit_is_not_replayed_twice(workspace, run_query, monkeypatch):
    store = Store(workspace.path)
    store.record_rows(incumbents=[INCUMBENT])
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.unlink", lambda path: None)
        store.flush()
    store.record_rows(incumbents=[INCUMBENT])
    assert run_query("SELECT count(*) FROM incumbents") == [(2,)]


def test_constraint_violation_is_rejected_and_the_other_records_are_stored(workspace, run_query):
    store = Store(workspace.path)
    store.record_rows(incumbents=[INCUMBENT | {"campaign_id": None}])
    store.record_rows(incumbents=[INCUMBENT])
    with pytest.raises(StoreError, match="are kept in"):
        store.flush()
    assert run_query("SELECT count(*) FROM incumbents") == [(1,)]
