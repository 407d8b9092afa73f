import random

import duckdb
import pytest

from tracker.errors import InputError, MiptrackError
from tracker.store.database import Store
from tracker.store.records import load_features


def count_stored_rows(workspace, table):
    """Return the row count of `table` in the database file, without the journal's rows."""
    with duckdb.connect(Store(workspace.path).path, read_only=True) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]


def test_recommendations_stay_in_the_journal_until_another_command(
    workspace, write_instances, run_query
):
    for _ in range(3):
        workspace.recommend(write_instances([1, 2]))
    assert count_stored_rows(workspace, "recommendations") == 0
    assert run_query("SELECT count(*), count(DISTINCT instance_id) FROM recommendations") == [
        (6, 2)
    ]
    assert (
        run_query("SELECT count(*) FROM feature_vectors") == [(2,)]
        and run_query("FROM orphans") == []
    )


def test_journal_is_replayed_when_it_exceeds_its_size_limit(
    workspace, write_instances, monkeypatch
):
    monkeypatch.setattr("tracker.store.pending_rows._MAX_PENDING_BYTES", 100)
    for _ in range(3):
        workspace.recommend(write_instances([1]))
    assert count_stored_rows(workspace, "recommendations") == 2


def test_journaled_runs_are_stored_by_the_next_command(workspace, write_instances):
    workspace.solve(write_instances([1]) / "day1.lp")
    assert count_stored_rows(workspace, "runs") == 1
    run = dict.fromkeys(["setup_id", "instance_id", "configuration_id", "seed", "seconds"], 1)
    Store(workspace.path).record_rows(observations=[run | {"reported_status": "optimal"}])
    workspace.recommend(write_instances([1]))
    assert count_stored_rows(workspace, "observations") == 2


def test_first_recommendation_creates_the_database(tmp_path, workspace, write_instances):
    new_workspace = type(workspace)(tmp_path / "fresh")
    new_workspace.recommend(write_instances([1]))
    assert count_stored_rows(new_workspace, "recommendations") == 1


def test_journaled_instance_is_known_by_name_and_is_not_read_again(
    workspace, write_instances, monkeypatch
):
    workspace.recommend(directory := write_instances([1]))
    with monkeypatch.context() as patch:
        patch.setattr("tracker.serving.recommendation.read_instance", None)
        workspace.recommend(directory)
        assert workspace.recommend("day1")[0].instance == "day1"
    (write_instances([2], "later") / "day2.lp").replace(directory / "day1.lp")
    workspace.recommend(directory)
    with pytest.raises(InputError, match="2 instances named day1"):
        workspace.recommend("day1")


def test_user_features_are_read_from_the_journal(workspace, write_instances, monkeypatch):
    workspace.recommend(write_instances([1]), features={"day1": {"rows": 50, "price": 3}})
    received_features = []
    monkeypatch.setattr(
        "tracker.cssp.recommender.Recommender.recommend",
        lambda _, features, *__: received_features.append(features) or 1 / 0,
    )
    with pytest.raises(ZeroDivisionError):
        workspace.recommend(write_instances([1]))
    assert (
        received_features[0]["rows"],
        received_features[0]["price"],
        received_features[0]["variables"],
    ) == (50, 3, 1)


def test_latest_feature_value_is_kept_for_any_batching_of_writes(workspace, run_query):
    rng, store, expected = random.Random(0), Store(workspace.path), [{}, {}, {}]
    for value in range(40):
        instance_id, names = rng.randrange(3), rng.sample("abcde", rng.randrange(3))
        vector = dict.fromkeys(names, None if value % 7 == 0 else value)
        expected[instance_id] |= vector
        store.record_rows(
            feature_vectors=[{"instance_id": instance_id, "source": "user", "vector": vector}]
        )
        if rng.random() < 0.15:
            store.flush()
    with store.read() as session:
        assert load_features(session, range(3)) == expected
    assert run_query("SELECT count(*) FROM feature_vectors") == [(3,)]


def test_solve_is_checked_against_earlier_runs_of_its_instance(workspace, write_instances):
    file = write_instances([4]) / "day4.lp"
    assert workspace.solve(file).status == "optimal"
    with Store(workspace.path).write() as session:
        session.connection.execute("UPDATE observations SET primal_bound = 3, dual_bound = 3")
    solved = workspace.solve(file)
    assert (solved.status, solved.fault) == ("wrong", "its bound cuts off a checked solution")


@pytest.mark.parametrize(
    ("features", "cause"),
    [({"day1": {"price": "high"}}, "price is 'high'"), ({"price": 3}, "by instance")],
)
def test_malformed_user_features_are_refused(workspace, write_instances, features, cause):
    for job in (workspace.recommend, workspace.add):
        with pytest.raises(MiptrackError, match=cause):
            job(write_instances([1]), features=features)


def test_features_apply_to_the_new_file_and_not_to_an_older_one_of_that_name(
    workspace, write_instances, run_query
):
    for number in (1, 2):
        today = (write_instances([number]) / f"day{number}.lp").replace(workspace.path / "today.lp")
        workspace.add(today, family="days", features={"today": {"price": number}})
    assert run_query("SELECT value FROM features WHERE feature = 'price' ORDER BY 1") == [
        (1,),
        (2,),
    ]


def test_configuration_known_only_by_name_is_not_run_as_the_default(
    workspace, write_instances, tmp_path
):
    rows = (f"i{k},{n},optimal,{s}\n" for k in range(9) for n, s in (("default", 9), ("bold", 1)))
    (tmp_path / "old.csv").write_text("instance,configuration,status,seconds\n" + "".join(rows))
    workspace.import_results(tmp_path / "old.csv", solver="scip")
    workspace.train()
    file = write_instances([1]) / "day1.lp"
    assert workspace.recommend(file)[0].configuration == "bold"
    with pytest.raises(MiptrackError, match="bold, which was imported by name"):
        workspace.recommend(file, output=tmp_path / "bold.set")
    with pytest.raises(MiptrackError, match="bold, which was imported by name"):
        workspace.solve(file)
