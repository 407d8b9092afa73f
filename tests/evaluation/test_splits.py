import pytest

from tracker.errors import InputError
from tracker.evaluation.splits import split_instances
from tracker.store.database import Store


def assign_sides(workspace, run_query):
    """Split the family, and return each instance's side by name."""
    rows = run_query("SELECT instance_id FROM instances ORDER BY name")
    split_instances(Store(workspace.path), "days", [row[0] for row in rows], seed=0)
    return dict(run_query("SELECT name, side FROM instances JOIN splits USING (instance_id)"))


def test_instances_keep_their_side_as_the_family_grows(workspace, write_instances, run_query):
    workspace.add(write_instances(range(10)))
    assert set(assign_sides(workspace, run_query).values()) == {"train"}
    workspace.add(write_instances(range(25)))
    before = assign_sides(workspace, run_query)
    workspace.add(write_instances(range(40)))
    after = assign_sides(workspace, run_query)
    assert before.items() <= after.items()
    sizes = [list(after.values()).count(side) for side in ("train", "validation", "test")]
    assert sizes == [24, 8, 8]


def test_groups_stay_together_and_given_sides_are_kept(
    workspace, write_instances, run_query, tmp_path
):
    rows = "".join(f"day{k},week{k // 2},{'test' if k == 0 else ''}\n" for k in range(40))
    (tmp_path / "splits.csv").write_text(f"instance,group,side\n{rows}")
    workspace.add(write_instances(range(40)), splits=tmp_path / "splits.csv")
    sides = assign_sides(workspace, run_query)
    assert all(sides[f"day{k}"] == sides[f"day{k + 1}"] for k in range(0, 40, 2))
    assert sides["day1"] == "test" and len(set(sides.values())) == 3
    (tmp_path / "splits.csv").write_text("instance,side\nday1,train\n")
    with pytest.raises(InputError, match="day1 is a test instance"):
        workspace.add(splits=tmp_path / "splits.csv")


def test_group_that_is_already_split_is_refused(workspace, write_instances, run_query, tmp_path):
    workspace.add(write_instances(range(20)))
    assign_sides(workspace, run_query)
    (tmp_path / "groups.csv").write_text(
        "instance,group\n" + "".join(f"day{k},all\n" for k in range(20))
    )
    with pytest.raises(InputError, match="group all has both"):
        workspace.add(splits=tmp_path / "groups.csv")
