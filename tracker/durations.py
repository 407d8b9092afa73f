"""Parse and format durations such as 90s or 1h30m."""

import math
import re

from tracker.errors import UsageError

_SECONDS_PER_UNIT = {
    "ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60,
    "h": 3_600, "hr": 3_600, "hour": 3_600, "d": 86_400, "day": 86_400,
}  # fmt: skip
_NUMBER_AND_UNIT = r"(\d*\.?\d+(?:e[-+]?\d+)?)([a-z]+)"


def parse_duration(duration: str | float, option_name: str) -> float:
    """Return `duration`, a number of seconds or text such as 90s, 10m or 1h30m, in seconds.

    Raises a `UsageError` that names `option_name` unless the result is positive and finite.
    """
    text = "".join(str(duration).lower().split())
    if re.fullmatch(r"[-+.e\d]+", text):
        text += "s"
    seconds = sum(
        float(number) * _get_unit_seconds(unit)
        for number, unit in re.findall(_NUMBER_AND_UNIT, text)
    )
    unparsed_text = re.sub(_NUMBER_AND_UNIT, "", text)
    if unparsed_text or not 0 < seconds < math.inf:
        raise UsageError(
            f"The {option_name} must be a time above zero, such as 90s, 10m or 1h30m, "
            f"not {duration}."
        )
    return seconds


def _get_unit_seconds(unit: str) -> float:
    """Return the seconds in `unit`, which may be plural, or NaN if it is unknown."""
    return _SECONDS_PER_UNIT.get(unit, _SECONDS_PER_UNIT.get(unit.removesuffix("s"), math.nan))


def format_duration(seconds: float) -> str:
    """Return `seconds`, rounded, in a form that `parse_duration` accepts."""
    if seconds < 10:
        return f"{seconds:.2g}s"
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7_200 else f"{round(seconds / 3_600, 1):g}h"
