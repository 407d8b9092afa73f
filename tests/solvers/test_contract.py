"""The contract of `Solver.solve`, tested on each installed solver."""

import itertools
import math
import os
import random
import signal
import subprocess
import sys

import pytest
from pytest import approx

from tracker.errors import InputError, SolverUnavailableError
from tracker.solvers import load_solver
from tracker.solvers.base import Outcome, Request, build_setup_settings, count_busy_cores
from tracker.solvers.catalog import load_initial_design, load_space
from tracker.store.session import Session

MAXIMISED_MPS = """NAME m
OBJSENSE
    MAX
ROWS
 N gain
 L room
 N spare
COLUMNS
 M1 'MARKER' 'INTORG'
 x gain 3 room 2
 x spare 1
 M2 'MARKER' 'INTEND'
 y gain 1 room 1
RHS
 rhs gain -10 room 7
RANGES
 rng room 2
BOUNDS
 UP bnd x 9
ENDATA
"""
LINEAR_MODELS = {
    "constant in a row": ("min\nx\nst\nx - 1 >= 2\ngeneral\nx\nend", 3),
    "constant in the objective": ("max\nx + 10\nst\n2 x <= 7\ngeneral\nx\nend", 13),
    "no integers": ("max\nx + y + 1\nst\n2 x + y <= 3\nbounds\ny <= 2\nend", 3.5),
    "free and equal": ("min\nx\nst\nx + y = -2\nbounds\nx free\ny <= 3.5\ngeneral\nx\nend", -5),
    "fixed binary": ("max\nx - y\nst\nx + y <= 2\nbounds\nx = 0\ny = 1\ngeneral\nx y\nend", -1),
    "no rows": ("max\nx\nst\nbounds\nx <= 2.5\ngeneral\nx\nend", 2),
    "semi-continuous": (
        "min\nx + y\nst\nx >= 1\nbounds\n3 <= x <= 9\n2 <= y <= 9\nsemi\nx y\nend",
        3,
    ),
    "semi-integer": ("min\nx\nst\nx >= 1\nbounds\n2.5 <= x <= 9\ngeneral\nx\nsemi\nx\nend", 3),
}
MODELS_UNSUPPORTED_BY_HIGHS = {
    "SOS constraints": (
        "max\n2 x + y + 2 z\nst\nx + y + z <= 9\nbounds\nx <= 1\ny <= 1\nz <= 1\n"
        "sos\ns: S2:: x:1 y:2 z:3\nend",
        3,
    ),
    "indicator constraints": (
        "max\nx - 9 b\nst\ni: b = 0 -> x <= 2\nbounds\nx <= 10\nbinary\nb\nend",
        2,
    ),
    "a quadratic objective": (
        "min\n- 9 x + [ 2 x^2 + 2 x * y + 2 y^2 ] / 2\nst\ny >= 1\ngeneral\nx y\nend",
        -15,
    ),
    "quadratic constraints": (
        "max\nx + y\nst\nx + [ x^2 + x * y + y^2 ] <= 14\ngeneral\nx y\nend",
        4,
    ),
    "semi-continuous variables that may exceed": (
        "min\nx\nst\nx >= 200000\nbounds\nx >= 3\nsemi\nx\nend",
        200000,
    ),
}
MODELS_WITHOUT_OPTIMUM = [
    ("infeasible", "min\nx\nst\n2 x = 1\ngeneral\nx\nend"),
    ("infeasible", "min\nx\nst\nx + y <= -1\nend"),
    ("infeasible", "max\nz\nst\nx + y >= 2\nx + y <= 1\nz - w <= 1\ngeneral\nx z\nend"),
    ("unbounded", "max\nx\nst\nx - y <= 1\ngeneral\nx\nend"),
    ("unbounded", "max\nx\nst\nx - y <= 1\nend"),
]

SEED_PARAMETERS = {
    "scip": [f"randomization/{name}" for name in ("randomseedshift", "permutationseed", "lpseed")],
    "highs": ["random_seed"],
    "cplex": ["randomseed"],
    "gurobi": ["Seed"],
}
ABSOLUTE_GAP_PARAMETERS = {
    "scip": "limits/absgap",
    "highs": "mip_abs_gap",
    "cplex": "mip.tolerances.absmipgap",
    "gurobi": "MIPGapAbs",
}


def evaluate_sql(expression, *values):
    return Session.open_in_memory().execute_sql(f"SELECT {expression}", values).fetchall()[0][0]


@pytest.mark.parametrize("case", LINEAR_MODELS)
def test_solves_the_registered_model(solver, register_instance, solve_and_check, case):
    text, optimum = LINEAR_MODELS[case]
    outcome = solve_and_check(solver, register_instance(text))
    assert outcome.status == "optimal"
    assert (outcome.primal_bound, outcome.dual_bound) == approx((optimum, optimum))


def test_objective_sense_offset_and_ranged_rows_are_passed_to_the_solver(
    solver, register_instance, solve_and_check
):
    assert solve_and_check(solver, register_instance(MAXIMISED_MPS, ".mps")).primal_bound == approx(
        20
    )
    minimised = register_instance(MAXIMISED_MPS.replace("MAX", "MIN"), ".mps")
    assert solve_and_check(solver, minimised).primal_bound == approx(15)


@pytest.mark.parametrize("construct", MODELS_UNSUPPORTED_BY_HIGHS)
def test_construct_is_solved_or_named_in_the_error(
    solver, register_instance, solve_and_check, construct
):
    text, optimum = MODELS_UNSUPPORTED_BY_HIGHS[construct]
    if solver == "highs":
        with pytest.raises(InputError, match=construct):
            solve_and_check(solver, register_instance(text))
    else:
        assert solve_and_check(solver, register_instance(text)).primal_bound == approx(optimum)


@pytest.mark.parametrize("sense", ["=", ">="])
def test_cplex_rejects_a_nonconvex_constraint(register_instance, solve_and_check, sense):
    pytest.importorskip("cplex")
    text = f"min\nx + y\nst\n[ x^2 + y^2 ] {sense} 4\nbounds\nx <= 5\ny <= 5\ngeneral\nx\nend"
    with pytest.raises(InputError, match="nonconvex"):
        solve_and_check("cplex", register_instance(text))
    with pytest.raises(InputError, match="nonconvex"):
        solve_and_check("cplex", register_instance(text), {"preprocessing.presolve": 0})


@pytest.mark.parametrize("solver", ["cplex"], indirect=True)
@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (
            "min\nx + y + [ - 6 x * y ] / 2\nst\nx + y <= 2\nbinary\nx y\nend",
            {"preprocessing.presolve": 0},
            "not convex",
        ),
        (
            MODELS_UNSUPPORTED_BY_HIGHS["quadratic constraints"][0],
            {"mip.strategy.startalgorithm": 1},
            "QCP",
        ),
    ],
    ids=["binary QP", "MIQCP"],
)
def test_a_configuration_that_cannot_solve_a_valid_model_is_a_crashed_run(
    solver, register_instance, solve_and_check, text, settings, cause
):
    model = register_instance(text)
    assert solve_and_check(solver, model).status == "optimal"
    outcome = solve_and_check(solver, model, settings)
    assert outcome.status == "crashed" and cause in outcome.solver_status


@pytest.mark.parametrize(("status", "text"), MODELS_WITHOUT_OPTIMUM)
def test_infeasible_and_unbounded_are_distinguished(
    solver, register_instance, solve_and_check, status, text
):
    outcome = solve_and_check(solver, register_instance(text))
    assert (outcome.status, outcome.primal_bound, outcome.dual_bound) == (status, None, None)


def test_timeout_without_incumbent_has_no_objective(solver, register_instance, solve_and_check):
    rng = random.Random(0)
    rows = [[rng.randint(0, 99) for _ in range(50)] for _ in range(6)]
    market_split_rows = "\n".join(
        " + ".join(f"{a} x{j}" for j, a in enumerate(row)) + f" = {sum(row) // 2}" for row in rows
    )
    names = " ".join(f"x{j}" for j in range(50))
    outcome = solve_and_check(
        solver,
        register_instance(f"min\nx0\nst\n{market_split_rows}\nbinary\n{names}\nend"),
        time_limit=0.05,
    )
    assert (outcome.status, outcome.primal_bound, outcome.values) == ("time_limit", None, None)


def test_curve_converges_to_the_optimum_in_the_original_objective(
    solver, build_knapsack, solve_and_check, capfd
):
    outcome = solve_and_check(
        solver, build_knapsack(15), build_setup_settings(load_solver(solver), 0.0, 1)
    )
    times, primals, duals = zip(*outcome.curve, strict=True)
    primals, duals = ([b for b in bounds if b is not None] for bounds in (primals, duals))
    assert len(times) > 1 and list(times) == sorted(times) and times[-1] <= outcome.seconds
    assert min(primals) >= 5000 and max(primals) == approx(outcome.primal_bound)
    assert min(duals) >= outcome.primal_bound - 1e-6
    assert outcome.read_seconds > 0 and outcome.cpu_seconds > 0
    assert capfd.readouterr() == ("", "")


def test_reaching_the_stopping_gap_is_optimal_and_keeps_the_raw_bound(
    solver, build_knapsack, solve_and_check
):
    outcome = solve_and_check(
        solver,
        build_knapsack(250),
        build_setup_settings(load_solver(solver), 0.2, 1),
        time_limit=20,
    )
    assert outcome.status == "optimal"
    assert 0 < evaluate_sql("relative_gap(?, ?)", outcome.primal_bound, outcome.dual_bound) <= 0.2


def test_default_gap_equals_the_native_default(solver):
    solver_module = load_solver(solver)
    thread_count = 77
    settings = build_setup_settings(solver_module, solver_module.DEFAULT_GAP, thread_count)
    gap_names = [name for name, value in settings.items() if value != thread_count]
    assert [solver_module.defaults()[name] for name in gap_names] == [solver_module.DEFAULT_GAP]


def test_the_thread_count_can_change_within_a_process(solver, build_knapsack, solve_and_check):
    solver_module, model = load_solver(solver), build_knapsack(5)
    for threads in (2, 1):
        assert (
            solve_and_check(solver, model, build_setup_settings(solver_module, 0.0, threads)).status
            == "optimal"
        )
        if solver == "highs":
            assert solver_module.Highs.getThreadSchedulerNumThreads() == threads


def test_only_scip_occupies_fewer_cores_than_threads(solver):
    assert count_busy_cores(load_solver(solver), 4) == (1 if solver == "scip" else 4)


def test_node_count_is_deterministic_for_a_seed_and_varies_across_seeds(
    solver, build_knapsack, solve_and_check
):
    model = build_knapsack(15)
    node_count = solve_and_check(solver, model, seed=1).nodes
    assert solve_and_check(solver, model, seed=1).nodes == node_count
    assert any(
        solve_and_check(solver, model, seed=seed).nodes != node_count for seed in range(2, 9)
    )


def test_run_seed_is_added_to_the_baseline_seed(solver, build_knapsack, solve_and_check):
    model, baseline = build_knapsack(15), dict.fromkeys(SEED_PARAMETERS[solver], 2)

    def get_nodes_and_dual_bound(settings, seed):
        outcome = solve_and_check(solver, model, settings, seed)
        return outcome.nodes, outcome.dual_bound

    for seed in (0, 2, 3):
        assert get_nodes_and_dual_bound(baseline, seed) == get_nodes_and_dual_bound({}, 2 + seed)


def test_a_run_that_stops_at_a_gap_reports_a_valid_dual_bound(
    solver, build_knapsack, solve_and_check
):
    model = build_knapsack(15)
    optimum = solve_and_check("scip", model).primal_bound
    outcome = solve_and_check(solver, model, {ABSOLUTE_GAP_PARAMETERS[solver]: 2000.0})
    assert outcome.status == "optimal"
    assert outcome.primal_bound <= optimum + 1e-6 < outcome.dual_bound


@pytest.mark.parametrize("sense", [1, -1])
def test_the_curve_has_the_last_incumbent_before_the_final_point(solver, build_knapsack, sense):
    outcome = load_solver(solver).solve(Request(build_knapsack(20, sense), {}, 0, math.inf))
    primals = [sense * primal for _, primal, _ in outcome.curve if primal is not None]
    assert primals[-1] == approx(sense * outcome.primal_bound)
    assert all(later <= earlier + 1e-4 for earlier, later in itertools.pairwise(primals))


@pytest.mark.parametrize("solver", ["gurobi"], indirect=True)
def test_gurobi_curve_records_each_incumbent_immediately(solver, build_knapsack):
    for limit in (1, 2, 3):
        request = Request(build_knapsack(30), {"SolutionLimit": limit}, 0, math.inf)
        outcome = load_solver(solver).solve(request)
        assert outcome.curve[-1][1] == approx(outcome.primal_bound)


@pytest.mark.parametrize("solver", ["cplex"], indirect=True)
def test_cplex_curve_records_incumbents_found_by_branching(solver, build_knapsack, monkeypatch):
    primals = set()
    monkeypatch.setattr(Outcome, "trace", lambda _, seconds, primal, dual: primals.add(primal))
    settings = {
        "mip.strategy.heuristiceffort": 0.0,
        "mip.limits.cutpasses": -1,
        "mip.strategy.search": 1,
    }
    solver_module, model = load_solver(solver), build_knapsack(30)
    third = solver_module.solve(Request(model, settings | {"mip.limits.solutions": 3}, 0, math.inf))
    primals.clear()
    final = solver_module.solve(Request(model, settings, 0, math.inf))
    assert third.primal_bound < final.primal_bound
    assert approx(third.primal_bound) in list(primals)


def test_initial_design_and_random_points_reach_the_same_optimum(
    solver, build_knapsack, solve_and_check
):
    space, model, rng = load_space(solver), build_knapsack(8), random.Random(0)
    points = [space.sample_point(rng) for _ in range(4)]
    for choices in load_initial_design(solver):
        points.append(space.find_nearest_point(choices))
        assert space.get_non_default_values(points[-1]) == choices
    assert len(set(points)) == len(points)
    optimum = solve_and_check(solver, model).primal_bound
    for point in points:
        assert solve_and_check(solver, model, space.to_settings(point)).primal_bound == approx(
            optimum, rel=1e-4
        )


def test_sigint_raises_instead_of_returning_an_outcome(solver, build_knapsack):
    script = (
        "import pathlib, sys; from tracker.solvers import load_solver, base\n"
        "from tracker.instances.stored import StoredInstance\n"
        "trace = base.Outcome.trace\n"
        "def announce(*point): base.Outcome.trace = trace; print('solving', flush=True)\n"
        "base.Outcome.trace = announce\n"
        "request = base.Request(StoredInstance(pathlib.Path(sys.argv[2])), {}, 0, 20)\n"
        "print('result', load_solver(sys.argv[1]).solve(request).status)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, solver, build_knapsack(250).directory],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # A background job ignores SIGINT, and the child process would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "solving\n"
        process.send_signal(signal.SIGINT)
        assert "result" not in process.stdout.read()
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(("name", "package"), [("cplex", "cplex"), ("gurobi", "gurobipy")])
def test_size_limit_error_of_a_free_edition_states_the_model_size(register_instance, name, package):
    pytest.importorskip(package)
    variable_sum = " + ".join(f"x{j}" for j in range(2001))
    model = register_instance(f"max\n{variable_sum}\nst\n{variable_sum} <= 5\ngeneral\nx0\nend")
    with pytest.raises(SolverUnavailableError, match=r"2,001 variables and 1 con.*--solver scip"):
        load_solver(name).solve(Request(model, {}, 0, math.inf))


def test_invalid_gurobi_licence_error_names_the_environment_variable(
    build_knapsack, solve_and_check, tmp_path, monkeypatch
):
    pytest.importorskip("gurobipy")
    (tmp_path / "empty.lic").touch()
    monkeypatch.setenv("GRB_LICENSE_FILE", str(tmp_path / "empty.lic"))
    with pytest.raises(SolverUnavailableError, match="GRB_LICENSE_FILE"):
        solve_and_check("gurobi", build_knapsack(5))


def test_missing_package_error_gives_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "tracker.solvers.highs", raising=False)
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(SolverUnavailableError, match="pip install highspy"):
        load_solver("highs")
