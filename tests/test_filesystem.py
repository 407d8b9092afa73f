import errno
import os
from pathlib import Path

import pytest

from tracker.filesystem import hold_lock, replace_atomically, sync_directory
from tracker.instances.directories import create_directory_atomically
from tracker.store.database import Store

ROW = {"campaign_id": 1, "elapsed_seconds": 1, "configuration_id": 1, "estimated_speedup": 1}


@pytest.fixture
def syncs(monkeypatch):
    """For each fsync: the inode and, for a directory, the names that it held at that time."""
    calls, real_fsync = [], os.fsync

    def record_fsync(descriptor):
        try:
            names = {entry.name for entry in os.scandir(descriptor)}
        except NotADirectoryError:
            names = None
        calls.append((os.fstat(descriptor).st_ino, names))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record_fsync)
    return calls


def find_entry_sync(syncs, path):
    """Return the index of the first sync that made the directory entry of `path` durable."""
    parent_inode = path.parent.stat().st_ino
    return next(
        index
        for index, (inode, names) in enumerate(syncs)
        if inode == parent_inode and path.name in (names or ())
    )


def assert_durable(syncs, file, root):
    assert (file.stat().st_ino, None) in syncs
    for path in file, *file.parents:
        if root in path.parents:
            find_entry_sync(syncs, path)


def test_replacement_syncs_the_content_before_the_rename(tmp_path, syncs):
    with replace_atomically(file := tmp_path / "a/b/file") as staging_path:
        staging_path.write_text("content")
    assert_durable(syncs, file, tmp_path)
    assert syncs.index((file.stat().st_ino, None)) < find_entry_sync(syncs, file)


def test_instance_directory_is_durable(tmp_path, syncs):
    with create_directory_atomically(
        directory := tmp_path / "instances/1", directory.is_dir
    ) as staging_directory:
        (staging_directory / "problem.npz").write_text("content")
    assert_durable(syncs, directory / "problem.npz", tmp_path)


def test_new_database_is_durable(tmp_path, syncs):
    with (store := Store(tmp_path / "new")).write():
        assert_durable(syncs, store.path, tmp_path)


def test_first_record_is_durable_and_each_later_one_costs_one_sync(tmp_path, syncs):
    (store := Store(tmp_path / "new")).record_rows(incumbents=[ROW])
    assert_durable(syncs, store.journal_directory / "open.json", tmp_path)
    syncs.clear()
    store.record_rows(incumbents=[ROW])
    assert len(syncs) == 1


def test_journal_file_is_deleted_only_after_its_name_and_the_log_are_durable(
    workspace, syncs, monkeypatch
):
    (store := Store(workspace.path)).record_rows(incumbents=[ROW])
    sync_indexes = []

    def check_deletion(path):
        log_path = workspace.path / "miptrack.duckdb.wal"
        sync_indexes.extend([find_entry_sync(syncs, path), find_entry_sync(syncs, log_path)])

    monkeypatch.setattr(Path, "unlink", check_deletion)
    store.flush()
    assert sync_indexes[0] < sync_indexes[1]


def test_directory_sync_ignores_only_an_unsupported_operation(tmp_path, monkeypatch):
    error_numbers = iter([errno.EINVAL, errno.EIO])

    def fail_fsync(descriptor):
        raise OSError(next(error_numbers), "failed")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    sync_directory(tmp_path)
    with pytest.raises(OSError, match="failed"):
        sync_directory(tmp_path)


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (False, False)])
def test_only_shared_locks_are_compatible(tmp_path, first, second):
    with (
        hold_lock(tmp_path, shared=first),
        pytest.raises(BlockingIOError),
        hold_lock(tmp_path, shared=second, blocking=False),
    ):
        pass
    with hold_lock(tmp_path, shared=True), hold_lock(tmp_path, shared=True, blocking=False):
        pass
