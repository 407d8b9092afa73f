import asyncio
import dataclasses
import itertools
import random
import re
import subprocess
import sys
from pathlib import Path

import pulp
import pyomo.environ as pyo
import pyscipopt
import pytest
from pulp._rustcore import SosKind

import tracker
from tracker.adapters import scip_in_process
from tracker.cssp.choice import Choice
from tracker.cssp.recommender import Recommender
from tracker.errors import InputError, UsageError
from tracker.registry.versions import ServedVersion
from tracker.serving import recommendation as recommendation_module
from tracker.solvers.catalog import load_space

ROOT = Path(tracker.__file__).parents[1]
NAMES = ["end", "1e5", "a b", "a_b", "é:<=\n", "x0"]


@pytest.fixture
def workspace(tmp_path):
    return tracker.Workspace(tmp_path, mirror=False)


@pytest.fixture
def no_presolving(monkeypatch):
    """A champion that switches presolving off."""
    space = load_space("scip")
    choice = Choice(
        space.find_nearest_point({"presolving": "off"}), "default", None, "it was faster"
    )
    monkeypatch.setattr(Recommender, "_choose_point", lambda *_: choice)
    monkeypatch.setattr(
        recommendation_module,
        "load_recommender",
        lambda *_: ServedVersion(Recommender("f", "scip", space)),
    )


def build_scip_model(costs, weights, room):
    model = pyscipopt.Model("a knapsack")
    model.hideOutput()
    xs = [model.addVar(name, "BI"[j % 2], ub=1) for j, name in enumerate(NAMES)]
    model.addCons(compute_dot_product(weights, xs) <= room)
    model.setObjective(compute_dot_product(costs, xs) - 7.5, "maximize")
    return model, xs, model.getVal


def build_pyomo_model(costs, weights, room):
    model = pyo.ConcreteModel()
    model.x = pyo.Var(NAMES, domain=pyo.Binary)
    xs = list(model.x.values())
    model.room = pyo.Constraint(expr=compute_dot_product(weights, xs) <= room)
    model.profit = pyo.Objective(expr=compute_dot_product(costs, xs) - 7.5, sense=pyo.maximize)
    return model, xs, pyo.value


def build_pulp_model(costs, weights, room):
    model = pulp.LpProblem("knapsack", pulp.LpMaximize)
    xs = [model.add_variable(name, cat="Binary") for name in NAMES]
    model += compute_dot_product(costs, xs) - 7.5
    model += compute_dot_product(weights, xs) <= room
    return model, xs, pulp.value


def compute_dot_product(left, right):
    return sum(a * b for a, b in zip(left, right, strict=True))


def build_knapsack(build, room=9):
    return build([5, 4, 3, 7, 6, 2], [4, 3, 2, 5, 4, 1], room)


@pytest.mark.parametrize(
    ("seed", "build"), list(enumerate([build_scip_model, build_pyomo_model, build_pulp_model]))
)
def test_optimum_reaches_the_model_and_the_history(workspace, seed, build):
    rng = random.Random(seed)
    costs, weights = ([rng.uniform(1, 9) for _ in NAMES] for _ in range(2))
    feasible_points = [
        x for x in itertools.product([0, 1], repeat=6) if compute_dot_product(weights, x) <= 14
    ]
    best = max(feasible_points, key=lambda x: compute_dot_product(costs, x))
    model, xs, value = build(costs, weights, 14)
    names = [x.name for x in xs]

    async def cell():
        return workspace.solve_model(model, name="../day 1", features={"load": 3})

    solved = asyncio.run(cell())
    assert solved.objective == pytest.approx(compute_dot_product(costs, best) - 7.5)
    assert [value(x) for x in xs] == pytest.approx(best)
    assert [x.name for x in xs] == names
    assert solved.values.keys() == set(names)
    stored = workspace.sql(
        "SELECT name, status, primal_bound, value FROM runs JOIN instances USING (instance_id) "
        "JOIN features USING (instance_id) WHERE feature = 'load'"
    )
    assert stored.values.tolist() == [["../day 1", "optimal", solved.objective, 3]]


def test_examples_of_the_docs_run_as_a_script_without_a_guard(tmp_path):
    text = (ROOT / "docs" / "modelling.md").read_text()
    script = tmp_path / "examples.py"
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    script.write_text("\n".join([f"import sys; sys.path.insert(0, {str(ROOT)!r})", *blocks]))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert len(tracker.Workspace(tmp_path, mirror=False).sql("FROM runs")) == 3


def test_infeasible_pulp_problem_loses_its_old_values(workspace):
    model, xs, _ = build_knapsack(build_pulp_model, room=-1)
    xs[0].varValue = 1
    model.objective = None
    assert workspace.solve_model(model).status == "infeasible"
    assert (xs[0].value(), model.objective) == (None, None)


def test_pulp_keeps_free_integers_and_sos(workspace):
    model = pulp.LpProblem("mixed")
    n = model.add_variable("n", cat="Integer")
    x, y = model.add_variable("x", None, 2), model.add_variable("y", 0, 3)
    model += n - x - y
    model += n + 1 >= -3.5
    model.add_sos_group(SosKind.Sos1, None, {x: 1, y: 2})
    assert workspace.solve_model(model).values == {"n": -4, "x": 0, "y": 3}


def test_pulp_sos2_is_ordered_by_weight_after_an_unused_variable(workspace):
    model = pulp.LpProblem("sos2", pulp.LpMaximize)
    unused = model.add_variable("unused", 0.2, 0.8, "Integer")
    x, y, z = model.add_variable_matrix("v", range(3), 0, 1)
    model += 5 * x + 4 * y + 2 * z
    model.add_sos_group(SosKind.Sos2, "set", {x: 1, y: 3, z: 2})
    assert workspace.solve_model(model).objective == 7
    assert [v.value() for v in (unused, x, y, z)] == [None, 1, 0, 1]


def test_recommendation_for_pulp_problem_leaves_it_unchanged(workspace):
    model, xs, _ = build_knapsack(build_pulp_model)
    expected_text = repr(model)
    assert workspace.recommend_model(model, solver="highs").solver == "highs"
    assert (repr(model), xs[0].value()) == (expected_text, None)


def test_older_pulp_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(pulp, "__version__", "3.3.2")
    with pytest.raises(UsageError, match=r"PuLP 3\.3\.2 is installed.* 4\.4 or later"):
        workspace.solve_model(build_knapsack(build_pulp_model)[0])


def test_pyomo_model_without_objective_is_a_feasibility_problem(workspace):
    model, xs, _ = build_knapsack(build_pyomo_model, room=0)
    model.del_component(model.profit)
    solved = workspace.solve_model(model)
    assert (solved.status, solved.objective) == ("optimal", 0)
    assert [x.value for x in xs] == [0] * len(xs)
    assert not list(model.component_objects(pyo.Objective))


@pytest.mark.parametrize("kind", ["scalar", "indexed", "empty"])
def test_pyomo_model_without_active_objective_is_refused(workspace, kind):
    model, xs, _ = build_knapsack(build_pyomo_model)
    model.profit.deactivate()
    if kind != "scalar":
        model.del_component(model.profit)
        model.profit = pyo.ObjectiveList()
    if kind == "indexed":
        model.profit.add(xs[0]).deactivate()
    with pytest.raises(InputError, match="no active objective: profit is deactivated"):
        workspace.solve_model(model)


@pytest.mark.parametrize("values", [(0, 3, 7), (0, 5, 10), (0.5, 1.5, 2.5)])
def test_pyomo_discrete_domain_is_refused_instead_of_relaxed(workspace, values):
    model = pyo.ConcreteModel()
    model.size = pyo.Var(domain=pyo.Set(initialize=values))
    model.demand = pyo.Constraint(expr=model.size >= 1)
    model.cost = pyo.Objective(expr=model.size)
    with pytest.raises(InputError, match="domain of the variable size"):
        workspace.solve_model(model)


@pytest.mark.parametrize(
    ("bounds", "fixed_value", "expected_objective"),
    [((0, 4), 2, 0), ((0, 4), 0, 3), ((None, -1), None, 0), ((0.2, 0.8), None, None)],
)
def test_pyomo_sos_member_outside_rows_keeps_its_domain(
    workspace, bounds, fixed_value, expected_objective
):
    model = pyo.ConcreteModel()
    model.x = pyo.Var([0, 1], domain=pyo.Integers, bounds=lambda _, j: bounds if j else (0, 3))
    model.profit = pyo.Objective(expr=model.x[0], sense=pyo.maximize)
    model.choice = pyo.SOSConstraint(var=model.x, sos=1)
    if fixed_value is not None:
        model.x[1].fix(fixed_value)
    solved = workspace.solve_model(model)
    expected_status = "infeasible" if expected_objective is None else "optimal"
    assert (solved.status, solved.objective) == (expected_status, expected_objective)
    if fixed_value is not None:
        assert model.x[1].value == fixed_value


def test_scip_callbacks_get_the_options_and_user_parameters_take_precedence(
    workspace, no_presolving
):
    model, *_ = build_knapsack(build_scip_model)
    model.setParam("presolving/maxrestarts", 5)
    observed_values = set()

    def record_parameters(model, event):
        observed_values.add(
            (model.getParam("presolving/maxrounds"), model.getParam("presolving/maxrestarts"))
        )

    model.attachEventHandlerCallback(record_parameters, [pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND])
    before = model.getParams()
    assert workspace.solve_model(model, time_limit=30).status == "optimal"
    assert observed_values == {(0, 5)}
    assert model.getParams() == before
    with pytest.raises(UsageError, match="freeTransform"):
        workspace.solve_model(model)


def test_wrong_answer_in_process_is_recorded_and_retried_with_the_default(
    workspace, no_presolving, monkeypatch
):
    optimize, errors = scip_in_process._optimize, [0, 1]

    def report_wrong_bound(model, settings):
        outcome = optimize(model, settings)
        return dataclasses.replace(outcome, primal_bound=outcome.primal_bound + errors.pop())

    monkeypatch.setattr(scip_in_process, "_optimize", report_wrong_bound)
    solved = workspace.solve_model(build_knapsack(build_scip_model)[0])
    assert (solved.status, solved.configuration) == ("optimal", "default")
    assert sorted(workspace.sql("SELECT status FROM runs").status) == ["optimal", "wrong"]


def test_scip_indicator_sos_and_quadratic_rows_are_checked(workspace):
    model, xs, _ = build_knapsack(build_scip_model)
    y = model.addVar("y", ub=4, obj=1)
    model.addConsIndicator(y <= 1, xs[0], activeone=False)
    model.addConsSOS1(xs[3:5])
    model.addCons(y * y <= 9)
    assert workspace.solve_model(model).objective == pytest.approx(model.getObjVal())
    assert list(workspace.sql("SELECT status FROM runs").status) == ["optimal"]


@pytest.mark.parametrize("part", ["handler", "cardinality", "limit"])
def test_model_that_is_more_than_its_file_is_solved_but_not_recorded(workspace, part):
    model, xs, _ = build_knapsack(build_scip_model)

    class NoFirst(pyscipopt.Conshdlr):
        def conscheck(self, constraints, solution, *_):
            is_used = model.getSolVal(solution, xs[4]) > 0.5
            results = pyscipopt.SCIP_RESULT
            return {"result": results.INFEASIBLE if is_used else results.FEASIBLE}

        def consenfolp(self, *_):
            if model.getSolVal(None, xs[4]) < 0.5:
                return {"result": pyscipopt.SCIP_RESULT.FEASIBLE}
            model.addCons(xs[4] <= 0)
            return {"result": pyscipopt.SCIP_RESULT.CONSADDED}

        def conslock(self, constraint, kind, down, up):
            model.addVarLocksType(model.getTransformedVar(xs[4]), kind, down + up, down + up)

    if part == "handler":
        model.includeConshdlr(
            NoFirst(), "lazy", "", chckpriority=-1, enfopriority=-1, needscons=False
        )
    elif part == "cardinality":
        model.addConsCardinality([xs[4]], 0)
    else:
        model.setObjlimit(100)
    solved = workspace.solve_model(model)
    assert solved.objective == (None if part == "limit" else pytest.approx(5.5))
    assert workspace.sql("FROM runs").empty


def test_what_cannot_be_used_is_refused_by_name(workspace):
    with pytest.raises(UsageError, match=r"Unsupported model type builtins\.str"):
        workspace.recommend_model("day.mps")
    with pytest.raises(UsageError, match="create_instance"):
        workspace.recommend_model(pyo.AbstractModel())
    with pytest.raises(InputError, match="The model empty has no variables"):
        workspace.recommend_model(pyscipopt.Model("empty"))
    with pytest.raises(UsageError, match="uses highs"):
        workspace.solve_model(build_knapsack(build_scip_model)[0], solver="highs")
    model, xs, _ = build_knapsack(build_scip_model)
    model.addCons(pyscipopt.exp(xs[0]) <= 2, "curve")
    with pytest.raises(InputError, match="curve"):
        workspace.solve_model(model)
    model, xs, _ = build_knapsack(build_pyomo_model)
    model.curve = pyo.Constraint(expr=pyo.exp(xs[0]) <= 2)
    with pytest.raises(InputError, match="curve"):
        workspace.recommend_model(model)
