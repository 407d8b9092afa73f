"""The `status` command: each family's stored data, champion and setup."""

import dataclasses

from tracker.jobs.progress import Progress
from tracker.solvers import UNSOUND_PARAMETERS
from tracker.store.database import Store
from tracker.store.records import resolve_family
from tracker.store.session import Row, Session


def get_status(store: Store, family: str | None, progress: Progress) -> list[Row]:
    """Return the status row of `family`, or with None a row for each family."""
    if not store.exists():
        return []
    with store.read(allow_stale=True) as session:
        family = family and resolve_family(session, family)
        for path in store.journal_directory.glob("*.rejected"):
            progress.note(f"Some rows could not be stored and are kept in {path}.")
        rows = [
            row
            for row in session.fetch_rows("select_family_status")
            if family in (None, row["family"])
        ]
        return [row | {"is_champion_excluded": _is_champion_excluded(session, row)} for row in rows]


def _is_champion_excluded(session: Session, row: Row) -> bool:
    """Return whether the champion's fixed configuration is excluded, so the baseline is used."""
    if not (row["champion"] and (row["excluded"] or row["solver"] in UNSOUND_PARAMETERS)):
        return False
    from tracker.registry.versions import load_version

    champion = load_version(session, row["family"])
    assert champion
    unrestricted = dataclasses.replace(champion.recommender, excluded_configurations=())
    return unrestricted.best_fixed != champion.recommender.best_fixed
