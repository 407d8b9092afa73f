"""Load the version to recommend with, and the stored data of the targets."""

from tracker.cssp.recommender import Recommender
from tracker.errors import InputError, StoreError, UsageError
from tracker.jobs.progress import Progress
from tracker.registry.versions import (
    ServedVersion,
    get_cache_path,
    load_served_version,
    read_champion_cache,
)
from tracker.serving.options import RecommendationOptions
from tracker.serving.targets import Target
from tracker.spaces.space import Space
from tracker.store.database import Store
from tracker.store.migrate import SchemaTooNewError
from tracker.store.pending_rows import RowsByTable, read_with_pending_rows
from tracker.store.records import load_features, resolve_family
from tracker.store.session import Row, Session

UNTUNED = "untuned"
"""The family of the instances that are solved before any family exists."""
_LOCK_TIMEOUT_SECONDS = 5.0
"""How long to wait for a locked database before the champion cache is used."""


def load_recommender(
    store: Store, targets: list[Target], options: RecommendationOptions, progress: Progress
) -> ServedVersion:
    """Return the version to recommend with, and set the targets' stored ids and features.

    If the database cannot be read, the version comes from the champion cache. If there is no
    version, the result recommends the solver's default configuration.
    """
    family = options.family or UNTUNED
    instance_names = [target.name for target in targets if target.path is None]
    if store.exists():
        try:
            with read_with_pending_rows(store, _LOCK_TIMEOUT_SECONDS, set(instance_names)) as (
                session,
                pending,
            ):
                instance_rows = _find_instance_rows(session, pending, targets)
                resolved_family = _infer_family(session, instance_rows, options.family)
                _resolve_instance_names(targets, instance_rows, resolved_family)
                _load_target_data(session, pending, instance_rows, targets)
                family = resolved_family
                if served := load_served_version(session, family, options.version):
                    return served
        except StoreError as error:
            cached = _read_cached_versions(store, family, is_explicit=bool(options.family))
            needs_database = instance_names or options.version or len(cached) > 1
            if needs_database or isinstance(error, SchemaTooNewError):
                raise
            progress.note(f"{error} Continuing without the database.")
            if cached:
                return cached[0]
    elif instance_names:
        raise InputError(f"There is no file {instance_names[0]}, and no workspace in {store.root}.")
    elif options.version:
        raise UsageError(f"There is no workspace in {store.root}, so no version {options.version}.")
    else:
        for target in targets:
            target.is_looked_up = True
        progress.note(
            f"There was no workspace in {store.root}, so a new one starts there with the default "
            "settings. Name a tuned one with --workspace or MIPTRACK_WORKSPACE."
        )
    return ServedVersion(Recommender(family, (options.solver or "scip").lower(), Space(())))


def _read_cached_versions(store: Store, family: str, is_explicit: bool) -> list[ServedVersion]:
    """Return the cached champions, or else the cached baselines.

    They are those of all families, or only of `family` if the user named it (`is_explicit`).
    """
    family_path = get_cache_path(store, family)
    cached = [
        read_champion_cache(path)
        for path in family_path.parent.glob("*.json")
        if not is_explicit or path == family_path
    ]
    return [served for served in cached if served.recommender.version] or cached


def _find_instance_rows(session: Session, pending: RowsByTable, targets: list[Target]) -> list[Row]:
    """Return the targets' rows of `instances`, from the database and the `pending` journal rows."""
    instance_ids = [target.instance_id for target in targets]
    names = [target.name for target in targets if target.path is None]
    rows = session.fetch_rows("find_instances", instance_ids=instance_ids, names=names)
    id_set = set(instance_ids)
    return rows + [row for row in pending.get("instances", []) if row["instance_id"] in id_set]


def _infer_family(session: Session, instance_rows: list[Row], requested: str | None) -> str:
    """Return the `requested` family, or else the only one that the targets can belong to."""
    families = session.fetch_rows("select_families")
    started = {row["family"] for row in families if row["is_started"]}
    if not started:
        return requested or UNTUNED
    containing = {row["family"] for row in instance_rows} & started
    # For a new file, a family with model files takes precedence over one of imported results.
    with_files = {row["family"] for row in families if row["has_files"]}
    candidates = containing or with_files or started
    if requested is None and len(candidates) == 1:
        return candidates.pop()
    return resolve_family(session, requested)


def _resolve_instance_names(targets: list[Target], instance_rows: list[Row], family: str) -> None:
    """Set the `instance_id` of each target that was given by name."""
    ids_by_name: dict[str, set[int]] = {}
    for row in instance_rows:
        if row["family"] == family:
            ids_by_name.setdefault(row["name"], set()).add(row["instance_id"])
    for target in (target for target in targets if target.path is None):
        instance_ids = ids_by_name.get(target.name, set())
        if not instance_ids:
            raise InputError(f"There is no file {target.name}, and no such instance in {family}.")
        if len(instance_ids) > 1:
            raise InputError(
                f"{family} has {len(instance_ids)} instances named {target.name}; give the file."
            )
        (target.instance_id,) = instance_ids


def _load_target_data(
    session: Session, pending: RowsByTable, instance_rows: list[Row], targets: list[Target]
) -> None:
    """Set the origins and features of stored targets, and the run id bound of new ones."""
    origins: dict[int, dict[str, str]] = {}
    for row in instance_rows:
        origins.setdefault(row["instance_id"], {}).setdefault(row["family"], row["origin"])
    feature_vectors = dict(zip(origins, load_features(session, list(origins)), strict=True))
    for row in pending.get("feature_vectors", []):
        vector = feature_vectors.get(row["instance_id"], {})
        # A user's values override stored ones; computed values do not.
        vector.update(row["vector"] if row["source"] == "user" else row["vector"] | vector)
    last_run_id = session.fetch_column("select_last_run_id")[0]
    for target in targets:
        target.is_looked_up = True
        if target.instance_id in origins:
            target.origins = origins[target.instance_id]
            target.features = dict(feature_vectors[target.instance_id])
        else:
            target.after_run_id = last_run_id
