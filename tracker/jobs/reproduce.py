"""The paper's experiment (section 5.2, steps 5 to 11) on a family's stored runs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tracker.cssp.choice import CSSP_STATUS
from tracker.cssp.dispatch import solve_cssp
from tracker.errors import UsageError
from tracker.ids import compute_content_id, generate_id
from tracker.jobs.progress import Progress
from tracker.registry.fitting import fit_model
from tracker.selection.protocol import Model
from tracker.store.database import Store
from tracker.store.records import Scenario, load_features, require_scenario
from tracker.store.session import Row, Session, get_utc_now

# For each training method, the heading in Table 1 of each of its policies.
_POLICIES = {
    "pao": {"eq12": "PaO", "pao-repaired": "PaO+"},
    "pai": {"eq14": "PaI", "pai-repaired": "PaI+"},
    "auto": {"auto": "auto"},
}
_HEADINGS = {policy: text for columns in _POLICIES.values() for policy, text in columns.items()}
_MIN_INSTANCES = 3
_LEGEND = """\
PaO is Eq. 12, PaI is Eq. 14, + marks their repairs, and auto is miptrack's default method.
Against the default configuration: im improvements, nw non-worsenings, pd mean absolute difference
in score. CPU: seconds spent choosing. The mean and stdev of im and nw are shares of the cases."""


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`."""

    campaign_id: int
    rows: list[Row]
    """The campaign's rows of the view `table_1`."""

    @property
    def text(self) -> str:
        """Table 1 in Markdown, as two tables of at most 120 characters per line."""
        lines: dict[str, dict[str, Row]] = {}
        for row in self.rows:
            lines.setdefault(row["line"], {})[row["policy"]] = row
        parts = [
            _format_table(lines, {"im": "im", "nw": "nw"}, has_counts=True),
            _format_table(lines, {"pd": "pd", "cpu_seconds": "CPU"}, has_counts=False),
            _LEGEND,
        ]
        unmeasured_counts = {
            _HEADINGS[policy]: row["unmeasured"] for policy, row in lines["sum"].items()
        }
        if summary := ", ".join(
            f"{name} {count}" for name, count in unmeasured_counts.items() if count
        ):
            parts.append(
                f"Cases whose choice or default was never measured: {summary}.\n"
                "They count as neither im nor nw, and are not in pd. `collect` runs a full grid."
            )
        return "\n\n".join(parts)


def reproduce(
    store: Store,
    *,
    family: str | None = None,
    objective: str | None = None,
    repetitions: int = 10,
    seed: int = 0,
    progress: Progress = Progress(),  # noqa: B008 (it has no state)
) -> Reproduction:
    """Repeat the experiment on random splits of the instances, and return its Table 1.

    No solver run and no model version is made. An interrupted campaign has no rows in `table_1`.
    """
    if repetitions < 1:
        raise UsageError(f"The number of repetitions must be at least 1, not {repetitions}.")
    with store.read() as session:
        scenario = require_scenario(session, family, objective)
        last_run_id = session.fetch_column("select_last_run_id")[0]
        default_id = scenario.baseline.configuration_id
        query_parameters = {
            **scenario.key_columns,
            "last_run_id": last_run_id,
            "default_id": default_id,
        }
        instance_ids = _load_instance_ids(session, scenario, query_parameters)
        features = dict(zip(instance_ids, load_features(session, instance_ids), strict=True))
    options = {"repetitions": repetitions, "last_run_id": last_run_id}
    campaign = scenario.create_campaign_row("reproduce", seed=seed, options=options)
    campaign_id = campaign["campaign_id"]
    with store.write() as session:
        session.insert("campaigns", [campaign])
        session.execute(
            "insert_paper_splits",
            campaign_id=campaign_id,
            seed=seed,
            repetitions=repetitions,
            instance_ids=instance_ids,
        )
        splits = session.fetch_rows("select_paper_splits", campaign_id=campaign_id)

    outcomes: list[Row] = []
    fits = [(split, method) for split in splits for method in _POLICIES]
    for index, (split, method) in enumerate(fits):
        repetition = split["repetition"]
        progress.advance(index, len(fits), f"Repetition {repetition} of {repetitions}: {method}")
        fit_seed = compute_content_id(seed, repetition) % 2**31
        model, _ = fit_model(store, scenario, method, split["in_sample"], fit_seed, last_run_id)
        outcomes += [
            {"campaign_id": campaign_id, "repetition": repetition, "instance_id": instance_id}
            | _run_policy(model, scenario, features[instance_id], policy)
            for policy in _POLICIES[method]
            for instance_id in split["out_of_sample"]
        ]
    progress.advance(len(fits), len(fits), "Table 1")

    with store.write() as session:
        _store_outcomes(session, scenario, outcomes, query_parameters)
        session.insert("campaigns", [campaign | {"finished_at": get_utc_now()}])
        return Reproduction(
            campaign_id, session.fetch_rows("select_paper_table_1", campaign_id=campaign_id)
        )


def _load_instance_ids(session: Session, scenario: Scenario, query_parameters: Row) -> list[int]:
    """Return the instances that have a score. Raise `UsageError` if they are insufficient."""
    rows = session.fetch_rows(
        "select_paper_instances", space_id=scenario.space.space_id, **query_parameters
    )
    if len(rows) < _MIN_INSTANCES:
        raise UsageError(
            f"The experiment needs {_MIN_INSTANCES} instances with runs that measure their "
            f"{scenario.objective}, and {scenario.family} has {len(rows)}. Run `collect`, or "
            "choose another objective."
        )
    if not any(row["has_default"] for row in rows):
        raise UsageError(
            f"{scenario.family} has no run of the default configuration, which Table 1 compares "
            "with. Make some with `collect`, or `import` them."
        )
    return [row["instance_id"] for row in rows]


def _run_policy(
    model: Model, scenario: Scenario, features: Mapping[str, float], policy: str
) -> Row:
    """Return the policy's choice for one instance and its CPU seconds (steps 9b and 9c)."""
    start_time = time.thread_time()
    choice = solve_cssp(model, scenario.space, features, None if policy == "auto" else policy)
    return {"policy": policy, "seconds": time.thread_time() - start_time, **vars(choice)}


def _store_outcomes(
    session: Session, scenario: Scenario, outcomes: Sequence[Row], query_parameters: Row
) -> None:
    """Store the choices as recommendations, and look up their scores (step 9d)."""
    ids_by_point = {
        point: scenario.get_configuration_id(point) for point in {row["point"] for row in outcomes}
    }
    for table, rows in scenario.get_point_rows(ids_by_point).items():
        session.insert(table, rows)
    common_columns = {"family": scenario.family, "status": CSSP_STATUS, "created_at": get_utc_now()}
    recommendations, chosen_rows = [], []
    for outcome in outcomes:
        row = outcome | common_columns | {"recommendation_id": generate_id()}
        row["configuration_id"] = ids_by_point[row.pop("point")]
        chosen_rows.append(row)
        recommendations.append({k: v for k, v in row.items() if k not in ("policy", "repetition")})
    session.insert("recommendations", recommendations)
    session.register("chosen", pa.Table.from_pylist(chosen_rows))
    session.execute("insert_paper_scores", **query_parameters)


def _format_table(
    lines: dict[str, dict[str, Row]], measures: dict[str, str], has_counts: bool
) -> str:
    """Return a Markdown table with a column per policy and entry of `measures`."""
    columns = [
        (f"{name} {heading}", policy, measure)
        for measure, name in measures.items()
        for policy, heading in _HEADINGS.items()
    ]
    if has_counts:
        columns.insert(0, ("cases", "auto", "cases"))
    table = [["run", *(heading for heading, _, _ in columns)]]
    for line, rows in lines.items():
        digits = 0 if has_counts and line not in ("mean", "stdev") else 2
        values = [rows[policy][measure] for _, policy, measure in columns]
        table.append([line, *("" if value is None else f"{value:.{digits}f}" for value in values)])
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    table.insert(1, ["-" * (width - 1) + ":" for width in widths])
    return "\n".join(
        f"| {' | '.join(map(str.rjust, cells, widths, strict=True))} |" for cells in table
    )
