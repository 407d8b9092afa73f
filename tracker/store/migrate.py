"""Migrate a database file to this release's tables, views and macros."""

import shutil
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb

from tracker.errors import StoreError
from tracker.filesystem import remove_staging_paths, replace_atomically
from tracker.ids import compute_content_id
from tracker.store.schema import list_scripts
from tracker.store.session import Session

_SCHEMA_STATE_QUERY = "SELECT max(version), views_id() FROM schema_versions"


class SchemaTooNewError(StoreError):
    """The schema is from a newer release. Neither the database nor the journal may be written."""


def is_schema_current(session: Session, path: Path) -> bool:
    """Return whether the database at `path` has every migration and this release's views.

    Raises `SchemaTooNewError` if it has a migration that this release does not know.
    """
    try:
        version, views_id = session.connection.execute(_SCHEMA_STATE_QUERY).fetchall()[0]
    except duckdb.CatalogException:
        version, views_id = _read_schema_version(session, path), None
    supported_version = len(list_scripts("migrations"))
    if version > supported_version:
        raise SchemaTooNewError(
            f"{path} was written by a newer miptrack (schema {version}; this release supports up "
            f"to {supported_version}). It is unchanged. Upgrade miptrack to open it."
        )
    return version == supported_version and views_id == _compute_views_id(*list_scripts("views"))


def _read_schema_version(session: Session, path: Path) -> int:
    try:
        return session.fetch_column("select_schema_version")[0]
    except duckdb.CatalogException as error:
        raise StoreError(f"{path} is not a miptrack database; choose another workspace.") from error


@cache
def _compute_views_id(*views: Path) -> int:
    return compute_content_id([path.read_text(encoding="utf-8") for path in views])


def migrate_database(path: Path) -> None:
    """Create or migrate the database at `path`. The caller must hold the exclusive lock.

    A kill between a schema change and its checkpoint can leave a DuckDB file unopenable, so the
    changes are applied to a copy, which then replaces the file atomically.
    """
    version, views = 0, list_scripts("views")
    remove_staging_paths(path)
    with replace_atomically(path) as staging_path:
        if path.exists():
            with closing(Session(path)) as session:
                version = _read_schema_version(session, path)
                # The copy must include the write-ahead log, and `close` hides checkpoint errors.
                session.connection.checkpoint()
            shutil.copy(path, staging_path)
        with closing(Session(staging_path)) as session:
            session.connection.begin()
            for script in list_scripts("migrations")[version:]:
                session.run_script(script)
                session.execute("insert_schema_version", version=int(script.name.partition("_")[0]))
            for script in views:
                session.run_script(script)
            session.connection.execute(
                f"CREATE OR REPLACE MACRO views_id() AS {_compute_views_id(*views)}"
            )
            session.connection.commit()
            session.connection.checkpoint()
