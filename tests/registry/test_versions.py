import json
import random
import re
from pathlib import Path

import pytest

from tracker import Recommender, generate
from tracker.errors import UsageError
from tracker.registry.fitting import fit_model
from tracker.store.database import Store
from tracker.store.records import require_scenario


@pytest.fixture
def import_runs(workspace, tmp_path):
    """Return a function that imports runs on 60 instances.

    By default `dry` is fastest on the first half and `wet` on the second. `steady` beats the
    default on all.
    """

    def import_table(get_seconds=None, seeds=2, get_status=lambda k, name: "optimal"):
        rng = random.Random(0)

        def get_true_seconds(k, name):
            is_best = {"dry": k < 30, "wet": k >= 30}.get(name)
            return {True: 2, False: 20, None: 10 if name == "default" else 6}[is_best]

        lines = [
            f"i{k},{name},{seed},{get_status(k, name)},{time * rng.lognormvariate(0, 0.1)}\n"
            for k in range(60)
            for name in ("default", "steady", "dry", "wet")
            for seed in range(seeds)
            if (time := (get_seconds or get_true_seconds)(k, name))
        ]
        (tmp_path / "plant.csv").write_text(
            "instance,configuration,seed,status,seconds\n" + "".join(lines)
        )
        rows = "".join(
            f"i{k},{k + 20 * (k >= 30)},1,{'inf' if k == 3 else '' if k % 7 else k}\n"
            for k in range(60)
        )
        (tmp_path / "features.csv").write_text(f"instance,rain,constant,sparse\n{rows}")
        workspace.import_results(
            tmp_path / "plant.csv", features=tmp_path / "features.csv", time_limit=100
        )

    return import_table


def test_per_instance_choice_is_learned_and_reported_in_four_rows(workspace, import_runs):
    import_runs()
    assert workspace.train().is_champion
    assert [r.configuration for r in workspace.recommend(["i5", "i55"])] == ["dry", "wet"]
    result = workspace.evaluate()
    costs = result.default, result.best_fixed, result.model, result.oracle
    assert costs == pytest.approx((10, 6, 2, 2), rel=0.2)
    assert result.speedup_low < result.speedup == pytest.approx(result.default / result.model)


def test_oracle_is_null_with_one_seed(workspace, import_runs):
    import_runs(seeds=1)
    workspace.train()
    assert workspace.evaluate().oracle is None


def test_worse_version_is_not_champion_until_promoted(workspace, import_runs):
    import_runs()
    workspace.train()
    assert not workspace.train(method="fixed").is_champion
    workspace.promote(2)
    assert [row["is_champion"] for row in workspace.models()] == [False, True]
    assert workspace.recommend("i5")[0].configuration == "steady"
    assert workspace.recommend("i5", version=1)[0].configuration == "dry"
    with pytest.raises(UsageError, match="no version 9"):
        workspace.promote(9)


def test_model_that_loses_on_validation_is_never_champion(workspace, import_runs, tmp_path):
    import_runs(lambda k, name: 10 if name == "default" else 2 if k < 40 else 50)
    sides = "".join(
        f"i{k},{'train' if k < 40 else 'validation' if k < 50 else 'test'}\n" for k in range(60)
    )
    (tmp_path / "sides.csv").write_text(f"instance,side\n{sides}")
    workspace.add(splits=tmp_path / "sides.csv")
    assert not workspace.train(method="pao").is_champion
    assert workspace.train().summary == "keeps the default"


def test_configuration_with_a_wrong_answer_is_not_recommended(workspace, import_runs):
    import_runs(get_status=lambda k, name: "wrong" if (k, name) == (59, "dry") else "optimal")
    workspace.train()
    assert workspace.recommend("i5")[0].configuration == "steady"


def test_choice_that_was_never_measured_is_reported(workspace, import_runs, tmp_path):
    import_runs(lambda k, name: 10 if name == "default" else None if k >= 57 else 3)
    sides = "".join(
        f"i{k},{'train' if k < 40 else 'validation' if k < 50 else 'test'}\n" for k in range(60)
    )
    (tmp_path / "sides.csv").write_text(f"instance,side\n{sides}")
    workspace.add(splits=tmp_path / "sides.csv")
    workspace.train()
    result = workspace.evaluate()
    assert (result.cases, result.policies["model"]["unmeasured"]) == (10, 3)
    assert result.model is None and result.speedup is None


def test_stored_training_inputs_reproduce_the_model(workspace, import_runs, run_query):
    import_runs()
    workspace.train(seed=4, where="name <> 'i1'")
    import_runs(lambda k, name: 1 + k % 3)
    ((instance_ids, seed, last_run_id, body),) = run_query(
        "SELECT training_instances, seed, last_run_id, body FROM model_versions"
    )
    store = Store(workspace.path)
    with store.read() as session:
        scenario = require_scenario(session, None)
    model, _ = fit_model(store, scenario, "auto", instance_ids, seed, last_run_id)
    assert json.loads(json.dumps(model.to_dict())) == json.loads(body)["model"]
    assert (
        run_query("SELECT instance_id FROM instances WHERE name = 'i1'")[0][0] not in instance_ids
    )


def test_constraints_missing_features_and_export(workspace, import_runs, tmp_path):
    import_runs()
    workspace.train()
    assert workspace.recommend("i5", forbid=["configuration=dry"])[0].configuration == "steady"
    with pytest.raises(UsageError, match="contradict"):
        workspace.recommend("i5", require=["configuration=dry"], forbid=["configuration=dry"])
    model = Recommender.load(workspace.export(tmp_path / "model.json"))
    assert model.recommend({"rain": 70, "constant": 1, "sparse": None}).configuration == "wet"
    with pytest.raises(UsageError, match=r"lacks features.*rain"):
        model.recommend({"sparse": 1})


def test_novel_instances_get_the_default_and_show_as_drift(workspace, import_runs):
    import_runs()
    workspace.train()
    novel_features = {f"i{k}": {"rain": -1e9, "constant": 1e9, "sparse": -1e9} for k in range(4)}
    assert not workspace.status()[0]["has_drifted"]
    assert {
        r.configuration for r in workspace.recommend(list(novel_features), features=novel_features)
    } == {"default"}
    assert workspace.status()[0]["has_drifted"]


def test_methods_are_compared_on_the_same_stored_folds(workspace, import_runs, run_query):
    import_runs()
    auto, fixed = workspace.compare(["auto", "fixed"])
    assert auto.cases == fixed.cases == 60 and auto.default == pytest.approx(fixed.default)
    assert auto.speedup > 4 > 2 > fixed.speedup > 1.2
    assert run_query("SELECT count(*), count(DISTINCT fold) FROM folds") == [(60, 5)]


def test_views_agree_with_the_true_costs(workspace, import_runs, run_query):
    import_runs()
    workspace.train()
    workspace.evaluate()
    assert dict(run_query("SELECT configuration, speedup FROM leaderboard"))[
        "steady"
    ] == pytest.approx(10 / 6, rel=0.1)
    assert run_query("SELECT configuration FROM best_per_instance WHERE instance = 'i40'") == [
        ("wet",)
    ]
    assert dict(run_query("SELECT value, speedup FROM parameter_effects"))[
        "steady"
    ] == pytest.approx(1.22, rel=0.1)
    ((predicted, realised),) = run_query(
        "SELECT avg(predicted_speedup), avg(realised_speedup) FROM predicted_vs_realised"
    )
    assert predicted == pytest.approx(realised, rel=0.25)


def test_documented_queries_each_give_rows(workspace, write_instances, write_behavior_space):
    workspace.collect(
        write_instances(range(1, 21)),
        solver="fake",
        space=write_behavior_space("broken_row"),
        jobs=1,
    )
    workspace.collect(space="default", seeds=2, jobs=1)
    workspace.train()
    workspace.evaluate(jobs=1)
    (hydro,) = generate("hydro", workspace.path / "hydro", 1, 0.5)
    workspace.collect(hydro, family="hydro", design="random", configurations=1, time_limit=0.5)
    page = (Path(__file__).parents[2] / "docs/queries.md").read_text()
    queries = re.findall(r"```sql\n(.*?)```", page, flags=re.S)
    assert len(queries) == 10
    assert [query for query in queries if workspace.sql(query).empty] == []


def test_training_for_another_objective_leaves_the_champion(workspace, write_instances):
    workspace.collect(write_instances(range(1, 7)), solver="fake", jobs=1)
    assert workspace.train().is_champion
    assert not workspace.train(objective="nodes").is_champion
