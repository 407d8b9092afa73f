import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tracker.errors import StoreError
from tracker.store import schema
from tracker.store.database import Store

INCUMBENT = {"campaign_id": 1, "elapsed_seconds": 1, "configuration_id": 1, "estimated_speedup": 1}


def test_newer_database_is_rejected_unmodified(workspace, write_instances):
    path = workspace.path / "miptrack.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("INSERT INTO schema_versions VALUES (999, now())")
    original_bytes = path.read_bytes()
    file = write_instances([1]) / "day1.lp"
    for command in (workspace.status, lambda: workspace.add(file), lambda: workspace.solve(file)):
        with pytest.raises(StoreError, match="newer miptrack"):
            command()
    assert path.read_bytes() == original_bytes


def test_killed_migration_leaves_the_old_schema_intact(workspace, run_query, tmp_path, monkeypatch):
    Store(workspace.path).record_rows(incumbents=[INCUMBENT])
    ((version,),) = run_query("SELECT max(version) FROM schema_versions")
    schema_directory = Path(shutil.copytree(schema.SCHEMA_DIRECTORY, tmp_path / "schemas"))
    (schema_directory / f"migrations/{version + 1:03}_next.sql").write_text(
        "ALTER TABLE incumbents ADD note TEXT;"
    )
    script = f"""
import os, pathlib, tracker.store.schema, tracker.store.session, tracker
tracker.store.schema.SCHEMA_DIRECTORY = pathlib.Path({str(schema_directory)!r})
run = tracker.store.session.Session.run_script
tracker.store.session.Session.run_script = lambda *a: (run(*a), os.kill(os.getpid(), 9))
tracker.Workspace({str(workspace.path)!r}).status()"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == -9
    assert run_query("FROM incumbents") == [(1, 1, 1, 1)]
    monkeypatch.setattr(schema, "SCHEMA_DIRECTORY", schema_directory)
    assert run_query("FROM incumbents") == [(1, 1, 1, 1, None)]
    assert [path.name for path in workspace.path.glob("*duckdb*")] == ["miptrack.duckdb"]


def test_changed_view_is_migrated_once(workspace, run_query, tmp_path, monkeypatch):
    store = Store(workspace.path)
    store.record_rows(incumbents=[INCUMBENT])
    with store.write() as session:
        session.execute_sql("CREATE VIEW mine AS SELECT count(*) FROM incumbents")
    schema_directory = Path(shutil.copytree(schema.SCHEMA_DIRECTORY, tmp_path / "schemas"))
    with (schema_directory / "views/90_integrity.sql").open("a") as script:
        script.write("CREATE OR REPLACE VIEW orphans AS SELECT 'changed';")
    monkeypatch.setattr(schema, "SCHEMA_DIRECTORY", schema_directory)
    assert run_query("FROM orphans, mine") == [("changed", 1)]
    migrated_mtime = store.path.stat().st_mtime_ns
    assert run_query("FROM orphans") and store.path.stat().st_mtime_ns == migrated_mtime


def test_failed_migration_leaves_no_staging_copy(workspace, tmp_path, monkeypatch):
    def fill_disk(source, target):
        target.write_text("partial copy")
        raise OSError(28, "No space left on device")

    with Store(workspace.path).write() as session:
        session.execute_sql("DROP MACRO views_id")
    monkeypatch.setattr(shutil, "copy", fill_disk)
    with pytest.raises(StoreError, match=r"No space left.* disk not full\.$"):
        workspace.status()
    assert [path.name for path in workspace.path.glob("*duckdb*")] == ["miptrack.duckdb"]
