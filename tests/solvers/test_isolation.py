"""A run reads no parameters from the environment, and writes no files to the working directory."""

import os

import pytest

from tracker.solvers import load_solver
from tracker.solvers.catalog import read_settings

OUTPUT_SETTINGS = {
    "scip": {"visual/vbcfilename": "mine.sol", "visual/bakfilename": "tree.bak"},
    "highs": {
        "solution_file": "mine.sol",
        "write_solution_to_file": True,
        "write_model_file": "model.lp",
        "write_model_to_file": True,
        "mip_improving_solution_file": "improving.sol",
        "mip_improving_solution_save": True,
        "log_file": "run.log",
    },
    "cplex": {"output.intsolfileprefix": "mine", "output.clonelog": 1, "record": 1},
    "gurobi": {"ResultFile": "mine.sol", "SolFiles": "mine", "LogFile": "run.log", "Record": 1},
}


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    directory = tmp_path / "working"
    directory.mkdir()
    (directory / "mine.sol").write_text("existing content")
    monkeypatch.chdir(directory)
    return directory


def test_output_parameters_of_a_baseline_write_no_files(
    solver, build_knapsack, solve_and_check, tmp_path, working_directory
):
    path = tmp_path / "baseline"
    path.write_text(load_solver(solver).format_settings(OUTPUT_SETTINGS[solver]))
    baseline = read_settings(solver, path)
    assert baseline.items() >= OUTPUT_SETTINGS[solver].items()
    assert solve_and_check(solver, build_knapsack(10), baseline).status == "optimal"
    files = {file.name: file.read_text(errors="replace") for file in working_directory.iterdir()}
    assert files == {"mine.sol": "existing content"}


@pytest.mark.parametrize(
    ("solver", "source"),
    [
        ("gurobi", "gurobi.env"),
        ("cplex", "ILOG_CPLEX_PARAMETER_FILE"),
        ("cplex", "ILOG_CPLEX_PARAMETER_STRING"),
    ],
    indirect=["solver"],
)
def test_ambient_parameters_change_neither_runs_nor_defaults(
    solver, source, build_knapsack, solve_and_check, working_directory, monkeypatch
):
    solver_module, model = load_solver(solver), build_knapsack(15)
    expected, defaults = solve_and_check(solver, model), solver_module.defaults()
    cplex_text = "CPLEX Parameter File Version 22.1.0\nCPXPARAM_MIP_Tolerances_AbsMIPGap 9000\n"
    if source == "gurobi.env":
        (working_directory / source).write_text("MIPGapAbs 9000\nResultFile mine.sol\n")
    elif source.endswith("FILE"):
        (working_directory / "override.prm").write_text(cplex_text)
        monkeypatch.setenv(source, "override.prm")
    else:
        monkeypatch.setenv(source, "CPXPARAM_MIP_Tolerances_AbsMIPGap 9000")
    environment = dict(os.environ)

    outcome = solve_and_check(solver, model)
    assert (outcome.primal_bound, outcome.nodes) == (expected.primal_bound, expected.nodes)
    assert solver_module.defaults.__wrapped__() == defaults
    assert "9000" not in solver_module.format_settings({})
    assert (working_directory / "mine.sol").read_text() == "existing content"
    assert os.environ == environment
