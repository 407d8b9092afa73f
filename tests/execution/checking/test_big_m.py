"""`solve` against brute force, on small models that are prone to numerical errors."""

import functools
import itertools
import os
import random
from dataclasses import dataclass, field
from importlib.util import find_spec
from math import inf
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

from tracker.errors import InputError
from tracker.execution.retries import RetrySequence
from tracker.execution.single_run import execute_run
from tracker.instances.reading import register_instance
from tracker.jobs.progress import Progress
from tracker.runs import RunRequest
from tracker.solvers import load_solver
from tracker.solvers.base import build_setup_settings
from tracker.spaces.configuration import Configuration
from tracker.store.records import Setup

PACKAGES = {"scip": "pyscipopt", "highs": "highspy", "cplex": "cplex", "gurobi": "gurobipy"}
PRESOLVE_OFF = {
    "scip": load_solver("scip").presets()["presolving"]["off"],
    "highs": {"presolve": "off"},
    "cplex": {"preprocessing.presolve": 0},
    "gurobi": {"Presolve": 0},
}
SEED_COUNT = int(os.environ.get("MIPTRACK_TEST_SEEDS", "24"))
FALSE_BOUND_SEED = 431  # SCIP 10.1 returns a feasible point and calls it optimal; it is not
CONTINUOUS_COUNT, BINARY_COUNT = 4, 4


@dataclass
class Model:
    """Minimise `costs`, with `x0..` continuous and `y0..` binary. A row is `terms <= rhs`."""

    costs: dict
    upper: dict
    rows: list = field(default_factory=list)
    indicators: list = field(default_factory=list)  # switch, value, terms, rhs
    semicontinuous: dict = field(default_factory=dict)  # lower bounds
    sos1: tuple = ()


def generate_model(seed, has_indicators):
    rng = random.Random(seed)
    big_m = 10.0 ** (4 + seed % 6)
    xs, ys = [f"x{j}" for j in range(CONTINUOUS_COUNT)], [f"y{j}" for j in range(BINARY_COUNT)]
    costs = {x: rng.choice([0, 1, 2, 3, 5]) for x in xs} | {y: rng.randint(-20, 90) for y in ys}
    model = Model(costs, {x: rng.choice([inf, inf, big_m, 40]) for x in xs})
    for _ in range(3):
        demand = {x: -rng.randint(1, 3) for x in rng.sample(xs, rng.randint(2, 3))}
        model.rows.append((demand, -rng.choice([0.5, 3, 7, 12, 25])))
    for x, y in zip(xs, ys, strict=True):
        other_x, other_y = rng.choice([v for v in xs if v != x]), ys[ys.index(y) - 1]
        match rng.choice(["open", "open", "closed", "either", "order", "scaled", "equal"]):
            case "open":
                model.rows.append(({x: 1, y: -big_m}, 0))
            case "closed":
                model.rows.append(({x: 1, y: big_m}, big_m + rng.randint(0, 2)))
            case "either":
                model.rows.append(({x: 1, y: -big_m, other_y: -big_m}, 0))
            case "order":
                model.rows.append(({x: 1, other_x: -1, y: big_m}, big_m - rng.randint(1, 9)))
                model.rows.append(({x: -1, other_x: 1, y: -big_m}, -rng.randint(1, 9)))
            case "scaled":
                model.rows.append(({x: max(1e-8, 1 / big_m), y: -1}, 0))
            case "equal":
                model.rows += [({x: s, other_x: -s, y: big_m}, big_m) for s in (1, -1)]
    if rng.random() < 0.4:
        x = rng.choice(xs)
        model.semicontinuous[x] = rng.randint(2, 30)
        model.upper[x] = big_m if has_indicators else min(big_m, 1e5)
    if has_indicators and rng.random() < 0.5:
        terms = dict.fromkeys(rng.sample(xs, 2), 1)
        model.indicators.append((rng.choice(ys), rng.randint(0, 1), terms, rng.randint(0, 4)))
    if has_indicators and rng.random() < 0.2:
        model.sos1 = tuple(rng.sample(xs, 2))
    return model


def format_lp(model, sign):
    """Return `model` in LP format.

    With `sign` -1, the negated objective is maximised.
    """

    def format_terms(terms, factor=1):
        return " ".join(f"{factor * value:+} {name}" for name, value in terms.items())

    lines = ["Minimize" if sign == 1 else "Maximize", format_terms(model.costs, sign), "Subject To"]
    lines += [f"r{i}: {format_terms(terms)} <= {rhs}" for i, (terms, rhs) in enumerate(model.rows)]
    lines += [f"{y} = {on} -> {format_terms(t)} <= {rhs}" for y, on, t, rhs in model.indicators]
    lines += ["Bounds"]
    lines += [f"{model.semicontinuous.get(x, 0)} <= {x} <= {u}" for x, u in model.upper.items()]
    lines += ["Binaries", *(name for name in model.costs if name not in model.upper)]
    if model.semicontinuous:
        lines += ["Semi-continuous", *model.semicontinuous]
    if model.sos1:
        lines += ["SOS", "s: S1:: {}:1 {}:2".format(*model.sos1)]
    return "\n".join([*lines, "End\n"])


def solve_by_enumeration(model):
    """Return the optimum, or None. Each linear program has the binaries substituted."""
    xs, ys = list(model.upper), [name for name in model.costs if name not in model.upper]
    domains = [
        [(0, 0), (model.semicontinuous[x], u)] if x in model.semicontinuous else [(0, u)]
        for x, u in model.upper.items()
    ]
    objectives = []
    for bits in itertools.product([0, 1], repeat=len(ys)):
        fixed = dict(zip(ys, bits, strict=True))
        rows = model.rows + [(t, rhs) for y, on, t, rhs in model.indicators if fixed[y] == on]
        matrix = np.array([[terms.get(x, 0) for x in xs] for terms, _ in rows], float)
        rhs_values = np.array([rhs - sum(t.get(y, 0) * fixed[y] for y in ys) for t, rhs in rows])
        scales = abs(matrix).max(axis=1)
        for bounds, zero in itertools.product(itertools.product(*domains), model.sos1 or [None]):
            bounds = [(b[0], 0) if x == zero else b for x, b in zip(xs, bounds, strict=True)]
            costs = [model.costs[x] for x in xs]
            result = linprog(costs, matrix / scales[:, None], rhs_values / scales, bounds=bounds)
            if result.status == 0:
                objectives.append(result.fun + sum(model.costs[y] * fixed[y] for y in ys))
    return min(objectives, default=None)


@pytest.fixture(params=PACKAGES)
def solver(request, monkeypatch):
    pytest.importorskip(PACKAGES[request.param])
    if request.param == "gurobi":  # the wheel's licence, never a developer's licence server
        directory = Path(find_spec("gurobipy").origin).parent
        monkeypatch.setenv("GRB_LICENSE_FILE", str(next(directory.rglob("gurobi.lic"))))
    return request.param


@functools.cache
def generate_case(seed, has_indicators):
    """Return the text of a model and its optimum, which is None if it is infeasible."""
    model, sign = generate_model(seed, has_indicators), 1 if seed % 5 else -1
    optimum = solve_by_enumeration(model)
    return format_lp(model, sign), None if optimum is None else sign * optimum


def assert_answer(status, objective, optimum):
    assert status == ("infeasible" if optimum is None else "optimal")
    assert objective == (None if optimum is None else pytest.approx(optimum, rel=1e-5, abs=1e-4))


def test_retries_find_the_optimum_with_the_default_and_without_presolve(solver, tmp_path):
    """The runs of `solve`, made in this process and without a database to expose wrong ones."""
    baseline = Configuration(0, solver, "default", {}, True)
    tuned = Configuration(1, solver, "tuned", PRESOLVE_OFF[solver], False)
    violations = []

    def make_run(directory, configuration, setup, reformulation):
        settings = configuration.parameters | build_setup_settings(load_solver(setup.solver), 0, 1)
        request = RunRequest(
            solver=setup.solver,
            instance_directory=directory,
            settings=settings | setup.fixed,
            time_limit_seconds=setup.time_limit_seconds,
            keeps_solution=True,
            reformulation=reformulation,
        )
        result = execute_run(request)
        violations.append(result.violation)
        return result

    for seed in [*range(SEED_COUNT), FALSE_BOUND_SEED]:
        text, optimum = generate_case(seed, solver != "highs")
        (tmp_path / "model.lp").write_text(text)
        directory = tmp_path / str(seed)
        register_instance(tmp_path / "model.lp", directory)
        for configuration in baseline, tuned:
            setup = Setup(solver, "", "", inf, 0, 1, {})
            sequence = RetrySequence(setup, functools.partial(make_run, directory), Progress())
            _, final = sequence.run(configuration, baseline, True)
            best = sequence.best_solution
            assert_answer(final.status, best and best.objective, optimum)
    assert any(violations), "no model misled the solver, so nothing was tested"


def test_solve_finds_the_optimum_before_and_after_tuning(workspace, tmp_path, run_query):
    def write_models(seeds):
        directory = tmp_path / f"from{seeds[0]}"
        directory.mkdir()
        for seed in seeds:
            (directory / f"{seed}.lp").write_text(generate_case(seed, False)[0])
        return directory

    def assert_optima(seeds, **options):
        directory = write_models(seeds)
        for seed in seeds:
            solved = workspace.solve(directory / f"{seed}.lp", solver="highs", **options)
            assert_answer(solved.status, solved.objective, generate_case(seed, False)[1])
            assert all(v in (0, 1) for k, v in (solved.values or {}).items() if k.startswith("y"))

    assert_optima(range(6))
    # A grid, since a search under a time budget would make other runs on each machine.
    space = tmp_path / "space.toml"
    space.write_text('[parameters]\npresolve = ["choose", "off"]\n')
    directory = write_models(range(6, 12))
    workspace.collect(directory, family="tuned", solver="highs", space=space, gap=0, jobs=1)
    workspace.train(family="tuned")
    assert_optima(range(12, 18), family="tuned", version=1)
    assert run_query("FROM orphans") == []


@pytest.mark.parametrize(
    ("text", "optimum", "expected_text"),
    [
        (
            "min 1e-9 x + 1000 y\nst\n cover: 1e-10 x + y >= 1\nbounds\n x <= 1e12\ngen\n y",
            10,
            "1e-10 of variable 'x' in row 'cover'",
        ),
        ("min y\nst\n cover: 1e-14 x + y >= 1\n x - w = 0", 0, "1e-14 of variable 'x' in row"),
        ("min y\nst\n 1e-8 x + y >= 1\n x - w = 0", 0, "never refused"),
        ("max x\nst\n room: 1e-14 x <= 1", 1e14, "1e-14 of variable 'x' in row 'room'"),
        ("max x\nst\n room: 1e-10 x + y <= 1\n x <= 1e12", 1e10, "1e-10 of variable 'x' in row"),
        ("min x\nst\n cover: 1e-14 x >= 1", 1e14, "1e-14 of variable 'x' in row 'cover'"),
        ("min y - 1e-10 x\nst\n x - y <= 1e12\ngen\n y", -100, "1e-10 of variable 'x' in the obj"),
        ("min y - 1e-8 x\nst\n x - y <= 1e12\ngen\n y", -1e4, "never refused"),
        ("min x + 9 y\nst\n link: x - 1e16 y <= 0\n x >= 3\nbin\n y", 12, "-1e+16 of variable 'y'"),
        ("min 1e14 x + y\nst\n x - y >= 1e7\ngen\n y", 1e21, "1e+14 of variable 'x' in the obj"),
    ],
)
def test_extreme_coefficient_is_solved_correctly_or_named(
    workspace, solver, tmp_path, text, optimum, expected_text
):
    path = tmp_path / "model.lp"
    path.write_text(f"{text}\nend\n")
    try:
        solved = workspace.solve(path, solver=solver)
    except InputError as error:
        assert expected_text in str(error)
    else:
        assert (solved.status, solved.objective) == ("optimal", pytest.approx(optimum, abs=1e-6))


@pytest.mark.parametrize(
    "text",
    [
        "min 3 y\nst\n 1e-12 x + y >= 1\nbounds\n x <= 100",
        "min 3 y + x\nst\n 1e-12 x + y >= 1",  # bounded by its cost
        "min 3 y\nst\n -1e-12 x + y >= 1",  # can only tighten its row
        "min 3 y + 1e-12 x\nst\n x + y >= 1\n y >= 1",
        "min 3 y\nst\n 1e-17 x + y >= 1\n x - 2 w <= 5\n 3 w - x <= 5",  # bounded by two rows
    ],
)
def test_harmless_tiny_coefficient_is_accepted(workspace, tmp_path, text):
    path = tmp_path / "model.lp"
    path.write_text(f"{text}\ngeneral\n y\nend\n")
    solved = workspace.solve(path)
    assert (solved.status, solved.objective) == ("optimal", pytest.approx(3))


@pytest.mark.parametrize(
    ("rows", "status", "objective"),
    [
        ("x - 1e6 n <= 0\n n + y <= 90.5", "optimal", 9e7 - 90),  # M is the variable's true scale
        ("x - 1e6 n - 3e6 y <= 0\n n <= 1", "optimal", 4e6 - 2),
        ("x - 1e9 n <= 0", "unbounded", None),
        ("1e-12 z + y <= 1", "unbounded", None),
        ("x - 1e9 n <= 0\n x >= 1\n n + y <= 0.5", "infeasible", None),
    ],
)
def test_big_m_that_cannot_be_tightened_keeps_its_answer(
    workspace, tmp_path, rows, status, objective
):
    path = tmp_path / "model.lp"
    path.write_text(f"max x - n - y\nst\n {rows}\ngeneral\n n\nbinary\n y\nend\n")
    solved = workspace.solve(path)
    assert (solved.status, solved.objective) == (status, pytest.approx(objective))
