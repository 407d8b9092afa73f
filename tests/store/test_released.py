"""Workspaces of earlier releases, archived by `released/make.py`."""

import json
import tarfile
from pathlib import Path

import pytest

from tracker import Workspace

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def workspace(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path, mirror=False)


def test_released_workspace_keeps_its_rows_and_accepts_new_jobs(workspace, run_query):
    expected = json.loads((workspace.path / "expected.json").read_text())
    for query, rows in expected["rows"].items():
        assert rows and list(map(list, run_query(query))) == list(map(pytest.approx, rows)), query
    assert run_query("SELECT estimated_speedup FROM incumbents") == [(7,)]  # from the journal
    for version, names in expected["chosen"].items():
        recommendations = workspace.recommend(["day0", "day1"], version=int(version))
        assert [recommendation.configuration for recommendation in recommendations] == names

    ((last_run_id, run_count),) = run_query("SELECT max(run_id), count(*) FROM runs")
    new_file, known_file, *_ = sorted(workspace.path.glob("covers/*"))
    for file in (new_file, known_file):
        solved = workspace.solve(file, family="covers")
        assert (solved.status, solved.model_version) == ("optimal", 1)
    assert workspace.import_results(workspace.path / "runs.csv").runs_added == 0
    assert workspace.add(workspace.path / "covers", family="covers").added == 1
    assert [workspace.train(family=name).version for name in ("covers", "days")] == [2, 4]
    assert run_query("SELECT count(*), count(*) FILTER (run_id > ?) FROM runs", last_run_id) == [
        (run_count + 2, 2)
    ]
    assert run_query("FROM orphans") == []
