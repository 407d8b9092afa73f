"""Adapt a space to the user's fixed parameters, baseline settings and constraints."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from tracker.errors import UsageError
from tracker.spaces.space import Clause, Parameter, Settings, Space, Value


def parse_assignments(texts: Iterable[str]) -> dict[str, str]:
    """Return the values by name in `texts`, each of the form NAME=VALUE."""
    value_by_name: dict[str, str] = {}
    for text in texts:
        name, separator, value = (part.strip() for part in text.partition("="))
        if not (name and separator and value):
            raise UsageError(f"'{text}' is not of the form NAME=VALUE.")
        if value_by_name.setdefault(name, value) != value:
            raise UsageError(f"{name} cannot be both {value_by_name[name]} and {value}.")
    return value_by_name


def parse_user_clauses(space: Space, require: Iterable[str], forbid: Iterable[str]) -> list[Clause]:
    """Return the forbidden clauses for the options `--require` and `--forbid`.

    Each text is a comma-separated list of NAME=VALUE. In `require`, every assignment must hold. In
    `forbid`, only the combination of all assignments of a text is forbidden.
    """
    require, forbid = ([texts] if isinstance(texts, str) else texts for texts in (require, forbid))
    required = [
        pair for text in require for pair in space.build_clause(parse_assignments(text.split(",")))
    ]
    return [
        *(((index, space.get_other_value_indices(index, values)),) for index, values in required),
        *(space.build_clause(parse_assignments(text.split(","))) for text in forbid),
    ]


def remove_fixed_parameters(space: Space, fixed: Mapping[str, Value]) -> Space:
    """Return the subspace in which no point sets any of the native parameters in `fixed`.

    A parameter is removed if `fixed` selects one of its values or covers all that it can set.
    """
    parameters: list[Parameter] = []
    new_index_by_old: dict[int, int] = {}
    fixed_value_by_index: dict[int, int] = {}
    for index, parameter in enumerate(space.parameters):
        free_settings = tuple(
            {k: v for k, v in settings.items() if k not in fixed} for settings in parameter.settings
        )
        selected_values = [
            i
            for i, settings in enumerate(parameter.settings)
            if settings and settings.items() <= fixed.items()
        ]
        if selected_values or not any(free_settings):
            fixed_value_by_index[index] = (
                selected_values[0] if selected_values else parameter.default
            )
        else:
            new_index_by_old[index] = len(parameters)
            parameters.append(dataclasses.replace(parameter, settings=free_settings))
    clauses = [
        tuple(
            (new_index_by_old[index], values)
            for index, values in clause
            if index in new_index_by_old
        )
        for clause in space.clauses
        if all(
            fixed_value_by_index[index] in values
            for index, values in clause
            if index in fixed_value_by_index
        )
    ]
    return Space(
        tuple(parameters),
        _drop_clauses_forbidding_default(clauses, parameters),
        space.solver_defaults,
    )


def apply_baseline(space: Space, baseline: Settings, solver_defaults: Settings) -> Space:
    """Return `space` with a default point whose native settings are `baseline`.

    A parameter that is itself a setting of `baseline` gets that value as its default. The remaining
    settings go into a new first parameter, "baseline", which keeps or drops them together.
    """
    remaining = dict(baseline)
    parameters = [
        _replace_default(p, remaining.pop(p.name))
        if p.name in remaining and all(settings.keys() <= {p.name} for settings in p.settings)
        else p
        for p in space.parameters
    ]
    prepended = (
        [Parameter("baseline", ("kept", "dropped"), 0, (remaining, {}), weight=4.0)]
        if remaining
        else []
    )
    clauses = tuple(
        tuple((index + len(prepended), values) for index, values in clause)
        for clause in _drop_clauses_forbidding_default(space.clauses, parameters)
    )
    defaults = space.solver_defaults | {name: solver_defaults[name] for name in baseline}
    return Space((*prepended, *parameters), clauses, defaults)


def _replace_default(parameter: Parameter, value: Value) -> Parameter:
    is_listed = value in parameter.values
    values = parameter.values if is_listed else (*parameter.values, value)
    return dataclasses.replace(
        parameter,
        values=values,
        default=values.index(value),
        settings=tuple({parameter.name: candidate} for candidate in values),
        # An unlisted value has no known rank in the order.
        is_ordered=parameter.is_ordered and is_listed,
        spends_on=parameter.spends_on if is_listed else (),
    )


def _drop_clauses_forbidding_default(
    clauses: Iterable[Clause], parameters: Sequence[Parameter]
) -> tuple[Clause, ...]:
    """Return the clauses that allow the default point. The user's settings take precedence."""
    return tuple(
        clause
        for clause in clauses
        if any(parameters[index].default not in values for index, values in clause)
    )
