"""Convert text and path options without Typer's validation, which imports Pydantic.

That import would add about a quarter to the CPU time of `recommend`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

from typer.core import TyperCommand, TyperGroup

_CONVERTERS: dict[object, Callable[[Any], object]] = {
    str: str,
    str | None: str,
    Path: Path,
    Path | None: Path,
    list[str]: list,
}


def _convert_value(parameter: Any, annotation: object, context: Any, value: Any) -> object:
    if value is None and not parameter.required:
        return None
    if value and annotation in _CONVERTERS and not parameter.callback:
        return _CONVERTERS[annotation](value)
    return type(parameter).process_value(parameter, context, value)


def _install_converters(command: Any, context: Any) -> None:
    annotations = get_type_hints(command.callback)
    for parameter in command.get_params(context):
        annotation = annotations.get(parameter.name)
        parameter.process_value = partial(_convert_value, parameter, annotation)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _install_converters(self, ctx)
        return super().parse_args(ctx, args)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _install_converters(self, ctx)
        return super().parse_args(ctx, args)
