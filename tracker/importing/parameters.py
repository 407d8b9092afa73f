"""Decide which columns of a table of runs are parameters, when no space lists them."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from tracker.errors import InputError
from tracker.importing.text_table import Table

_NON_PARAMETER_NAMES = {
    "primalbound", "dualbound", "primalgap", "objective", "objectivevalue", "objval", "objbound",
    "iterations", "itercount", "nodecount", "solcount", "work", "cpuseconds", "readseconds",
    "timelimit", "seed", "runid", "date", "timestamp", "finishedat", "host", "machine", "solver",
    "solverstatus", "family", "comment", "notes", "remarks", "logfile",
}  # fmt: skip
_LOGTOOLS_SUFFIX = "(Parameter)"
"""Marks the parameter columns in a table written by gurobi-logtools."""
# Thresholds on the fraction of runs whose value occurs with no other instance.
_MAX_PARAMETER_FRACTION = 0.2
_MIN_RESULT_FRACTION = 0.9
_MAX_SPARSE_PARAMETER_VALUES = 10
_MIN_SPLIT_FACTOR = 1.5
"""A column is ambiguous if it multiplies the configuration count by this, but not the run count."""


def select_parameter_columns(
    table: Table, value_codes: Mapping[str, np.ndarray], previous_columns: Collection[str]
) -> list[str]:
    """Return the parameters among the columns of `value_codes`, which encodes values from 0.

    `previous_columns` are the parameters of the family's previous imports.
    Raises `InputError` if a column could be either a parameter or a result.
    """
    marked = {name for name in value_codes if table.headings[name].endswith(_LOGTOOLS_SUFFIX)}
    candidates = {
        name
        for name in marked or value_codes
        if re.sub(r"[\s_-]", "", name.removesuffix(_LOGTOOLS_SUFFIX).lower())
        not in _NON_PARAMETER_NAMES
    }
    known_parameters = {*table.declared_parameters, *previous_columns, *(marked & candidates)}
    codes = {
        name: value_codes[name] for name in value_codes if name in candidates | known_parameters
    }
    results, ambiguous = _classify_columns(table, codes, known_parameters & codes.keys())
    if ambiguous:
        table.raise_errors()
        headings = [table.headings[name] for name in codes if name in ambiguous]
        raise InputError(
            f"{table.path} has columns that could be either parameters or results, because their "
            f"values do not repeat across instances and seeds as settings do: {', '.join(headings)}"
            ". For each, pass --column NAME=parameter or --column NAME=ignore, or give a --space."
        )
    return [name for name in codes if name not in results]


def combine_codes(columns: Iterable[np.ndarray], row_count: int) -> np.ndarray:
    """Return a code from 0 for each row, equal for rows whose codes agree in all `columns`."""
    import pandas as pd

    combined = np.zeros(row_count, dtype=np.int64)
    for codes in columns:
        if (int(combined.max()) + 1) * (int(codes.max()) + 1) >= 2**63:
            combined = pd.factorize(combined)[0]
        combined = combined * (int(codes.max()) + 1) + codes
    return pd.factorize(combined)[0]


def _compute_unshared_fraction(codes: np.ndarray, groups: np.ndarray) -> float:
    """Return the fraction of rows whose value in `codes` occurs in only one of the `groups`."""
    example_groups = np.empty(codes.max() + 1, dtype=groups.dtype)
    example_groups[codes] = groups
    is_shared = np.bincount(codes, weights=groups != example_groups[codes]) > 0
    return float(np.mean(~is_shared[codes]))


def _classify_columns(
    table: Table, codes: Mapping[str, np.ndarray], known_parameters: set[str]
) -> tuple[set[str], set[str]]:
    """Return the result columns and the ambiguous columns. All others are parameters.

    A parameter repeats its values across instances, and distinguishes the runs that have the same
    instance and seed. A result does neither.
    """
    row_count = table.row_count
    instances = table.get_codes("instance")
    seeds = table.get_codes("seed") if "seed" in table.columns else np.zeros_like(instances)
    has_single_instance_and_seed = not (instances.any() or seeds.any())
    undecided = codes.keys() - known_parameters
    varying_count = sum(bool(column.any()) for column in codes.values())
    if not undecided or (
        has_single_instance_and_seed and not known_parameters and varying_count <= 1
    ):
        return set(), set()

    def count_configurations(names: Iterable[str]) -> int:
        return combine_codes((codes[name] for name in names), row_count).max() + 1

    def count_runs(names: Iterable[str]) -> int:
        columns = (instances, seeds, *(codes[name] for name in names))
        return combine_codes(columns, row_count).max() + 1

    if has_single_instance_and_seed:
        groups = np.arange(row_count)
    else:
        groups = instances if instances.any() else seeds
    fractions = {name: _compute_unshared_fraction(codes[name], groups) for name in undecided}
    parameters = known_parameters | {
        name for name in undecided if fractions[name] <= _MAX_PARAMETER_FRACTION
    }
    results = {name for name in undecided if fractions[name] >= _MIN_RESULT_FRACTION}
    if count_runs(parameters) < count_runs(codes.keys() - results):
        # In a small or sparse design, a parameter has values that ran on one instance only.
        parameters |= {
            name for name in undecided - results if codes[name].max() < _MAX_SPARSE_PARAMETER_VALUES
        }
    run_count, configuration_count = count_runs(parameters), count_configurations(parameters)
    if results and (
        run_count < count_runs(codes) or (configuration_count == 1 and not known_parameters)
    ):
        results = set()  # without these columns, different configurations might be merged
    # A result with few values repeats across instances too, but only splits configurations.
    splitting = {
        name
        for name in parameters - known_parameters
        if configuration_count >= _MIN_SPLIT_FACTOR * count_configurations(parameters - {name})
        and count_runs(parameters - {name}) == run_count
    }
    return results, (undecided - parameters - results) | splitting
