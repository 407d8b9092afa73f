"""Infer a parameter space from the columns of a table of runs, when no space file is given."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from tracker.errors import InputError
from tracker.importing.parameters import select_parameter_columns
from tracker.importing.text_table import DEFAULT_MISSING_MARKERS, Table
from tracker.spaces.compiler import MAX_VALUES
from tracker.spaces.space import Clause, Parameter, Point, Settings, Space, Value

DEFAULT = "default"
"""The value of an unset parameter, and the name of the configuration that sets no parameter."""


def infer_space(table: Table, columns: list[str], stored_values: Sequence[Settings]) -> Space:
    """Return an unconstrained space that covers the parameters among `columns`.

    It also covers `stored_values`, the parameter values of each previously imported configuration.
    Every value but `DEFAULT` is set explicitly, because the solver's defaults are unknown.
    """
    stored_names = stored_values[0] if stored_values else ()
    names_by_column = {table.find_column(name) or name: name for name in stored_names}
    value_codes = {column: _encode_values(table, column) for column in columns}
    parameter_columns = select_parameter_columns(table, value_codes, names_by_column)
    if not parameter_columns:
        raise InputError(
            f"{table.path} has neither a column configuration nor parameter columns; "
            "map yours with --column THEIRS=configuration."
        )
    parameters = []
    for column in dict.fromkeys([*names_by_column, *parameter_columns]):
        name = names_by_column.get(column, column)
        observed = parse_parameter_values(table, column) if column in table.columns else [DEFAULT]
        values = sorted(
            {*observed, *(stored.get(name, DEFAULT) for stored in stored_values)},
            key=lambda value: (value != DEFAULT, isinstance(value, str), value),
        )
        if len(values) > MAX_VALUES:
            raise InputError(
                f"{table.path} has {len(values):,} different values of {column}, too many for a "
                f"parameter. Leave it out with --column {column}=ignore, or give a --space."
            )
        settings = tuple({} if value == DEFAULT else {name: value} for value in values)
        parameters.append(Parameter(name, tuple(values), 0, settings))
    return Space(tuple(parameters))


def build_forbidden_clauses(points: Iterable[Point], space: Space) -> tuple[Clause, ...]:
    """Return clauses that forbid all points but `points`; the solver may not accept the others.

    For each prefix of a point, one clause forbids the values that never follow that prefix.
    """
    next_values: dict[Point, set[int]] = defaultdict(set)
    for point in points:
        for index, value in enumerate(point):
            next_values[point[:index]].add(value)
    return tuple(
        (*((index, (value,)) for index, value in enumerate(prefix)), (len(prefix), unobserved))
        for prefix, observed in sorted(next_values.items())
        if (unobserved := space.get_other_value_indices(len(prefix), observed))
    )


def parse_parameter_values(table: Table, column: str) -> list[Value]:
    """Return the value of each distinct text of `column`, with `DEFAULT` for a missing value.

    Each text is typed on its own, so that a later import cannot change its type.
    """
    # A numeric marker such as -1 applies to measurements only: it is a valid parameter value.
    text_markers = [
        m.lower() for m in table.extra_missing_markers if isinstance(_parse_value(m), str)
    ]
    markers = {*DEFAULT_MISSING_MARKERS, DEFAULT, *text_markers}
    texts = table.normalize_texts(column).to_pylist()
    return [DEFAULT if text.lower() in markers else _parse_value(text) for text in texts]


def _parse_value(text: str) -> Value:
    """Return `text` as an int, a finite float or a bool if possible, and otherwise unchanged."""
    with suppress(ValueError):
        if math.isfinite(number := float(text)) and "_" not in text:
            return int(number) if number.is_integer() and abs(number) <= 2**53 else number
    return {"true": True, "false": False}.get(text.lower(), text)


def _encode_values(table: Table, column: str) -> np.ndarray:
    """Return a code from 0 for each row's value; `2` and `2.0` get the same code."""
    codes: dict[Value, int] = {}
    values = parse_parameter_values(table, column)
    text_codes = [codes.setdefault(value, len(codes)) for value in values]
    return np.array(text_codes, dtype=np.int32)[table.get_codes(column)]
