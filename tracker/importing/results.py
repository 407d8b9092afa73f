"""Read the source of an import: a table of runs or an ASlib directory, and a feature table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tracker.errors import UsageError
from tracker.importing.aslib import read_aslib
from tracker.importing.instance_tables import read_features
from tracker.importing.run_table import STANDARD_COLUMNS, RunTable, parse_runs
from tracker.importing.statuses import STATUSES
from tracker.importing.text_table import normalize_name, read_table


def read_results(
    source: Path, renames: Mapping[str, str], status_map: Mapping[str, str], missing: Sequence[str]
) -> RunTable:
    """Return the runs in the file or ASlib directory `source`.

    `renames`, `status_map` and `missing` are the values of `--column`, `--status` and `--missing`.
    """
    for status in status_map.values():
        if normalize_name(status) not in STATUSES:
            raise UsageError(f"There is no status {status}; choose from {', '.join(STATUSES)}.")
    if source.is_dir():
        return read_aslib(source, status_map, missing)
    table = read_table(source, ("status", "seconds"), STANDARD_COLUMNS, renames, missing)
    for heading in renames:
        if normalize_name(heading) not in map(normalize_name, table.header):
            listing = ", ".join(table.header)
            raise UsageError(f"{source} has no column {heading} to rename. It has: {listing}.")
    return parse_runs(table, status_map)


def merge_features(
    runs: RunTable, path: Path, renames: Mapping[str, str], missing: Sequence[str]
) -> RunTable:
    """Return `runs` with the features in `path`, which override those of the same name.

    The heading that `renames` maps to `instance` also applies to the feature table.
    """
    headings = (heading for heading, name in renames.items() if normalize_name(name) == "instance")
    features = dict(runs.features)
    for name, vector in read_features(path, missing, next(headings, "instance")).items():
        features[name] = features.get(name, {}) | vector
    return replace(runs, features=features)
