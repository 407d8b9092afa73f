"""The data of the report. It is read in one database session and plotted after that has closed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from tracker.spaces.space import Settings
from tracker.store.records import Scenario, load_setup, load_space
from tracker.store.session import Row, Session

_SPLITS_BY_PREFERENCE = ("test", "folds", "validation")
"""Values of `side`, from the split with the least influence on the model to that with the most."""
UNTUNED_POLICIES = ("default", "baseline", "untuned")


@dataclass(frozen=True)
class CostComparison:
    """The default against one other policy: a pair of positive costs for each case."""

    label: str
    """The name of the other policy in the plots."""
    objective: str
    unit: str
    default_costs: np.ndarray
    tuned_costs: np.ndarray
    curves: list[Row] = field(default_factory=list)
    """Rows of `select_report_curves`: the primal and dual bounds over time for a few cases."""


@dataclass(frozen=True)
class SearchTrajectory:
    """The incumbents of one search, in order, and the search's duration."""

    incumbents: list[Row]
    seconds: float


@dataclass(frozen=True, eq=False)
class ReportData:
    """The input of the plots. It is hashed by identity, so that `draw_plots` can cache them."""

    comparison: CostComparison | None = None
    search: SearchTrajectory | None = None
    choices: list[Row] = field(default_factory=list)
    """The configurations that the compared policy chose, each with its `changes`."""
    gains: list[Row] = field(default_factory=list)
    """Rows of `select_report_gains`: each stored configuration against the default."""

    @property
    def changes(self) -> Settings:
        """The changes of the most frequently chosen configuration other than the default."""
        return next((row["changes"] for row in self.choices if row["changes"]), {})


def select_primary_evaluation(evaluations: Iterable[Row]) -> Row | None:
    """Return the newest evaluation on the least biased split, as the row of its evaluated policy.

    `evaluations` holds rows of `select_report_evaluations`, newest first.
    """
    rows = (row for row in evaluations if row["is_own"])
    return min(rows, key=lambda row: _SPLITS_BY_PREFERENCE.index(row["side"]), default=None)


def select_untuned_rows(policies: list[Row]) -> dict[str, Row]:
    """Return the rows of the `baseline` solver and of the best `untuned` solver.

    `policies` holds the rows of `select_report_evaluations` for one evaluation. The result is
    empty unless another solver was compared and every cost was measured.
    """
    rows = {row["policy"]: row for row in policies if row["policy"] in UNTUNED_POLICIES}
    if len(rows) < 2 or not all(row["cost"] for row in policies):
        return {}
    return {
        "baseline": rows.get("baseline", rows["default"]),
        "untuned": min(rows.values(), key=lambda row: row["cost"]),
    }


def load_evaluation_scenario(session: Session, family: str, row: Row) -> Scenario:
    """Return the scenario of a row of `select_report_evaluations` or `select_report_versions`.

    It may differ from the family's latest setup, space and objective.
    """
    setup = load_setup(session, row["setup_id"])
    return Scenario(family, setup, load_space(session, row["space_id"]), row["objective"])


def load_search_trajectory(session: Session, campaign_id: int | None) -> SearchTrajectory | None:
    """Return the trajectory of the campaign's search, or None if it recorded no incumbent."""
    incumbents = session.fetch_rows("select_report_incumbents", campaign_id=campaign_id)
    if not incumbents:
        return None
    seconds = session.fetch_column("select_report_search_seconds", campaign_id=campaign_id)[0]
    return SearchTrajectory(incumbents, max(seconds or 0, incumbents[-1]["elapsed_seconds"]))


def load_evaluation_data(
    session: Session, scenario: Scenario, evaluation: Row, search: SearchTrajectory | None
) -> ReportData:
    """Return the report data for `evaluation`, a row of `select_report_evaluations`."""
    policy_key = {name: evaluation[name] for name in ("evaluation_id", "policy")}
    curves = session.fetch_rows("select_report_curves", family=scenario.family, **policy_key)
    pairs = session.fetch_arrays("select_report_pairs", **policy_key)
    comparison = _build_comparison(session, scenario, "tuned", pairs, curves)
    gains = _load_gains(session, scenario)
    points = session.fetch_rows(
        "select_space_points", space_id=scenario.space.space_id, solver=scenario.setup.solver
    )
    changes_by_id = {row["configuration_id"]: row["choices"] for row in points}
    choices = [
        row | {"changes": changes_by_id.get(row["configuration_id"], {})}
        for row in session.fetch_rows("select_report_choices", **policy_key)
    ]
    if not any(row["changes"] for row in choices):
        comparison = None  # it would compare the default with itself
    return ReportData(comparison, search, choices, gains)


def load_best_stored_data(
    session: Session, scenario: Scenario, search: SearchTrajectory | None
) -> ReportData:
    """Return the report data for the best configuration on the stored runs, without evaluation."""
    gains = _load_gains(session, scenario)
    best = next((row for row in filter_eligible_gains(gains) if row["speedup"] > 1), None)
    if best is None:
        return ReportData(search=search, gains=gains)
    pairs = session.fetch_arrays(
        "select_report_stored_pairs",
        default_id=scenario.baseline.configuration_id,
        configuration_id=best["configuration_id"],
        **scenario.key_columns,
    )
    comparison = _build_comparison(session, scenario, "best observed", pairs, [])
    return ReportData(comparison, search, [best | {"changes": best["choices"]}], gains)


def filter_eligible_gains(gains: list[Row]) -> list[Row]:
    """Return the rows of `gains` whose speed-up is reliable enough to rank.

    This omits the default, failed and censored configurations, and those paired on fewer than
    half as many instances as the most measured one.
    """
    rows = [
        row for row in gains if row["choices"] and not (row["has_failed"] or row["is_censored"])
    ]
    max_paired = max((row["paired"] for row in rows), default=0)
    return [row for row in rows if 2 * row["paired"] >= max(1, max_paired)]


def _load_gains(session: Session, scenario: Scenario) -> list[Row]:
    return session.fetch_rows(
        "select_report_gains",
        default_id=scenario.baseline.configuration_id,
        space_id=scenario.space.space_id,
        **scenario.key_columns,
    )


def _build_comparison(
    session: Session,
    scenario: Scenario,
    label: str,
    pairs: dict[str, np.ndarray],
    curves: list[Row],
) -> CostComparison | None:
    if not len(pairs["default_cost"]):
        return None
    unit = session.fetch_rows("select_objective", objective=scenario.objective)[0]["unit"]
    return CostComparison(
        label, scenario.objective, unit, pairs["default_cost"], pairs["tuned_cost"], curves
    )
