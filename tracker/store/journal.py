"""An append-only journal that holds rows until they can be inserted into the database.

Each write is one record, a JSON object that maps table names to rows. The files are JSON text
sequences (RFC 7464), in which a truncated record can be distinguished from a corrupt one. All
writers append to one active file, since syncing a new file takes several times as long.
"""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from tracker.errors import StoreError
from tracker.filesystem import create_directory, hold_lock, replace_atomically, sync_directory
from tracker.store.schema import load_queries
from tracker.store.session import Row, Session, to_json

Rows = Sequence[Mapping[str, Any]]
_ACTIVE_FILE_NAME = "open.json"
_TRUNCATED_RECORD = re.compile(rb"\x1e[^\x1e\n]*+(?!\n)")
_INVALID_RECORD_ERRORS = (
    duckdb.ConstraintException, duckdb.ConversionException, duckdb.InvalidInputException,
    json.JSONDecodeError, UnicodeDecodeError,
)  # fmt: skip


def append_record(directory: Path, tables: Mapping[str, Rows]) -> None:
    """Append the rows of `tables` as one atomic record, which is durable once this returns."""
    record = f"\x1e{to_json(tables)}\n".encode()
    create_directory(directory)
    with hold_lock(directory), (directory / _ACTIVE_FILE_NAME).open("ab") as file:
        # Before the first write, so that a non-empty file always has a durable directory entry.
        if file.tell() == 0:
            sync_directory(directory)
        file.write(record)
        file.flush()
        os.fsync(file.fileno())


def list_files(directory: Path) -> list[Path]:
    """Return the journal files in `directory`, oldest first."""
    return sorted(directory.glob("*.json"))


def read_records(paths: Sequence[Path]) -> list[bytes]:
    """Return the JSON text of each complete record in the files at `paths`, in order."""
    texts = (_TRUNCATED_RECORD.sub(b"", path.read_bytes()) for path in paths)
    # A power failure may leave zero bytes instead of a record.
    return [record for text in texts for record in re.findall(rb"[^\x1e\n\0]+", text)]


def replay_records(session: Session, directory: Path, database_path: Path) -> None:
    """Insert the journal's records in order and exactly once, and delete its files.

    Invalid records are moved to a `.rejected` file and reported by a `StoreError`, which is
    raised after the valid ones are committed.
    """
    with suppress(FileNotFoundError), hold_lock(directory):
        (directory / _ACTIVE_FILE_NAME).rename(
            directory / f"{time.time_ns():020}-{os.urandom(4).hex()}.json"
        )
    paths = [path for path in list_files(directory) if path.name != _ACTIVE_FILE_NAME]
    if not paths:
        return
    # `journal_entries` identifies files by name, so no rename or deletion may be undone later.
    sync_directory(directory)
    replayed_names = set(session.fetch_column("select_journal_entries"))
    records = read_records([path for path in paths if path.name not in replayed_names])
    rejected_path, insert_error = paths[-1].with_suffix(".rejected"), None
    session.connection.begin()
    try:
        _insert_records(session, records)
    except _INVALID_RECORD_ERRORS as error:  # in the journal, they would block every later command
        session.connection.rollback()
        invalid_records, insert_error = _find_invalid_records(session, records), error
        with replace_atomically(rejected_path) as staging_path:
            staging_path.write_bytes(b"\n".join(invalid_records))
        session.connection.begin()
        _insert_records(session, [record for record in records if record not in invalid_records])
    session.execute("delete_journal_entries")
    session.insert("journal_entries", [{"name": path.name} for path in paths])
    session.connection.commit()
    # The rows are now in DuckDB's write-ahead log, whose directory entry DuckDB does not sync.
    sync_directory(database_path.resolve().parent)
    for path in paths:
        path.unlink()
    if insert_error:
        raise StoreError(
            f"Some rows could not be stored and are kept in {rejected_path}: {insert_error}. "
            "The others are stored, so run the command again."
        )


def _insert_records(session: Session, records: Sequence[bytes]) -> None:
    upserts: list[tuple[str, list[Row]]] = []
    plain_inserts: dict[str, list[Row]] = {}
    for record in records:
        for table, rows in json.loads(record).items():
            # A row that updates an earlier row must be in a separate INSERT statement.
            if f"on_conflict_{table}" in load_queries():
                upserts.append((table, rows))
            else:
                plain_inserts.setdefault(table, []).extend(rows)
    for table, rows in [*upserts, *plain_inserts.items()]:
        session.insert(table, rows)


def _find_invalid_records(session: Session, records: Sequence[bytes]) -> list[bytes]:
    invalid_records = []
    for record in records:
        session.connection.begin()
        try:
            _insert_records(session, [record])
        except _INVALID_RECORD_ERRORS:
            invalid_records.append(record)
        session.connection.rollback()
    return invalid_records
