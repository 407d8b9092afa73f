"""Named queries on one open connection."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from tracker.errors import InputError, UsageError
from tracker.store.schema import list_scripts, load_queries

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Row = dict[str, Any]

_DUCKDB_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # A read-only connection alone would still allow COPY TO and ATTACH.
    "enable_external_access": False,
    # Users open the file with their own, often older, tools.
    "storage_compatibility_version": "v1.4.0",
}
_INSERT_OR_IGNORE_TABLES = {
    "setups",
    "spaces",
    "configurations",
    "points",
    "splits",
    "folds",
    "paper_fits",
}


def get_utc_now() -> datetime:
    """Return the current UTC time as a naive datetime, the form in which timestamps are stored."""
    return datetime.now(UTC).replace(tzinfo=None)


def to_json(value: object) -> str:
    """Return `value` as JSON. It may contain `Infinity` and `NaN`, which DuckDB accepts."""
    return json.dumps(value, default=_encode_json_value)


def _encode_json_value(value: Any) -> object:
    """Convert a datetime, or a NumPy array or scalar, to a type that `json` can encode."""
    return value.isoformat() if isinstance(value, datetime) else value.tolist()


class Session:
    """A DuckDB connection that runs named queries.

    The argument `query` is the name on a `-- name:` line in `schemas/queries`, and the keyword
    arguments are bound to its `$parameters`.
    """

    def __init__(self, path: Path | str, read_only: bool = False) -> None:
        self.connection = duckdb.connect(path, read_only=read_only, config=_DUCKDB_CONFIG)

    @classmethod
    def open_in_memory(cls) -> Session:
        """Return a session for `evaluate_run`, with the objectives' definitions and no tables."""
        session = cls(":memory:")
        session.run_script(list_scripts("views")[0])
        session.execute("prepare_run_evaluation")
        return session

    def evaluate_run(self, run: Row) -> tuple[str, float, float | None]:
        """Return the status, gap and loss of an unstored `run`. Requires `open_in_memory`."""
        statement = load_queries()["evaluate_run"].format(run=to_json(run).replace("'", "''"))
        return self.connection.execute(statement).fetchall()[0]

    def close(self) -> None:
        self.connection.close()

    def run_script(self, path: Path) -> None:
        """Execute every statement of the SQL file at `path`."""
        self.connection.execute(path.read_text(encoding="utf-8"))

    def execute(self, query: str, /, **parameters: object) -> duckdb.DuckDBPyConnection:
        """Execute `query` and return the cursor."""
        return self.connection.execute(load_queries()[query], parameters)

    def fetch_rows(self, query: str, /, **parameters: object) -> list[Row]:
        """Return the rows of `query` as dictionaries, with JSON columns parsed."""
        result = self.execute(query, **parameters)
        names = [column[0] for column in result.description]
        json_names = [column[0] for column in result.description if str(column[1]) == "JSON"]
        rows = [dict(zip(names, values, strict=True)) for values in result.fetchall()]
        for row in rows:
            row |= {name: json.loads(row[name]) for name in json_names if row[name] is not None}
        return rows

    def fetch_row(self, query: str, /, **parameters: object) -> Row | None:
        """Return the first row of `query`, or None if it has none."""
        return next(iter(self.fetch_rows(query, **parameters)), None)

    def fetch_column(self, query: str, /, **parameters: object) -> list[Any]:
        """Return the values in the first column of `query`."""
        return [values[0] for values in self.execute(query, **parameters).fetchall()]

    def fetch_arrays(self, query: str, /, **parameters: object) -> dict[str, np.ndarray]:
        """Return the columns of `query` as arrays, by name."""
        return self.execute(query, **parameters).fetchnumpy()

    def fetch_frame(self, query: str, /, **parameters: object) -> pd.DataFrame:
        """Return the result of `query` as a DataFrame."""
        return self.execute(query, **parameters).df()

    def register(self, name: str, table: object) -> None:
        """Make `table`, an Arrow table or a DataFrame, available to queries as `name`."""
        self.connection.register(name, table)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Insert `rows`, which map column names to values, into `table`.

        A primary key conflict is resolved by `on_conflict_TABLE` or `merge_TABLE` in `store.sql`,
        or ignored in `_INSERT_OR_IGNORE_TABLES`; otherwise it is an error.
        """
        if not rows:
            return
        columns = self.connection.execute(
            load_queries()["select_no_rows"].format(table=table)
        ).description
        types = {column[0]: str(column[1]) for column in columns}
        if table in _INSERT_OR_IGNORE_TABLES:
            on_conflict = "ON CONFLICT DO NOTHING"
        else:
            on_conflict = load_queries().get(f"on_conflict_{table}", "")
        # An upsert reads every column; in a plain insert, an omitted column takes its default.
        shape = types if on_conflict else {name: types[name] for row in rows for name in row}
        statement = load_queries()["insert_rows"].format(table=table, on_conflict=on_conflict)
        statement = load_queries().get(f"merge_{table}", statement)
        parameters = {"rows": to_json(rows), "shape": to_json([shape])}
        if table == "feature_vectors" and any(row["source"] == "user" for row in rows):
            self.execute("archive_feature_vectors", **parameters)
        self.connection.execute(statement, parameters)

    def execute_sql(self, sql: str, parameters: Sequence[object] = ()) -> duckdb.DuckDBPyConnection:
        """Execute the user-supplied text `sql` and return the cursor."""
        with self.translate_query_errors():
            if not self.connection.extract_statements(sql):
                raise UsageError("The query is empty.")
            return self.connection.execute(sql, parameters)

    @contextmanager
    def translate_query_errors(self) -> Iterator[None]:
        """Raise DuckDB errors as `InputError`. A query can also fail while its rows are fetched."""
        try:
            yield
        except duckdb.Error as error:
            raise InputError(f"The query failed: {error}") from error
