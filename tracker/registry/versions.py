"""Load and promote model versions, and keep their excluded configurations up to date."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from tracker.cssp.recommender import Recommender
from tracker.errors import UsageError
from tracker.filesystem import replace_atomically
from tracker.ids import compute_content_id
from tracker.registry.saved_setups import (
    SavedSetup,
    find_version_setup,
    get_fixed_parameters,
    load_latest_setup,
    load_prototypes,
    save_setup,
)
from tracker.selection.structural_similarity import Prototypes
from tracker.solvers import UNSOUND_PARAMETERS
from tracker.spaces.space import Point
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup, load_excluded_points, load_setup, resolve_family
from tracker.store.session import Row, Session, get_utc_now


@dataclass(frozen=True)
class Version:
    """A model version and the scenario that it was trained in."""

    recommender: Recommender
    scenario: Scenario


@dataclass(frozen=True)
class ServedVersion:
    """The data with which `recommend` and `solve` serve a family."""

    recommender: Recommender
    setup: Setup | None = None
    prototypes: Prototypes = dataclasses.field(default_factory=list)
    """The setup's gap and fixed parameters apply to instances that resemble these."""


def load_version(session: Session, family: str, version: int | None = None) -> Version | None:
    """Return `version`, which must exist, or by default the champion, or None if there is none."""
    row = session.fetch_row("select_version", family=family, version=version)
    if row is None:
        if version is None:
            return None
        raise UsageError(f"{family} has no version {version}; `miptrack models` lists them.")
    recommender = Recommender.from_dict(row["body"])
    excluded_points = load_excluded_points(session, family, recommender.solver, recommender.space)
    excluded_points += _find_unsound_points(recommender)
    recommender = dataclasses.replace(recommender, excluded_configurations=excluded_points)
    setup = load_setup(session, row["setup_id"])
    return Version(recommender, Scenario(family, setup, recommender.space, row["objective"]))


def _find_unsound_points(recommender: Recommender) -> tuple[Point, ...]:
    """Return the portfolio members that set an unsound parameter, unless the baseline sets it."""
    space, names = recommender.space, UNSOUND_PARAMETERS.get(recommender.solver)
    if not (names and recommender.model):
        return ()
    names = names - space.to_settings(space.default).keys()
    return tuple(
        point for point in recommender.model.portfolio if names & space.to_settings(point).keys()
    )


def load_active_version(
    session: Session, family: str, version: int | None = None
) -> Version | None:
    """Return `version`, or else the champion, or else the baseline of the latest saved setup.

    Returns None if the family has neither a champion nor a saved setup.
    """
    if stored := load_version(session, family, version):
        return stored
    saved = load_latest_setup(session, family)
    return Version(create_baseline_recommender(saved.scenario), saved.scenario) if saved else None


def create_baseline_recommender(scenario: Scenario) -> Recommender:
    """Return a recommender without a model, which always selects the baseline of `scenario`."""
    return Recommender(
        scenario.family, scenario.setup.solver, scenario.space, get_fixed_parameters(scenario.setup)
    )


def load_served_version(
    session: Session, family: str, version: int | None = None
) -> ServedVersion | None:
    """Return the result of `load_active_version` with the family's prototypes."""
    if active := load_active_version(session, family, version):
        setup = active.scenario.setup
        prototypes = load_prototypes(session, family) if setup.stopping_gap or setup.fixed else []
        return ServedVersion(active.recommender, setup, prototypes)
    return None


def get_cache_path(store: Store, family: str) -> Path:
    """Return the path of the champion cache, which is read while the database is locked."""
    return store.files_directory / "champions" / f"{compute_content_id(family)}.json"


def write_champion_cache(store: Store, session: Session, family: str) -> None:
    """Write the family's active version to its champion cache, if it has one."""
    if served := load_served_version(session, family):
        assert served.setup
        extra = {"setup": vars(served.setup), "prototypes": served.prototypes}
        with replace_atomically(get_cache_path(store, family)) as staging_path:
            staging_path.write_text(json.dumps(served.recommender.to_dict() | extra))


def read_champion_cache(path: Path) -> ServedVersion:
    """Return the version that `write_champion_cache` wrote to `path`."""
    stored = json.loads(path.read_bytes())
    setup, prototypes = stored.pop("setup", None), stored.pop("prototypes", [])
    return ServedVersion(Recommender.from_dict(stored), setup and Setup(**setup), prototypes)


def update_exclusions(store: Store, session: Session, family: str) -> None:
    """Recompute which configurations are excluded for wrong answers, and update the cache."""
    last_run_id = session.fetch_column("select_last_run_id")[0]
    excluded_ids = set(
        session.fetch_column("select_exclusions", family=family, last_run_id=last_run_id)
    )
    if is_changed := excluded_ids != set(
        session.fetch_column("select_excluded_configurations", family=family)
    ):
        session.execute("delete_withdrawals", family=family)
        rows = [
            {"family": family, "configuration_id": configuration_id}
            for configuration_id in excluded_ids
        ]
        session.insert("withdrawals", rows)
    if is_changed or not get_cache_path(store, family).exists():
        write_champion_cache(store, session, family)


def refresh_exclusions(store: Store, family: str) -> None:
    """Call `update_exclusions` in a write session of its own."""
    with store.write() as session:
        update_exclusions(store, session, family)


def activate_setup(store: Store, saved_setup: SavedSetup) -> None:
    """Save a job's setup and update the cache. Call it once the job's input is validated."""
    with store.write() as session:
        save_setup(session, saved_setup)
        write_champion_cache(store, session, saved_setup.scenario.family)


def promote_version(store: Store, session: Session, family: str, version: int, reason: str) -> None:
    """Make `version` the champion, and its setup the family's current setup."""
    champion = load_version(session, family, version)
    assert champion
    row = {"family": family, "version": version, "reason": reason, "promoted_at": get_utc_now()}
    session.insert("promotions", [row])
    if saved := find_version_setup(session, champion.scenario):
        save_setup(session, saved)
    write_champion_cache(store, session, family)


def list_versions(store: Store, family: str | None) -> list[Row]:
    """Return the rows of `version_comparison` for `family`, or with None for all families."""
    with store.read(allow_stale=True) as session:
        all_families = [row["family"] for row in session.fetch_rows("select_families")]
        families = all_families if family is None else [resolve_family(session, family)]
        return [
            row for name in families for row in session.fetch_rows("select_versions", family=name)
        ]
