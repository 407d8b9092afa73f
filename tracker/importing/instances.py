"""Register a model file, build its database rows, and validate user-defined features."""

import math
from collections.abc import Mapping
from pathlib import Path

from tracker.errors import InputError, UsageError
from tracker.processes.worker import Worker, WorkerLostError
from tracker.selection.scaling import parse_feature_value
from tracker.store.session import Row, get_utc_now

FeatureSource = Path | str | Mapping[str, Mapping[str, float | None]]
"""User-defined features: the path of a feature table, or feature vectors by instance name."""
_READ_TIMEOUT_SECONDS = 1_800.0


def read_instance(worker: Worker, path: Path, directory: Path) -> dict[str, float]:
    """Parse `path` in `worker`, store the model in `directory`, and return its features."""
    try:
        function = "tracker.instances.reading:register_instance"
        return worker.call(function, path, directory, timeout_seconds=_READ_TIMEOUT_SECONDS)
    except WorkerLostError as error:
        raise InputError(f"{path} could not be read as a model: {error}.") from error


def build_instance_row(instance_id: int, family: str, name: str, origin: str) -> Row:
    """Return a row of the table `instances`. `origin` is `added`, `seen` or `imported`."""
    return {
        "instance_id": instance_id,
        "family": family,
        "name": name,
        "origin": origin,
        "added_at": get_utc_now(),
    }


def build_feature_vector_row(
    instance_id: int, source: str, vector: Mapping[str, float | None]
) -> Row:
    """Return a row of the table `feature_vectors`. `source` is `computed` or `user`."""
    return {"instance_id": instance_id, "source": source, "vector": dict(vector)}


def load_user_features(source: FeatureSource | None) -> Mapping[str, Mapping[str, float | None]]:
    """Return validated feature vectors by instance name. They override computed features."""
    if isinstance(source, Path | str):
        from tracker.importing.instance_tables import read_features

        return read_features(Path(source))
    vectors = source or {}
    if not (isinstance(vectors, Mapping) and all(isinstance(v, Mapping) for v in vectors.values())):
        raise UsageError(
            'Give features as a file, or by instance name, as in {"monday": {"price": 41.5}}.'
        )
    return {name: validate_features(vector) for name, vector in vectors.items()}


def validate_features(vector: Mapping[str, float | None]) -> dict[str, float | None]:
    """Return `vector` as floats, with None for a missing value; raise for a non-numeric value."""
    if not isinstance(vector, Mapping):
        raise UsageError('Give the model\'s features by name, as in {"price": 41.5}.')
    numbers = {name: parse_feature_value(name, value) for name, value in vector.items()}
    return {name: None if math.isnan(value) else value for name, value in numbers.items()}
