"""Read an ASlib scenario directory: its runs, cutoff time, features and cross-validation folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml

from tracker.errors import InputError
from tracker.importing.instance_tables import FeatureTable, parse_feature_vectors
from tracker.importing.run_table import STANDARD_COLUMNS, RunTable, parse_runs
from tracker.importing.text_table import read_table
from tracker.runs import FINISHED, RunStatus

_RENAMES = {"instance_id": "instance", "algorithm": "configuration", "runstatus": "status"}
_STATUS_MAP = {"not_applicable": RunStatus.CRASHED, "other": RunStatus.CRASHED}


def read_aslib(directory: Path, status_map: Mapping[str, str], missing: Sequence[str]) -> RunTable:
    """Return the runs of the scenario in `directory`, with its features and folds if it has any."""
    runs_path = directory / "algorithm_runs.arff"
    if not runs_path.exists():
        raise InputError(
            f"{directory} is not an ASlib directory, as it has no {runs_path.name}. "
            "To import a table, give the path of its file."
        )
    time_column, cutoff = _read_description(directory / "description.txt")
    renames = {**_RENAMES, "repetition": "seed", time_column: "seconds"}
    required = ("configuration", "status", "seconds")
    table = read_table(runs_path, required, STANDARD_COLUMNS, renames, missing)
    runs = parse_runs(table, {**_STATUS_MAP, **status_map})
    if cutoff:  # a timeout may be listed with its PAR10 value, ten times the cutoff
        seconds = runs.numbers["seconds"]
        seconds[~runs.has_status(*FINISHED) & (seconds > cutoff)] = cutoff
    features_path, folds_path = directory / "feature_values.arff", directory / "cv.arff"
    return replace(
        runs,
        time_limit=cutoff,
        features=_read_mean_features(features_path, missing) if features_path.exists() else {},
        folds=_read_folds(folds_path) if folds_path.exists() else {},
    )


def _read_description(path: Path) -> tuple[str, float | None]:
    """Return the name of the run time column, and the cutoff in seconds or None."""
    try:
        description = yaml.safe_load(path.read_bytes())
        measures, measure_types = (
            np.atleast_1d(description[key]).tolist()
            for key in ("performance_measures", "performance_type")
        )
        cutoff = description.get("algorithm_cutoff_time")
        cutoff = None if cutoff in (None, "?") else float(cutoff)
    except KeyError as error:
        raise InputError(f"{path} lacks {error}, which an ASlib description needs.") from error
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a usable ASlib description: {error}") from error
    if cutoff is not None and not 0 < cutoff < np.inf:
        raise InputError(
            f"{path} has algorithm_cutoff_time {cutoff:g}; expected a positive, finite number of "
            "seconds, or ? for none."
        )
    for measure, measure_type in zip(measures, measure_types, strict=False):
        if measure_type == "runtime":
            return str(measure), cutoff
    raise InputError(f"{path} lists no runtime measure; only running times can be imported.")


def _read_mean_features(path: Path, missing: Sequence[str]) -> FeatureTable:
    """Return each instance's features, averaged over the repetitions that have a value."""
    table = read_table(path, renames={**_RENAMES, "repetition": "ignore"}, missing=missing)
    names, codes = table.parse_instance_names()
    samples: dict[str, dict[str, list[float]]] = {name: {} for name in names}
    for code, vector in zip(codes, parse_feature_vectors(table), strict=True):
        for feature, value in vector.items():
            values = samples[names[code]].setdefault(feature, [])
            if value is not None:
                values.append(value)
    table.raise_errors()
    return {
        name: {feature: fmean(values) if values else None for feature, values in vector.items()}
        for name, vector in samples.items()
    }


def _read_folds(path: Path) -> dict[str, int]:
    """Return each instance's fold in the first repetition of the cross-validation."""
    table = read_table(path, ("fold", "repetition"), renames=_RENAMES)
    (names, codes), folds = table.parse_instance_names(), table.parse_numbers("fold")
    is_invalid = ~(np.abs(folds) < 2**31) & ~table.find_flagged_rows()
    table.flag_rows("fold", is_invalid, "is not a fold number")
    # In descending order, so that the first repetition overwrites the others.
    rows = np.argsort(-table.parse_numbers("repetition"))
    table.raise_errors()
    return {names[codes[row]]: int(folds[row]) for row in rows}
