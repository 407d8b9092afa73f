"""A table of text cells with named columns, which collects row errors and reports them together.

Columns are dictionary-encoded: each distinct text is stored once, and a row's *code* is the index
of its text. Validation and conversion therefore run once per distinct text, not once per row.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracker.errors import InputError
from tracker.formatting import format_count
from tracker.importing.formats import Cells, read_cells
from tracker.importing.number_formats import (
    NUMBER_PATTERN,
    detect_decimal_marks,
    match_pattern,
    normalize_numbers,
    parse_floats,
)
from tracker.instances.files import instance_name

DEFAULT_MISSING_MARKERS = ("", "na", "n/a", "#n/a", "nan", "null", "\\n", "?", "-")
_MAX_LISTED_ERRORS = 20
_MAX_LISTED_LINES = 5
# Digits and punctuation without letters, `(1)`; a word and a number, `about 2`; or `#DIV/0!`.
_MALFORMED_NUMBER_PATTERN = r"^\PL*\pN\PL*$|^\pL+ +[+-]?[\d.,]+$|^#[A-Z/0]+[!?]$"
# An empty heading, or that of the row index that pandas and R write.
_UNNAMED_HEADING = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


def normalize_name(text: str) -> str:
    """Return `text` in snake case: `Time Limit` and `time-limit` both become `time_limit`."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


class RowError(NamedTuple):
    """One error message, with the line numbers of all rows that it applies to."""

    line_numbers: np.ndarray
    message: str


@dataclass
class Table:
    """Parsing a column records its invalid rows in `errors`; `raise_errors` reports them all."""

    path: Path
    header: list[str]
    columns: dict[str, pa.DictionaryArray]
    """By name after renaming."""
    line_numbers: np.ndarray
    line_label: str
    """What an error message calls an entry of `line_numbers`: `line` or `row`."""
    extra_missing_markers: Sequence[str]
    """The values of `--missing`."""
    headings: dict[str, str]
    """Each column's heading in the file, by its name after renaming."""
    declared_parameters: Collection[str]
    """The columns given as `--column NAME=parameter`."""
    categorical_columns: Collection[str]
    errors: list[RowError] = field(default_factory=list)

    @property
    def row_count(self) -> int:
        return len(self.line_numbers)

    @cached_property
    def missing_markers(self) -> list[str]:
        """All texts that denote a missing number, in lower case."""
        extra_markers = (text.strip().lower() for text in self.extra_missing_markers)
        return [*DEFAULT_MISSING_MARKERS, "none", *extra_markers]

    @cached_property
    def _decimal_marks(self) -> list[str]:
        return detect_decimal_marks(
            [
                column.dictionary
                for name, column in self.columns.items()
                if name not in ("instance", "configuration")
            ]
        )

    def find_column(self, name: str) -> str | None:
        """Return the column that equals `name`, exactly or else after `normalize_name`, or None."""
        if name in self.columns:
            return name
        matches = [
            column for column in self.columns if normalize_name(column) == normalize_name(name)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{self.path} has several columns for {name}: {', '.join(matches)}. "
                f"Choose one with --column THEIRS={name}."
            )
        return next(iter(matches), None)

    def get_distinct_texts(self, name: str) -> list[str]:
        """Return the distinct texts of the column `name`."""
        return self.columns[name].dictionary.to_pylist()

    def get_codes(self, name: str) -> np.ndarray:
        """Return each row's index into the distinct texts of the column `name`."""
        return self.columns[name].indices.to_numpy()

    def normalize_texts(self, name: str) -> pa.Array:
        """Return the distinct texts of the column `name`, with numbers in Python's notation."""
        return normalize_numbers(self.columns[name].dictionary, self._decimal_marks)

    def parse_texts[T](self, name: str, parse: Callable[[str], T], message: str) -> list[T]:
        """Return `parse` of each distinct text of a column; flag the rows where it returns None."""
        values = [parse(text) for text in self.get_distinct_texts(name)]
        is_invalid = np.array([value is None for value in values])
        self.flag_rows(name, is_invalid[self.get_codes(name)], message)
        return values

    def parse_instance_names(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct instance names without model suffixes, and each row's index."""
        names, is_invalid = [], []
        formats_by_name: dict[str, str] = {}
        for text in self.get_distinct_texts("instance"):
            directory, slash, file_name = text.rpartition("/")
            name = directory + slash + (instance_name(Path(file_name)) or file_name)
            file_format = text[len(name) :].lower()[:3]
            has_conflict = (
                bool(file_format) and formats_by_name.setdefault(name, file_format) != file_format
            )
            names.append(name)
            is_invalid.append(not text or has_conflict)
        codes = self.get_codes("instance")
        message = "has the name of another model in a different format; rename one"
        self.flag_rows("instance", np.array(is_invalid)[codes], message)
        indices = {name: index for index, name in enumerate(dict.fromkeys(names))}
        return list(indices), np.array([indices[name] for name in names])[codes]

    def parse_numbers(self, name: str, allow_percent: bool = False) -> np.ndarray:
        """Return each row's number; NaN if it is missing or invalid, or the column is absent."""
        if name not in self.columns:
            return np.full(self.row_count, np.nan)
        codes, markers = self.get_codes(name), pa.array(self.missing_markers)
        if self._decimal_marks == ["."]:
            with suppress(pa.ArrowInvalid):  # fast path: every cell is a plain number
                values = self.columns[name].dictionary.cast(pa.float64()).to_numpy()
                return np.where(np.isin(values, parse_floats(markers)), np.nan, values)[codes]
        texts = self.normalize_texts(name)
        values = parse_floats(texts)
        if allow_percent and (is_percent := match_pattern(texts, "%$")).any():
            values[is_percent] = parse_floats(pc.utf8_rtrim(texts.filter(is_percent), " %")) / 100
        is_missing = pc.is_in(pc.utf8_lower(texts), markers).to_numpy(zero_copy_only=False)
        is_missing = is_missing | np.isin(values, parse_floats(markers))
        if (is_invalid := np.isnan(values) & ~is_missing).any():
            self._flag_invalid_numbers(name, texts, is_invalid, not np.isnan(values).all())
        return np.where(is_missing, np.nan, values)[codes]

    def _flag_invalid_numbers(
        self, name: str, texts: pa.Array, is_invalid: np.ndarray, has_numbers: bool
    ) -> None:
        """Flag the distinct `texts` where `is_invalid`; `has_numbers` if any other text parsed."""
        codes, marks = self.get_codes(name), self._decimal_marks
        has_ambiguous_comma = match_pattern(texts, r"^[+-]?[\d.]*,[\d.,]+$") & (len(marks) != 1)
        if marks:
            cause = "has a decimal comma, but other cells have decimal points"
        else:
            cause = "may have a decimal comma or a thousands separator"
        message = f"{cause}; write all numbers as 1234.5"
        self.flag_rows(name, (is_invalid & has_ambiguous_comma)[codes], message)
        if has_numbers:
            remedy = "empty the cell, or import with --missing if it denotes a missing value"
        else:
            remedy = "remove the column if it is not numeric"
        message = f"is not a number; {remedy}"
        self.flag_rows(name, (is_invalid & ~has_ambiguous_comma)[codes], message)

    def flag_malformed_numbers(self, name: str) -> None:
        """Flag cells such as `(1)` in a parameter column that also has numbers.

        A parameter may mix numbers and strings, so they would otherwise become categorical values.
        """
        texts = self.normalize_texts(name)
        if (is_number := match_pattern(texts, NUMBER_PATTERN)).any():
            is_malformed = match_pattern(texts, _MALFORMED_NUMBER_PATTERN) & ~is_number
            message = "is a malformed number; correct it, or list it as a value in a --space"
            self.flag_rows(name, is_malformed[self.get_codes(name)], message)

    def flag_rows(self, name: str, is_invalid: np.ndarray, message: str) -> None:
        """Record an error for the rows where `is_invalid`, quoting their text in column `name`."""
        rows = np.flatnonzero(is_invalid)
        codes = self.get_codes(name)[rows]
        distinct_codes = np.unique(codes)
        for code in distinct_codes[:_MAX_LISTED_ERRORS]:
            text = self.columns[name].dictionary[code].as_py()
            full_message = f"{name} {text[:60]!r} {message}" if text else f"{name} is empty"
            self.errors.append(RowError(self.line_numbers[rows[codes == code]], full_message))
        if len(distinct_codes) > _MAX_LISTED_ERRORS:
            other_rows = rows[codes >= distinct_codes[_MAX_LISTED_ERRORS]]
            self.errors.append(RowError(self.line_numbers[other_rows], f"{name} {message}"))

    def find_flagged_rows(self) -> np.ndarray:
        """Return whether each row has an error already, so that later checks can skip it."""
        flagged_lines = np.concatenate([[0], *(error.line_numbers for error in self.errors)])
        return np.isin(self.line_numbers, flagged_lines)

    def raise_errors(self) -> None:
        """Raise one `InputError` that lists the recorded errors by line, if there are any."""
        if not self.errors:
            return
        errors = sorted(self.errors, key=lambda error: error.line_numbers[0])
        row_count = len(np.unique(np.concatenate([error.line_numbers for error in errors])))
        lines = [f"{self.path} has {format_count(row_count, 'bad row')}, so none of it was used:"]
        for numbers, message in errors[:_MAX_LISTED_ERRORS]:
            locations = ", ".join(f"{self.line_label} {n}" for n in numbers[:_MAX_LISTED_LINES])
            if len(numbers) > _MAX_LISTED_LINES:
                locations += f" and {len(numbers) - _MAX_LISTED_LINES:,} more"
            lines.append(f"{locations}: {message}")
        if len(errors) > _MAX_LISTED_ERRORS:
            lines.append("and others")
        raise InputError("\n  ".join(lines))


def read_table(
    path: Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    renames: Mapping[str, str] = {},
    missing: Sequence[str] = (),
) -> Table:
    """Return the table in `path`, which has an `instance` column and at least one row.

    Columns that are `required` or `optional` get exactly those names; others keep their heading.
    `renames` maps a heading to a name, to `ignore`, or to `parameter`, which keeps the heading.
    `missing` lists additional markers for a missing value.
    """
    standard_names = ("instance", *required, *optional)
    renames = {heading.strip(): name.strip() for heading, name in renames.items()}

    def resolve_names(header: list[str]) -> list[str]:
        header = [heading.strip() for heading in header]
        renamed = _match_headings(header, renames)
        remaining = [heading for heading in header if heading not in renamed]
        names = _match_headings(remaining, {name: name for name in standard_names})
        for heading, name in renamed.items():
            if name != "parameter":
                normalized = normalize_name(name)
                names[heading] = normalized if normalized in standard_names else name
        return [names.get(heading, heading) for heading in header]

    cells = read_cells(path, lambda header: "instance" in resolve_names(header))
    if not cells.header:
        raise InputError(f"{path} is empty.")
    names, header = resolve_names(cells.header), [heading.strip() for heading in cells.header]
    if absent := [name for name in ("instance", *required) if name not in names]:
        listing = ", ".join(heading[:40] for heading in header[:30])
        # Only a table of runs has a status column, and only `import` has --column.
        hint = "rename yours"
        if "status" in standard_names:
            hint = f"map yours with --column THEIRS={absent[0]}"
        raise InputError(f"{path} has no column {', '.join(absent)}; {hint}. It has: {listing}.")

    columns, line_numbers = _clean_columns(path, cells, names)
    headings, renamed = dict(zip(names, header, strict=True)), _match_headings(header, renames)
    table = Table(
        path, cells.header, columns, line_numbers, cells.line_label, missing, headings,
        declared_parameters=[n for n in columns if renamed.get(headings[n]) == "parameter"],
        categorical_columns=[n for n in columns if headings[n] in cells.categorical_headings],
    )  # fmt: skip
    for cell_count in set(cells.ragged_lines.values()):
        lines = [line for line, count in cells.ragged_lines.items() if count == cell_count]
        message = f"the header has {len(names)} cells, but this has {cell_count}"
        table.errors.append(RowError(np.array(lines), message))
    if not table.row_count:
        table.raise_errors()
        raise InputError(f"{path} has a header but no rows.")
    return table


def _match_headings(header: Sequence[str], names: Mapping[str, str]) -> dict[str, str]:
    """Return the value in `names` for each heading that matches a key.

    A key that equals no heading exactly is compared after `normalize_name`.
    """
    inexact = {normalize_name(key): name for key, name in names.items() if key not in header}
    return {
        heading: name
        for heading in header
        if (name := names.get(heading) or inexact.get(normalize_name(heading)))
    }


def _clean_columns(
    path: Path, cells: Cells, names: Sequence[str]
) -> tuple[dict[str, pa.DictionaryArray], np.ndarray]:
    """Return the trimmed columns by name, and the line numbers of the remaining rows.

    Drops ignored and unnamed columns, empty rows, and the repeated headers of concatenated files.
    """
    columns: dict[str, pa.DictionaryArray] = {}
    is_empty = is_header = np.ones(len(cells.line_numbers), dtype=bool)
    for heading, name, column in zip(cells.header, names, cells.columns, strict=True):
        if name == "ignore" or _UNNAMED_HEADING.fullmatch(name):
            continue
        if name in columns:
            raise InputError(f"{path} has two columns for {name}; rename or remove one.")
        texts, codes = pc.utf8_trim_whitespace(column.dictionary), column.indices.to_numpy()
        is_empty = is_empty & np.asarray(pc.equal(texts, ""))[codes]
        is_header = is_header & np.asarray(pc.equal(texts, heading.strip()))[codes]
        is_unchanged = texts.equals(column.dictionary)
        columns[name] = column if is_unchanged else texts.take(codes).dictionary_encode()
    is_data = ~(is_empty | is_header)
    if not is_data.all():
        columns = {
            name: column.filter(is_data).dictionary_decode().dictionary_encode()
            for name, column in columns.items()
        }
    return columns, cells.line_numbers[is_data]
