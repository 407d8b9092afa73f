import gzip
import shutil

import pytest

from tracker.errors import InputError, UsageError
from tracker.store.database import Store


def test_invalid_files_are_refused_by_name_and_the_others_added(
    workspace, write_instances, run_query
):
    directory = write_instances([1, 2])
    (directory / "empty.lp").write_text("")
    (directory / "garbage.mps").write_bytes(bytes(range(256)))
    (directory / "cut.lp").write_text("Minimize\n obj: x\nSubject To\n need: x >")
    (directory / "notes.txt").write_text("not a model")
    (directory / "twin.lp.gz").write_bytes(gzip.compress((directory / "day1.lp").read_bytes()))
    result = workspace.add(directory)
    assert (result.family, result.added, result.known) == ("days", 2, 1)
    assert [
        sum(name in text for text in result.refused) for name in ("empty", "garbage", "cut")
    ] == [1] * 3
    assert run_query(
        "SELECT min(n) >= 54 FROM (SELECT count(*) n FROM features GROUP BY instance_id)"
    ) == [(True,)]


def test_workspace_keeps_its_instance_copies_when_moved(workspace, write_instances, tmp_path):
    workspace.add(directory := write_instances([1]))
    shutil.rmtree(directory)
    moved = type(workspace)(workspace.path.rename(tmp_path / "moved"), mirror=False)
    assert moved.collect(design="random", configurations=1).runs_made == 1
    assert not workspace.path.exists()


def test_second_directory_of_the_same_name_needs_an_explicit_family(workspace, write_instances):
    workspace.add(write_instances([1], "north/train"))
    with pytest.raises(UsageError, match="--family train"):
        workspace.add(write_instances([2], "south/train"))
    assert workspace.add(write_instances([2], "south/train"), family="train").added == 1


def test_two_files_under_one_name_are_two_instances(workspace, write_instances):
    directory = write_instances([1])
    workspace.add(directory)
    (write_instances([2], "later") / "day2.lp").replace(directory / "day1.lp")
    assert workspace.add(directory).added == 1
    with pytest.raises(InputError, match="2 instances named day1"):
        workspace.recommend("day1")


def test_features_of_unknown_instances_are_refused(workspace, write_instances):
    with pytest.raises(InputError, match="names none"):
        workspace.add(write_instances([1]), features={"monday": {"price": 1.0}})


def test_pruning_deletes_copies_and_keeps_runs(workspace, write_instances, run_query):
    workspace.add(write_instances([1]))
    workspace.solve(write_instances([2], "new") / "day2.lp")
    assert workspace.prune().instances == 0
    assert workspace.prune(older_than=0).instances == 1
    assert run_query("SELECT count(*) FROM runs JOIN instances USING (instance_id)") == [(1,)]
    assert workspace.solve(write_instances([2], "new") / "day2.lp").objective == 2


def test_misspelt_row_of_a_splits_table_is_reported(
    workspace, write_instances, tmp_path, notes, run_query
):
    (table := tmp_path / "sides.csv").write_text("instance,side\nday1,train\ndya2,test\n")
    with pytest.raises(InputError, match=r"dya2.*no row for day2"):
        workspace.add(write_instances([1, 2]), splits=table)
    assert run_query("FROM splits") == []
    workspace.add(write_instances([1]) / "day1.lp", splits=table)
    assert "dya2" in notes.texts[-1]


def test_instances_without_a_copy_are_reported(workspace, write_instances, notes, run_query):
    workspace.add(write_instances([1, 2, 3]))
    ((instance_id,),) = run_query("SELECT instance_id FROM instances WHERE name = 'day2'")
    shutil.rmtree(Store(workspace.path).get_instance_directory(instance_id))
    assert workspace.collect(solver="fake", jobs=1).instances == 2
    assert "1 of 3 instances" in notes.texts[0] and "day2" in notes.texts[0]


def test_copy_that_an_earlier_release_misread_is_not_used(
    workspace, write_instances, notes, run_query
):
    directory = write_instances([1, 2])
    workspace.add(directory)
    rows = run_query("SELECT instance_id FROM instances ORDER BY name")
    first, second = (Store(workspace.path).get_instance_directory(row[0]) for row in rows)
    shutil.copy(second / "problem.npz", first)
    for marker in Store(workspace.path).files_directory.rglob("parser-version-*"):
        marker.unlink()
    assert workspace.collect(solver="fake", jobs=1).instances == 1
    assert "Left out day1" in notes.texts[0]
    with pytest.raises(InputError, match="misread"):
        workspace.solve(directory / "day1.lp")
