"""Read the contents of each MLflow run from the database.

A subject is what one MLflow run represents: a campaign, a model version, or a family's production
use (its `recommend` and `solve` calls, of kind "everyday").
"""

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import pandas as pd

from tracker.ids import compute_content_id
from tracker.report.data import (
    ReportData,
    load_evaluation_data,
    load_evaluation_scenario,
    load_search_trajectory,
    select_primary_evaluation,
    select_untuned_rows,
)
from tracker.runs import FAILURES, RunStatus
from tracker.store.records import load_excluded_points, load_features, load_setup, load_space
from tracker.store.session import Row, Session, to_json

_EVALUATION_METRICS = (
    "speedup", "speedup_low", "speedup_high", "cost", "cases", "unmeasured", "solved", "wins",
    "losses", "worst_slowdown",
)  # fmt: skip


@dataclass
class RunContents:
    """Everything that is logged to one MLflow run."""

    name: str
    ended_at: datetime | None
    tables: dict[str, pd.DataFrame]
    parameters: Row = field(default_factory=dict)
    """Immutable values only, since MLflow rejects a change to a parameter."""
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    report_data: ReportData = field(default_factory=ReportData)
    model: Row | None = None
    """The exported recommender, if the subject is a model version."""


class ContentsReader:
    """Reads the subjects of one family, and caches its evaluations across sessions."""

    def __init__(self, family: str) -> None:
        self._family = family
        self._session: Session
        self._report_cache: dict[object, ReportData] = {}

    def read_subject(self, session: Session, subject: Row) -> RunContents:
        """Return the contents for `subject`, a row of the query `select_mirror_subjects`."""
        self._session = session
        if subject["kind"] == "campaign":
            return self._read_campaign(subject["subject_id"])
        if subject["kind"] == "version":
            return self._read_version(subject["subject_id"])
        return self._read_production_use()

    @cached_property
    def _evaluations(self) -> list[Row]:
        return self._session.fetch_rows("select_report_evaluations", family=self._family)

    def _filter_evaluations(self, column: str, value: int) -> list[Row]:
        return [row for row in self._evaluations if row[column] == value]

    def _read_campaign(self, campaign_id: int) -> RunContents:
        session = self._session
        row = session.fetch_rows(
            "select_mirror_campaign", family=self._family, campaign_id=campaign_id
        )[0]
        tables = self._read_tables(campaign_id=campaign_id)
        evaluations = self._filter_evaluations("campaign_id", campaign_id)
        contents = RunContents(f"{row['kind']} {row['number']}", row["finished_at"], tables)
        contents.parameters = {
            **self._read_setup_parameters(row),
            **{name: row[name] for name in ("seed", "budget_seconds")},
            **{f"option_{name}": value for name, value in (row["options"] or {}).items()},
        }
        contents.tags = {"kind": row["kind"], "objective": row["objective"]}
        contents.metrics = _compute_run_metrics(tables["runs"]) | _get_evaluation_metrics(
            evaluations
        )
        contents.report_data = self._read_report_data(evaluations, campaign_id)
        tables["evaluations"] = pd.DataFrame(evaluations)
        if row["kind"] == "reproduce":
            tables["table_1"] = session.fetch_frame("select_paper_table_1", campaign_id=campaign_id)
            for means in tables["table_1"].query("line == 'mean'").to_dict("records"):
                for name in "im", "nw", "pd":
                    contents.metrics[f"{means['policy']}_{name}"] = means[name]
        return contents

    def _read_version(self, model_id: int) -> RunContents:
        session = self._session
        row = session.fetch_rows("select_mirror_version", model_id=model_id)[0]
        tables = self._read_tables(model_id=model_id, version=row["version"])
        evaluations = self._filter_evaluations("model_version", row["version"])
        tables["evaluations"] = pd.DataFrame(evaluations)
        contents = RunContents(f"version {row['version']}", row["created_at"], tables)
        parameter_names = (
            "version", "method", "summary", "objective", "seed", "last_run_id", "subset",
            "code_version",
        )  # fmt: skip
        contents.parameters = self._read_setup_parameters(row) | {
            name: row[name] for name in parameter_names
        }
        contents.parameters["split_id"] = compute_content_id(sorted(row["training_instances"]))
        contents.tags = {"kind": "version"} | _get_reference_tags(evaluations)
        contents.metrics = {
            "training_instances": len(row["training_instances"]),
            "training_runs": len(tables["runs"]),
            **row["metrics"],
            **_get_evaluation_metrics(evaluations),
        }
        contents.report_data = self._read_report_data(evaluations, row["campaign_id"])
        space = load_space(session, row["space_id"])
        excluded = load_excluded_points(session, self._family, row["body"]["solver"], space)
        contents.model = row["body"] | {"withdrawn": excluded}
        return contents

    def _read_production_use(self) -> RunContents:
        tables = self._read_tables()
        recommendations = tables["recommendations"]
        metrics = _compute_run_metrics(tables["runs"]) | {"recommendations": len(recommendations)}
        ended_at = recommendations["created_at"].max().to_pydatetime()
        return RunContents("everyday use", ended_at, tables, {}, {"kind": "everyday"}, metrics)

    def _read_report_data(self, evaluations: list[Row], campaign_id: int | None) -> ReportData:
        session, evaluation = self._session, select_primary_evaluation(evaluations)
        cache_key = evaluation and evaluation["evaluation_id"], campaign_id
        if cache_key not in self._report_cache:
            search = load_search_trajectory(session, campaign_id)
            self._report_cache[cache_key] = ReportData(search=search)
            if evaluation:
                scenario = load_evaluation_scenario(session, self._family, evaluation)
                self._report_cache[cache_key] = load_evaluation_data(
                    session, scenario, evaluation, search
                )
        return self._report_cache[cache_key]

    def _read_setup_parameters(self, row: Row) -> Row:
        setup = dataclasses.asdict(load_setup(self._session, row["setup_id"]))
        ids = {name: row[name] for name in ("setup_id", "space_id")}
        return setup | ids | {"fixed": to_json(setup["fixed"])}

    def _read_tables(
        self,
        campaign_id: int | None = None,
        model_id: int | None = None,
        version: int | None = None,
    ) -> dict[str, pd.DataFrame]:
        """Return the tables of a campaign or a version, or of production use if given neither."""
        session = self._session
        query_parameters = {"family": self._family, "campaign_id": campaign_id}
        runs = session.fetch_frame("select_mirror_runs", model_id=model_id, **query_parameters)
        recommendations = session.fetch_frame(
            "select_mirror_recommendations", version=version, **query_parameters
        )

        def collect_ids(column: str) -> list[int]:
            return pd.concat([runs[column], recommendations[column]]).unique().tolist()

        instances = session.fetch_rows(
            "select_mirror_instances", family=self._family, instance_ids=collect_ids("instance_id")
        )
        feature_vectors = load_features(session, [row["instance_id"] for row in instances])
        features = [
            {"instance": row["instance"], **vector}
            for row, vector in zip(instances, feature_vectors, strict=True)
            if vector
        ]
        return {
            "runs": runs,
            "recommendations": recommendations,
            "instances": pd.DataFrame(instances),
            "features": pd.DataFrame(features),
            "configurations": session.fetch_frame(
                "select_mirror_configurations", configuration_ids=collect_ids("configuration_id")
            ),
        }


def _compute_run_metrics(runs: pd.DataFrame) -> dict[str, float | None]:
    return {
        "runs": len(runs),
        "instances": runs["instance_id"].nunique(),
        "configurations": runs["configuration_id"].nunique(),
        "solver_seconds": runs["seconds"].sum(),
        "time_limit_runs": (runs["status"] == RunStatus.TIME_LIMIT).sum(),
        "failed_runs": runs["status"].isin(FAILURES).sum(),
    }


def _get_reference_tags(evaluations: list[Row]) -> dict[str, str]:
    """Return the baseline solver and the best untuned solver of the primary evaluation, if any."""
    primary = select_primary_evaluation(evaluations)
    policies = [
        row for row in evaluations if primary and row["evaluation_id"] == primary["evaluation_id"]
    ]
    return {f"{name}_solver": row["solver"] for name, row in select_untuned_rows(policies).items()}


def _get_evaluation_metrics(evaluations: list[Row]) -> dict[str, float | None]:
    """Return the metrics of each split's newest evaluation, by policy for cross-validation."""
    metrics: dict[str, float | None] = {}
    for row in reversed(evaluations):
        side = row["side"]
        if row["policy"] == "default":
            metrics[f"{side}_default_cost"] = row["cost"]
        if row["is_own"]:
            prefix = f"{side}_{row['policy']}" if side == "folds" else side
            metrics |= {f"{prefix}_{name}": row[name] for name in _EVALUATION_METRICS}
            policies = [
                other for other in evaluations if other["evaluation_id"] == row["evaluation_id"]
            ]
            for name, reference in select_untuned_rows(policies).items():
                metrics[f"{side}_{name}_cost"] = reference["cost"]
                metrics[f"{side}_speedup_over_{name}"] = reference["cost"] / row["cost"]
    return metrics
