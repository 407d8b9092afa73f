"""The paths of a workspace, and short-lived connections to its database under a file lock."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import duckdb

from tracker.errors import StoreError
from tracker.filesystem import create_directory, hold_lock
from tracker.store import journal
from tracker.store.forking import defer_forks, is_inherited
from tracker.store.migrate import is_schema_current, migrate_database
from tracker.store.session import Session

_LOCK_TIMEOUT_SECONDS = 120.0
_INTERACTIVE_TIMEOUT_SECONDS = 30.0
_STALE_REPLAY_TIMEOUT_SECONDS = 2.0
_LOCK_POLL_SECONDS = 0.02
_DUCKDB_LOCK_MESSAGE = "Could not set lock on file"


class BusyError(StoreError):
    """The database is locked by another process or thread."""


class Store:
    """The database, journal and instance files of the workspace in the directory `root`.

    Sessions must not be nested: the inner one would wait for the lock of the outer one.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / "miptrack.duckdb"
        self.files_directory = root / "miptrack.files"
        self.journal_directory = self.files_directory / "journal"

    def get_instance_directory(self, instance_id: int) -> Path:
        """Return the directory for the stored copy of an instance; it may not exist."""
        return self.files_directory / "instances" / str(instance_id)

    def exists(self) -> bool:
        """Return whether the workspace has a database file or a journal."""
        return self.path.exists() or bool(journal.list_files(self.journal_directory))

    def record_rows(self, **tables: journal.Rows) -> None:
        """Durably append rows, by table name, to the journal, without locking the database."""
        with self._translate_errors():
            journal.append_record(
                self.journal_directory, {name: rows for name, rows in tables.items() if rows}
            )

    def flush(self) -> None:
        """Replay the journal into the database, or leave it for later if that is locked."""
        if journal.list_files(self.journal_directory):
            with suppress(BusyError):
                self._update_database(timeout_seconds=0)

    @contextmanager
    def read(
        self,
        timeout_seconds: float = _LOCK_TIMEOUT_SECONDS,
        allow_stale: bool = False,
        replay_journal: bool = True,
    ) -> Iterator[Session]:
        """Yield a read-only session, after migrating the database if necessary.

        Args:
            timeout_seconds: How long to wait for the lock before raising `BusyError`.
            allow_stale: For interactive commands. Shortens the timeout, and omits the journal's
                rows if they cannot be replayed promptly.
            replay_journal: If false, the session omits the rows that are still in the journal.
        """
        if not self.exists():
            raise StoreError(
                f"There is no workspace in {self.root}. Start one with `miptrack tune DIRECTORY`, "
                "or point to yours with --workspace."
            )
        self._check_path()
        if allow_stale:
            timeout_seconds = min(timeout_seconds, _INTERACTIVE_TIMEOUT_SECONDS)
        if replay_journal and journal.list_files(self.journal_directory):
            if allow_stale and self.path.exists():
                with suppress(StoreError):
                    self._update_database(min(timeout_seconds, _STALE_REPLAY_TIMEOUT_SECONDS))
            else:
                self._update_database(timeout_seconds)
        with self._translate_errors():
            with self._open_session(timeout_seconds, read_only=True) as session:
                if is_schema_current(session, self.path):
                    yield session
                    return
            self._update_database(timeout_seconds)
            with self._open_session(timeout_seconds, read_only=True) as session:
                yield session

    @contextmanager
    def write(self, timeout_seconds: float = _LOCK_TIMEOUT_SECONDS) -> Iterator[Session]:
        """Yield a session in one transaction, which an exception rolls back.

        First creates or migrates the database if necessary, and replays the journal. Raises
        `BusyError` if the lock is not acquired within `timeout_seconds`.
        """
        self._check_path()
        with self._translate_errors():
            create_directory(self.files_directory)
            with self._open_session(timeout_seconds, read_only=False) as session:
                journal.replay_records(session, self.journal_directory, self.path)
                session.connection.begin()
                yield session
                session.connection.commit()

    def _update_database(self, timeout_seconds: float) -> None:
        """Migrate the database and replay the journal, by means of an empty transaction."""
        with self.write(timeout_seconds):
            pass

    def _check_path(self) -> None:
        """Raise `StoreError` if `root` contains characters that DuckDB cannot handle.

        DuckDB parses the text after a `?` as a URL query, and so writes its write-ahead log to the
        wrong path. It resolves symbolic links and relative paths first, so neither is a workaround.
        """
        if match := re.search(r"[?\udc80-\udcff]", str(self.root)):
            characters = "a question mark" if match[0] == "?" else "bytes that are not UTF-8"
            raise StoreError(
                f"The database cannot be stored in {self.root}: DuckDB does not support a path "
                f"with {characters}. Rename that directory, or choose another with --workspace."
            )

    @contextmanager
    def _open_session(self, timeout_seconds: float, read_only: bool) -> Iterator[Session]:
        if is_inherited(self.path):
            raise BusyError(
                f"This process was forked while {self.path} was open, so it cannot use it. Fork "
                "outside `Workspace.cursor`, or use multiprocessing's start method 'spawn'."
            )
        deadline = time.monotonic() + timeout_seconds
        while True:
            with ExitStack() as stack:
                stack.enter_context(defer_forks(self.path))
                try:
                    # A database copied without `miptrack.files` has no other process to exclude.
                    if self.files_directory.is_dir():
                        stack.enter_context(
                            hold_lock(self.files_directory, shared=read_only, blocking=False)
                        )
                    session = self._connect(read_only)
                except (BlockingIOError, duckdb.IOException) as error:
                    if isinstance(error, duckdb.IOException) and _DUCKDB_LOCK_MESSAGE not in str(
                        error
                    ):
                        raise
                    if time.monotonic() >= deadline:
                        raise BusyError(
                            f"Another program is holding the lock on {self.path}. Close the "
                            "database there and try again; no data is lost."
                        ) from error
                else:
                    yield stack.enter_context(closing(session))
                    return
            time.sleep(_LOCK_POLL_SECONDS)

    def _connect(self, read_only: bool) -> Session:
        if read_only:
            return Session(self.path, read_only=True)
        is_migrated = False
        if self.path.exists():
            # Closing a writable connection checkpoints the write-ahead log into the file, but the
            # file of a newer release must be rejected without being modified.
            has_wal = self.path.with_name(f"{self.path.name}.wal").exists()
            with ExitStack() as stack:
                session = stack.enter_context(closing(Session(self.path, read_only=has_wal)))
                if (is_migrated := is_schema_current(session, self.path)) and not has_wal:
                    stack.pop_all()
                    return session
        if not is_migrated:
            migrate_database(self.path)
        return Session(self.path)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise file system errors and DuckDB's I/O errors as `StoreError`."""
        try:
            yield
        except (
            OSError, duckdb.OperationalError, duckdb.FatalException, duckdb.PermissionException,
        ) as error:  # fmt: skip
            cause = str(error).rstrip(".")
            if re.search("No space left|quota|Read-only file|Permission denied", cause):
                cause += ". Check that the workspace is writable and its disk not full"
            raise StoreError(f"The database in {self.root} cannot be used: {cause}.") from error
