"""Render the report of a family as one self-contained HTML page."""

import base64
from pathlib import Path

import jinja2

from tracker.report.data import (
    filter_eligible_gains,
    load_best_stored_data,
    load_evaluation_data,
    load_evaluation_scenario,
    load_search_trajectory,
    select_primary_evaluation,
    select_untuned_rows,
)
from tracker.report.effects import format_changes
from tracker.report.plots import draw_plots
from tracker.spaces.configuration import is_named_space
from tracker.store.database import Store
from tracker.store.records import require_scenario
from tracker.store.session import Row, get_utc_now

_MAX_BEST_CONFIGURATIONS = 10


def render_report(store: Store, family: str) -> str:
    """Return the HTML of the report, with its plots embedded."""
    with store.read(allow_stale=True) as session:
        latest_scenario = require_scenario(session, family)
        versions = session.fetch_rows("select_report_versions", family=family)
        champion = next((row for row in versions if row["is_champion"]), None)
        evaluations = session.fetch_rows("select_report_evaluations", family=family)
        evaluation = select_primary_evaluation(
            row for row in evaluations if _is_relevant(row, champion)
        )
        scenario = latest_scenario
        if scenario_row := evaluation or champion:
            scenario = load_evaluation_scenario(session, family, scenario_row)
        campaign_ids = session.fetch_column("select_report_searches", **scenario.key_columns)
        search = load_search_trajectory(session, next(iter(campaign_ids), None))
        if evaluation:
            data = load_evaluation_data(session, scenario, evaluation, search)
            evaluation_id = evaluation["evaluation_id"]
            policies = [row for row in evaluations if row["evaluation_id"] == evaluation_id]
        else:
            data, policies = load_best_stored_data(session, scenario, search), []
        references = {
            name: session.fetch_row(
                "select_speedup_over",
                evaluation_id=evaluation_id,
                reference=row["policy"],
                policy=evaluation["policy"],
            )
            for name, row in select_untuned_rows(policies).items()
            if evaluation
        }
        shift = session.fetch_rows("select_objective", objective=scenario.objective)[0]["shift"]
        statuses = session.fetch_rows("select_report_statuses", family=family)
        failures = session.fetch_rows("select_report_failures", family=family)
    return _load_template().render(
        family=family,
        setup=scenario.setup,
        objective=scenario.objective,
        latest_setup=latest_scenario.setup,
        shift=shift,
        is_named=is_named_space(scenario.space),
        champion=champion,
        evaluation=evaluation,
        policies=policies,
        references=references,
        data=data,
        best_configurations=filter_eligible_gains(data.gains)[:_MAX_BEST_CONFIGURATIONS],
        plots={name: base64.b64encode(png).decode() for name, png in draw_plots(data).items()},
        statuses=statuses,
        failures=failures,
        versions=versions,
        written_at=get_utc_now(),
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_number=_format_number, format_ratio=_format_ratio, format_changes=format_changes
    )
    return environment.get_template("page.html")


def _is_relevant(evaluation: Row, champion: Row | None) -> bool:
    """Return whether `evaluation` is of `champion`, or cross-validates its method and scenario.

    Without a champion, every test and cross-validation is relevant.
    """
    if champion is None:
        return evaluation["side"] != "validation"
    if evaluation["side"] == "folds":
        columns = "setup_id", "space_id", "objective"
        is_same_scenario = all(evaluation[column] == champion[column] for column in columns)
        return is_same_scenario and evaluation["policy"] == champion["method"]
    return evaluation["model_version"] == champion["version"]


def _format_number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _format_ratio(value: float | None) -> str:
    return "–" if value is None else f"{value:,.{2 if value < 10 else 1}f}×"
