"""Map the rows of a table of runs to points of a space, by configuration name or by parameters."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tracker.errors import InputError, UsageError
from tracker.importing.inferred_space import (
    DEFAULT,
    build_forbidden_clauses,
    infer_space,
    parse_parameter_values,
)
from tracker.importing.parameters import combine_codes
from tracker.importing.run_table import STANDARD_COLUMNS
from tracker.importing.text_table import RowError, Table
from tracker.spaces.configuration import build_named_space, is_named_space
from tracker.spaces.customization import parse_assignments
from tracker.spaces.space import Parameter, Point, Settings, Space, Value, format_value

_MAX_CLAUSES = 1_000  # each feasibility check evaluates all clauses
_MAX_LISTED_VALUES = 20


@dataclass(frozen=True)
class StoredConfiguration:
    """A configuration of a previous import, with the value of every parameter."""

    configuration_id: int
    name: str
    values: Settings


@dataclass(frozen=True)
class ConfigurationSet:
    """The configurations of an import, together with those of the family's previous imports."""

    space: Space
    """Its default point is arbitrary; no configuration id depends on it."""
    points: list[Point]
    """The stored configurations in their given order, followed by the new ones."""
    codes: np.ndarray
    """Each row's index into `points`."""
    points_by_name: dict[str, Point]
    notes: list[str] = field(default_factory=list)
    """Messages for the user on how the columns were interpreted."""

    def parse_baseline(self, text: str) -> Point:
        """Return the point that `text` identifies, by its name or by NAME=VALUE pairs."""
        point = self.points_by_name.get(_parse_name(text.strip()) or "")
        if point is None and "=" in text and not is_named_space(self.space):
            point = self._find_by_assignments(text)
        if point is None:
            forms = []
            if self.points_by_name:
                forms.append(f"one of {', '.join(list(self.points_by_name)[:_MAX_LISTED_VALUES])}")
            if not is_named_space(self.space):
                forms.append("NAME=VALUE,... for every parameter")
            raise UsageError(
                f"The baseline {text} does not identify a single configuration with runs; "
                f"give {' or '.join(forms)}."
            )
        return point

    def _find_by_assignments(self, text: str) -> Point | None:
        """Return the only matching point, or else the match that sets no other parameter."""
        allowed = dict(self.space.build_clause(parse_assignments(text.split(","))))
        matches = [
            point
            for point in self.points
            if all(point[index] in values for index, values in allowed.items())
        ]
        if len(matches) == 1:
            return matches[0]
        others = [item for item in enumerate(self.space.parameters) if item[0] not in allowed]
        for point in matches:
            if not any(parameter.settings[point[index]] for index, parameter in others):
                return point
        return None

    def build_space(self, baseline: Point) -> Space:
        """Return `space` with `baseline` as its default point."""
        parameters = tuple(
            replace(parameter, default=value_index)
            for parameter, value_index in zip(self.space.parameters, baseline, strict=True)
        )
        return replace(self.space, parameters=parameters)

    def format_point(self, point: Point) -> str:
        """Return the first name of `point`, or else the NAME=VALUE pairs of its set parameters."""
        for name, named_point in self.points_by_name.items():
            if named_point == point:
                return name
        pairs = [
            f"{parameter.name}={format_value(parameter.values[index])}"
            for parameter, index in zip(self.space.parameters, point, strict=True)
            if parameter.settings[index]
        ]
        return ",".join(pairs) or DEFAULT


def resolve_configurations(
    table: Table, space: Space | None, stored: Sequence[StoredConfiguration]
) -> ConfigurationSet:
    """Return the configurations of `table` and `stored`, or raise all of the table's row errors.

    If `space` is None, it is built from the `configuration` column, or without that column
    inferred from the parameter columns.
    """
    extra_columns = [name for name in table.columns if name not in STANDARD_COLUMNS]
    has_names = "configuration" in table.columns
    is_inferred = space is None and not has_names
    if is_inferred:
        configurations = _match_inferred_space(table, extra_columns, stored)
    elif space and any(table.find_column(parameter.name) for parameter in space.parameters):
        configurations = _match_by_parameters(table, space, stored)
        if absent := [p.name for p in space.parameters if not table.find_column(p.name)]:
            configurations.notes.append(
                f"Parameters without a column keep their default: {', '.join(absent)}."
            )
    elif space and not (stored and has_names):
        raise InputError(
            f"{table.path} has no column for any parameter of the space: "
            f"{', '.join(p.name for p in space.parameters)}. Map yours with --column THEIRS=OURS."
        )
    else:
        configurations = _match_by_name(table, space, stored)
    used = {table.find_column(parameter.name) for parameter in configurations.space.parameters}
    if ignored := [name for name in extra_columns if name not in used]:
        hint = ""
        if is_named_space(configurations.space):
            hint = " To use them as parameters, give a --space."
        elif is_inferred:
            hint = " If one is a parameter, pass --column NAME=parameter."
        configurations.notes.append(f"Ignored the columns {', '.join(ignored)}.{hint}")
    return configurations


def _match_inferred_space(
    table: Table, columns: list[str], stored: Sequence[StoredConfiguration]
) -> ConfigurationSet:
    """Return the configurations in a space inferred from `columns` and restricted to them."""
    space = infer_space(table, columns, [configuration.values for configuration in stored])
    configurations = _match_by_parameters(table, space, stored)
    for parameter in space.parameters:
        if column := table.find_column(parameter.name):
            table.flag_malformed_numbers(column)
    table.raise_errors()
    notes = []
    clauses = build_forbidden_clauses(configurations.points, space)
    if len(clauses) > _MAX_CLAUSES:
        clauses = ()
        notes.append(
            "Combinations that were never run may be recommended; a --space can forbid some."
        )
    notes.append(
        f"Inferred the parameter columns {', '.join(p.name for p in space.parameters)}. "
        "Exclude a column with --column NAME=ignore."
    )
    return replace(configurations, space=replace(space, clauses=clauses), notes=notes)


def _match_by_name(
    table: Table, space: Space | None, stored: Sequence[StoredConfiguration]
) -> ConfigurationSet:
    """Return the configurations by the `configuration` column; with a `space`, all are `stored`."""
    stored_names = [configuration.name for configuration in stored]
    if space is None:
        table_names = table.parse_texts("configuration", _parse_name, "")
        table.raise_errors()
        names = list(dict.fromkeys([*stored_names, *filter(None, table_names)]))
        sorted_names = sorted(names)
        space = build_named_space(sorted_names, sorted_names[0])
        value_indices = {name: index for index, name in enumerate(sorted_names)}
        points: list[Point] = [(value_indices[name],) for name in names]
    else:
        names, points = stored_names, _convert_stored_points(space, stored)
        valid_names = set(names)
        table_names = table.parse_texts(
            "configuration",
            lambda text: name if (name := _parse_name(text)) in valid_names else None,
            "is new to the family, so the table needs its parameter columns",
        )
        table.raise_errors()
    indices = {name: index for index, name in enumerate(names)}
    text_codes = np.array([indices[name] for name in filter(None, table_names)])
    codes = text_codes[table.get_codes("configuration")]
    return ConfigurationSet(space, points, codes, dict(zip(names, points, strict=True)))


def _match_by_parameters(
    table: Table, space: Space, stored: Sequence[StoredConfiguration]
) -> ConfigurationSet:
    """Return the configurations by the columns of the parameters of `space`."""
    columns = [_encode_parameter(table, parameter) for parameter in space.parameters]
    codes = combine_codes((value_indices + 1 for value_indices in columns), table.row_count)
    example_rows = np.empty(codes.max() + 1, dtype=np.int64)
    example_rows[codes] = np.arange(len(codes))
    table_points = list(zip(*(column[example_rows].tolist() for column in columns), strict=True))
    is_forbidden = np.array(
        [space.find_violated_clause(point) is not None for point in table_points]
    )[codes]
    if is_forbidden.any():
        message = "the space forbids this combination"
        table.errors.append(RowError(table.line_numbers[is_forbidden], message))

    points = _convert_stored_points(space, stored)
    points_by_name = {
        configuration.name: point for configuration, point in zip(stored, points, strict=True)
    }
    if "configuration" in table.columns:
        _add_names(table, space, table_points, codes, points_by_name)
    table.raise_errors()
    stored_points = set(points)
    points += [point for point in table_points if point not in stored_points]
    indices = {point: index for index, point in enumerate(points)}
    codes = np.array([indices[point] for point in table_points])[codes]
    return ConfigurationSet(space, points, codes, points_by_name)


def _encode_parameter(table: Table, parameter: Parameter) -> np.ndarray:
    """Return each row's index into `parameter.values`; -1 and an error for any other value."""
    column = table.find_column(parameter.name)
    if not column:
        return np.full(table.row_count, _find_value_index(parameter, DEFAULT), dtype=np.int16)
    values = parse_parameter_values(table, column)
    indices = [_find_value_index(parameter, value) for value in values]
    text_codes = np.array([-1 if index is None else index for index in indices], dtype=np.int16)
    codes = text_codes[table.get_codes(column)]
    listing = ", ".join(map(format_value, parameter.values[:_MAX_LISTED_VALUES]))
    table.flag_rows(column, codes < 0, f"is not in the space, which has {listing}")
    return codes


def _add_names(
    table: Table,
    space: Space,
    points: list[Point],
    codes: np.ndarray,
    points_by_name: dict[str, Point],
) -> None:
    """Add the table's names to `points_by_name`, and flag a name that is used for two points.

    `codes` holds each row's index into `points`.
    """
    import pandas as pd

    texts = table.get_distinct_texts("configuration")
    pair_codes = table.get_codes("configuration").astype(np.int64) * len(points) + codes
    conflicting_pairs = []
    for pair_code in pd.unique(pair_codes[~table.find_flagged_rows()]).tolist():
        text_index, point_index = divmod(pair_code, len(points))
        name, point = _parse_name(texts[text_index]), points[point_index]
        is_false_default = name == DEFAULT and space.to_settings(point)
        if name and (is_false_default or points_by_name.setdefault(name, point) != point):
            conflicting_pairs.append(pair_code)
    message = "has other parameter values on an earlier row or in the space"
    table.flag_rows("configuration", np.isin(pair_codes, conflicting_pairs), message)


def _parse_name(text: str) -> str | None:
    """Return the configuration name in `text`, or None if empty. `default` matches in any case."""
    return DEFAULT if text.lower() == DEFAULT else text or None


def _find_value_index(parameter: Parameter, value: Value) -> int | None:
    """Return the index of `value`, or None. `DEFAULT` also matches the value that sets nothing."""
    with suppress(UsageError):
        return parameter.get_value_index(value)
    unset_indices = (index for index, settings in enumerate(parameter.settings) if not settings)
    return next(unset_indices, None) if value == DEFAULT else None


def _convert_stored_points(space: Space, stored: Sequence[StoredConfiguration]) -> list[Point]:
    """Return `stored` as points of `space`.

    A value that is not in `space` gets index 0. That changes the configuration id, which
    `check_configuration_ids` reports.
    """
    columns = []
    for parameter in space.parameters:
        values = [configuration.values.get(parameter.name, DEFAULT) for configuration in stored]
        indices = {value: _find_value_index(parameter, value) or 0 for value in set(values)}
        columns.append([indices[value] for value in values])
    return list(zip(*columns, strict=True))
