"""A family's saved setups, which give `tune` and `collect` the options that the user omits."""

from dataclasses import dataclass
from typing import Any

from tracker.errors import MiptrackError, UsageError
from tracker.selection.structural_similarity import (
    STRUCTURAL_FEATURES,
    Prototypes,
    select_prototypes,
)
from tracker.solvers import load_solver
from tracker.solvers.base import build_setup_settings
from tracker.spaces.configuration import is_named_space
from tracker.spaces.space import Settings
from tracker.store.records import IMPORTED_MACHINE, Scenario, Setup, load_setup, load_space
from tracker.store.session import Row, Session, get_utc_now


@dataclass(frozen=True)
class SavedSetup:
    """A scenario with the options that produced it."""

    scenario: Scenario
    options: dict[str, Any]
    """The user's options by name, with the contents of files in place of their paths."""


def _load_saved_rows(session: Session, family: str) -> list[Row]:
    """Return the family's saved setups, latest first, or else the one from release 0.1.0."""
    return session.fetch_rows("select_saved_setups", family=family) or session.fetch_rows(
        "select_legacy_setup", family=family
    )


def load_latest_setup(
    session: Session, family: str, solver: str | None = None
) -> SavedSetup | None:
    """Return the family's latest saved setup, for `solver` if given, or None if there is none."""
    for row in _load_saved_rows(session, family):
        if solver in (None, row["options"]["solver"]):
            setup = load_setup(session, row["setup_id"])
            space = load_space(session, row["space_id"])
            return SavedSetup(Scenario(family, setup, space, row["objective"]), row["options"])
    return None


def find_version_setup(session: Session, scenario: Scenario) -> SavedSetup | None:
    """Return the setup that reproduces a version's `scenario`; None if it cannot be run."""
    setup = scenario.setup
    # Without the option, `tune` starts with `time` and may change to the fallback objective.
    objective_option = {} if scenario.objective.is_time else {"objective": scenario.objective}
    rows = [
        row
        for row in _load_saved_rows(session, scenario.family)
        if (row["setup_id"], row["space_id"]) == (setup.setup_id, scenario.space.space_id)
    ]
    for row in rows:
        if row["objective"] == scenario.objective:
            return SavedSetup(scenario, row["options"])
    if rows:
        return SavedSetup(scenario, rows[0]["options"] | {"objective": None} | objective_option)
    if setup.machine == IMPORTED_MACHINE:
        return SavedSetup(scenario, {"solver": setup.solver}) if is_runnable(scenario) else None
    # Release 0.1.0 did not keep the options of earlier setups. The space includes the baseline.
    options: dict[str, Any] = {
        "solver": setup.solver,
        "gap": setup.stopping_gap,
        "threads": setup.threads,
    }
    options |= objective_option | {"fix": setup.fixed, "space": scenario.space.to_dict()}
    return SavedSetup(scenario, options)


def save_setup(session: Session, saved_setup: SavedSetup) -> None:
    """Make `saved_setup` the family's current setup, whose scenario `train` then uses."""
    scenario = saved_setup.scenario
    if not session.fetch_row("select_saved_setups", family=scenario.family):
        # Copy the options of release 0.1.0 first: their query reads columns overwritten below.
        for released in session.fetch_rows("select_legacy_setup", family=scenario.family):
            del released["is_before_promotion"]
            session.insert(
                "saved_setups", [released | {"family": scenario.family, "prototypes": []}]
            )
    row = scenario.key_columns | {
        "space_id": scenario.space.space_id,
        "options": saved_setup.options,
        "prototypes": _compute_prototypes(session, scenario.family),
        "saved_at": get_utc_now(),
    }
    for table, rows in (scenario.to_rows() | {"saved_setups": [row]}).items():
        session.insert(table, rows)


def load_prototypes(session: Session, family: str) -> Prototypes:
    """Return the prototypes of the instances that the family had when its setup was last saved."""
    row = session.fetch_row("select_saved_setups", family=family)
    return row["prototypes"] if row else _compute_prototypes(session, family)


def _compute_prototypes(session: Session, family: str) -> Prototypes:
    names = list(STRUCTURAL_FEATURES)
    return select_prototypes(
        session.fetch_column("select_computed_features", family=family, names=names)
    )


def check_gap(gap: float) -> None:
    """Raise `UsageError` unless `gap` is a relative gap in [0, 1)."""
    if not 0 <= gap < 1:
        raise UsageError(f"The gap must be a fraction below 1, such as 0.01 for 1%, not {gap:g}.")


def is_runnable(scenario: Scenario) -> bool:
    """Return whether the solver is installed and the configurations have native settings."""
    try:
        load_solver(scenario.setup.solver)
    except MiptrackError:
        return False
    return not is_named_space(scenario.space)


def get_default_setup(solver: str) -> Setup:
    """Return a setup with the solver's default gap, one thread and no fixed parameters.

    The caller sets the solver version, the machine and the time limit.
    """
    return Setup(solver, "", "", 0, load_solver(solver).DEFAULT_GAP, 1, {})


def get_serving_setup(setup: Setup) -> Setup:
    """Return the setup under which `solve` runs a version that was trained under `setup`."""
    return get_default_setup(setup.solver) if setup.machine == IMPORTED_MACHINE else setup


def get_fixed_parameters(setup: Setup) -> Settings:
    """Return the native parameters of every run under `setup`: gap, threads and `setup.fixed`."""
    if setup.machine == IMPORTED_MACHINE:
        return {}
    return (
        build_setup_settings(load_solver(setup.solver), setup.stopping_gap, setup.threads)
        | setup.fixed
    )
