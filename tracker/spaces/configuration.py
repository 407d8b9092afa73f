"""Configurations, identified by their native settings and so independent of any space."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracker.ids import compute_content_id
from tracker.spaces.space import Parameter, Point, Settings, Space

_NAME_PARAMETER = "configuration"


@dataclass(frozen=True)
class Configuration:
    """Native settings of one solver. `parameters` holds those that differ from its defaults."""

    configuration_id: int
    solver: str
    name: str
    parameters: Settings
    is_default: bool


def build_named_space(names: Sequence[str], baseline: str) -> Space:
    """Return the space of imported configurations that have `names` but no known settings.

    `baseline` is the name of the default point.
    """
    return Space(
        (Parameter(_NAME_PARAMETER, tuple(names), names.index(baseline), tuple({} for _ in names)),)
    )


def is_named_space(space: Space) -> bool:
    """Return whether `space` was made by `build_named_space`."""
    return [p.name for p in space.parameters] == [_NAME_PARAMETER] and not any(
        space.parameters[0].settings
    )


def build_configuration(space: Space, point: Point, solver: str, family: str) -> Configuration:
    """Return the configuration of `point`.

    Its ID is a hash of `solver` and the settings, or in a named space of `solver`, `family` and the
    name.
    """
    if is_named_space(space) and (name := str(space.parameters[0].values[point[0]])) != "default":
        return Configuration(compute_content_id(solver, family, name), solver, name, {}, False)
    parameters = space.to_settings(point)
    configuration_id = compute_content_id(solver, parameters)
    name = f"c{configuration_id % 16**8:08x}" if parameters else "default"
    return Configuration(configuration_id, solver, name, parameters, not parameters)
