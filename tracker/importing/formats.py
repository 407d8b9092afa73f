"""Read CSV, Parquet and ARFF files as columns of text, with the line number of each row."""

import csv
import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tracker.errors import InputError
from tracker.instances.files import MAX_CONTENT_BYTES, read_decompressed_chunks

MAX_PARQUET_CELLS = 500_000_000
_MAX_HEADER_LINE = 100
_DELIMITERS = ",;\t|"
_ARFF_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.IGNORECASE)
_ARFF_CATEGORICAL_TYPE = re.compile(r"\s*(\{|string\b)", re.IGNORECASE)
# Group 1 is a quoted value, in which `%` starts no comment.
_ARFF_COMMENT = re.compile(
    rb"""((?<![^\s,])(?:'(?:\\.|[^'\\\r\n])*'|"(?:\\.|[^"\\\r\n])*"))|(?<![^\s'"])%[^\r\n]*"""
)


@dataclass(frozen=True)
class Cells:
    """The unparsed content of a table file."""

    header: list[str]
    columns: list[pa.DictionaryArray]
    """Dictionary-encoded, so that each distinct text is parsed only once."""
    line_numbers: np.ndarray
    """The line on which each row starts, from 1."""
    ragged_lines: dict[int, int] = field(default_factory=dict)
    """The cell count by line number, for the rows whose count differs from the header's."""
    line_label: str = "line"
    """What an error message calls an entry of `line_numbers`; `row` for Parquet."""
    categorical_headings: Collection[str] = ()
    """The columns that an ARFF file declares as nominal or string."""


def read_cells(path: Path, is_header: Callable[[list[str]], bool]) -> Cells:
    """Return the cells of the table in `path`, which may be compressed.

    In a CSV file, the first line and delimiter whose cells satisfy `is_header` give the header.
    If there are none, the result has the most likely header and no rows.
    """
    content = b"".join(read_decompressed_chunks(path))
    try:
        if content.startswith(b"PAR1"):
            return _read_parquet(path, content)
        if path.suffix.lower() == ".arff":
            return _read_arff(content)
        return _read_csv(path, content, is_header)
    except (UnicodeDecodeError, EOFError, OSError, csv.Error, pa.ArrowException) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
        raise InputError(f"{path} is cut off or is not a plain table: {error}") from error


def _encode_column(column: pa.ChunkedArray) -> pa.DictionaryArray:
    return column.combine_chunks().dictionary_encode()


def _read_parquet(path: Path, content: bytes) -> Cells:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(content))
    metadata = file.metadata
    byte_count = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    if (
        metadata.num_rows * metadata.num_columns > MAX_PARQUET_CELLS
        or byte_count > MAX_CONTENT_BYTES
    ):
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_PARQUET_CELLS:,} cells or "
            f"{MAX_CONTENT_BYTES:,} bytes; import it in parts."
        )
    table = file.read()
    table.validate(full=True)  # read() does not check that strings are UTF-8
    columns = [
        pc.divide(column.cast(pa.duration("ns")).cast(pa.int64()).cast("double", safe=False), 1e9)
        if pa.types.is_duration(column.type)
        else column
        for column in table.columns
    ]
    texts = [_encode_column(column.cast(pa.string()).fill_null("")) for column in columns]
    return Cells(table.column_names, texts, np.arange(len(table)) + 1, line_label="row")


def _open_text(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")


def _read_csv(path: Path, content: bytes, is_header: Callable[[list[str]], bool]) -> Cells:
    first_lines = list(islice(_open_text(content), _MAX_HEADER_LINE))
    if offsets := [offset for byte in (b"\0", b"\x1b") if (offset := content.find(byte)) >= 0]:
        line = content.count(b"\n", 0, min(offsets)) + 1
        raise InputError(
            f"{path} has a NUL or a terminal's colour code in line {line}. Remove those, and save "
            "it as CSV UTF-8."
        )
    # Not a library's dialect sniffer, which reads fewer of the supported files.
    candidates = [
        (line_number, delimiter, _split_line(line, delimiter))
        for line_number, line in enumerate(first_lines, 1)
        for delimiter in _DELIMITERS
    ]
    headers = [
        (line_number, delimiter, cells)
        for line_number, delimiter, cells in candidates
        if len(cells) > 1 and is_header(cells)
    ]
    if not headers:  # return the widest line, so that the caller can report the missing column
        header = max((cells for _, _, cells in candidates), key=len, default=[])
        return Cells(header, [], np.arange(0))
    line_number, delimiter, header = headers[0]
    return _read_rows(content, header, line_number, delimiter=delimiter)


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _read_arff(content: bytes) -> Cells:
    if b"%" in content:
        content = _ARFF_COMMENT.sub(rb"\1", content)
    header, categorical_headings = [], []
    for line_number, line in enumerate(map(str.strip, _open_text(content)), 1):
        if attribute := _ARFF_ATTRIBUTE.match(line):
            header.append("".join(attribute.groups("")))
            if _ARFF_CATEGORICAL_TYPE.match(line, attribute.end()):
                categorical_headings.append(header[-1])
        elif line.lower() == "@data":
            quote = "'" if re.search(rb"(?m)^'|,\s*'", content) else '"'
            cells = _read_rows(content, header, line_number, quote_char=quote, escape_char="\\")
            return replace(cells, categorical_headings=categorical_headings)
    raise EOFError("it has no @DATA line.")


def _read_rows(content: bytes, header: list[str], header_line: int, **dialect: str) -> Cells:
    """Return the cells below line `header_line`. `dialect` holds Arrow's parse options."""
    skipped_rows: dict[int, arrow_csv.InvalidRow] = {}

    def skip_invalid_row(row: arrow_csv.InvalidRow) -> str:
        skipped_rows[row.number] = row
        return "skip"

    names = [str(index) for index in range(len(header))]
    # Arrow cannot skip a last line that has no line end.
    content = content if content.endswith(b"\n") else content + b"\n"
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        # Arrow reports the numbers of invalid rows only when it reads in a single thread.
        arrow_csv.ReadOptions(
            column_names=names, skip_rows=header_line, use_threads=False, block_size=1 << 24
        ),
        arrow_csv.ParseOptions(
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=skip_invalid_row,
            **dialect,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [_encode_column(column) for column in table.columns]
    ragged_lines = {
        line_number: row.actual_columns
        for line_number, row in skipped_rows.items()
        if row.text.strip(" \t,;|") and not row.text.lstrip().startswith("#")
    }
    return Cells(
        header, columns, _compute_line_numbers(columns, header_line, skipped_rows), ragged_lines
    )


def _compute_line_numbers(
    columns: list[pa.DictionaryArray], header_line: int, skipped_rows: Collection[int]
) -> np.ndarray:
    """Return the line number of each row in `columns`, given the numbers of `skipped_rows`."""
    rows = np.arange(len(columns[0]) + len(skipped_rows)) + header_line + 1
    line_numbers = np.delete(rows, [line_number - header_line - 1 for line_number in skipped_rows])
    for column in columns:  # a quoted cell may span lines
        if (newline_counts := pc.count_substring(column.dictionary, "\n").to_numpy()).any():
            line_numbers[1:] += newline_counts[column.indices.to_numpy()].cumsum()[:-1]
    return line_numbers
