"""Compile a space definition, in the structure of a TOML space file, into a `Space`."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracker.errors import InputError
from tracker.spaces.catalog import Catalog
from tracker.spaces.space import Clause, Parameter, Settings, Space, Value, is_same_value

MAX_PARAMETERS = 2_000
MAX_VALUES = 1_000
MAX_TOTAL_VALUES = 50_000
MAX_CLAUSES = 20_000
_ENTRY_KEYS = {
    "values", "range", "steps", "log", "default", "ordered", "settings", "only_if", "spends_on",
    "weight",
}  # fmt: skip


def compile_space(definition: Mapping[str, Any], catalog: Catalog | None) -> Space:
    """Return the space for `definition`, which has the keys "parameters" and "forbid".

    Args:
        definition: The parsed content of a TOML space file; see docs/spaces.md.
        catalog: The solver's parameters, or None to accept any name that has a stated default.
    """
    if unknown_sections := definition.keys() - {"parameters", "forbid"}:
        raise InputError(
            f"it has the section {min(unknown_sections)}; use [parameters] and [[forbid]]."
        )
    raw_entries = _require_type(definition.get("parameters", {}), dict, "[parameters]")
    check_parameter_count(len(raw_entries))
    entries = {name: _validate_entry(name, entry) for name, entry in raw_entries.items()}
    if catalog:
        _check_names(entries, catalog)
    cumulative_counts = itertools.accumulate(
        len(_list_values(name, entry)) for name, entry in entries.items()
    )
    if any(count > MAX_TOTAL_VALUES for count in cumulative_counts):
        raise InputError(f"it has over {MAX_TOTAL_VALUES:,} values in all; use coarser grids.")
    space = Space(
        tuple(_compile_parameter(name, entry, catalog) for name, entry in entries.items())
    )
    forbidden = _require_type(definition.get("forbid", []), list, "[[forbid]]")
    clauses = itertools.chain(
        (clause for name in entries for clause in _compile_conditions(space, entries, name)),
        (_compile_clause(space, literals, "[[forbid]]") for literals in forbidden),
    )
    native_names = {name for p in space.parameters for settings in p.settings for name in settings}
    defaults = {name: catalog.defaults[name] for name in sorted(native_names)} if catalog else {}
    return attach_clauses(dataclasses.replace(space, solver_defaults=defaults), clauses)


def check_parameter_count(parameter_count: int) -> None:
    if not 0 < parameter_count <= MAX_PARAMETERS:
        raise InputError(f"it has {parameter_count} parameters; give 1 to {MAX_PARAMETERS:,}.")


def attach_clauses(space: Space, clauses: Iterable[Clause]) -> Space:
    """Return `space` with `clauses` as its forbidden clauses, without duplicates.

    Raises `InputError` if there are more than `MAX_CLAUSES`, or if one forbids the default point.
    """
    all_clauses = list(itertools.islice(clauses, MAX_CLAUSES + 1))
    if len(all_clauses) > MAX_CLAUSES:
        raise InputError(
            f"its conditions and forbidden combinations make over {MAX_CLAUSES:,} constraints; "
            "use fewer."
        )
    # A clause that lists no value for some parameter can never match.
    satisfiable = [clause for clause in all_clauses if all(values for _, values in clause)]
    space = dataclasses.replace(space, clauses=tuple(dict.fromkeys(satisfiable)))
    if space.find_violated_clause(space.default) is not None:
        raise InputError(
            "it forbids the default configuration, which is the baseline of every comparison."
        )
    return space


def _require_type(value: Any, expected_type: Any, location: str) -> Any:
    if not isinstance(value, expected_type) or (isinstance(value, float) and math.isnan(value)):
        raise InputError(f"{location} cannot be {value!r}; see the format in docs/spaces.md.")
    return value


def _validate_entry(name: str, entry: Any) -> dict[str, Any]:
    """Return the table that defines the parameter `name`. A list abbreviates `{values = [...]}`."""
    entry = {"values": entry} if isinstance(entry, list) else _require_type(entry, dict, name)
    if unknown_keys := entry.keys() - _ENTRY_KEYS:
        raise InputError(
            f"{name} has the key {min(unknown_keys)}; use {', '.join(sorted(_ENTRY_KEYS))}, "
            "and put a name that holds a dot in quotes."
        )
    for label, settings in _require_type(
        entry.get("settings", {}), dict, f"{name}.settings"
    ).items():
        for native_name, value in _require_type(settings, dict, f"{name}.settings.{label}").items():
            _require_type(value, Value, f"{native_name} in {name}.settings.{label}")
    for key, expected_type in {"default": Value, "log": bool, "ordered": bool}.items():
        _require_type(entry.get(key, False), expected_type, f"{name}.{key}")
    if "range" in entry and entry.keys() & {"values", "settings"}:
        raise InputError(f"{name} has a range as well as values or settings; keep one.")
    if not 0 < _require_type(entry.get("weight", 1.0), int | float, f"{name}.weight") < math.inf:
        raise InputError(f"the weight of {name} must be a finite number above 0.")
    return entry


def _check_names(entries: Mapping[str, Any], catalog: Catalog) -> None:
    """Raise an error if `entries` set a native parameter that is unknown or reserved."""
    names: list[str] = []
    for name, entry in entries.items():
        if "settings" in entry:
            names += [
                native_name for settings in entry["settings"].values() for native_name in settings
            ]
        elif name not in catalog.presets:
            names.append(name)
    catalog.check_names(names)
    if reserved := sorted(set(filter(catalog.is_reserved, names))):
        raise InputError(
            f"{', '.join(reserved)} would change the problem, a tolerance, a limit or the seed, "
            "so runs could not be compared. Remove it, or set it for every run with --fix."
        )


def _list_values(name: str, entry: Mapping[str, Any]) -> list[Value]:
    if "range" not in entry:
        values = _require_type(entry.get("values", list(entry.get("settings", []))), list, name)
        return [_require_type(value, Value, f"a value of {name}") for value in values]
    bounds = [
        _require_type(bound, int | float, name)
        for bound in _require_type(entry["range"], list, name)
    ]
    step_count, is_log = (
        _require_type(entry.get("steps", 5), int, f"{name}.steps"),
        entry.get("log", False),
    )
    if len(bounds) != 2 or not (0 if is_log else -math.inf) < bounds[0] < bounds[1] < math.inf:
        raise InputError(f"the range of {name} must be [low, high], above 0 if it is logarithmic.")
    if not 2 <= step_count <= MAX_VALUES:
        raise InputError(f"{name} has {step_count} steps; give 2 to {MAX_VALUES:,}.")
    return build_grid(bounds[0], bounds[1], step_count, is_log)


def build_grid(low: float, high: float, step_count: int, is_log: bool) -> list[Value]:
    """Return `step_count` values from `low` to `high`, evenly spaced on a linear or log scale.

    They are rounded to integers if both bounds are integers, and to 6 significant digits otherwise.
    """
    fractions = [step / (step_count - 1) for step in range(step_count)]
    points = [low * (high / low) ** x if is_log else low + (high - low) * x for x in fractions]
    is_integer = isinstance(low, int) and isinstance(high, int)
    return [round(x) if is_integer else float(f"{x:.6g}") for x in points]


def _compile_parameter(name: str, entry: Mapping[str, Any], catalog: Catalog | None) -> Parameter:
    """Return the parameter that `entry` defines, with the default added to its values."""
    values = _list_values(name, entry)
    if not 0 < len(values) <= MAX_VALUES:
        raise InputError(f"{name} has {len(values)} values; give 1 to {MAX_VALUES:,}.")
    settings_by_value: Mapping[Any, Settings] = {}
    if "settings" in entry or (catalog and name in catalog.presets):
        default = entry.get("default", "default")
        if "settings" in entry:
            settings_by_value = {
                k: catalog.convert_settings(v) if catalog else v
                for k, v in entry["settings"].items()
            }
        elif catalog:
            settings_by_value = catalog.presets[name]
        if settings_by_value.get(default):
            raise InputError(f"the default of {name} must set nothing: it is the baseline.")
        if missing := [
            value for value in values if value != default and value not in settings_by_value
        ]:
            raise InputError(
                f"{name} has no value {missing[0]}; choose from {', '.join(settings_by_value)}."
            )
    else:
        if catalog:
            values = [catalog.convert_settings({name: value})[name] for value in values]
        elif "default" not in entry:
            raise InputError(
                f"{name} needs a `default`, since no solver is available to supply it."
            )
        default = catalog.defaults[name] if catalog else entry["default"]
        settings_by_value = {
            value: {name: value} for value in values if not is_same_value(value, default)
        }
    is_ordered = entry.get("ordered", "range" in entry or "spends_on" in entry)
    if not any(is_same_value(value, default) for value in values):
        values.insert(0, default)
        is_numeric = not any(isinstance(value, str) for value in values)
        if is_ordered and is_numeric and values[1:] == sorted(values[1:]):
            values.sort()
    values = list(dict.fromkeys(values))
    return Parameter(
        name,
        tuple(values),
        default=next(i for i, value in enumerate(values) if is_same_value(value, default)),
        settings=tuple(dict(settings_by_value.get(value, {})) for value in values),
        is_ordered=is_ordered,
        spends_on=tuple(
            map(str, _require_type(entry.get("spends_on", []), list, f"{name}.spends_on"))
        ),
        weight=float(entry.get("weight", 1.0)),
    )


def _compile_clause(space: Space, literals: Any, location: str) -> Clause:
    for name, values in _require_type(literals, dict, location).items():
        for value in values if values and isinstance(values, list) else [values]:
            _require_type(value, Value, f"{name} in {location}")
    return space.build_clause(literals)


def _compile_conditions(space: Space, entries: Mapping[str, Any], name: str) -> Iterator[Clause]:
    """Yield clauses that forbid a non-default value of `name` while it is inactive.

    A parameter is active if its `only_if` condition holds, and those of all its ancestors.
    """
    child = space.get_parameter_index(name)
    non_default_literal = (child, space.get_other_value_indices(child, [space.default[child]]))
    ancestors = [name]
    for ancestor in ancestors:  # grows during the loop: a breadth-first search
        only_if = entries[ancestor].get("only_if", {})
        for parent, allowed in _compile_clause(space, only_if, f"{ancestor}.only_if"):
            if parent == child:
                raise InputError(f"the conditions of {name} form a cycle.")
            yield non_default_literal, (parent, space.get_other_value_indices(parent, allowed))
        ancestors += [parent for parent in only_if if parent not in ancestors]
