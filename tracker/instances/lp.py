"""Parse the LP format of CPLEX, as solvers and modelling tools write it."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from math import inf

from tracker.instances.builder import (
    INFINITY,
    ORTOOLS_COMMENT,
    TRUNCATION_HINT,
    FormatError,
    ProblemBuilder,
    format_excerpt,
)
from tracker.instances.truncation import check_integer_lists

# Quantifiers are possessive (`*+`, `++`, `?+`) where they can be, to prevent backtracking.

# An unsigned decimal number: "12", "1.", ".5", "1e-3".
_NUMBER = rb"(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?\d++)?+"
# A right-hand side or a bound: a signed number, or "inf" or "infinity" as a whole word.
_VALUE = rb"[+-]?\s*+(?:%b|(?i:inf(?:inity)?)(?![^\s<>=]))" % _NUMBER
_OPENING_BRACKET = ord("[")
_SIGNS = b"+- \t\n\v\f"
# "<", "<=", "=<", the same with ">", "=" or "==".
_RELATION = rb"[<>]=?+|=[<>=]?+"
_REVERSED_RELATION = bytes.maketrans(b"<>", b"><")
# The name of a row and its colon: "demand:".
_LABEL = rb"[^\s:]++[ \t]*+:"
# A variable name. It starts with no digit, period or bracket, and has operators only inside a
# subscript: "y[a-b]".
_NAME = rb"(?![\d.\[])(?:[^\s+\-*^<>=:\[\]]++|\[[^\s\[\]]*+\])++"
# Gurobi puts spaces around every operator, and leaves names such as "a-b" or "1st" as they are.
_GUROBI_NAME = rb"(?![\[\]+\-*^<>=:])[^\s^:]++"
_GUROBI_COMMENT = b"LP format - for model browsing"
# How programming languages print a float that is not finite. Each would be a valid variable name.
_NON_FINITE_WORDS = (b"nan", b"NaN", b"NAN", b"inf", b"Inf", b"INF", b"infinity", b"Infinity")

# "\* ... *\" within one line, or else from a backslash to the end of the line.
_COMMENT = re.compile(rb"\\(?:\*(?:[^\n*]|\*(?!\\))*+\*\\|.*)")
# The objective sense. Group 1 is set for a minimization.
_SENSE = re.compile(rb"\s*(?:(min)|max)(?:imi[sz]e|imum)?(?=\s)", re.IGNORECASE)
# lp_solve's dialect starts with a C comment, or with a colon after the sense.
_LP_SOLVE_START = re.compile(rb"\s*(/[*/]|(max|min)\w*\s*:)", re.IGNORECASE)
# A section keyword at the start of a line. The name of the matching group is the section's kind.
_KEYWORD = re.compile(
    rb"\n[ \t]*+(?=[sblugiep])"  # the first letters of all keywords, to reject most lines early
    rb"(?:(?P<rows>subject\s+to|such\s+that|s\.t\.|st\.?)|(?P<lazy>lazy\s+constraints)"
    rb"|(?P<cuts>user\s+cuts)|(?P<unsupported>general\s+constraints|gencons|pwlobj|pwl|scenario)"
    rb"|(?P<bounds>bounds?)|(?P<integers>gen(?:erals?)?|int(?:egers?)?)"
    rb"|(?P<binaries>bin(?:ary|aries)?)|(?P<semis>semi(?:s|-continuous)?)|(?P<sos>sos)|(?P<end>end))"
    # "Subject To" may have a colon. Otherwise a colon or an operator makes the word a name.
    rb"(?:[ \t]*:(?=[ \t]*\n)(?<=to:)|(?=\s)(?![ \t]*[-+*^<>=:]))",
    re.IGNORECASE,
)
# Gurobi's level after "Lazy Constraints". Group 1 is set unless a row without a label follows.
_LAZINESS_LEVEL = re.compile(rb"[ \t]++[123][ \t]*+(?=\n|\Z)(?=\s*+(%b|\Z))?" % _LABEL)
_ROW = re.compile(
    rb"\s*+(?P<label>%(label)b)?+\s*+"
    # The condition of an indicator constraint: "b = 1 ->".
    rb"(?:(?P<binary>[^\s<>=]++)\s*+=\s*+(?P<active_value>[01])\s*+->)?+"
    # The left side of a range, as in "2 <= x + y <= 8" ...
    rb"(?:(?P<left>%(value)b)\s*+(?P<left_relation>%(relation)b)"
    # ... unless the row is only "0 <= 5", or has no second relation before the next label.
    rb"(?!\s*+%(value)b[ \t]*+\n)(?=[^<>=:]*+[<>=]))?"
    # The terms, the relation and the right-hand side.
    rb"(?P<body>[^<>=]*+)(?P<relation>%(relation)b)\s*+(?P<rhs>%(value)b)"
    # Without this, the y of "x >= 2 y" would silently become part of the next row.
    rb"(?=[ \t]*+(?:\n|\Z|%(label)b))"
    % {b"label": _LABEL, b"value": _VALUE, b"relation": _RELATION}
)
# Quadratic terms: "[ ... ]" after whitespace or a sign, unlike a subscript. Group 1
# is the content, which may have subscripts, and group 2 an optional "/ 2".
_BRACKET = re.compile(rb"\[(?<![^\s+-]\[)((?:[^\[\]]++|\[[^\[\]]*+\])*+)\](\s*/\s*2(?![\d.]))?")
# The header of a set, "name: S1::" (group 1: the type), or a member, "x:2" (groups 2 and 3).
_SOS = re.compile(rb"\s*+(?:(?:%b\s*+)?[sS]([12])\s*::|([^\s:]++)\s*:\s*(%b))" % (_LABEL, _VALUE))
# Causes that a syntax error would otherwise hide. The name of the matching group is the cause.
_KNOWN_CAUSE = re.compile(
    # "nan" as a whole word that is no label, or "inf" as the coefficient of a variable.
    rb"(?<![^\s+\-<>=])(?P<non_finite>nan(?=[\s+\-<>=(])(?![ \t]*:)"
    rb"|inf(?:inity)?(?=[ \t]++(?!%b)%b))"
    # CPLEX's "b = 1 <-> row" and "b = 1 <- row".
    rb"|=\s*+[01]\s*+(?P<implication><->?)" % (_LABEL, _NAME),
    re.IGNORECASE,
)


def parse_lp(text: bytes) -> ProblemBuilder:
    """Return the model in `text`, or raise `FormatError` if it is malformed or ambiguous."""
    header = text[:1000]
    is_gurobi = _GUROBI_COMMENT in header
    # Solvers and modelling tools start with a comment and always write End. Scripts often omit it.
    may_lack_end = text.endswith(b"\n") and not text.startswith(b"\\")
    text = b"\n%b\n" % _COMMENT.sub(b"", text)  # every line now follows a newline
    sense = _SENSE.match(text)
    start = sense.end() if sense else 0
    keywords = list(_KEYWORD.finditer(text, start))
    # A feasibility problem may have no objective section.
    if not sense and not (
        keywords and keywords[0].lastgroup == "rows" and not text[: keywords[0].start()].strip()
    ):
        if _LP_SOLVE_START.match(text) and b";" in text:
            raise FormatError(
                "is in the LP dialect of lp_solve, not that of CPLEX; "
                "convert it with 'lp_solve -S3 FILE -parse -wfmps model.mps'"
            )
        raise FormatError(
            f"is not in LP format: it starts {format_excerpt(text)}, not Minimize, Maximize or "
            "Subject To; check its suffix, or export the model again"
        )
    has_end = any(keyword.lastgroup == "end" for keyword in keywords)
    if not has_end and not (may_lack_end and _ends_in_list(text, keywords)):
        raise FormatError(f"ends before its End line; {TRUNCATION_HINT}")
    parser = _LpParser(text, is_gurobi=is_gurobi)
    parser.builder.sense = -1 if sense and not sense[1] else 1
    parser.parse(keywords, start, has_end=has_end)
    _check_names(parser.builder, text, is_gurobi=is_gurobi)
    _apply_default_bounds(parser.builder, is_ortools=ORTOOLS_COMMENT in header)
    if not has_end:
        check_integer_lists(parser.builder)
    return parser.builder


def _ends_in_list(text: bytes, keywords: list[re.Match[bytes]]) -> bool:
    """Return whether the last section lists integer variables, which usually precedes End."""
    if not keywords or keywords[-1].lastgroup not in ("integers", "binaries"):
        return False
    return bool(text[keywords[-1].end() :].strip())


def _check_names(builder: ProblemBuilder, text: bytes, *, is_gurobi: bool) -> None:
    """Raise `FormatError` for a variable name that is probably a number or an expression."""
    for word in _NON_FINITE_WORDS:
        if word in builder.column_by_name:
            # The whole word, before any relation in its line: after one, "inf" is a valid value.
            term = re.search(rb"\n[^\n<>=]*?(?<![^\s+:-])%b(?![^\s+<>=-])" % word, text)
            raise _build_non_finite_error(text, term.end() if term else text.index(word), word)
    if is_gurobi or b"(" not in text:
        return
    for name in builder.column_by_name:
        if name.count(b"(") != name.count(b")"):
            raise FormatError(
                f"has the variable {format_excerpt(name)}, as round brackets are name "
                "characters in an LP file; expand the expression, and keep + and - out of names"
            )


def _apply_default_bounds(builder: ProblemBuilder, *, is_ortools: bool) -> None:
    """Apply the default lower bounds, and reject a negative upper bound without a lower bound.

    An omitted lower bound is 0, except that OR-Tools means -inf by it.
    """
    if is_ortools:
        builder.lower |= dict.fromkeys(builder.upper.keys() - builder.lower.keys(), -inf)
    if (column := builder.find_negative_upper_only_column()) is not None:
        raise FormatError(
            f"gives {builder.format_variable(column)} a negative upper bound and no lower bound, "
            "which defaults to 0; start that bound with '-inf <=', or with '0 <=' if 0 is intended"
        )


def _format_location(text: bytes, position: int) -> str:
    """Return the number and an excerpt of the line at `position`; `text` has a leading newline."""
    line = text[text.rfind(b"\n", 0, position) + 1 : text.find(b"\n", position)]
    return f"line {text.count(b'\n', 0, position)}, {format_excerpt(line)}"


def _build_non_finite_error(text: bytes, position: int, word: bytes) -> FormatError:
    return FormatError(
        f"has the non-finite number {format_excerpt(word)} in {_format_location(text, position)}; "
        "correct the data that it was computed from, or rename it if it is a variable"
    )


def _find_known_cause(text: bytes, start: int, stop: int) -> FormatError | None:
    """Return a specific error, if any, for the section `text[start:stop]` that failed to parse."""
    if not (cause := _KNOWN_CAUSE.search(text, start, stop + 1)):
        return None
    if cause["non_finite"]:
        return _build_non_finite_error(text, cause.start(), cause["non_finite"])
    return FormatError(
        f"has an indicator constraint with {format_excerpt(cause['implication'])} in "
        f"{_format_location(text, cause.end())}, and only '->' is supported; state what each "
        "value of the binary variable implies, as in 'b = 1 -> x <= 4' and 'b = 0 -> x >= 5'"
    )


@lru_cache(maxsize=4096)
def _parse_value(text: bytes) -> float:
    return float(b"".join(text.split()))


@lru_cache(maxsize=4096)
def _parse_coefficient(text: bytes) -> float:
    """Return the value of one or two signs and an optional number, which defaults to 1."""
    number = text.lstrip(_SIGNS)
    magnitude = float(number or 1)
    return -magnitude if text.count(b"-", 0, len(text) - len(number)) % 2 else magnitude


def _iterate_matches(
    pattern: re.Pattern[bytes], text: bytes, element_name: str, hint: str = "correct it"
) -> Iterator[re.Match[bytes]]:
    """Yield consecutive matches of `pattern`, and raise `FormatError` unless they cover `text`."""
    position, end = 0, len(text.rstrip())
    while position < end:
        match = pattern.match(text, position)
        if not match:
            raise FormatError(
                f"has a malformed {element_name} at {format_excerpt(text[position:])}; {hint}"
            )
        yield match
        position = match.end()


class _LpParser:
    """Reads the sections of an LP file, whose comments have been removed, into `builder`."""

    def __init__(self, text: bytes, *, is_gurobi: bool) -> None:
        self.text = text
        self.builder = ProblemBuilder()
        self.binaries: list[int] = []
        name, number = (_GUROBI_NAME, _NUMBER + rb"(?!\S)") if is_gurobi else (_NAME, _NUMBER)
        parts = {b"name": name, b"number": number, b"value": _VALUE, b"relation": _RELATION}
        # A linear term or a constant. Group 1: one or two signs and a number; group 2: the name.
        self.linear_term_pattern = re.compile(
            rb"([+-]\s*+(?:[+-]\s*+)?+(?:%(number)b)?+)\s*+(%(name)b)?+\s*+" % parts
        )
        # A quadratic term, "+ 2 x ^ 2" or "+ 2 x * y". Groups: the coefficient and the names.
        self.quadratic_term_pattern = re.compile(
            rb"\s*+([+-]\s*+(?:%(number)b)?+)\s*+(%(name)b)\s*+(?:\^\s*2|\*?\s*+(%(name)b))" % parts
        )
        # "1 <= x <= 5", where either side may be absent, or "x free".
        self.bound_pattern = re.compile(
            rb"\s*+(?:(%(value)b)\s*+(%(relation)b)\s*+)?(%(name)b)"
            rb"(?:\s*+(%(relation)b)\s*+(%(value)b)(?!\S)|\s++((?i:free))(?!\S))?" % parts
        )

    def parse(self, keywords: list[re.Match[bytes]], start: int, *, has_end: bool) -> None:
        """Read the objective from `start`, and then the section after each of `keywords`."""
        builder, text = self.builder, self.text
        readers: dict[str | None, Callable[[bytes], None]] = {
            "rows": self.read_rows,
            "lazy": self.read_lazy_rows,
            "cuts": lambda _: None,  # user cuts do not change the feasible set
            "bounds": self.read_bounds,
            "integers": lambda names: builder.integers.update(self.parse_variable_list(names)),
            "binaries": lambda names: self.binaries.extend(self.parse_variable_list(names)),
            "semis": lambda names: builder.semicontinuous.update(self.parse_variable_list(names)),
            "sos": self.read_sos,
        }
        reader: Callable[[bytes], None] = self.read_objective
        end = len(text.rstrip())
        for keyword in keywords:
            word = keyword[0].strip()
            if word in builder.column_by_name and keyword.end() < end:
                if keyword[0][1:2].isspace():
                    continue
                raise FormatError(
                    f"has a variable named like its section {format_excerpt(word)}; rename it"
                )
            if keyword.lastgroup == "unsupported":
                raise FormatError(
                    f"has a {format_excerpt(word)} section, which miptrack does not support; "
                    "state it with linear, quadratic, SOS or indicator rows"
                )
            self.read_section(reader, start, keyword.start())
            start = keyword.end()
            if keyword.lastgroup == "end":
                break
            reader = readers[keyword.lastgroup]
        if start < end:
            if has_end:
                excerpt = format_excerpt(text[start:])
                raise FormatError(
                    f"does not close with End, but with {excerpt}; make End the last line"
                )
            self.read_section(reader, start, end)
        self.apply_binaries()

    def read_section(self, reader: Callable[[bytes], None], start: int, stop: int) -> None:
        try:
            reader(self.text[start:stop])
        except FormatError as error:
            raise _find_known_cause(self.text, start, stop) or error from None

    def apply_binaries(self) -> None:
        """Make the variables of the Binaries section integer, and clip their bounds to [0, 1]."""
        builder = self.builder
        for column in builder.integers.intersection(self.binaries):
            # Here SCIP reads a binary variable, and HiGHS and CPLEX a general integer one.
            if builder.lower.get(column, 0.0) < 0 or builder.upper.get(column, 1.0) > 1:
                raise FormatError(
                    f"lists {builder.format_variable(column)} as both binary and general, with a "
                    "bound outside [0, 1], which solvers read in different ways; remove it from "
                    "one list"
                )
        for column in self.binaries:
            builder.lower[column] = max(builder.lower.get(column, 0.0), 0.0)
            builder.upper[column] = min(builder.upper.get(column, 1.0), 1.0)
        builder.integers.update(self.binaries)

    def read_objective(self, text: bytes) -> None:
        if text.lstrip().lower().startswith(b"multi-objectives"):
            raise FormatError("has several objectives; combine them into one")
        label = re.match(rb"\s*+%b" % _LABEL, text)
        self.builder.objective_row = row = self.builder.add_row(b"objective")
        self.builder.offset = self.read_expression(row, text[label.end() :] if label else text)

    def read_lazy_rows(self, text: bytes) -> None:
        """Read lazy constraints as ordinary rows. Gurobi's laziness level is ignored."""
        level = _LAZINESS_LEVEL.match(text)
        if level and level[1] is None:
            raise FormatError(
                f"has a row without a name after 'Lazy Constraints {int(level[0])}', so that "
                "Gurobi reads the number as a level, and SCIP and CPLEX as a coefficient; "
                "name the row"
            )
        self.read_rows(text[level.end() :] if level else text)

    def read_rows(self, text: bytes) -> None:
        builder = self.builder
        for match in _iterate_matches(
            _ROW, text, "row", "end each row with a relation and one number"
        ):
            label, binary, active_value, left, left_relation, body, relation, rhs = match.groups()
            lower = -inf if b"<" in relation else _parse_value(rhs)
            upper = inf if b">" in relation else _parse_value(rhs)
            row = builder.add_row(label[:-1] if label else match[0][:80])
            if left:
                if left_relation.strip(b"=") != relation.strip(b"=") or lower == upper:
                    raise FormatError(
                        f"has a malformed range, {format_excerpt(match[0])}; correct it"
                    )
                lower, upper = (
                    (_parse_value(left), upper) if lower == -inf else (lower, _parse_value(left))
                )
            if binary:
                builder.indicators[row] = (builder.column_by_name[binary], int(active_value))
            constant = self.read_expression(row, body)
            builder.row_lower[row], builder.row_upper[row] = lower - constant, upper - constant

    def read_expression(self, row: int, text: bytes) -> float:
        """Add the terms in `text` to `row`, and return the sum of its constants."""
        builder, constant = self.builder, 0.0
        # Both patterns have two groups, so each split repeats: other text, group 1, group 2.
        bracket_parts = _BRACKET.split(text) if _OPENING_BRACKET in text else [text]
        # A 0 replaces each bracket, so that the sign before it still has an operand.
        linear_text = _add_leading_sign(b" 0 ".join(bracket_parts[::3]))
        term_parts = self.linear_term_pattern.split(linear_text)
        unparsed, coefficients, names = term_parts[::3], term_parts[1::3], term_parts[2::3]
        if None in names:
            constants = [
                coefficient
                for coefficient, name in zip(coefficients, names, strict=True)
                if not name
            ]
            unparsed += [coefficient for coefficient in constants if not coefficient.strip(_SIGNS)]
            constant = sum(map(_parse_coefficient, constants))
            coefficients = [
                coefficient for coefficient, name in zip(coefficients, names, strict=True) if name
            ]
            names = [name for name in names if name]
        if any(unparsed):
            raise FormatError(
                f"has a malformed term in row {format_excerpt(builder.row_names[row])}, at "
                f"{format_excerpt(next(filter(None, unparsed)))}; join terms with + or -, and put "
                "products in square brackets"
            )
        builder.entry_rows.fromlist([row] * len(names))
        builder.entry_columns.fromlist(list(map(builder.column_by_name.__getitem__, names)))
        builder.entry_values.fromlist(list(map(_parse_coefficient, coefficients)))
        for index in range(0, len(bracket_parts) - 1, 3):
            before, inside, is_halved = bracket_parts[index : index + 3]
            sign = -1.0 if before.rstrip().endswith(b"-") else 1.0
            self.read_quadratic_terms(row, inside, sign / 2 if is_halved else sign)
        return constant

    def read_quadratic_terms(self, row: int, text: bytes, scale: float) -> None:
        column_of = self.builder.column_by_name
        for term in _iterate_matches(
            self.quadratic_term_pattern, _add_leading_sign(text), "quadratic term"
        ):
            coefficient, first, second = term.groups()
            pair = column_of[first], column_of[second or first]
            self.builder.products[row].append((*pair, scale * _parse_coefficient(coefficient)))

    def read_bounds(self, text: bytes) -> None:
        builder = self.builder
        for match in _iterate_matches(self.bound_pattern, text, "bound"):
            left, left_relation, name, relation, right, free = match.groups()
            if not (left or right or free):
                excerpt = format_excerpt(text[match.start() :])
                raise FormatError(f"has a malformed bound at {excerpt}; correct it")
            column = builder.column_by_name[name]
            if free:
                # SCIP and Gurobi keep the upper bound; HiGHS and CPLEX remove it.
                if builder.upper.get(column, inf) < INFINITY:
                    raise FormatError(
                        f"declares {format_excerpt(name)} free after giving it an upper bound, "
                        "which solvers read in different ways; state both of its bounds in one "
                        "line"
                    )
                builder.lower[column], builder.upper[column] = -inf, inf
            if left:
                self.set_bound(
                    column, left_relation.translate(_REVERSED_RELATION), _parse_value(left)
                )
            if right:
                self.set_bound(column, relation, _parse_value(right))

    def set_bound(self, column: int, relation: bytes, value: float) -> None:
        if b"<" not in relation:
            self.builder.lower[column] = value
        if b">" not in relation:
            self.builder.upper[column] = value

    def parse_variable_list(self, text: bytes) -> list[int]:
        """Return the columns of the names in `text`.

        A new name adds a variable that is in no row, as in files from PuLP and Gurobi.
        """
        names = text.split()
        for name in set(names) - self.builder.column_by_name.keys():
            bound = self.bound_pattern.fullmatch(name)
            if not bound or bound[3] != name or _SENSE.match(name + b"\n"):
                raise FormatError(f"has {format_excerpt(name)} in a list of variables; correct it")
        return [self.builder.column_by_name[name] for name in names]

    def read_sos(self, text: bytes) -> None:
        sets = self.builder.sos
        for match in _iterate_matches(_SOS, text, "SOS"):
            sos_type, name, weight = match.groups()
            if sos_type:
                sets.append((int(sos_type), []))
            elif sets:
                sets[-1][1].append((_parse_value(weight), self.builder.column_by_name[name]))
            else:
                raise FormatError(
                    f"has {format_excerpt(match[0])} before any 'S1::' or 'S2::'; add one"
                )


def _add_leading_sign(text: bytes) -> bytes:
    text = text.strip()
    return text if text[:1] in b"+-" else b"+" + text
