"""`import`: store runs that were measured elsewhere, in one transaction."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tracker.ids import generate_id
from tracker.importing.configurations import resolve_configurations
from tracker.importing.results import merge_features, read_results
from tracker.importing.scenarios import (
    check_configuration_ids,
    find_implicit_baseline,
    load_previous_import,
    resolve_family_row,
    resolve_objective,
    resolve_setup,
    select_single_best,
)
from tracker.importing.storage import insert_configurations, insert_instances, insert_runs
from tracker.runs import parse_objective
from tracker.spaces.definition import read_space
from tracker.store.database import Store
from tracker.store.records import Scenario
from tracker.store.session import get_utc_now


@dataclass(frozen=True)
class ImportResult:
    """The result of an import. The counts refer to the source, not to the whole family."""

    family: str
    runs_added: int
    runs_known: int
    """The number of runs that were skipped because they were already stored."""
    instances: int
    configurations: int
    objective: str
    time_limit_seconds: float
    baseline: str
    """The baseline's name, or its NAME=VALUE pairs."""
    notes: list[str]
    """Messages for the user on what was inferred or ignored."""


def import_results(
    store: Store,
    source: Path,
    *,
    family: str | None = None,
    features: Path | None = None,
    objective: str | None = None,
    time_limit: float | None = None,
    solver: str | None = None,
    space: Path | None = None,
    baseline: str | None = None,
    columns: Mapping[str, str] = {},
    statuses: Mapping[str, str] = {},
    missing: Sequence[str] = (),
) -> ImportResult:
    """Store the new runs in the table or ASlib directory `source`, and return a summary.

    `columns` maps headings to column names, `statuses` maps status texts to run statuses, and
    `missing` lists additional markers for a missing value. `features` and `space` are files. An
    option that is None is taken from the family's previous import, or else inferred.
    """
    started_at = get_utc_now()
    requested_objective = parse_objective(objective) if objective else None
    given_space = read_space(space, None) if space else None
    runs = read_results(source, columns, statuses, missing)
    if features:
        runs = merge_features(runs, features, columns, missing)
    relative_source = os.path.relpath(source.resolve(), store.root.resolve())
    notes: list[str] = []

    with store.write() as session:
        # Resolve the scenario.
        family_row = resolve_family_row(
            session, store.root, source, relative_source, family, runs, notes
        )
        family = str(family_row["family"])
        previous = load_previous_import(session, family)
        if given_space is None and previous and previous.has_given_space:
            given_space = previous.scenario.space
        stored_configurations = previous.configurations if previous else []
        configurations = resolve_configurations(runs.table, given_space, stored_configurations)
        notes += configurations.notes
        setup = resolve_setup(runs, solver, time_limit, previous, notes)
        objective = resolve_objective(runs, requested_objective, previous, notes)
        scenario = Scenario(family, setup, configurations.space, objective)
        configuration_ids = [
            scenario.get_configuration_id(point) for point in configurations.points
        ]
        check_configuration_ids(scenario, configuration_ids, previous)

        # Insert the runs.
        session.insert("setups", [setup.to_row()])
        instance_ids = insert_instances(session, family, runs, notes)
        campaign_id, ids_by_run = generate_id(), np.array(configuration_ids)[configurations.codes]
        added_count = insert_runs(session, runs, instance_ids, ids_by_run, setup, campaign_id)

        # Select the baseline, which may depend on the costs of the inserted runs.
        if baseline:
            baseline_point = configurations.parse_baseline(baseline)
        elif implicit_baseline := find_implicit_baseline(configurations, previous):
            baseline_point = implicit_baseline
        else:
            points_by_id = dict(zip(configuration_ids, configurations.points, strict=True))
            baseline_point = select_single_best(session, scenario, points_by_id)
            notes.append(
                "There are no runs of a default, so the baseline is the single best, "
                f"{configurations.format_point(baseline_point)}. Name another with --baseline."
            )
        scenario = replace(scenario, space=configurations.build_space(baseline_point))

        if added_count or not previous or scenario != previous.scenario:
            options = {
                "source": relative_source,
                "has_given_space": bool(given_space),
                "baseline": baseline,
            }
            campaign_row = scenario.create_campaign_row(
                "import", campaign_id=campaign_id, options=options, started_at=started_at
            )
            session.insert("families", [{**family_row, "objective": requested_objective}])
            insert_configurations(session, scenario, configurations, notes)
            session.insert("campaigns", [{**campaign_row, "finished_at": get_utc_now()}])

    used_indices = np.flatnonzero(np.bincount(configurations.codes))
    return ImportResult(
        family=family,
        runs_added=added_count,
        runs_known=runs.table.row_count - added_count,
        instances=len(runs.instance_names),
        configurations=len({configuration_ids[index] for index in used_indices}),
        objective=scenario.objective,
        time_limit_seconds=setup.time_limit_seconds,
        baseline=configurations.format_point(baseline_point),
        notes=notes,
    )
