"""A configuration space: parameters with finite domains, and forbidden value combinations."""

import dataclasses
import itertools
import json
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tracker.errors import UsageError
from tracker.ids import compute_content_id

Value = bool | int | float | str
Settings = dict[str, Value]
"""Native settings: values by the solver's own parameter names."""
Point = tuple[int, ...]
"""A configuration in a space: the index of each parameter's value."""
Clause = tuple[tuple[int, tuple[int, ...]], ...]
"""A forbidden clause, whose literals are pairs of a parameter index and value indices.

A point that matches every literal is infeasible.
"""


def format_value(value: Value) -> str:
    """Return `value` as it is written on the command line: `true`, `0.5`, `auto`."""
    return value if isinstance(value, str) else json.dumps(value)


def is_same_value(left: Value, right: Value) -> bool:
    """Return whether two values are equal as numbers or as text that ignores case.

    `"TRUE"` equals `True`, and `"1.0"` equals `1`.
    """
    texts = format_value(left).strip().lower(), format_value(right).strip().lower()
    try:
        return float(texts[0]) == float(texts[1])
    except ValueError:
        return texts[0] == texts[1]


@dataclass(frozen=True)
class Parameter:
    """A tunable parameter with a finite domain. The field names are hashed into `space_id`."""

    name: str
    values: tuple[Value, ...]
    default: int
    """The index of the default in `values`."""
    settings: tuple[Settings, ...]
    """The native settings of each value. A later parameter overrides an earlier one."""
    is_ordered: bool = False
    spends_on: tuple[str, ...] = ()
    """Prefixes of the solver components whose time grows from the first value to the last."""
    weight: float = 1.0
    """The prior importance of this parameter in the search."""

    def get_value_index(self, value: Value) -> int:
        """Return the index of `value` in `values`, or raise `UsageError`."""
        if isinstance(value, str) and value in self.values:
            return self.values.index(value)
        for value_index, candidate in enumerate(self.values):
            if is_same_value(candidate, value):
                return value_index
        raise UsageError(
            f"{self.name} has no value {format_value(value)}; "
            f"choose from {', '.join(map(format_value, self.values))}."
        )


@dataclass(frozen=True)
class Space:
    """Parameters and forbidden clauses. The field names are hashed into `space_id`.

    The default point is feasible, so `apply_changes` can repair any point.
    """

    parameters: tuple[Parameter, ...]
    clauses: tuple[Clause, ...] = ()
    solver_defaults: Settings = dataclasses.field(default_factory=dict)
    """Omitted from a point's settings, so that equivalent configurations have equal settings."""

    @cached_property
    def default(self) -> Point:
        return tuple(parameter.default for parameter in self.parameters)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """The first bit of each parameter in the one-hot encoding, and then the number of bits."""
        return (0, *itertools.accumulate(len(p.values) for p in self.parameters))

    @cached_property
    def space_id(self) -> int:
        return compute_content_id(self.to_dict())

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {parameter.name: index for index, parameter in enumerate(self.parameters)}

    @cached_property
    def _indices_by_assignment(self) -> dict[tuple[str, Value], tuple[int, int]]:
        return {
            (parameter.name, value): (index, value_index)
            for index, parameter in enumerate(self.parameters)
            for value_index, value in enumerate(parameter.values)
        }

    @property
    def size(self) -> int:
        """The number of points, feasible or not."""
        return math.prod(len(parameter.values) for parameter in self.parameters)

    def get_parameter_index(self, name: str) -> int:
        """Return the index of the parameter `name`, or raise `UsageError`."""
        if name not in self._index_by_name:
            raise UsageError(
                f"The space has no parameter {name}; it has {', '.join(self._index_by_name)}."
            )
        return self._index_by_name[name]

    def find_violated_clause(self, point: Point | list[int]) -> Clause | None:
        """Return the first clause that forbids `point`, or None if it is feasible."""
        for clause in self.clauses:
            for index, values in clause:
                if point[index] not in values:
                    break
            else:
                return clause
        return None

    def apply_changes(self, point: Point, changes: Mapping[int, int]) -> Point:
        """Return `point` with `changes` (value indices by parameter index), made feasible.

        While a clause is violated, one of its parameters is reset to its default, preferably one
        that is not in `changes`.
        """
        values = [changes.get(index, value) for index, value in enumerate(point)]
        while clause := self.find_violated_clause(values):
            non_default_indices = [
                index for index, _ in clause if values[index] != self.default[index]
            ]
            reset_index = min(non_default_indices, key=lambda index: (index in changes, -index))
            values[reset_index] = self.default[reset_index]
        return tuple(values)

    def list_moves(self, point: Point) -> list[tuple[int, int]]:
        """Return the (parameter index, value index) pairs that change one parameter of `point`.

        A pair is omitted if it is the first literal of a clause whose other literals match `point`,
        as for an inactive parameter. `apply_changes` repairs any other violation.
        """
        blocked = {
            (index, value)
            for (index, values), *other_literals in self.clauses
            if all(
                point[other_index] in other_values for other_index, other_values in other_literals
            )
            for value in values
        }
        return [
            (index, value)
            for index, parameter in enumerate(self.parameters)
            for value in range(len(parameter.values))
            if value != point[index] and (index, value) not in blocked
        ]

    def sample_point(self, rng: random.Random) -> Point:
        """Return a uniformly random point, repaired to be feasible."""
        changes = {i: rng.randrange(len(p.values)) for i, p in enumerate(self.parameters)}
        return self.apply_changes(self.default, changes)

    def iterate_points(self) -> Iterator[Point]:
        """Return an iterator over all feasible points, in lexicographic order."""
        points = itertools.product(*(range(len(p.values)) for p in self.parameters))
        return (point for point in points if not self.find_violated_clause(point))

    def to_settings(self, point: Point) -> Settings:
        """Return the native settings of `point` that differ from `solver_defaults`, by name."""
        settings: Settings = {}
        for parameter, value in zip(self.parameters, point, strict=True):
            settings.update(parameter.settings[value])
        return {
            name: value
            for name, value in sorted(settings.items())
            if self.solver_defaults.get(name) != value
        }

    def get_non_default_values(self, point: Point) -> Settings:
        """Return the values of `point` that differ from the default, by parameter name."""
        return {
            parameter.name: parameter.values[value]
            for parameter, value in zip(self.parameters, point, strict=True)
            if value != parameter.default
        }

    def find_nearest_point(self, choices: Mapping[str, Value]) -> Point:
        """Return the feasible point for `choices`, ignoring names and values not in this space."""
        changes = (
            self._indices_by_assignment[choice]
            for choice in choices.items()
            if choice in self._indices_by_assignment
        )
        return self.apply_changes(self.default, dict(changes))

    def build_clause(self, literals: Mapping[str, Value | list[Value]]) -> Clause:
        """Return the clause that forbids the combination `literals`: values by parameter name."""
        pairs = []
        for name, values in literals.items():
            index = self.get_parameter_index(name)
            value_list = values if isinstance(values, list) else [values]
            value_indices = {self.parameters[index].get_value_index(value) for value in value_list}
            pairs.append((index, tuple(sorted(value_indices))))
        return tuple(pairs)

    def get_other_value_indices(self, index: int, value_indices: Iterable[int]) -> tuple[int, ...]:
        """Return the value indices of parameter `index` that are not in `value_indices`."""
        return tuple(sorted(set(range(len(self.parameters[index].values))) - set(value_indices)))

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Space:
        parameters = tuple(
            Parameter(**fields | {k: tuple(fields[k]) for k in ("values", "settings", "spends_on")})
            for fields in stored["parameters"]
        )
        clauses = tuple(
            tuple((index, tuple(values)) for index, values in clause)
            for clause in stored["clauses"]
        )
        return cls(parameters, clauses, stored["solver_defaults"])
