"""The `prune` command: delete the copies of old instances, and keep their database rows."""

from dataclasses import dataclass
from datetime import timedelta

from tracker.filesystem import create_staging_path, sync_directory
from tracker.store.database import Store
from tracker.store.records import resolve_family
from tracker.store.session import get_utc_now

_MAX_AGE_SECONDS = 1e9
"""About 30 years, which keeps the cut-off within the range of `datetime`."""


@dataclass(frozen=True)
class Pruned:
    """The number and total size of the deleted copies. The field names are JSON instance_ids."""

    instances: int
    megabytes: float


def prune_instances(
    store: Store, family: str | None, age_seconds: float, include_added: bool
) -> Pruned:
    """Delete the copies of instances older than `age_seconds`, and return what was deleted.

    Instances that were added for tuning are kept, unless `include_added` is true.
    """
    with store.read() as session:
        instance_ids = session.fetch_column(
            "select_prunable_instances",
            family=family and resolve_family(session, family),
            before=get_utc_now() - timedelta(seconds=min(age_seconds, _MAX_AGE_SECONDS)),
            also_added=include_added,
        )
    directories = [
        path for path in map(store.get_instance_directory, instance_ids) if path.is_dir()
    ]
    byte_count = sum(
        file.stat().st_size for path in directories for file in path.rglob("*") if file.is_file()
    )
    for directory in directories:
        # Renamed first, so that an interrupted removal leaves no partial instance.
        with create_staging_path(directory) as staging_path:
            directory.rename(staging_path)
            sync_directory(directory.parent)
    return Pruned(len(directories), byte_count / 2**20)
