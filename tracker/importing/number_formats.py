"""Parse numbers in text cells, with either decimal mark and with thousands separators."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER_PATTERN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_NUMBER_OR_PERCENTAGE_PATTERN = NUMBER_PATTERN.replace("$", " ?%?$")
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
"""By decimal mark."""


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return whether each of `texts` contains a match of the RE2 expression `pattern`."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def parse_floats(texts: pa.Array) -> np.ndarray:
    """Return `texts` as a writable array of floats, with NaN where a text is not a number."""
    numbers = pc.if_else(pc.match_substring_regex(texts, NUMBER_PATTERN), texts, "nan")
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def detect_decimal_marks(columns: Sequence[pa.Array]) -> list[str]:
    """Return the decimal marks that some cell uses unambiguously: none, one or both.

    `1,234` and `1.234` are ambiguous. If no cell contains a comma, the mark is the point.
    """
    if not any(pc.any(pc.match_substring(texts, ",")).as_py() for texts in columns):
        return ["."]
    return [
        mark
        for mark, separator in _THOUSANDS_SEPARATORS.items()
        if any(
            np.any(
                match_pattern(texts, rf"^[+-]?[\d{separator}]*[{mark}]\d+([eE][+-]?\d+| ?%)?$")
                & ~match_pattern(texts, _build_grouped_pattern(separator))
            )
            for texts in columns
        )
    ]


def normalize_numbers(texts: pa.Array, decimal_marks: Sequence[str]) -> pa.Array:
    """Return `texts` with numbers and percentages in Python's notation, and the rest unchanged.

    Marks and separators are converted only if `decimal_marks` has exactly one entry.
    """
    normalized = pc.replace_substring(texts, "−", "-")
    if len(decimal_marks) == 1:
        mark = decimal_marks[0]
        if (is_grouped := match_pattern(normalized, _build_grouped_pattern(mark))).any():
            ungrouped = pc.replace_substring_regex(normalized, rf"[^\d{mark}+-]", "")
            normalized = pc.if_else(is_grouped, ungrouped, normalized)
        normalized = pc.replace_substring(normalized, mark, ".")
    return pc.if_else(match_pattern(normalized, _NUMBER_OR_PERCENTAGE_PATTERN), normalized, texts)


def _build_grouped_pattern(decimal_mark: str) -> str:
    """Return the pattern of a number with thousands separators, such as 1,234.5 or 1 234,5."""
    separators = rf"{_THOUSANDS_SEPARATORS[decimal_mark]}' \xa0\x{{202f}}"
    return rf"^[+-]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{decimal_mark}]\d*)?$"
