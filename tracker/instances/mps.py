"""Parse free and fixed MPS strictly. Solvers' own readers skip or guess malformed lines."""

import io
import re
from collections.abc import Callable, Iterator
from math import inf

from tracker.instances.builder import (
    INFINITY,
    ORTOOLS_COMMENT,
    TRUNCATION_HINT,
    FormatError,
    ProblemBuilder,
    format_excerpt,
)

Records = Iterator[list[bytes]]
"""The fields of each data line of a section."""

_UNSUPPORTED_SECTIONS = {
    b"CSECTION": "cone constraints",
    b"GENCONS": "general constraints",
    b"PWLOBJ": "a piecewise-linear objective",
    b"PWL": "piecewise-linear constraints",
    b"SCENARIOS": "scenarios",
}
_HEADER = re.compile(
    rb"\n(?:"
    # Groups 1 and 2: a section that takes an argument, and the rest of its line.
    rb"(NAME|OBJSENSE?|OBJNAME|QSECTION|QCMATRIX|CSECTION|LAZYCONS)(?=\s)(.*)"
    # Group 3: any other word that is alone on its line and not indented.
    rb"|([A-Z]{3,})[ \t]*(?=\n))",
    re.IGNORECASE,
)
_END = re.compile(rb"\nENDATA\b", re.IGNORECASE)
# The six fields of fixed MPS, which start in columns 2, 5, 15, 25, 40 and 50.
_FIXED_FIELDS = re.compile(rb" (..) (.{8})  (.{8})  (.{12})   (.{8})  (.{12})(?: .*)?")
_SENSES = {b"MIN": 1, b"MAX": -1}
_SIDES_BY_ROW_TYPE = {b"N": (-inf, inf), b"L": (-inf, 0.0), b"G": (0.0, inf), b"E": (0.0, 0.0)}
_VALUELESS_BOUNDS = {b"FR", b"MI", b"PL", b"BV"}
_DOLLAR, _STAR = b"$*"


class _LineError(FormatError):
    def __init__(self, line_number: int, line: bytes, cause: str) -> None:
        super().__init__(
            f"has {cause} in line {line_number}, {format_excerpt(line)}; correct that line"
        )
        self.line_number = line_number


def parse_mps(text: bytes) -> ProblemBuilder:
    """Return the model in `text`, or raise `FormatError` if it is malformed or ambiguous."""
    text = b"\n%b\n" % text
    rows_header = re.search(rb"\nROWS\s", text, re.IGNORECASE)
    if not rows_header:
        raise FormatError(
            f"is not in MPS format: it has no ROWS line and starts {format_excerpt(text)}; "
            "check its suffix, or export the model again"
        )
    end = _END.search(text)
    if not end:
        raise FormatError(f"ends before its ENDATA line; {TRUNCATION_HINT}")
    if re.search(rb"\n(NAME|ROWS|QUADOBJ|QMATRIX|QSECTION)\s", text[end.end() :]):
        raise FormatError("continues after its ENDATA line; keep one model, with ENDATA at its end")
    # A file does not declare its layout, so try free and then fixed MPS, which allows blank fields
    # and spaces in names. If both fail, report the error with the higher line number.
    errors = []
    for split in (bytes.split, _split_fixed_fields):
        try:
            builder = _MpsParser(text, split).parse(end.start())
        except _LineError as error:
            errors.append(error.with_traceback(None))
        else:
            builder.sense = builder.sense or _parse_sense_comment(text[: rows_header.start()])
            return builder
    raise max(errors, key=lambda error: error.line_number)


def _split_fixed_fields(line: bytes) -> list[bytes]:
    if b"'MARKER'" in line or not (fields := _FIXED_FIELDS.fullmatch(line.rstrip().ljust(61))):
        return line.split()
    values = [field.strip() for field in fields.groups() if field.strip()]
    # An empty name stands for the name in the previous line.
    return [b"", *values] if values and line[:12].isspace() else values


def _parse_sense_comment(comments: bytes) -> int:
    """Return the objective sense that `comments` state, or 1 (minimise) if they state none."""
    if stated := re.search(rb"^\*\s*SENSE:\s*(MIN|MAX)", comments, re.IGNORECASE | re.MULTILINE):
        return _SENSES[stated[1].upper()]
    hint = re.search(rb"(?im)^\*.*\bmaximi[sz](e|ation)\b.*", comments)
    if hint and not re.search(rb"(?i)\bmin(imi|\b)|negat|convert", comments):
        raise FormatError(
            f"states maximisation only in a comment, {format_excerpt(hint[0])}, and solvers would "
            "minimise; add the line 'OBJSENSE MAX' or 'OBJSENSE MIN' before ROWS"
        )
    return 1


def _normalize_bound(value: float) -> float:
    return value * inf if abs(value) >= INFINITY else value


class _MpsParser:
    """Reads the sections of an MPS file into `builder`. `split` divides a line into fields."""

    def __init__(self, text: bytes, split: Callable[[bytes], list[bytes]]) -> None:
        self.text, self.split = text, split
        self.builder = ProblemBuilder(sense=0)
        self.row_by_name: dict[bytes, int] = {}
        self.row_types: list[bytes] = []
        self.objective_name: bytes | None = None
        self.row_values_by_section: dict[bytes, dict[int, float]] = {b"RHS": {}, b"RANGES": {}}
        self.set_names: dict[bytes, bytes] = {}
        self.marked_integers: set[int] = set()
        self.stream = io.BytesIO(text)
        self.section = self.argument = b""

    def parse(self, end: int) -> ProblemBuilder:
        """Return the model in `text[:end]`, where `end` is the offset of the ENDATA line."""
        readers: dict[bytes, Callable[[Records], None]] = {
            b"NAME": self.read_name,
            b"OBJSENSE": self.read_sense,
            b"OBJSENS": self.read_sense,
            b"OBJNAME": self.read_objective_name,
            b"ROWS": self.read_rows,
            b"LAZYCONS": self.read_rows,
            b"USERCUTS": self.read_rows,
            b"COLUMNS": self.read_columns,
            b"RHS": self.read_row_values,
            b"RANGES": self.read_row_values,
            b"BOUNDS": self.read_bounds,
            b"SOS": self.read_sos,
            b"INDICATORS": self.read_indicators,
            b"QUADOBJ": self.read_quadratic_terms,
            b"QMATRIX": self.read_quadratic_terms,
            b"QSECTION": self.read_quadratic_terms,
            b"QCMATRIX": self.read_quadratic_terms,
        }
        headers = [
            header
            for header in _HEADER.finditer(self.text, 0, end + 1)
            if (header[1] or header[3]).upper() in readers.keys() | _UNSUPPORTED_SECTIONS.keys()
        ]
        stops = [header.start() for header in headers] + [end]
        self.read_section(self.check_empty, 0, stops[0])
        for header, stop in zip(headers, stops[1:], strict=True):
            self.section, self.argument = (header[1] or header[3]).upper(), header[2] or b""
            if self.section in _UNSUPPORTED_SECTIONS:
                raise FormatError(
                    f"has {_UNSUPPORTED_SECTIONS[self.section]} ({self.section.decode()}), which "
                    "miptrack does not support; state them with linear, quadratic, SOS or "
                    "indicator rows"
                )
            self.read_section(readers[self.section], header.end(), stop)
        self.apply_rhs_and_ranges()
        self.apply_default_bounds()
        return self.builder

    def read_section(self, reader: Callable[[Records], None], start: int, stop: int) -> None:
        """Call `reader` on the records of `text[start:stop]`, and add the line to its errors."""
        self.stream = io.BytesIO(self.text[start:stop])
        try:
            reader(self.iterate_records())
        except (KeyError, ValueError, IndexError, FormatError) as error:
            if isinstance(error, KeyError):
                cause = f"the unknown name {format_excerpt(error.args[0])}"
            elif isinstance(error, FormatError):
                cause = str(error)
            else:
                cause = "a missing, surplus or malformed field"
            line_start = self.text.rfind(b"\n", 0, start + max(self.stream.tell() - 1, 0)) + 1
            line = self.text[line_start : self.text.find(b"\n", line_start)]
            raise _LineError(self.text.count(b"\n", 0, line_start), line, cause) from None

    def iterate_records(self) -> Records:
        split = self.split
        for line in self.stream:
            fields = split(line)
            if _STAR in line or _DOLLAR in line:
                fields = [] if line[0] == _STAR else self.strip_comment(fields)
            if fields:
                yield fields

    def strip_comment(self, fields: list[bytes]) -> list[bytes]:
        """Return `fields` up to the first that starts with $ or * and is not a known name."""
        for index, field in enumerate(fields[2:], 2):
            if (
                field[0] in b"$*"
                and field not in self.row_by_name
                and field not in self.builder.column_by_name
            ):
                return fields[:index]
        return fields

    def get_column(self, name: bytes) -> int:
        """Return the column of an existing variable, or raise `KeyError`."""
        if name not in self.builder.column_by_name:
            raise KeyError(name)
        return self.builder.column_by_name[name]

    def check_empty(self, records: Records) -> None:
        if any(records):
            raise FormatError("text outside any known section")

    def read_name(self, records: Records) -> None:
        if self.row_by_name:
            raise FormatError("a NAME line after ROWS")
        self.check_empty(records)

    def read_sense(self, records: Records) -> None:
        word = (self.argument.split() or next(records, [b""]))[0]
        self.builder.sense = _SENSES[word[:3].upper()]
        self.check_empty(records)

    def read_objective_name(self, records: Records) -> None:
        self.objective_name = self.argument.strip() or next(records, [b""])[0]
        self.check_empty(records)

    def read_rows(self, records: Records) -> None:
        builder = self.builder
        # Gurobi's laziness level says when a row is enforced; it does not change the model.
        if self.argument.strip() not in (b"", b"1", b"2", b"3"):
            raise FormatError("a laziness level other than 1, 2 or 3")
        for row_type, name, *extra_fields in records:
            row_type = row_type.upper()
            if extra_fields:
                is_multi_objective = row_type == b"N" and len(extra_fields) == 4
                raise FormatError("several objectives" if is_multi_objective else "a surplus field")
            if name in self.row_by_name:
                raise FormatError("a row name used twice")
            if (
                row_type == b"N"
                and builder.objective_row < 0
                and self.objective_name in (None, name)
            ):
                builder.objective_row = len(self.row_types)
            if self.section == b"USERCUTS":  # user cuts do not change the feasible set
                row_type = b"N"
            self.row_by_name[name] = builder.add_row(name, *_SIDES_BY_ROW_TYPE[row_type])
            self.row_types.append(row_type)
        if builder.objective_row < 0:
            if self.objective_name:
                raise KeyError(self.objective_name)
            builder.objective_row = builder.add_row(b"objective")
            self.row_types.append(b"N")

    def read_columns(self, records: Records) -> None:
        builder, row_by_name = self.builder, self.row_by_name
        append_row, append_column = builder.entry_rows.append, builder.entry_columns.append
        append_value = builder.entry_values.append
        name, column, is_integer = None, -1, False
        for fields in records:
            field_count = len(fields)
            if b"'MARKER'" in fields:
                is_integer = {b"'INTORG'": True, b"'INTEND'": False}[fields[-1]]
                continue
            if fields[0] != name and (fields[0] or not name):
                name = fields[0]
                column = builder.column_by_name[name]
                if is_integer:
                    self.marked_integers.add(column)
            if field_count == 3 or field_count == 5:
                append_row(row_by_name[fields[1]])
                append_column(column)
                append_value(float(fields[2]))
                if field_count == 5:
                    append_row(row_by_name[fields[3]])
                    append_column(column)
                    append_value(float(fields[4]))
            else:
                raise FormatError("a missing or surplus field")

    def check_set_name(self, name: bytes) -> None:
        """Reject a second RHS, RANGES or BOUNDS set: some solvers ignore it, others merge it."""
        if name and self.set_names.setdefault(self.section, name) != name:
            raise FormatError(f"a second set of {self.section.decode()}, where one is allowed,")

    def read_row_values(self, records: Records) -> None:
        """Read an RHS or RANGES section."""
        value_by_row = self.row_values_by_section[self.section]
        for fields in records:
            if len(fields) == 1:
                raise FormatError("an unknown section or a missing field")
            if len(fields) % 2:
                self.check_set_name(fields.pop(0))
            for name, number in zip(fields[::2], fields[1::2], strict=True):
                value = float(number)
                if value_by_row.setdefault(self.row_by_name[name], value) != value:
                    raise FormatError(
                        f"a second value, or no number, for row {format_excerpt(name)}"
                    )

    def apply_rhs_and_ranges(self) -> None:
        builder = self.builder
        for row, rhs in self.row_values_by_section[b"RHS"].items():
            if row == builder.objective_row:
                builder.offset = 0.0 - rhs
            if self.row_types[row] in b"GE":
                builder.row_lower[row] = rhs
            if self.row_types[row] in b"LE":
                builder.row_upper[row] = rhs
        for row, width in self.row_values_by_section[b"RANGES"].items():
            row_type = self.row_types[row]
            if row_type == b"L" or (row_type == b"E" and width < 0):
                builder.row_lower[row] = builder.row_upper[row] - abs(width)
            elif row_type != b"N":
                builder.row_upper[row] = builder.row_lower[row] + abs(width)

    def read_bounds(self, records: Records) -> None:
        builder, lower, upper = self.builder, self.builder.lower, self.builder.upper
        # OR-Tools leaves a variable that no row uses out of COLUMNS.
        get_column = (
            builder.column_by_name.__getitem__
            if ORTOOLS_COMMENT in self.text[:1000]
            else self.get_column
        )
        checked_set_name = b""
        for bound_type, *fields in records:
            bound_type = bound_type.upper()
            if bound_type in _VALUELESS_BOUNDS and len(fields) < 3:
                # Two fields are a set and a variable, or else a variable and an ignored value.
                has_value = (
                    fields[1:]
                    and fields[0] in builder.column_by_name
                    and fields[1] not in builder.column_by_name
                )
                fields = fields if has_value else [*fields, b"inf"]
            if len(fields) == 3 and (set_name := fields.pop(0)) != checked_set_name:
                self.check_set_name(set_name)
                checked_set_name = set_name
            name, number = fields
            value, column = float(number), get_column(name)
            match bound_type:
                case b"LO" | b"LI":
                    self.set_bound(lower, column, value)
                case b"UP" | b"UI" | b"SC" | b"SI":
                    self.set_bound(upper, column, value)
                case b"FX":
                    self.set_bound(lower, column, value)
                    self.set_bound(upper, column, value)
                case b"FR":
                    self.set_bound(lower, column, -inf)
                    self.set_bound(upper, column, inf)
                case b"MI":
                    self.set_bound(lower, column, -inf)
                case b"PL":
                    self.set_bound(upper, column, inf)
                case b"BV":
                    # Earlier bounds still hold: Gurobi writes a fixed binary as FX and then BV.
                    lower[column] = max(lower.get(column, 0.0), 0.0)
                    upper[column] = min(upper.get(column, 1.0), 1.0)
                    if lower[column] > upper[column]:
                        raise FormatError(
                            f"BV for {format_excerpt(name)}, whose bounds exclude 0 and 1,"
                        )
                case _:
                    raise KeyError(bound_type)
            if bound_type in (b"LI", b"UI", b"BV", b"SI"):
                builder.integers.add(column)
            if bound_type in (b"SC", b"SI"):
                builder.semicontinuous.add(column)

    def set_bound(self, bounds: dict[int, float], column: int, value: float) -> None:
        """Reject a second value for one bound: SCIP keeps the last, HiGHS and Gurobi the first."""
        if column in bounds and _normalize_bound(bounds[column]) != _normalize_bound(value):
            side = "lower" if bounds is self.builder.lower else "upper"
            raise FormatError(
                f"a second {side} bound for {self.builder.format_variable(column)} ({value:g} "
                f"after {bounds[column]:g}), which solvers read in different ways,"
            )
        bounds[column] = value

    def apply_default_bounds(self) -> None:
        """Make marked integers without bounds binary, and reject bounds that are ambiguous."""
        builder = self.builder
        for column in (self.marked_integers & builder.semicontinuous) - builder.integers:
            if builder.lower.get(column, 0.0) % 1 > 0:
                raise FormatError(
                    f"marks {builder.format_variable(column)} as integer, yet makes it "
                    "semi-continuous from a fraction, and solvers disagree on which holds; use "
                    "the bound type SI for a semi-integer variable, or else remove its markers"
                )
        builder.upper |= dict.fromkeys(
            self.marked_integers - builder.lower.keys() - builder.upper.keys(), 1.0
        )
        builder.integers |= self.marked_integers
        if (upper_only := builder.find_negative_upper_only_column()) is not None:
            raise FormatError(
                f"gives {builder.format_variable(upper_only)} a negative upper bound and no lower "
                "bound, which solvers read in different ways; add an MI or LO bound"
            )
        for column in builder.semicontinuous:
            if builder.lower.get(column, 0.0) < 0:  # SCIP and CPLEX raise it to 0; Gurobi does not
                raise FormatError(
                    f"gives the semi-continuous variable {builder.format_variable(column)} a "
                    "negative lower bound, which solvers read in different ways; use UP instead "
                    "of SC"
                )

    def read_sos(self, records: Records) -> None:
        sets = self.builder.sos
        for fields in records:
            is_member = fields[0] in self.builder.column_by_name and fields[1:2] != [b"SOS"]
            if fields[0] in (b"S1", b"S2") and not (is_member and sets):
                sets.append((int(fields[0][1:]), []))
                continue
            members = sets[-1][1]
            if fields[-1] not in self.builder.column_by_name and b":" in fields[-1]:
                fields[-1:] = fields[-1].rsplit(b":", 1)
            name, weight = fields[-2:] if fields[1:] else (fields[0], b"%d" % len(members))
            members.append((float(weight), self.get_column(name)))

    def read_indicators(self, records: Records) -> None:
        for keyword, row_name, binary_name, value in records:
            row = self.row_by_name[row_name]
            if (
                keyword.upper() != b"IF"
                or float(value) not in (0, 1)
                or row in self.builder.indicators
            ):
                raise FormatError("an indicator other than one 'IF row variable 0|1' for a row")
            self.builder.indicators[row] = (self.get_column(binary_name), int(float(value)))

    def read_quadratic_terms(self, records: Records) -> None:
        """Read Q, for ½ x'Qx in the objective or x'Qx in a row.

        QUADOBJ and QSECTION list one triangle of Q; QMATRIX and QCMATRIX list all of it.
        """
        name = self.argument.strip()
        row = self.row_by_name[name] if name else self.builder.objective_row
        scale = 1.0 if self.section == b"QCMATRIX" else 0.5
        is_triangle = self.section in (b"QUADOBJ", b"QSECTION")
        seen_pairs = set()
        for first, *fields in records:
            for second, number in zip(fields[::2] or [b""], fields[1::2], strict=True):
                if is_triangle and first != second and (second, first) in seen_pairs:
                    raise FormatError("both triangles of a matrix that takes one")
                seen_pairs.add((first, second))
                value = float(number) * scale * (2 if is_triangle and first != second else 1)
                self.builder.products[row].append(
                    (self.get_column(first), self.get_column(second), value)
                )
