"""User-supplied names are escaped in SQL, CSV, HTML and file names."""

import csv
import io

import pytest

from tracker import Workspace
from tracker.errors import StoreError

FAMILY = "=../../<script>'\";--"
INSTANCES = ["=1+1", "a'); DROP TABLE runs; --", '<img src="x">', "a\\..\\up", "{0} $(x) %s"]


def test_names_stay_text_in_sql_csv_the_report_and_file_names(
    workspace, run_cli, write_instances, tmp_path, run_query
):
    directory = write_instances(range(len(INSTANCES)))
    for file, name in zip(sorted(directory.iterdir()), INSTANCES, strict=True):
        file.rename(directory / f"{name}.lp")
    before = set(tmp_path.parent.glob("*")) | set(tmp_path.glob("*"))
    workspace.collect(directory, family=FAMILY, solver="fake", jobs=1)
    workspace.train()
    page = workspace.report()
    assert page.parent == workspace.path
    assert set(tmp_path.parent.glob("*")) | set(tmp_path.glob("*")) == before
    assert "<script" not in page.read_text() and '<img src="x"' not in page.read_text()
    assert set(run_query("SELECT family, name FROM instances")) == {(FAMILY, n) for n in INSTANCES}
    assert [r.instance for r in workspace.recommend(INSTANCES, family=FAMILY)] == INSTANCES
    exported = run_cli("sql", "SELECT family, name FROM instances", "--format", "csv").stdout
    _, *rows = csv.reader(io.StringIO(exported))
    assert {family for family, _ in rows} == {f"'{FAMILY}"}
    assert {name for _, name in rows} == {"'=1+1", *INSTANCES[1:]}


def test_workspace_path_may_contain_special_characters(tmp_path, write_instances):
    workspace = Workspace(tmp_path / "in" / "l'été; #1 [a]*%20", mirror=False)
    workspace.add(write_instances([4]))
    assert workspace.solve(write_instances([4]) / "day4.lp").objective == 4
    assert workspace.sql("SELECT status FROM runs")["status"].tolist() == ["optimal"]
    assert list((tmp_path / "in").iterdir()) == [workspace.path]


@pytest.mark.parametrize(("name", "cause"), [("why?", "question mark"), ("\udce9", "not UTF-8")])
def test_unsupported_path_is_reported_and_solves_stay_in_the_journal(
    tmp_path, write_instances, name, cause
):
    workspace, file = Workspace(tmp_path / name, mirror=False), write_instances([4]) / "day4.lp"
    with pytest.raises(StoreError, match=f"{cause}. Rename"):
        workspace.add(file)
    assert not workspace.path.exists()
    assert [workspace.solve(file, solver="fake").objective for _ in range(2)] == [4, 4]
    renamed = Workspace(workspace.path.rename(tmp_path / "plain"))
    assert len(renamed.sql("FROM runs")) == 2
