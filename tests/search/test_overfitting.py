"""`tune` validates the incumbent of a search on held-out instances."""

import pytest

SOLVER_SOURCE = '''
"""The fake solver, except that `speed` has the inverse effect where the optimum is above 12."""

import dataclasses

import fake_solver
from fake_solver import *


def solve(request):
    if request.instance.load().row_lower[0] > 12:
        speed = request.settings.get("speed", 1.0) ** -0.25
        request = dataclasses.replace(request, settings=request.settings | {"speed": speed})
    return fake_solver.solve(request)
'''


@pytest.fixture
def overfitting_solver(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "plugin" / "overfitting_solver-0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: overfitting-solver\nVersion: 0\n")
    entry_points = "[miptrack.solvers]\noverfitting = overfitting_solver\n"
    (metadata_directory / "entry_points.txt").write_text(entry_points)
    (tmp_path / "plugin" / "overfitting_solver.py").write_text(SOLVER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path / "plugin")
    return "overfitting"


def test_validation_rejects_a_gain_on_training_instances_alone(
    workspace, write_instances, tmp_path, run_query, overfitting_solver
):
    splits = ["train"] * 12 + ["validation"] * 8 + ["test"] * 4
    rows = "".join(f"day{number},{split}\n" for number, split in enumerate(splits, 1))
    (tmp_path / "splits.csv").write_text(f"instance,side\n{rows}")
    result = workspace.tune(
        write_instances(range(1, 25)),
        splits=tmp_path / "splits.csv",
        solver=overfitting_solver,
        budget=15,
        jobs=1,
        time_limit=10,
        fix={"sleep": 0.01},
    )
    assert result.trained.metrics["training_speedup"] > 1.5
    ((case_count, speedup),) = run_query(
        """SELECT cases, speedup FROM evaluation_summary
        WHERE side = 'validation' AND policy = 'best_fixed'"""
    )
    assert case_count >= 2 and speedup < 1
    assert result.trained.is_checked and result.is_default_kept
    assert workspace.recommend("day1")[0].configuration == "default"
