"""Parse and validate a table that has one row per run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tracker.importing.instance_tables import FeatureTable
from tracker.importing.statuses import STATUSES, is_other_limit, parse_status
from tracker.importing.text_table import Table, normalize_name
from tracker.runs import FINISHED, RunStatus
from tracker.spaces.space import is_same_value

METRIC_COLUMNS = ("gap", "nodes", "primal_integral", "primal_dual_integral")
"""The optional columns. Each holds the values of the objective of the same name."""
STANDARD_COLUMNS = ("instance", "configuration", "status", "seconds", "seed", *METRIC_COLUMNS)


@dataclass(frozen=True)
class RunTable:
    """Imported runs. Each array has one entry per row of `table`.

    Invalid rows are flagged in `table`, and not reported until `table.raise_errors` is called.
    """

    table: Table
    instance_names: list[str]
    instance_codes: np.ndarray
    """Each row's index into `instance_names`."""
    statuses: list[str]
    """The run status for each distinct text of the status column; empty if it is unknown."""
    numbers: dict[str, np.ndarray]
    """The columns `seconds`, `seed` and `METRIC_COLUMNS`, with NaN for a missing value."""
    time_limit: float | None = None
    """The cutoff time of an ASlib scenario, in seconds."""
    features: FeatureTable = field(default_factory=dict)
    folds: dict[str, int] = field(default_factory=dict)
    """The cross-validation folds of an ASlib scenario, by instance name."""

    def has_status(self, *statuses: RunStatus) -> np.ndarray:
        """Return whether each run has one of `statuses`."""
        return np.isin(self.statuses, statuses)[self.table.get_codes("status")]

    def find_timeouts(self) -> np.ndarray:
        """Return whether each run reached the time limit, rather than a node or other limit."""
        is_other = np.array(list(map(is_other_limit, self.table.get_distinct_texts("status"))))
        return self.has_status(RunStatus.TIME_LIMIT) & ~is_other[self.table.get_codes("status")]


def parse_runs(table: Table, status_map: Mapping[str, str]) -> RunTable:
    """Return the runs in `table`, and flag its invalid rows.

    `status_map` maps status texts to run statuses, and takes precedence over `parse_status`.
    """

    def resolve_status(text: str) -> str | None:
        if text in status_map:
            return normalize_name(status_map[text])
        matches = [status for key, status in status_map.items() if is_same_value(key, text)]
        return normalize_name(matches[-1]) if matches else parse_status(text)

    message = f"is unknown; map it with --status THEIRS=OURS to one of {', '.join(STATUSES)}"
    statuses = [status or "" for status in table.parse_texts("status", resolve_status, message)]
    numbers = {
        name: table.parse_numbers(name, allow_percent=name == "gap")
        for name in ("seconds", "seed", *METRIC_COLUMNS)
    }
    runs = RunTable(table, *table.parse_instance_names(), statuses, numbers)
    _validate_numbers(runs)
    if "gap" in table.columns:
        numbers["gap"][np.isnan(numbers["gap"]) & runs.has_status(*FINISHED)] = 0
    return runs


def _validate_numbers(runs: RunTable) -> None:
    """Flag missing or infinite times, negative values, and fractional seeds and node counts."""
    table, seconds = runs.table, runs.numbers["seconds"]
    needs_time = runs.has_status(*FINISHED, RunStatus.CAPPED) & ~table.find_flagged_rows()
    table.flag_rows("seconds", needs_time & np.isnan(seconds), "gives no time for this run")
    for name, values in runs.numbers.items():
        if name not in table.columns:
            continue
        if name != "seed":
            message = "is negative; pass it to --missing if it denotes a missing value"
            table.flag_rows(name, values < 0, message)
        if name in ("seed", "nodes"):
            is_integer = (values == np.round(values)) & (np.abs(values) <= 2**53)
            table.flag_rows(name, ~is_integer & ~np.isnan(values), "is not an integer up to 2^53")
    table.flag_rows("seconds", seconds == np.inf, "is infinite; pass --missing inf")
