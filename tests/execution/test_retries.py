"""What `solve` does with an answer that it cannot accept as it is."""

import json
from dataclasses import replace
from math import inf

import numpy as np
import pulp
import pyomo.environ as pyo
import pyscipopt
import pytest

from tracker.errors import InputError
from tracker.execution.retries import RetrySequence
from tracker.execution.single_run import convert_outcome
from tracker.jobs.progress import Progress
from tracker.runs import Solution
from tracker.solvers.base import Outcome
from tracker.spaces.configuration import Configuration
from tracker.store.records import Setup


def make_result(status, objective=None, is_badly_scaled=False, violation=None, seconds=1.0):
    outcome = Outcome(status, "", objective, objective, seconds=seconds)
    solution = None if objective is None or violation else Solution(objective, np.zeros(1))
    return replace(
        convert_outcome(outcome, 1, violation), solution=solution, is_badly_scaled=is_badly_scaled
    )


def run_sequence(results, solver="scip", is_tuned=False, time_limit_seconds=inf):
    """Replay `results`. Return the final configuration and result, the objective and the runs."""
    runs = []

    def make_run(configuration, setup, reformulation):
        runs.append((setup.solver, configuration.name, reformulation and reformulation.method))
        return results[len(runs) - 1]

    baseline = Configuration(0, solver, "default", {}, True)
    recommended = Configuration(1, solver, "tuned", {"a": 1}, False) if is_tuned else baseline
    setup = Setup(solver, "1", "", time_limit_seconds, 0.0, 1, {})
    sequence = RetrySequence(setup, make_run, Progress())
    configuration, final = sequence.run(recommended, baseline, True)
    assert len(runs) == len(results)
    return configuration, final, sequence.best_solution and sequence.best_solution.objective, runs


def test_ordinary_answer_takes_one_run():
    _, final, objective, _ = run_sequence([make_result("optimal", 5)], is_tuned=True)
    assert (final.status, objective) == ("optimal", 5)


@pytest.mark.parametrize("claim", ["infeasible", "unbounded"])
def test_tuned_claim_without_a_solution_is_checked_by_the_baseline(claim):
    results = [make_result(claim), make_result("optimal", 5)]
    configuration, final, objective, _ = run_sequence(results, is_tuned=True)
    assert (final.status, configuration.name, objective) == ("optimal", "default", 5)


@pytest.mark.parametrize("claim", [("optimal", 9), ("infeasible", None)])
def test_false_claim_on_a_big_m_model_is_replaced(claim):
    _, final, objective, _ = run_sequence([make_result(*claim, True), make_result("optimal", 5)])
    assert (final.status, objective) == ("optimal", 5)


def test_remaining_big_m_goes_to_a_solver_with_indicators():
    results = [make_result("optimal", 9, True)] * 2 + [make_result("optimal", 5)]
    _, final, objective, runs = run_sequence(results, "highs")
    assert (final.status, objective) == ("optimal", 5)
    assert runs[1:] == [("highs", "default", "tightening"), ("scip", "default", "indicators")]


def test_retry_whose_bound_cuts_off_an_earlier_solution_is_wrong():
    results = [make_result("optimal", 5, True), *[make_result("optimal", 9)] * 2]
    _, final, objective, _ = run_sequence(results)
    assert (final.status, objective) == ("wrong", 5)


@pytest.mark.parametrize(("new_objective", "status"), [(None, "optimal"), (5, "time_limit")])
def test_agreed_optimum_survives_an_unfinished_cross_check_unless_refuted(new_objective, status):
    results = [
        *[make_result("optimal", 9, True)] * 2,
        make_result("time_limit", new_objective, seconds=10),
    ]
    _, final, objective, _ = run_sequence(results, time_limit_seconds=12)
    assert (final.status, objective) == (status, new_objective or 9)


def test_unconfirmed_claim_at_the_time_limit_is_a_timeout():
    _, final, objective, _ = run_sequence([make_result("optimal", 9, True)], time_limit_seconds=1)
    assert (final.status, final.dual_bound, objective) == ("time_limit", None, 9)


def test_solve_fails_with_the_violated_row_if_every_retry_is_wrong():
    _, final, objective, _ = run_sequence([make_result("optimal", 1, True, "row 'setup'")] * 3)
    assert (final.status, final.fault, objective) == ("wrong", "row 'setup'", None)


def test_retry_is_recorded_under_its_own_setup(workspace, tmp_path, run_query):
    path = tmp_path / "model.lp"
    path.write_text("min x + 100 y\nst\n x >= 7\n x - 1e7 y <= 0\nbin\n y\nend\n")
    solved = workspace.solve(path)
    assert (solved.values, solved.solver, solved.gap) == ({"x": 7, "y": 1}, "scip", 0)
    rows = run_query("SELECT fixed FROM runs JOIN setups USING (setup_id) ORDER BY run_id")
    first, retry = (json.loads(fixed) for (fixed,) in rows)
    assert first == {}
    assert (retry["numerics/feastol"], retry["miptrack/reformulation"]) == (1e-9, "tightening")


def test_pyscipopt_model_receives_the_true_optimum(workspace, notes):
    model = pyscipopt.Model()
    model.hideOutput()
    model.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
    x, y, z = model.addVar("x"), model.addVar("y", "B"), model.addVar("z")
    model.addCons(x + z >= 7, "demand")
    model.addCons(x <= 1e7 * y, "setup")
    model.setObjective(x + 100 * y + 50 * z)
    start = model.createSol()
    start[x], start[y] = 7, 7e-7
    model.addSol(start)
    solved = workspace.solve_model(model)
    assert (solved.status, solved.values) == ("optimal", {"x": 7, "y": 1, "z": 0})
    assert (solved.objective, model.getObjVal(), model.getVal(y)) == (107, 107, 1)
    assert any("row 'setup'" in text for text in notes.texts)


def test_requested_solution_that_is_not_written_exits_1(workspace, run_cli, tmp_path):
    path, solution = tmp_path / "model.lp", tmp_path / "old.sol"
    path.write_text("min x\nst\n x >= 2\n x <= 1\nend\n")
    solution.write_text("yesterday")
    process = run_cli("solve", path, "--solution", solution, "--json", status=1)
    assert "old.sol was not written" in process.stderr
    assert {"status": "infeasible", "gap": None}.items() <= json.loads(process.stdout).items()
    assert workspace.solve(path, solution=solution).status == "infeasible"
    assert solution.read_text() == "yesterday"
    run_cli("solve", path)


def test_solve_line_shows_the_gap(run_cli, tmp_path):
    (tmp_path / "model.lp").write_text("min x\nst\n x >= 2\nend\n")
    assert "optimal, objective 2, gap 0%" in run_cli("solve", tmp_path / "model.lp").stdout


def test_refusal_has_the_names_of_a_pyomo_or_pulp_model(workspace):
    pyomo_model = pyo.ConcreteModel()
    pyomo_model.flow = pyo.Var(bounds=(0, 1e12))
    pyomo_model.cover = pyo.Constraint(expr=1e-10 * pyomo_model.flow >= 1)
    pyomo_model.cost = pyo.Objective(expr=pyomo_model.flow)
    pulp_model = pulp.LpProblem("tiny")
    flow = pulp_model.add_variable("flow", 0, 1e12)
    pulp_model += flow
    pulp_model += 1e-10 * flow >= 1, "cover"
    for model in pyomo_model, pulp_model:
        with pytest.raises(InputError, match="variable 'flow' in row 'cover'"):
            workspace.solve_model(model)
