"""Time import, scoring, training and the CSSPs on a table of the paper's size.

The table has 41 instances, 54 features, 9,216 configurations and three seeds. Its values are
synthetic: they are suitable for timing, and do not represent any solver.
"""

import argparse
import itertools
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from tracker.cssp.paper import FORMULATIONS, solve_paper_cssp
from tracker.jobs.import_results import import_results
from tracker.paper.training import fit_paper_model
from tracker.runs import Objective, RunStatus
from tracker.spaces.space import Space
from tracker.store.database import Store
from tracker.store.records import Scenario, load_features, require_scenario

DOMAIN_SIZES = (4, 3, 3, 2, 2, 2, 2, 2, 2, 2, 2)
INSTANCE_COUNT, FEATURE_COUNT, SEED_COUNT = 41, 54, 3
KEY_COLUMNS = ["instance_id", "configuration_id"]
SCORES_QUERY = (
    "SELECT instance_id, configuration_id, score FROM performance WHERE objective = 'gap'"
)
RUNS_QUERY = """SELECT family, setup_id, instance_id, configuration_id, seed, status, cost
FROM run_costs JOIN instances USING (instance_id) WHERE objective = 'gap'"""
TARGETS = {
    "import (s)": "10",
    "scoring, SQL / bare pandas": "1",
    "scoring, SQL / full pandas": "1",
    "train pao (s)": "60",
    "train pao, peak (GB)": "2",
    "train pai (s)": "60",
    "train pai, peak (GB)": "2",
    **{
        f"{name}, {case} (ms)": "500" if name == "eq14" else "50"
        for name in itertools.chain(*FORMULATIONS.values())
        for case in ("free", "constrained")
    },
}


def write_table(directory: Path, configuration_count: int) -> None:
    """Write runs whose gaps depend on both features and parameters, with ties at 0 and infinity."""
    rng = np.random.default_rng(0)
    grid = np.array(list(np.ndindex(DOMAIN_SIZES)))
    points = np.vstack([grid[:1], rng.permutation(grid[1:])])[:configuration_count]
    features = rng.normal(size=(INSTANCE_COUNT, FEATURE_COUNT))
    effects = rng.normal(size=len(DOMAIN_SIZES)) + features[:, :5] @ rng.normal(
        0, 0.4, (5, len(DOMAIN_SIZES))
    )
    instance, point, seed = np.indices((INSTANCE_COUNT, len(points), SEED_COUNT)).reshape(3, -1)
    log_gap = (effects @ (points - points.mean(0)).T / 3 + features[:, [5]])[instance, point]
    log_gap += rng.normal(0, 0.3, len(log_gap))
    is_solved = log_gap < -1.5
    runs = {
        "instance": instance,
        **{f"p{j}": column[point] for j, column in enumerate(points.T)},
        "seed": seed,
        "status": np.where(is_solved, "optimal", "time_limit"),
        "seconds": np.where(is_solved, 60 * np.exp(log_gap), 60).round(2),
        "gap": np.select([is_solved, log_gap > 2], [0, np.inf], np.exp(log_gap) / 10).round(6),
    }
    pd.DataFrame(runs).to_csv(directory / "runs.csv", index=False)
    pd.DataFrame(features).add_prefix("f").to_csv(
        directory / "features.csv", index_label="instance"
    )
    lines = [
        f"p{j} = {{ values = {list(range(n))}, default = 0 }}" for j, n in enumerate(DOMAIN_SIZES)
    ]
    (directory / "space.toml").write_text("\n".join(["[parameters]", *lines]))


def time_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start_time, result


def compute_scaled_ranks(costs: pd.Series) -> pd.Series:
    ranks = rankdata(costs)
    return pd.Series((ranks.max() - ranks) / np.ptp(ranks), costs.index)


def score_with_bare_pandas(runs: pd.DataFrame) -> pd.Series:
    """Return scores, assuming one family and setup and three uncapped runs in every cell."""
    return compute_scaled_ranks(runs.groupby(KEY_COLUMNS, sort=False)["cost"].median())


def score_with_full_pandas(runs: pd.DataFrame) -> pd.Series:
    """Return scores by the view's rules for families, setups, seeds, caps and wrong answers."""
    cells = ["family", "setup_id", *KEY_COLUMNS]
    capped = runs["status"] == RunStatus.CAPPED
    seeds = (
        runs.assign(
            exact=runs["cost"].mask(capped), capped=capped, wrong=runs["status"] == RunStatus.WRONG
        )
        .groupby([*cells, "seed"], sort=False, observed=True, as_index=False)
        .agg({"exact": "mean", "cost": "max", "capped": "all", "wrong": "any"})
    )
    seeds = seeds.assign(
        cap=seeds["cost"].where(seeds["capped"]), cost=seeds["exact"].fillna(seeds["cost"])
    ).groupby(cells, sort=False, observed=True)
    costs = seeds["cost"].quantile(0.5, "higher").mask(wrong := seeds["wrong"].any(), np.inf)
    costs = costs[wrong | ~(seeds["cap"].min() <= costs)]
    scores = costs.groupby(cells[:2], observed=True).transform(compute_scaled_ranks)
    return scores.droplevel(cells[:2])


def measure_scoring(store: Store) -> dict[str, float]:
    """Return median seconds of interleaved runs. pandas starts with the rows already in memory."""
    with store.read() as session:
        runs = (
            session.execute_sql(RUNS_QUERY)
            .df()
            .astype({"family": "category", "status": "category"})
        )
        scorers = {
            "SQL": lambda: session.execute_sql(SCORES_QUERY).df(),
            "bare pandas": lambda: score_with_bare_pandas(runs),
            "full pandas": lambda: score_with_full_pandas(runs),
        }
        timings = [
            {name: time_call(scorer)[0] for name, scorer in scorers.items()} for _ in range(5)
        ]
        scores = scorers["SQL"]().set_index(KEY_COLUMNS)["score"].sort_index()
    for peer in (score_with_bare_pandas, score_with_full_pandas):
        assert np.allclose(scores, peer(runs).sort_index())
    seconds = pd.DataFrame(timings).median()
    return {f"scoring, {name} (s)": value for name, value in seconds.items()} | {
        f"scoring, SQL / {name}": seconds["SQL"] / seconds[name] for name in list(scorers)[1:]
    }


def measure_training(
    store: Store, scenario: Scenario, method: str, instance_ids: list[int]
) -> tuple[Any, float, float]:
    """Return the model, the seconds and the peak memory in GB. Call it in a separate process."""
    seconds, (model, _) = time_call(
        fit_paper_model, store, scenario, method, instance_ids, 0, 2**62
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return model, seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure_cssps(
    model: Any, space: Space, feature_vectors: list[dict[str, float]], formulations: Sequence[str]
) -> dict[str, float]:
    """Return median milliseconds per instance. Forbidding the free optima forces a SCIP call."""
    seconds = {(name, case): [] for name in formulations for case in ("free", "constrained")}
    for vector in feature_vectors:
        optima = {solve_paper_cssp(model, space, vector, name).point for name in formulations}
        clauses = [tuple((j, (value,)) for j, value in enumerate(point)) for point in optima]
        for (name, case), times in seconds.items():
            case_clauses = [] if case == "free" else clauses
            times.append(time_call(solve_paper_cssp, model, space, vector, name, case_clauses)[0])
    return {f"{n}, {case} (ms)": 1000 * statistics.median(s) for (n, case), s in seconds.items()}


def measure_pipeline(directory: Path, configuration_count: int) -> dict[str, float]:
    write_table(directory, configuration_count)
    store = Store(directory / "workspace")
    files = {"features": directory / "features.csv", "space": directory / "space.toml"}
    seconds, imported = time_call(
        import_results,
        store,
        directory / "runs.csv",
        objective=Objective.GAP,
        time_limit=60,
        **files,
    )
    measurements = {"runs": imported.runs_added, "import (s)": seconds, **measure_scoring(store)}
    with store.read() as session:
        scenario = require_scenario(session, None)
        instance_ids = session.fetch_column("select_family_instances", family=scenario.family)
        feature_vectors = load_features(session, instance_ids)
    for method, formulations in FORMULATIONS.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            model, seconds, peak = pool.submit(
                measure_training, store, scenario, method, instance_ids
            ).result()
        measurements |= {f"train {method} (s)": seconds, f"train {method}, peak (GB)": peak}
        measurements |= measure_cssps(model, scenario.space, feature_vectors, formulations)
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=9216, help="from 100 to 9216")
    size = parser.parse_args().configurations
    if not 100 <= size <= 9216:
        parser.error("--configurations must be from 100 to 9216")
    columns = []
    for configuration_count in (round(size / 10), size):
        with tempfile.TemporaryDirectory() as directory:
            columns.append(measure_pipeline(Path(directory), configuration_count))
    print("Synthetic values, wall time. Targets are upper limits at 9,216 configurations.\n")
    print(f"| {'':30} | {'a tenth':>9} | {'whole':>9} | {'ratio':>6} | {'target':>6} |")
    print(f"|{'-' * 32}|{'-' * 10}:|{'-' * 10}:|{'-' * 7}:|{'-' * 7}:|")
    for name, whole in columns[1].items():
        tenth, number_format = columns[0][name], "9,d" if name == "runs" else "9.2f"
        print(
            f"| {name:30} | {tenth:{number_format}} | {whole:{number_format}} "
            f"| {whole / tenth:6.1f} | {TARGETS.get(name, ''):>6} |"
        )


if __name__ == "__main__":
    main()
