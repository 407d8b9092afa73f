"""Read the database without replaying the recommendations that are pending in the journal.

Every `recommend` call appends to the journal, so otherwise every next call would need a write
transaction. Skipping it halves the CPU time of a repeated `Workspace.recommend`.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tracker.store import journal
from tracker.store.database import Store
from tracker.store.session import Row, Session

RowsByTable = dict[str, list[Row]]
_MAX_PENDING_BYTES = 200_000


def _read_pending_rows(store: Store) -> RowsByTable | None:
    """Return the journal's rows by table, or None if the journal must be replayed.

    It must be if it exceeds the size limit, or has a record that is not from `recommend`.
    """
    tables: RowsByTable = {}
    # Another process may be replaying the journal, and a replay reports corrupt records.
    with suppress(OSError, ValueError):
        paths = journal.list_files(store.journal_directory)
        if sum(path.stat().st_size for path in paths) > _MAX_PENDING_BYTES:
            return None
        for record in map(json.loads, journal.read_records(paths)):
            if all(row["campaign_id"] for row in record.get("recommendations", [])):
                return None
            for name, rows in record.items():
                tables.setdefault(name, []).extend(rows)
        return tables
    return None


@contextmanager
def read_with_pending_rows(
    store: Store, timeout_seconds: float, instance_names: set[str]
) -> Iterator[tuple[Session, RowsByTable]]:
    """Yield a read-only session, and the pending journal rows that it omits, by table.

    The journal is replayed if it has an instance with one of `instance_names`, so that a query
    by name finds it.
    """
    pending = _read_pending_rows(store) if store.path.exists() else None
    if pending and any(row["name"] in instance_names for row in pending.get("instances", [])):
        pending = None
    with store.read(timeout_seconds, allow_stale=True, replay_journal=pending is None) as session:
        yield session, pending or {}
