"""Write the result of a query as a table, CSV, JSON or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from tracker.cli.output import format_json_line, format_table

FORMATS = ("table", "csv", "json", "parquet")
_MAX_TABLE_ROWS = 1_000
# What a spreadsheet would run as a formula. Plain numbers are left as they are.
_FORMULA = re.compile(r"(?![-+]?(\d*\.?\d+([eE][-+]?\d+)?|inf)$)[=+\-@\t\r]")


def _iterate_rows(cursor: Any) -> Iterator[tuple[Any, ...]]:
    while batch := cursor.fetchmany(10_000):
        yield from batch


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_result(cursor: Any, output_format: str, target: IO[bytes]) -> bool:
    """Write the rows to `target`, and return whether a long table was truncated."""
    names: list[str] = []
    for name, *_ in cursor.description:
        while name in names:  # a join may select two columns of one name
            name += "_1"
        names.append(name)
    if output_format == "parquet":
        from pyarrow.parquet import ParquetWriter

        reader = cursor.to_arrow_reader()
        with ParquetWriter(target, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
        return False
    text, is_truncated = io.TextIOWrapper(target, encoding="utf-8", newline=""), False
    if output_format == "csv":
        csv_writer = csv.writer(text, lineterminator="\n")
        csv_writer.writerow(map(_escape_formula, names))
        csv_writer.writerows(map(_escape_formula, row) for row in _iterate_rows(cursor))
    elif output_format == "json":
        json_columns = [
            name
            for name, column in zip(names, cursor.description, strict=True)
            if str(column[1]) == "JSON"
        ]
        for values in _iterate_rows(cursor):
            row = dict(zip(names, values, strict=True))
            print(
                format_json_line(row | {k: json.loads(row[k] or "null") for k in json_columns}),
                file=text,
            )
    else:
        rows = cursor.fetchmany(_MAX_TABLE_ROWS + 1)
        print(format_table(names, rows[:_MAX_TABLE_ROWS]), file=text)
        is_truncated = len(rows) > _MAX_TABLE_ROWS
    text.detach()
    return is_truncated
