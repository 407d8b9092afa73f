"""Insert the instances, runs and configurations of an import into the database."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tracker.ids import compute_content_id
from tracker.importing.configurations import ConfigurationSet
from tracker.importing.instances import build_feature_vector_row, build_instance_row
from tracker.importing.run_table import METRIC_COLUMNS, RunTable
from tracker.store import records
from tracker.store.records import Scenario, Setup
from tracker.store.session import Session

_ACLIB_MISSING_VALUE = -512


def insert_instances(
    session: Session, family: str, runs: RunTable, notes: list[str]
) -> dict[str, int]:
    """Insert the instances of `runs` with their features and folds; return their ids by name.

    A name that exactly one instance of `family` already has refers to that instance.
    """
    features = runs.features
    stored_rows = session.fetch_rows("select_family_instances", family=family)
    name_counts = Counter(row["name"] for row in stored_rows)
    instance_ids = {
        name: compute_content_id(family, name) for name in (*runs.instance_names, *features)
    }
    for row in stored_rows:
        if row["name"] in instance_ids and name_counts[row["name"]] == 1:
            instance_ids[row["name"]] = row["instance_id"]
    instance_rows = [
        build_instance_row(instance_ids[name], family, name, "imported") for name in instance_ids
    ]
    vector_rows = [
        build_feature_vector_row(instance_ids[name], "user", features[name]) for name in features
    ]
    fold_rows = [
        {"family": family, "instance_id": instance_ids[name], "fold": fold}
        for name, fold in runs.folds.items()
        if name in instance_ids
    ]
    session.insert("instances", instance_rows)
    session.insert("feature_vectors", vector_rows)
    session.insert("folds", fold_rows)
    if features and (unlisted := [name for name in runs.instance_names if name not in features]):
        notes.append(
            f"Instances that the features do not list: {len(unlisted):,}, such as {unlisted[0]}."
        )
    if any(_ACLIB_MISSING_VALUE in vector.values() for vector in features.values()):
        notes.append(
            f"Some features are {_ACLIB_MISSING_VALUE}, AClib's marker for a missing value; "
            "see --missing."
        )
    return instance_ids


def insert_runs(
    session: Session, runs: RunTable, instance_ids: Mapping[str, int],
    configuration_ids: np.ndarray, setup: Setup, campaign_id: int,
) -> int:  # fmt: skip
    """Insert the runs that are not stored yet, and return their number.

    `instance_ids` is by instance name, and `configuration_ids` has one entry per run.
    """
    numbers, status_codes = runs.numbers, runs.table.get_codes("status")
    status_texts = runs.table.get_distinct_texts("status")
    distinct_instance_ids = np.array([instance_ids[name] for name in runs.instance_names])
    incoming = pa.table(
        {
            "position": np.arange(runs.table.row_count),
            "instance_id": distinct_instance_ids[runs.instance_codes],
            "configuration_id": configuration_ids,
            "seed": np.nan_to_num(numbers["seed"]).astype(np.int64),
            "status": pa.DictionaryArray.from_arrays(status_codes, runs.statuses),
            "solver_status": pa.DictionaryArray.from_arrays(status_codes, status_texts),
            # Only a run that did not finish can have a missing time.
            "seconds": np.nan_to_num(numbers["seconds"], nan=setup.time_limit_seconds),
            **{name: pa.array(numbers[name], from_pandas=True) for name in METRIC_COLUMNS},
        }
    )
    session.register("incoming", incoming)
    is_new = np.ones(len(incoming), dtype=bool)
    is_new[
        session.fetch_arrays("select_stored_incoming_runs", setup_id=setup.setup_id)["position"]
    ] = False
    session.register("incoming", incoming if is_new.all() else incoming.filter(is_new))
    session.execute("insert_incoming_runs", campaign_id=campaign_id, setup_id=setup.setup_id)
    return int(is_new.sum())


def insert_configurations(
    session: Session, scenario: Scenario, configurations: ConfigurationSet, notes: list[str]
) -> None:
    """Insert the setup and space of `scenario`, and `configurations` with their imported names."""
    current = records.load_current_scenario(session, scenario.family)
    if current and current.setup.machine != scenario.setup.machine:
        notes.append(
            f"`train` now uses the imported runs of {scenario.family}. Those measured here are "
            "kept, but not compared with them, and `tune` and `solve` keep their setup."
        )
    # Reversed, so that a point with several names gets the first.
    names = {point: name for name, point in reversed(configurations.points_by_name.items())}
    rows_by_table = scenario.to_rows() | scenario.get_point_rows(configurations.points)
    for row, point in zip(rows_by_table["configurations"], configurations.points, strict=True):
        row["name"] = names.get(point, row["name"])
    for table, rows in rows_by_table.items():
        session.insert(table, rows)
