"""The default method on tables of results, cross-validated, beside two selectors of `asf`.

miptrack gets each table by `import` and `evaluate`, with default options. The
peers get the same costs, features and folds. The time to compute features is not counted.
Choices are cached, so the command resumes; delete `work/selection/*.miptrack.json` to rerun.

    pip install --group benchmark
    python benchmarks/selection.py DATA    # DATA holds tables/regions200, mipdev and aslib
"""

import argparse
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from asf.preprocessing import get_default_preprocessor
from asf.selectors import PairwiseClassifier, PerformanceModel, SelectorPipeline
from harness import SHIFT_SECONDS, WORK_DIRECTORY, load_or_compute
from scipy.stats import ttest_1samp
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits

from tracker import Workspace
from tracker.cli.output import format_table
from tracker.runs import RunStatus

OUTPUT_DIRECTORY = WORK_DIRECTORY / "selection"
SCIP_TABLES = ("regions200", "mipdev", "mipdev-right")
SCENARIOS = ("ASP-POTASSCO", "MAXSAT12-PMS", "MIP-2016")
# The classifier is asf's default. The regressor has the defaults of asf's own tuning space.
REGRESSOR = RandomForestRegressor(
    116, min_samples_leaf=2, max_features=0.17, bootstrap=False, random_state=0
)
PEERS = {
    "asf pairwise": partial(PairwiseClassifier, estimator=RandomForestClassifier(random_state=0)),
    "asf performance": partial(PerformanceModel, estimator=REGRESSOR),
}
Choices = dict[str, str]
"""The configuration for each instance, by their names."""


@dataclass(frozen=True)
class CostTables:
    """The costs have a row per instance and a column per configuration, averaged over seeds."""

    workspace: Workspace
    time_limit: float
    log_costs: pd.DataFrame
    par10: pd.DataFrame

    @cached_property
    def features(self) -> pd.DataFrame:
        values = self.workspace.sql(
            "SELECT name, feature, value FROM features JOIN instances USING (instance_id)"
        )
        wide = values.pivot(index="name", columns="feature", values="value")
        return wide.reindex(self.par10.index)


def drop_wrong_instances(source: Path) -> Path:
    """Return a file without the instances that had a wrong answer, so that nothing is excluded."""
    runs = pd.read_csv(source, dtype=str)
    wrong_instances = runs.instance[runs.status == RunStatus.WRONG]
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    runs[~runs.instance.isin(wrong_instances)].to_csv(
        path := OUTPUT_DIRECTORY / "right.csv", index=False
    )
    return path


def import_table(data: Path, name: str) -> CostTables:
    workspace = Workspace(OUTPUT_DIRECTORY / name, mirror=False)
    if name in SCENARIOS:
        report = workspace.import_results(data / "tables/aslib" / name)
    else:
        directory = data / "tables" / name.removesuffix("-right")
        runs = directory / "runs.csv.gz"
        report = workspace.import_results(
            drop_wrong_instances(runs) if name.endswith("-right") else runs,
            features=directory / "features.csv.gz", family=name, time_limit=600, missing=["-512"],
        )  # fmt: skip
    limit = report.time_limit_seconds
    cells = workspace.sql(
        "SELECT instances.name AS instance, configurations.name AS configuration, "
        "avg(ln(least(cost, ?) + ?)) AS log_costs, avg(least(cost, ?)) AS par10 "
        "FROM run_costs JOIN instances USING (instance_id) "
        "JOIN configurations USING (configuration_id) WHERE objective = 'time' GROUP BY ALL",
        [limit, SHIFT_SECONDS, 10 * limit],
    ).pivot(index="instance", columns="configuration")
    return CostTables(workspace, limit, cells["log_costs"], cells["par10"])


def get_miptrack_choices(workspace: Workspace) -> Choices:
    evaluation = workspace.evaluate()
    picks = workspace.sql(
        "SELECT DISTINCT instances.name, configurations.name FROM picks "
        "JOIN instances USING (instance_id) JOIN configurations USING (configuration_id) "
        "WHERE evaluation_id = ? AND policy = ?",
        [evaluation.evaluation_id, evaluation.method],
    )
    return dict(picks.to_numpy())


def predict_peer_choices(tables: CostTables, peer: str, test_instances: pd.Index) -> Choices:
    selector = PEERS[peer](budget=tables.time_limit)
    pipeline = SelectorPipeline(selector, preprocessor=get_default_preprocessor())
    # Some times are 0, which would be outliers in the performance model's logarithms.
    pipeline.fit(
        tables.features.drop(test_instances), tables.par10.drop(test_instances) + SHIFT_SECONDS
    )
    schedules = pipeline.predict(tables.features.loc[test_instances])
    return {name: schedule[0][0] for name, schedule in schedules.items()}


def cross_validate_peer(tables: CostTables, name: str, peer: str) -> Choices:
    folds = tables.workspace.sql("SELECT name, fold FROM folds JOIN instances USING (instance_id)")
    choices: Choices = {}
    for fold, test_instances in folds.set_index("name").groupby("fold").groups.items():
        path = OUTPUT_DIRECTORY / f"{name}.{peer.replace(' ', '-')}.{fold}.json"
        choices |= load_or_compute(
            path, partial(predict_peer_choices, tables, peer, test_instances)
        )
    return choices


def get_chosen_costs(costs: pd.DataFrame, choices: Choices) -> np.ndarray:
    return np.array([costs.at[instance, choices[instance]] for instance in costs.index])


def compare_with_best_fixed(log_costs: pd.DataFrame, choices: Choices) -> list[str]:
    """Return the mean seconds of the best fixed configuration and of `choices`, and the speed-up.

    The best fixed configuration is chosen in hindsight, and may be an excluded one.
    """
    fixed, own = (
        log_costs[log_costs.dropna().mean().idxmin()].to_numpy(),
        get_chosen_costs(log_costs, choices),
    )
    gains = ttest_1samp(fixed - own, 0).confidence_interval()
    means = [fixed.mean(), own.mean(), *(own.mean() + gain for gain in gains)]
    fixed_cost, cost, low, high = np.exp(means) - SHIFT_SECONDS
    speedup = f"{fixed_cost / cost:.2f} ({low / cost:.2f} to {high / cost:.2f})"
    return [f"{fixed_cost:.1f}", f"{cost:.1f}", speedup]


def compute_gap_closed(par10: pd.DataFrame, choices: Choices) -> np.ndarray:
    """Return per-instance terms whose mean is the closed share of the single-best to oracle gap."""
    single_best = par10[par10.mean().idxmin()].to_numpy()
    return (single_best - get_chosen_costs(par10, choices)) / (
        single_best - par10.min(axis=1)
    ).mean()


def format_advantage(own: list[np.ndarray], peer: list[np.ndarray]) -> str:
    """Return the mean difference over scenarios, with a 95% interval from paired differences."""
    differences = [
        miptrack_gaps - peer_gaps for miptrack_gaps, peer_gaps in zip(own, peer, strict=True)
    ]
    standard_error = np.sqrt(sum(d.var(ddof=1) / len(d) for d in differences)) / len(differences)
    return f"{np.mean([d.mean() for d in differences]):.1%} ± {1.96 * standard_error:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    table_names = [*SCIP_TABLES, *SCENARIOS]
    parser.add_argument("--tables", nargs="+", default=table_names, choices=table_names)
    arguments = parser.parse_args()
    rows = []
    closed_gaps: dict[str, list[np.ndarray]] = {name: [] for name in ("miptrack", *PEERS)}
    for name in arguments.tables:
        tables = import_table(arguments.data, name)
        own = load_or_compute(
            OUTPUT_DIRECTORY / f"{name}.miptrack.json",
            partial(get_miptrack_choices, tables.workspace),
        )
        shares = [""] * len(closed_gaps)
        if name in SCENARIOS:
            for selector, parts in closed_gaps.items():
                choices = cross_validate_peer(tables, name, selector) if selector in PEERS else own
                parts.append(compute_gap_closed(tables.par10, choices))
            shares = [f"{parts[-1].mean():.1%}" for parts in closed_gaps.values()]
        rows.append([name, len(own), *compare_with_best_fixed(tables.log_costs, own), *shares])
    if closed_gaps["miptrack"]:
        means = (np.mean([part.mean() for part in parts]) for parts in closed_gaps.values())
        advantages = (
            format_advantage(closed_gaps["miptrack"], closed_gaps[peer]) for peer in PEERS
        )
        rows.append(["mean gap closed", *[""] * 4, *(f"{mean:.1%}" for mean in means)])
        rows.append(["miptrack's lead", *[""] * 5, *advantages])
    names = ["table", "instances", "best fixed, s", "miptrack, s", "speed-up (95%)"]
    print(format_table([*names, "gap closed: miptrack", *PEERS], rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
