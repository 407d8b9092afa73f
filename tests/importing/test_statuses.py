import pytest

from tracker.importing.statuses import STATUSES, parse_status

NATIVE_STATUSES = {
    "optimal": [
        "OPTIMAL", "kOptimal", "HighsModelStatus.kOptimal", "gaplimit", "gap limit reached",
        "problem is solved [optimal solution found]", "MIP_optimal", "optimal_tolerance",
        "integer optimal solution", "MIP - Integer optimal, tolerance (0.0001/1e-06)",
        "CPXMIP_OPTIMAL_TOL", "ok", "solved",
    ],
    "infeasible": ["Infeasible", "MIP_infeasible", "integer infeasible", "CPX_STAT_INFEASIBLE"],
    "unbounded": [
        "inforunbd", "INF_OR_UNBD", "Primal infeasible or unbounded", "kUnboundedOrInfeasible",
        "MIP_infeasible_or_unbounded", "integer unbounded",
    ],
    "time_limit": [
        "timelimit", "Time limit reached", "TIME_LIMIT", "MIP_time_limit_infeasible", "timeout",
        "time limit exceeded, no integer solution", "abort_time_limit", "CPXMIP_TIME_LIM_FEAS",
        "solving was interrupted [time limit reached]", "totalnodelimit", "bestsollimit",
        "WORK_LIMIT", "MIP_dettime_limit_feasible", "Bound on objective reached",
    ],
    "memory_limit": ["memlimit", "Memory limit reached", "mem_limit_infeasible", "memout"],
    "killed": ["userinterrupt", "Interrupted by user", "INTERRUPTED", "MIP_abort_infeasible"],
    "crashed": [
        "Solve error", "NUMERIC", "SUBOPTIMAL", "LOCALLY_OPTIMAL", "non-optimal", "crash",
        "fail_infeasible_no_tree", "MIP_optimal_infeasible",
    ],
    None: ["", "2", "101", "not optimal", "optimal?", "feasible", "limit"],
}  # fmt: skip


@pytest.mark.parametrize("expected", NATIVE_STATUSES)
def test_native_statuses_are_translated(expected):
    texts = NATIVE_STATUSES[expected]
    assert {text: parse_status(text) for text in texts} == dict.fromkeys(texts, expected)


def test_run_statuses_translate_to_themselves():
    assert tuple(map(parse_status, STATUSES)) == STATUSES


def test_every_status_of_highs_is_known_by_name_and_by_message():
    import highspy

    for name, status in highspy.HighsModelStatus.__members__.items():
        message = highspy.Highs().modelStatusToString(status)
        assert parse_status(name) == parse_status(message) is not None, name


@pytest.mark.parametrize("module", ["pyscipopt", "gurobipy"])
def test_every_status_of_scip_and_gurobi_is_known(module):
    solver = pytest.importorskip(module)
    statuses = solver.SCIP_STATUS if module == "pyscipopt" else solver.GRB.Status
    names = [name for name in dir(statuses) if name.isupper()]
    assert names and [name for name in names if parse_status(name) is None] == []


def test_every_mip_status_of_cplex_is_known_by_name_and_by_message():
    with pytest.importorskip("cplex").Cplex() as model:
        for code in [*range(101, 120), 131, 132, 133]:
            name, message = model.solution.status[code], model.solution.get_status_string(code)
            assert parse_status(name) == parse_status(message) is not None, name
