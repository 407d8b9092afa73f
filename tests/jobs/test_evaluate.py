import pytest

from tracker.errors import UsageError


@pytest.fixture
def import_runs(workspace, tmp_path):
    """Return a function that imports run times by instance and configuration, limited to 100 s."""

    def import_table(numbers, get_seconds):
        runs = "".join(
            f"i{k},{name},{'optimal' if time < 100 else 'time_limit'},{time}\n"
            for k in numbers
            for name, time in get_seconds(k).items()
        )
        (tmp_path / "plant.csv").write_text(f"instance,configuration,status,seconds\n{runs}")
        rain = "".join(f"i{k},{k % 2}\n" for k in numbers)
        (tmp_path / "features.csv").write_text(f"instance,rain\n{rain}")
        workspace.import_results(
            tmp_path / "plant.csv", features=tmp_path / "features.csv", time_limit=100
        )

    return import_table


def test_configuration_that_often_times_out_loses_to_a_slower_one(workspace, import_runs):
    def get_seconds(k):
        if k % 2:
            return {"default": 20, "aggressive": 40, "steady": 1}
        return {"default": 8, "aggressive": 100 if k % 6 == 0 else 1, "steady": 30}

    import_runs(range(90), get_seconds)
    workspace.train()
    dry, wet = workspace.recommend(["i2", "i3"])
    assert (dry.configuration, wet.configuration) == ("default", "steady")
    assert 20.1 / 1.1 < wet.predicted <= 20  # without the shift


def test_reason_for_a_slower_configuration_mentions_timeouts(workspace, import_runs):
    def get_seconds(k):
        if k % 2:
            return {"default": 20, "aggressive": 1, "steady": 30}
        return {"default": 100 if k % 6 == 0 else 1, "aggressive": 100, "steady": 10}

    import_runs(range(90), get_seconds)
    workspace.train()
    (dry,) = workspace.recommend("i2")
    assert dry.configuration == "steady" and dry.predicted < 1 and "time-out" in dry.reason


def test_unmeasured_configuration_nulls_only_the_mean_of_the_method_that_chose_it(
    workspace, import_runs
):
    def get_seconds(k):
        times = {"default": 10, "steady": 5, "wet": 1 if k % 2 else 50}
        return {name: time for name, time in times.items() if (k, name) != (7, "wet")}

    import_runs(range(30), get_seconds)
    auto, fixed = workspace.compare(["auto", "fixed"])
    assert (auto.cases, auto.policies["model"]["unmeasured"], auto.model) == (30, 1, None)
    assert (fixed.cases, fixed.default, fixed.model) == pytest.approx((30, 10, 5))


def test_later_instances_join_the_fold_of_their_group(workspace, import_runs, run_query, tmp_path):
    for count in (6, 24):
        import_runs(range(count), lambda k: {"default": 10, "steady": 5})
        groups = "".join(f"i{k},g{k % 12}\n" for k in range(count))
        (tmp_path / "groups.csv").write_text(f"instance,group\n{groups}")
        workspace.add(splits=tmp_path / "groups.csv")
        workspace.compare(["fixed"])
    folds = "SELECT count(DISTINCT fold) FROM folds JOIN instances USING (instance_id)"
    assert run_query(f"{folds} GROUP BY group_name") == [(1,)] * 12


def test_one_instance_cannot_be_cross_validated(workspace, import_runs):
    import_runs([0], lambda k: {"default": 10, "steady": 5})
    with pytest.raises(UsageError, match="too few instances"):
        workspace.compare(["auto"])
