"""The parameters of an installed solver: their names, types and defaults."""

import difflib
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tracker.errors import UsageError
from tracker.spaces.space import Settings, Value, format_value

_BOOLEAN_BY_WORD = {
    "true": 1, "t": 1, "yes": 1, "on": 1, "1": 1, "false": 0, "f": 0, "no": 0, "off": 0, "0": 0,
}  # fmt: skip
_MAX_SUGGESTIONS = 10


@dataclass(frozen=True)
class Catalog:
    """The parameters of an installed solver."""

    solver: str
    defaults: Settings
    presets: Mapping[str, Mapping[str, Settings]]
    """The native settings of each value of each preset, by preset name and value."""
    is_reserved: Callable[[str], bool]
    """True for parameters that make runs incomparable, such as limits, tolerances and seeds."""
    find_hidden_default: Callable[[str], Value | None] | None = None
    """Looks up a parameter that the solver accepts but does not list. All such are reserved."""

    def find_default(self, name: str) -> Value | None:
        """Return the default of the parameter `name`, or None if there is no such parameter."""
        if name in self.defaults or not self.find_hidden_default:
            return self.defaults.get(name)
        return self.find_hidden_default(name)

    def convert_settings(self, settings: Mapping[str, Value]) -> Settings:
        """Return `settings` with the solver's parameter names and value types."""
        resolved = {self.resolve_name(name): value for name, value in settings.items()}
        self.check_names(resolved)
        return {k: _convert_value(k, value, self.find_default(k)) for k, value in resolved.items()}

    def resolve_name(self, name: str) -> str:
        """Return the solver's spelling of `name`, which may differ in case and have `_` for `.`."""
        return (
            name
            if name in self.defaults
            else self._name_by_normalized_name.get(_normalize_name(name), name)
        )

    @cached_property
    def _name_by_normalized_name(self) -> dict[str, str]:
        return {_normalize_name(name): name for name in self.defaults}

    def check_names(self, names: Mapping[str, object] | list[str]) -> None:
        """Raise `UsageError`, with the closest matches, if any of `names` is unknown."""
        unknown_names = [name for name in dict.fromkeys(names) if self.find_default(name) is None]
        if not unknown_names:
            return
        suggestions = "".join(
            f" The closest name to {name} is {self._name_by_normalized_name[match]}."
            for name in unknown_names[:_MAX_SUGGESTIONS]
            for match in difflib.get_close_matches(
                _normalize_name(name), self._name_by_normalized_name, n=1, cutoff=0.7
            )
        )
        raise UsageError(
            f"The installed {self.solver} has no parameter named {', '.join(unknown_names)}. "
            f"Check the spelling; names also change between releases.{suggestions}"
        )


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", ".")


def _convert_value(name: str, value: Value, default: Value | None) -> Value:
    """Return `value` converted to the type of `default`, or raise `UsageError`."""
    text = format_value(value).strip()
    if isinstance(default, str):
        return text
    with suppress(KeyError, ValueError):
        # CPLEX's boolean parameters are integers, which its shell and .pcs files write as words.
        if isinstance(default, bool) or (isinstance(default, int) and text in ("yes", "no")):
            return type(default)(_BOOLEAN_BY_WORD[text.lower()])
        number = float(text)
        if isinstance(default, float) and not math.isnan(number):
            return number
        if number.is_integer():
            return int(text) if text.isdigit() else int(number)
    expected_type = {bool: "true or false", int: "a whole number"}.get(type(default), "a number")
    raise UsageError(f"{name} takes {expected_type}, not {text}.")
