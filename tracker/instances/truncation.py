"""Detect that an LP file without an End line was truncated in its lists of integer variables."""

import re

import numpy as np

from tracker.instances.builder import TRUNCATION_HINT, FormatError, ProblemBuilder

# One match per line. Group 1 is the stem of an indexed name: the "x" of "x58", "x_a" or "x[1,2]".
# It is empty for a name without an index, so that all such names form one group.
_STEM = re.compile(rb"^(?:(_*+[A-Za-z\x80-\xff]++)(?=.))?.*", re.MULTILINE)


def check_integer_lists(builder: ProblemBuilder) -> None:
    """Raise `FormatError` if a continuous variable of `builder` looks like an integer one.

    Variables are grouped by the stem of their name. A group of continuous variables looks like an
    integer one if it has an integer member, or if it shares rows with integer variables and never
    has the opposite sign, as it would have in a variable bound constraint (`x - 10 y <= 0`).
    """
    column_count = len(builder.column_by_name)
    if len(builder.integers) == column_count:
        return
    is_integer = np.zeros(column_count, bool)
    is_integer[list(builder.integers)] = True
    stems = _STEM.findall(b"\n".join(builder.column_by_name))
    group_by_stem = {stem: index for index, stem in enumerate(set(stems))}
    groups = np.array([group_by_stem[stem] for stem in stems])

    rows, columns = np.asarray(builder.entry_rows), np.asarray(builder.entry_columns)
    is_positive = np.asarray(builder.entry_values) > 0
    # Each row has two slots: one for its positive entries, and one for the others.
    slots = 2 * rows + is_positive
    has_integer_entry = np.zeros(2 * len(builder.row_names), bool)
    has_integer_entry[slots[is_integer[columns] & (rows != builder.objective_row)]] = True

    is_suspect = np.zeros(len(group_by_stem), bool)
    entry_groups: np.ndarray = groups[columns]
    has_same_sign: np.ndarray = has_integer_entry[slots]
    has_opposite_sign: np.ndarray = has_integer_entry[slots ^ 1]
    np.put(is_suspect, entry_groups[has_same_sign], True)
    np.put(is_suspect, entry_groups[has_opposite_sign], False)
    is_suspect[groups[is_integer]] = True
    if (suspects := np.flatnonzero(is_suspect[groups] & ~is_integer)).size:
        raise FormatError(
            "has no End line, and its integer variables do not include "
            f"{builder.format_variable(int(suspects[0]))}, which resembles them; "
            f"{TRUNCATION_HINT}. If it is complete, add the line 'End'"
        )
