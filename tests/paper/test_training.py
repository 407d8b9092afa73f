import json
import math

import pytest

from tests.paper.helpers import NAMED_SPACE, get_seconds_by_size, make_store, run_query
from tracker.cssp.paper import solve_paper_cssp
from tracker.errors import UsageError
from tracker.paper.training import fit_paper_model
from tracker.solvers.catalog import load_space

MAX_RUN_ID = 10**9


def test_only_the_repair_of_pao_chooses_per_instance(tmp_path):
    store, scenario = make_store(tmp_path)
    model, metrics = fit_paper_model(store, scenario, "pao", range(41), 0, MAX_RUN_ID)
    model = type(model).from_dict(json.loads(json.dumps(model.to_dict())))
    sizes = [{"size": -10}, {"size": 10}]
    assert [solve_paper_cssp(model, NAMED_SPACE, size).point for size in sizes] == [(1,), (2,)]
    assert len({solve_paper_cssp(model, NAMED_SPACE, size, "eq8").point for size in sizes}) == 1
    assert metrics["repaired_validation_loss"] < metrics["validation_loss"]


def test_pai_learns_a_good_value_from_a_sparse_table(tmp_path):
    space = load_space("scip", "paper-small")
    store, scenario = make_store(
        tmp_path, lambda i, p: (i + hash(p)) % 3 == 0 and 9 - 8 * p[2], space, 12
    )
    model, metrics = fit_paper_model(store, scenario, "pai", range(12), 0, MAX_RUN_ID)
    model = type(model).from_dict(json.loads(json.dumps(model.to_dict())))
    assert solve_paper_cssp(model, space, {}).point[2] == 1
    assert all(0 < metrics[f"{side}_loss"] < 1 for side in ("train", "validation", "test"))


def test_fit_ignores_other_instances_and_later_runs(tmp_path):
    subset = make_store(tmp_path / "subset", instance_count=10)
    superset = make_store(
        tmp_path / "superset", lambda i, p: get_seconds_by_size(i, p) if i < 10 else 2
    )
    models = [
        fit_paper_model(*subset, "pao", range(10), 3, MAX_RUN_ID),
        fit_paper_model(*superset, "pao", range(10), 3, MAX_RUN_ID),
        fit_paper_model(*superset, "pao", range(41), 3, 30),
    ]
    assert len({json.dumps([model.to_dict(), metrics]) for model, metrics in models}) == 1
    assert run_query(superset[0], "SELECT count(*) FROM paper_samples") == [(60,)]


def test_each_of_five_clusters_is_split_75_20_5_and_stored_once_per_seed(tmp_path):
    store, scenario = make_store(tmp_path, instance_count=100)
    for seed in (0, 0, 1):
        fit_paper_model(store, scenario, "pai", range(100), seed, MAX_RUN_ID)
    clusters = run_query(
        store, "SELECT count(*), histogram(side) FROM paper_samples GROUP BY fit_id, cluster"
    )
    assert (len(clusters), sum(size for size, _ in clusters)) == (10, 600)
    for size, counts in clusters:
        for side, share in {"train": 0.75, "validation": 0.2, "test": 0.05}.items():
            assert abs(counts[side] - share * size) < 1


@pytest.mark.parametrize("method", ["pao", "pai"])
@pytest.mark.parametrize("instances", [1, 8])
def test_a_table_of_ties_still_gives_a_model(tmp_path, method, instances):
    store, scenario = make_store(tmp_path, lambda i, p: p == (0,) and 1, instance_count=instances)
    model, metrics = fit_paper_model(store, scenario, method, range(instances), -1, MAX_RUN_ID)
    assert all(
        map(math.isfinite, [*metrics.values(), solve_paper_cssp(model, NAMED_SPACE, {}).predicted])
    )


def test_training_without_runs_suggests_collect(tmp_path):
    with pytest.raises(UsageError, match="collect"):
        fit_paper_model(*make_store(tmp_path), "pao", [], 0, MAX_RUN_ID)
