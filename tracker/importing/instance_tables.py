"""Read the tables that have one row per instance: features and data splits."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tracker.errors import InputError
from tracker.importing.number_formats import NUMBER_PATTERN, match_pattern
from tracker.importing.text_table import DEFAULT_MISSING_MARKERS, Table, normalize_name, read_table

FeatureTable = dict[str, dict[str, float | None]]
"""Feature vectors by instance name. None is a missing value."""

_MAX_CATEGORIES = 100
_SPLIT_ALIASES = {
    "train": "train", "training": "train", "validation": "validation", "valid": "validation",
    "val": "validation", "test": "test", "testing": "test",
}  # fmt: skip
_SUMMARY_ROW_NAMES = ("total", "totals", "grand_total", "sum", "average", "mean")


def read_features(
    path: Path, missing: Sequence[str] = (), instance_heading: str = "instance"
) -> FeatureTable:
    """Return the feature vectors in `path` by instance name.

    `missing` lists additional markers for a missing value. `instance_heading` is an alternative
    heading of the `instance` column.
    """
    table = read_table(path, missing=missing, renames={instance_heading: "instance"})
    return _index_by_instance(table, parse_feature_vectors(table))


def read_splits(path: Path) -> dict[str, tuple[str | None, str | None]]:
    """Return the columns `side` and `group` by instance name, with None for a missing value."""
    table = read_table(path, optional=("side", "group"))
    if not table.columns.keys() & {"side", "group"}:
        raise InputError(f"{path} needs a column side (train, validation or test), group, or both.")

    def parse_column(name: str, parse: Callable[[str], str | None]) -> list[str | None]:
        if name not in table.columns:
            return [None] * table.row_count
        values = table.parse_texts(
            name,
            lambda text: "" if text.lower() in DEFAULT_MISSING_MARKERS else parse(text),
            "is not train, validation or test",
        )
        return [values[code] or None for code in table.get_codes(name)]

    splits = parse_column("side", lambda text: _SPLIT_ALIASES.get(normalize_name(text)))
    groups = parse_column("group", str)
    return _index_by_instance(table, list(zip(splits, groups, strict=True)))


def parse_feature_vectors(table: Table) -> list[dict[str, float | None]]:
    """Return each row's features: all columns but `instance`, with None if missing or infinite."""
    names = [name for name in table.columns if name != "instance"]
    if not names:
        raise InputError(f"{table.path} has no feature columns beside instance.")
    features: dict[str, np.ndarray] = {}
    for name in names:
        features |= _encode_feature(table, name)
    return [
        {
            feature: value if math.isfinite(value) else None
            for feature, value in zip(features, row, strict=True)
        }
        for row in np.column_stack(list(features.values())).tolist()
    ]


def _encode_feature(table: Table, name: str) -> dict[str, np.ndarray]:
    """Return the numbers in column `name`, or its one-hot encoding as features `name=category`."""
    if name not in table.categorical_columns:
        return {name: table.parse_numbers(name)}
    texts, codes = table.get_distinct_texts(name), table.get_codes(name)
    is_missing = np.array([text.lower() in table.missing_markers for text in texts])
    if (is_missing | match_pattern(table.normalize_texts(name), NUMBER_PATTERN)).all():
        return {name: table.parse_numbers(name)}
    is_missing &= [text.lower() != "none" for text in texts]  # `none` is a common category
    if (category_count := np.sum(~is_missing)) > _MAX_CATEGORIES:
        raise InputError(
            f"{table.path} has {category_count:,} categories of the feature {name}, and the limit "
            f"is {_MAX_CATEGORIES}. Merge some of them, or remove the column."
        )
    return {
        f"{name}={texts[code]}": np.where(is_missing[codes], np.nan, codes == code)
        for code in np.flatnonzero(~is_missing)
    }


def _index_by_instance[T](table: Table, rows: Sequence[T]) -> dict[str, T]:
    """Return `rows` by instance name, or raise the table's errors. Duplicates must be equal."""
    names, codes = table.parse_instance_names()
    rows_by_name: dict[str, T] = {}
    has_conflict = [
        rows_by_name.setdefault(names[code], row) != row
        for code, row in zip(codes, rows, strict=True)
    ]
    message = "is listed before, with other values"
    table.flag_rows("instance", np.array(has_conflict) & ~table.find_flagged_rows(), message)
    if normalize_name(names[codes[-1]]) in _SUMMARY_ROW_NAMES:
        message = "looks like a summary of the rows above it; remove it"
        table.flag_rows("instance", codes == codes[-1], message)
    table.raise_errors()
    return rows_by_name
