"""Resolve the scenario of an import: its family, setup, objective and baseline.

A function that takes `notes` appends a message for the user to it for each value that it infers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracker.errors import InputError, UsageError
from tracker.importing.configurations import ConfigurationSet, StoredConfiguration
from tracker.importing.inferred_space import DEFAULT
from tracker.importing.run_table import METRIC_COLUMNS, RunTable
from tracker.importing.text_table import normalize_name
from tracker.runs import FINISHED, Objective, RunStatus
from tracker.spaces.configuration import is_named_space
from tracker.spaces.space import Point
from tracker.store import records
from tracker.store.records import IMPORTED_MACHINE, Scenario, Setup
from tracker.store.session import Row, Session

_GENERIC_STEMS = {"runs", "results", "data", "table", "export", "output", "performance"}
"""A file with one of these stems names its family after its directory."""
_TIME_LIMIT_TOLERANCE = 0.1
"""The relative deviation from the time limit beyond which a run time is reported."""


@dataclass(frozen=True)
class PreviousImport:
    """The state of a family after its latest import."""

    scenario: Scenario
    configurations: list[StoredConfiguration]
    has_given_space: bool
    """Whether the space came from `--space`."""
    has_chosen_baseline: bool
    """Whether any import into the family was given `--baseline`."""


def resolve_family_row(
    session: Session, root: Path, source: Path, relative_source: str, family: str | None,
    runs: RunTable, notes: list[str],
) -> Row:  # fmt: skip
    """Return the `families` row for the runs from `source`, in the workspace `root`.

    Without `family`, it is the family that `relative_source` was last imported into; else the only
    family, if it has at least half of the instances; else one named after `source`.
    """
    if family is None:
        family = next(
            iter(session.fetch_column("select_family_by_source", source=relative_source)), None
        )
    if family is not None:
        return records.resolve_family_row(session, root, family, None)
    stem = Path(source.name.removesuffix(".gz").removesuffix(".bz2")).stem
    directory = None
    if source.is_dir():
        directory = source
    elif normalize_name(stem) in _GENERIC_STEMS:
        directory = source.parent
    families = session.fetch_column("select_families")
    if len(families) == 1 and not source.is_dir():
        # `other/runs.csv` does not join an imported family, unless `other` is the workspace.
        is_named_by_directory = directory and directory.resolve() != root.resolve()
        if not (
            is_named_by_directory and session.fetch_row("select_latest_import", family=families[0])
        ):
            names = {
                row["name"]
                for row in session.fetch_rows("select_family_instances", family=families[0])
            }
            if 2 * len(names.intersection(runs.instance_names)) >= len(runs.instance_names):
                return records.resolve_family_row(session, root, families[0], None)
    row = records.resolve_family_row(
        session, root.resolve(), None if directory else stem, directory
    )
    if families and row["family"] not in families:
        notes.append(f"Created the family {row['family']}; --family adds runs to an existing one.")
    return row


def load_previous_import(session: Session, family: str) -> PreviousImport | None:
    """Return the state after the latest import into `family`, or None if there was none."""
    campaign = session.fetch_row("select_latest_import", family=family)
    if campaign is None:
        return None
    space = records.load_space(session, campaign["space_id"])
    defaults = {p.name: p.values[p.default] for p in space.parameters}
    setup = records.load_setup(session, campaign["setup_id"])
    configurations = [
        StoredConfiguration(row["configuration_id"], row["name"], defaults | row["choices"])
        for row in session.fetch_rows(
            "select_space_points", space_id=campaign["space_id"], solver=setup.solver
        )
    ]
    scenario = Scenario(family, setup, space, campaign["objective"])
    has_given_space = bool((campaign["options"] or {}).get("has_given_space"))
    return PreviousImport(
        scenario, configurations, has_given_space, campaign["has_chosen_baseline"]
    )


def resolve_setup(
    runs: RunTable, solver: str | None, time_limit: float | None, previous: PreviousImport | None,
    notes: list[str],
) -> Setup:  # fmt: skip
    """Return the setup of `runs`.

    The time limit is `time_limit`, else ASlib's cutoff, else that of `previous`, else inferred.
    """
    previous_setup = previous.scenario.setup if previous else None
    seconds = runs.numbers["seconds"]
    timeout_seconds = seconds[runs.find_timeouts() & (seconds > 0)]
    previous_limit = previous_setup.time_limit_seconds if previous_setup else None
    time_limit = time_limit or runs.time_limit or previous_limit
    if time_limit is None:
        if len(timeout_seconds):  # rounded, since solvers slightly exceed their time limit
            time_limit = float(f"{np.median(timeout_seconds):.3g}")
            basis = "the runs that timed out"
        else:
            time_limit = float(math.ceil(np.nan_to_num(seconds).max()) or 1)
            basis = "the longest run"
        notes.append(
            f"Inferred the time limit, {time_limit:g} s, from {basis}; --time-limit sets it."
        )
    is_late = runs.has_status(*FINISHED) & (seconds > (1 + _TIME_LIMIT_TOLERANCE) * time_limit)
    is_early = timeout_seconds < (1 - _TIME_LIMIT_TOLERANCE) * time_limit
    if inconsistent_count := np.sum(is_late) + np.sum(is_early):
        notes.append(
            f"Runs that timed out well before the limit of {time_limit:g} s or finished well after "
            f"it: {inconsistent_count:,}. Import runs that had another limit separately, with "
            "their --time-limit."
        )
    solver = (solver or "").strip().lower()
    solver = solver or (previous_setup.solver if previous_setup else "unknown")
    setup = Setup(solver, "unknown", IMPORTED_MACHINE, float(time_limit), 0.0, 1, {})
    if previous_setup and setup != previous_setup:
        notes.append(
            f"Earlier imports were of {previous_setup.solver} with a limit of "
            f"{previous_limit:g} s. They are kept, but not compared with these runs."
        )
    return setup


def resolve_objective(
    runs: RunTable, objective: Objective | None, previous: PreviousImport | None, notes: list[str]
) -> Objective:
    """Return `objective`, else that of `previous`, else time, or gap if no run finished."""
    available = [Objective.TIME]
    available += [
        Objective(name) for name in METRIC_COLUMNS if not np.isnan(runs.numbers[name]).all()
    ]
    objective = objective or (previous.scenario.objective if previous else None)
    if objective is None and Objective.GAP in available and not runs.has_status(*FINISHED).any():
        notes.append("No run finished, so the objective is gap; --objective chooses another.")
        objective = Objective.GAP
    objective = objective or Objective.TIME
    if objective not in available:
        raise InputError(
            f"{runs.table.path} has no values for the objective {objective}; "
            f"give --objective {' or '.join(available)}."
        )
    if not objective.is_time:
        needs_value = runs.has_status(*FINISHED)
        if not objective.needs_finished_runs:
            needs_value |= runs.has_status(RunStatus.TIME_LIMIT)
        if missing_count := np.sum(needs_value & np.isnan(runs.numbers[objective])):
            note = f"Runs that have no {objective}, and so no cost: {missing_count:,}."
            if objective is Objective.GAP:
                note += " A run without a solution has the gap inf."
            notes.append(note)
    return objective


def check_configuration_ids(
    scenario: Scenario, configuration_ids: list[int], previous: PreviousImport | None
) -> None:
    """Raise `UsageError` unless `configuration_ids` starts with the ids of `previous`.

    With changed ids, runs would be stored twice, and earlier runs would be outside the space.
    """
    if previous is None or scenario.setup.solver != previous.scenario.setup.solver:
        return
    pairs = zip(previous.configurations, configuration_ids, strict=False)
    if any(stored.configuration_id != new_id for stored, new_id in pairs):
        space = previous.scenario.space
        identifiers = (
            "name" if is_named_space(space) else ", ".join(p.name for p in space.parameters)
        )
        raise UsageError(
            f"The configurations of {scenario.family} were imported by {identifiers}, and this "
            "table or space describes them differently. Import it as before, or into a new "
            "--family."
        )


def find_implicit_baseline(
    configurations: ConfigurationSet, previous: PreviousImport | None
) -> Point | None:
    """Return the baseline for an import without `--baseline`, or None if there is no candidate.

    It is an earlier `--baseline`, else the solver's default, else the baseline of `previous`.
    """
    space, points = configurations.space, configurations.points
    if is_named_space(space):
        default = configurations.points_by_name.get(DEFAULT)
    else:
        default = next((point for point in points if not space.to_settings(point)), None)
    if previous is None or (default and not previous.has_chosen_baseline):
        return default
    baseline_id = previous.scenario.get_configuration_id(previous.scenario.space.default)
    pairs = zip(previous.configurations, points, strict=False)
    return next(
        (point for stored, point in pairs if stored.configuration_id == baseline_id), default
    )


def select_single_best(
    session: Session, scenario: Scenario, points_by_id: Mapping[int, Point]
) -> Point:
    """Return the point with the lowest mean cost among those run on the most instances."""
    time_limit = scenario.setup.time_limit_seconds
    ranked_ids = session.fetch_column(
        "rank_configurations_by_cost", time_limit=time_limit, **scenario.key_columns
    )
    candidates = (*ranked_ids, *points_by_id)
    return next(points_by_id[candidate] for candidate in candidates if candidate in points_by_id)
