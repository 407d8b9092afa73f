"""The instances to recommend for. Imports are few, so that a worker can start early."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracker.instances.files import compute_instance_id, find_model_files, instance_name
from tracker.instances.versioning import is_copy_current
from tracker.processes.worker_cache import get_cached_worker
from tracker.store.database import Store


@dataclass
class Target:
    """An instance to recommend for, given as a file or by its stored name."""

    name: str
    path: Path | None = None
    instance_id: int = 0
    features: dict[str, float | None] = dataclasses.field(default_factory=dict)
    directory: Path | None = None
    """The directory of the parsed copy."""
    origins: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each family that contains the instance: `added`, `imported` or `seen`."""
    is_looked_up: bool = False
    """False if the database could not be read, so that `origins` may be incomplete."""
    after_run_id: int = 0
    """Every run of this instance has a higher run id than this."""


def find_targets(
    store: Store, paths_or_names: Sequence[str | Path], will_solve: bool = False
) -> list[Target]:
    """Return a target for each model file, each model file in a directory, and each other name.

    If a worker will be needed, it starts while the caller imports modules and reads the database.
    """
    targets = []
    for text in paths_or_names:
        path = Path(text)
        if isinstance(text, Path) or path.is_file() or path.is_dir():
            for file in find_model_files([path]):
                targets.append(Target(instance_name(file), file, compute_instance_id(file)))
        else:
            targets.append(Target(text))
    with get_cached_worker() as worker, suppress(OSError):  # the job reports the error later
        if any(
            target.path and not is_copy_current(store.get_instance_directory(target.instance_id))
            for target in targets
        ):
            worker.preload("tracker.instances.reading")
        if will_solve:
            worker.preload("tracker.execution.checking.feasibility", "tracker.execution.single_run")
    return targets
