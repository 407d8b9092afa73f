"""A user's plug-ins, priorities and start solutions in a PySCIPOpt Model solved in place."""

import dataclasses
import json
import random

import pyscipopt
import pytest
from pyscipopt import SCIP_PARAMSETTING, SCIP_RESULT

import tracker
from tracker.adapters import scip_in_process
from tracker.cssp.choice import Choice
from tracker.cssp.recommender import Recommender
from tracker.registry.versions import ServedVersion
from tracker.serving import recommendation as recommendation_module
from tracker.solvers.catalog import load_space


@pytest.fixture
def workspace(tmp_path):
    return tracker.Workspace(tmp_path, mirror=False)


@pytest.fixture
def set_champion(monkeypatch):
    def set_choices(choices):
        space = load_space("scip")
        choice = Choice(space.find_nearest_point(choices), "default", None, "it was faster")
        recommender = Recommender("f", "scip", space)
        monkeypatch.setattr(Recommender, "_choose_point", lambda *_: choice)
        monkeypatch.setattr(
            recommendation_module, "load_recommender", lambda *_, **__: ServedVersion(recommender)
        )

    return set_choices


def build_knapsack():
    """Return a multidimensional knapsack that SCIP does not solve at the root node."""
    rng = random.Random(1)
    model = pyscipopt.Model("knapsack")
    model.hideOutput()
    variables = [model.addVar(vtype="B", obj=-rng.randint(50, 99)) for _ in range(22)]
    for _ in range(4):
        model.addCons(pyscipopt.quicksum(rng.randint(30, 99) * x for x in variables) <= 640)
    return model


def include_plugin(model, category):
    """Include a plug-in that does nothing, and return the list to which it appends its calls."""
    calls = []

    def create_plugin(base_class, method_name, result, **other_methods):
        def record_call(*_):
            calls.append(method_name)
            return result(*_) if callable(result) else {"result": result}

        return type("Plugin", (base_class,), {method_name: record_call, **other_methods})()

    match category:
        case "branching":
            plugin = create_plugin(pyscipopt.Branchrule, "branchexeclp", SCIP_RESULT.DIDNOTRUN)
            model.includeBranchrule(plugin, "custom", "", 50_000, -1, 1)
        case "nodeselection":
            plugin = create_plugin(
                pyscipopt.Nodesel,
                "nodeselect",
                lambda _: {"selnode": model.getBestNode()},
                nodecomp=lambda *_: 0,
            )
            model.includeNodesel(plugin, "custom", "", 300_000, 0)
        case "cutselection":
            plugin = create_plugin(
                pyscipopt.scip.Cutsel,
                "cutselselect",
                lambda _, cuts, *__: {
                    "cuts": cuts,
                    "nselectedcuts": 0,
                    "result": SCIP_RESULT.SUCCESS,
                },
            )
            model.includeCutsel(plugin, "custom", "", 50_000)
        case "separating":
            plugin = create_plugin(pyscipopt.Sepa, "sepaexeclp", SCIP_RESULT.DIDNOTFIND)
            model.includeSepa(plugin, "custom", "", freq=1)
        case "presolving":
            plugin = create_plugin(pyscipopt.Presol, "presolexec", SCIP_RESULT.DIDNOTFIND)
            model.includePresol(plugin, "custom", "", 1, -1)
        case "propagating":
            plugin = create_plugin(pyscipopt.Prop, "propexec", SCIP_RESULT.DIDNOTFIND)
            timing = pyscipopt.SCIP_PROPTIMING.BEFORELP
            model.includeProp(plugin, "custom", "", 0, 0, timing, freq=1, delay=False)
    return calls


def add_start_solution(model):
    model.addSol(model.createSol())


def add_partial_solution(model):
    solution = model.createPartialSol()
    for variable in model.getVars()[:11]:
        model.setSolVal(solution, variable, 0)
    model.addSol(solution)


def solve_with_workspace(workspace, model):
    assert workspace.solve_model(model).status == "optimal"


def solve_with_recommendation(workspace, model):
    model.setParams(workspace.recommend_model(model).parameters)
    model.optimize()


def get_fixed_parameters(workspace):
    """Return the fixed parameters of each run's setup, in the order of the runs."""
    runs = workspace.sql("SELECT fixed FROM runs JOIN setups USING (setup_id) ORDER BY run_id")
    return [json.loads(text) for text in runs.fixed]


SOLVE_FUNCTIONS = [solve_with_workspace, solve_with_recommendation]


@pytest.mark.parametrize("solve", SOLVE_FUNCTIONS)
@pytest.mark.parametrize(
    ("category", "choices"),
    [
        ("branching", {"branching": "pscost", "lp/solvefreq": 3}),
        ("nodeselection", {"node_selection": "dfs"}),
        ("cutselection", {"cut_selection": "dynamic"}),
        ("separating", {"separating/maxroundsroot": 0, "separating/maxrounds": 0}),
        ("presolving", {"presolving/maxrounds": 1}),
        ("propagating", {"propagating/maxrounds": 0}),
    ],
)
def test_tuned_parameters_do_not_displace_plugin(workspace, set_champion, solve, category, choices):
    reference_model, model = build_knapsack(), build_knapsack()
    expected_calls = include_plugin(reference_model, category)
    reference_model.optimize()
    set_champion(choices)
    calls = include_plugin(model, category)
    solve(workspace, model)
    assert len(calls) == len(expected_calls) > 0


def test_presolving_off_does_not_disable_user_presolver(workspace, set_champion):
    set_champion({"presolving": "off"})
    model = build_knapsack()
    calls = include_plugin(model, "presolving")
    solve_with_workspace(workspace, model)
    assert calls


def test_recommendation_keeps_user_parameters_and_applies_the_others(workspace, set_champion):
    set_champion({"branching": "pscost", "node_selection": "dfs", "lp/pricing": "d"})
    model = build_knapsack()
    model.setParams({"branching/mostinf/priority": 50_000, "lp/pricing": "q"})
    recommendation = workspace.recommend_model(model)
    assert recommendation.parameters == {
        "branching/pscost/priority": model.getParam("branching/pscost/priority"),
        "nodeselection/dfs/stdpriority": 1_000_000,
        "lp/pricing": "q",
    }
    assert "branching/pscost/priority, lp/pricing" in recommendation.reason


@pytest.mark.parametrize(
    ("choices", "set_preset"),
    [
        ({"heuristics": "aggressive"}, pyscipopt.Model.setHeuristics),
        (
            {"separating": "aggressive", "separating/oddcycle/freq": 0},
            pyscipopt.Model.setSeparating,
        ),
    ],
)
def test_user_preset_overrides_tuned_preset(workspace, set_champion, choices, set_preset):
    set_champion(choices)
    model = build_knapsack()
    set_preset(model, SCIP_PARAMSETTING.OFF)
    expected = model.getParams()
    model.setParams(workspace.recommend_model(model).parameters)
    assert model.getParams() == expected


@pytest.mark.parametrize("solve", SOLVE_FUNCTIONS)
def test_heuristics_off_does_not_discard_partial_solution(workspace, set_champion, solve, tmp_path):
    set_champion({"heuristics": "off"})
    model = build_knapsack()
    add_partial_solution(model)
    solve(workspace, model)
    model.writeStatistics(str(path := tmp_path / "statistics.txt"))
    (row,) = [line.split() for line in path.read_text().splitlines() if "completesol  " in line]
    assert int(row[-2]) > 0  # the number of solutions found


def test_customized_runs_have_their_own_setups(workspace):
    customizations = {
        "user/start_solutions": add_start_solution,
        "user/branching_priorities": lambda m: m.chgVarBranchPriority(m.getVars()[3], -2),
        "user/event_handlers": lambda m: m.attachEventHandlerCallback(lambda *_: None, []),
        "user/constraints_with_flags": lambda m: m.setInitial(m.getConss()[0], False),
        "branching/custom/priority": lambda m: include_plugin(m, "branching"),
        "numerics/feastol": lambda m: m.setParam("numerics/feastol", 1e-3),
    }
    for customize in customizations.values():
        customize(model := build_knapsack())
        solve_with_workspace(workspace, model)
    for name, fixed in zip(customizations, get_fixed_parameters(workspace), strict=True):
        assert fixed.keys() & customizations.keys() == {name}
    assert len(workspace.sql("SELECT DISTINCT instance_id FROM runs")) == 1


def test_partial_and_retained_solutions_count_as_start_solutions(workspace):
    add_partial_solution(model := build_knapsack())
    solve_with_workspace(workspace, model)
    solve_with_workspace(workspace, model := build_knapsack())
    model.freeTransform()
    solve_with_workspace(workspace, model)
    is_warm = ["user/start_solutions" in fixed for fixed in get_fixed_parameters(workspace)]
    assert is_warm == [True, False, True]


def test_plain_model_shares_the_setup_of_file_runs(workspace, tmp_path):
    model = build_knapsack()
    variables = model.getVars()
    model.addConsIndicator(variables[0] + variables[1] <= 1, variables[2])
    model.addConsSOS1(variables[3:5])
    model.writeProblem(path := str(tmp_path / "knapsack.mps"), verbose=False)
    model_from_file = pyscipopt.Model()
    model_from_file.hideOutput()
    model_from_file.readProblem(path)
    workspace.solve(path)
    solve_with_workspace(workspace, model)
    solve_with_workspace(workspace, model_from_file)
    assert workspace.sql("SELECT count(*) AS n FROM runs GROUP BY setup_id").n.tolist() == [3]


@pytest.mark.parametrize("has_start", [False, True])
def test_fallback_is_warm_only_if_the_user_gave_a_start(
    workspace, set_champion, monkeypatch, has_start
):
    optimize, start_counts = scip_in_process._optimize, []

    def fail_first_attempt(model, settings):
        start_counts.append(model.getNSols())
        outcome = optimize(model, settings)
        return dataclasses.replace(outcome, status="crashed") if len(start_counts) == 1 else outcome

    set_champion({"presolving": "off"})
    monkeypatch.setattr(scip_in_process, "_optimize", fail_first_attempt)
    model = build_knapsack()
    if has_start:
        add_start_solution(model)
    expected_parameters = model.getParams()
    solve_with_workspace(workspace, model)
    assert [count > 0 for count in start_counts] == [has_start, has_start]
    assert model.getParams() == expected_parameters
