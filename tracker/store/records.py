"""Setups, scenarios and families: their conversion to database rows, and their loaders."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import UsageError
from tracker.ids import compute_content_id, generate_id
from tracker.runs import Objective, parse_objective
from tracker.spaces.configuration import Configuration, build_configuration
from tracker.spaces.space import Point, Settings, Space
from tracker.store.session import Row, Session, get_utc_now

IMPORTED_MACHINE = "imported"
"""The `machine` of a setup whose runs were measured elsewhere."""


@dataclass(frozen=True)
class Setup:
    """The conditions of a run, apart from its configuration. Costs are comparable within one."""

    solver: str
    solver_version: str
    machine: str
    time_limit_seconds: float
    stopping_gap: float
    threads: int
    fixed: Settings
    """The solver parameters that have the same value in every configuration."""

    @property
    def setup_id(self) -> int:
        limits = float(self.time_limit_seconds), float(self.stopping_gap)
        solver = self.solver, self.solver_version
        return compute_content_id(solver, self.machine, limits, self.threads, self.fixed)

    def to_row(self) -> Row:
        """Return the row of the `setups` table."""
        return {"setup_id": self.setup_id, **dataclasses.asdict(self)}


@dataclass(frozen=True)
class Scenario:
    """The family, setup, space and objective of a job. Runs of other setups are ignored."""

    family: str
    setup: Setup
    space: Space
    objective: Objective

    def __post_init__(self) -> None:
        object.__setattr__(self, "objective", Objective(self.objective))  # rows hold plain text

    @property
    def key_columns(self) -> Row:
        """The values of `family`, `setup_id` and `objective`, as columns or query parameters."""
        return {"family": self.family, "setup_id": self.setup.setup_id, "objective": self.objective}

    @property
    def baseline(self) -> Configuration:
        """The configuration that tuning must beat: the default point of the space."""
        return build_configuration(self.space, self.space.default, self.setup.solver, self.family)

    def replace_time_limit(self, seconds: float) -> Scenario:
        """Return a copy whose setup has the time limit `seconds`."""
        setup = dataclasses.replace(self.setup, time_limit_seconds=seconds)
        return dataclasses.replace(self, setup=setup)

    def get_configuration_id(self, point: Point) -> int:
        """Return the id of the configuration that `point` represents."""
        return build_configuration(
            self.space, point, self.setup.solver, self.family
        ).configuration_id

    def to_rows(self) -> dict[str, list[Row]]:
        """Return the rows, by table, that make this the family's current scenario.

        `train`, `evaluate --method` and `report` use the current scenario.
        """
        ids = {"setup_id": self.setup.setup_id, "space_id": self.space.space_id}
        return {"families": [{"family": self.family, **ids}], **self.get_definition_rows()}

    def get_definition_rows(self) -> dict[str, list[Row]]:
        """Return the rows of `setups` and `spaces`, which runs and campaigns refer to."""
        space = {"space_id": self.space.space_id, "definition": self.space.to_dict()}
        return {"setups": [self.setup.to_row()], "spaces": [space]}

    def get_point_rows(self, points: Iterable[Point]) -> dict[str, list[Row]]:
        """Return the rows of `configurations` and `points` for `points`, by table."""
        tables: dict[str, list[Row]] = {"configurations": [], "points": []}
        for point in points:
            configuration = build_configuration(self.space, point, self.setup.solver, self.family)
            tables["configurations"].append(vars(configuration))
            tables["points"].append(
                {
                    "space_id": self.space.space_id,
                    "configuration_id": configuration.configuration_id,
                    "choices": self.space.get_non_default_values(point),
                }
            )
        return tables

    def create_campaign_row(self, kind: str, **columns: object) -> Row:
        """Return a `campaigns` row with a new id, the current time and the extra `columns`.

        Store it when the campaign starts, and again with `finished_at` when it ends.
        """
        identity = {"campaign_id": generate_id(), "kind": kind, "space_id": self.space.space_id}
        return {**identity, **self.key_columns, "started_at": get_utc_now(), **columns}


def resolve_family(session: Session, family: str | None) -> str:
    """Return `family` if it exists, or the only family if it is None; else raise `UsageError`.

    A family that only holds instances solved before any tuning is ignored if there is another.
    """
    rows = session.fetch_rows("select_families")
    names = [row["family"] for row in rows]
    started_names = [row["family"] for row in rows if row["is_started"]] or names
    if family in names or (family is None and len(started_names) == 1):
        return family or started_names[0]
    if not names:
        raise UsageError("The workspace has no family yet. Start with `miptrack tune DIRECTORY`.")
    cause = "There are several families" if family is None else f"There is no family {family}"
    raise UsageError(f"{cause}; choose one with --family: {', '.join(names)}.")


def resolve_family_row(
    session: Session, root: Path, family: str | None, directory: Path | None, default_name: str = ""
) -> Row:
    """Return the `families` row of the family that new instances are added to.

    Args:
        session: An open session.
        root: The workspace directory, to which the stored path is relative.
        family: The family that the user requested, if any.
        directory: The source of the instances, if any. Without `family`, it selects the family
            that was created from it, or else one with its base name. That is an error if the
            family was created from another directory that still exists.
        default_name: The name if `family` and `directory` are None and no family is started.
    """
    rows = session.fetch_rows("select_families")
    paths = {row["family"]: row["folder"] for row in rows}
    relative_path = None if directory is None else os.path.relpath(directory.resolve(), root)
    if family is None and directory is not None:
        matches = (name for name, path in paths.items() if path == relative_path)
        family = next(matches, directory.resolve().name)
        if paths.get(family) not in (None, relative_path) and (root / paths[family]).exists():
            raise UsageError(
                f"The family {family} came from {paths[family]}, not from {directory}. Pass "
                f"--family {family} to merge the two, or another name to keep them separate."
            )
    elif family is None:
        is_any_started = any(row["is_started"] for row in rows)
        family = resolve_family(session, None) if is_any_started else default_name
    if not (family.strip() and family.isprintable()):
        raise UsageError("A family needs a name in printable text; give one with --family.")
    return {"family": family, "folder": relative_path}


def load_setup(session: Session, setup_id: int) -> Setup:
    """Return the stored setup with `setup_id`, which must exist."""
    return Setup(**session.fetch_rows("select_setup", setup_id=setup_id)[0])


def load_space(session: Session, space_id: int) -> Space:
    """Return the stored space with `space_id`, which must exist."""
    return Space.from_dict(session.fetch_rows("select_space", space_id=space_id)[0]["definition"])


def load_current_scenario(
    session: Session, family: str, objective: str | None = None
) -> Scenario | None:
    """Return the scenario of the family's latest `tune`, `collect`, `import` or promotion.

    Returns None if there is none. `objective` overrides the stored objective.
    """
    row = session.fetch_row("select_family_scenario", family=family)
    if row is None:
        return None
    setup, space = load_setup(session, row["setup_id"]), load_space(session, row["space_id"])
    return Scenario(family, setup, space, parse_objective(objective or row["objective"]))


def require_scenario(
    session: Session, family: str | None, objective: str | None = None
) -> Scenario:
    """Return the current scenario of `resolve_family(session, family)`, or raise `UsageError`."""
    family = resolve_family(session, family)
    if scenario := load_current_scenario(session, family, objective):
        return scenario
    raise UsageError(f"{family} has no runs yet. Make some with `tune`, `collect` or `import`.")


def load_features(session: Session, instance_ids: Sequence[int]) -> list[dict[str, float]]:
    """Return the computed and user features of each of `instance_ids`; empty if it has none."""
    feature_vectors: dict[int, dict[str, float]] = {instance_id: {} for instance_id in instance_ids}
    for row in (
        session.fetch_rows("select_feature_vectors", instance_ids=list(feature_vectors))
        if feature_vectors
        else ()
    ):
        feature_vectors[row["instance_id"]].update(row["vector"])
    return [feature_vectors[instance_id] for instance_id in instance_ids]


def load_points(session: Session, scenario: Scenario) -> dict[int, Point]:
    """Return the stored points of the scenario's space and solver, by configuration id."""
    space = scenario.space
    rows = session.fetch_rows(
        "select_space_points", space_id=space.space_id, solver=scenario.setup.solver
    )
    return {row["configuration_id"]: space.find_nearest_point(row["choices"]) for row in rows}


def load_excluded_points(
    session: Session, family: str, solver: str, space: Space
) -> tuple[Point, ...]:
    """Return the points of `space` that must not be recommended for `family`."""
    rows = session.fetch_rows(
        "select_excluded_points", family=family, solver=solver, space_id=space.space_id
    )
    return tuple(space.find_nearest_point(row["choices"]) for row in rows)
