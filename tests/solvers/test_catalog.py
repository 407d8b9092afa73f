"""Loading spaces and settings files, tested on each installed solver."""

import random
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tracker.errors import InputError, MiptrackError, UsageError
from tracker.solvers import load_solver
from tracker.solvers.base import build_setup_settings
from tracker.solvers.catalog import load_space, read_settings

RESERVED_PARAMETERS = {
    "scip": [
        "limits/gap", "numerics/feastol", "randomization/permutationseed", "lp/threads",
        "constraints/nonlinear/assumeconvex", "constraints/components/feastolfactor",
        "propagating/obbt/dualfeastol", "heuristics/alns/rewardfilename",
    ],
    "highs": [
        "solve_relaxation", "solver", "mip_rel_gap", "mip_feasibility_tolerance", "random_seed",
        "mip_max_nodes", "objective_bound", "infinite_bound", "small_matrix_value", "threads",
    ],
    "cplex": [
        "mip.tolerances.integrality", "mip.tolerances.uppercutoff", "mip.limits.solutions",
        "dettimelimit", "randomseed", "optimalitytarget", "threads",
    ],
    "gurobi": [
        "IntFeasTol", "Cutoff", "SolutionLimit", "BestObjStop", "Seed", "MIPGap", "Threads",
        "PreSOS1BigM", "PreSOS2BigM",
    ],
}  # fmt: skip
SMALL_INTEGER_PARAMETERS = {
    "scip": "lp/scaling",
    "highs": "simplex_strategy",
    "cplex": "mip.cuts.gomory",
    "gurobi": "Cuts",
}
SETTINGS_FILES = {
    "scip": (
        "# ours\nlimits/gap = 0.01 # one percent\nlp/pricing = q\nconflict/enable = FALSE fix\n"
        'lp/scaling = 1\nvisual/vbcfilename = "a #1.vbc"\n',
        {
            "limits/gap": 0.01,
            "lp/pricing": "q",
            "conflict/enable": False,
            "visual/vbcfilename": "a #1.vbc",
        },
    ),
    "highs": (
        "time_limit = 300\npresolve=off\r\nmip_allow_restart = off\nparallel = choose\n",
        {"time_limit": 300.0, "presolve": "off", "mip_allow_restart": False},
    ),
    "cplex": (
        "CPLEX Parameter File Version 12.6.0\n# ours\nCPXPARAM_MIP_Strategy_RINSHeur  50\n"
        'CPX_PARAM_EPGAP 0.01\n2049 1\nCPXPARAM_Threads 0\nCPXPARAM_WorkDir "a b"\n',
        {
            "mip.strategy.rinsheur": 50,
            "mip.tolerances.mipgap": 0.01,
            "mip.cuts.gomory": 1,
            "workdir": "a b",
        },
    ),
    "gurobi": (
        "# ours\nmipfocus 1\nMIPGap  0.01\nCuts -1\nWLSSecret abc\n",
        {"MIPFocus": 1, "MIPGap": 0.01},
    ),
}


@pytest.fixture
def write_file(tmp_path):
    def write(text, suffix=".prm"):
        path = tmp_path / f"mine{suffix}"
        path.write_text(text, encoding="utf-8")
        return path

    return write


def read_with_native_reader(solver, path, names):
    solver_module = load_solver(solver)
    if solver == "scip":
        model = solver_module._create_model()
        model.readParams(str(path))
        return {name: model.getParam(name) for name in names}
    if solver == "highs":
        highs = solver_module._create_highs()
        highs.readOptions(str(path))
        return {name: highs.getOptionValue(name)[1] for name in names}
    if solver == "cplex":
        with solver_module._create_model() as model:
            model.parameters.read_file(str(path))
            return {name: solver_module._get_parameter(model, name).get() for name in names}
    with solver_module._open_model() as model:
        model.read(str(path))
        return {name: model.getParamInfo(name)[2] for name in names}


def test_settings_round_trip_through_the_native_reader_and_read_settings(solver, write_file):
    solver_module, space, rng = load_solver(solver), load_space(solver), random.Random(0)
    samples = [space.to_settings(space.sample_point(rng)) for _ in range(4)]
    for expected in [
        {},
        SETTINGS_FILES[solver][1],
        build_setup_settings(solver_module, 1 / 3, 2),
        *samples,
    ]:
        path = write_file(solver_module.format_settings(expected), solver_module.SETTINGS_SUFFIX)
        assert read_with_native_reader(solver, path, expected) == expected
        assert read_settings(solver, path) == expected


def test_read_settings_converts_types_and_omits_defaults(solver, write_file):
    text, expected = SETTINGS_FILES[solver]
    actual = read_settings(solver, write_file("\ufeff" + text))
    assert actual == expected
    assert [type(value) for value in actual.values()] == [type(v) for v in expected.values()]


@pytest.mark.parametrize("line", ["emphasis:separating off", "emphasis: feasibility"])
def test_emphasis_line_gives_the_same_settings_as_in_scip(write_file, line):
    path, defaults = write_file(line + "\n"), load_solver("scip").defaults()
    changed = read_with_native_reader("scip", path, defaults).items() - defaults.items()
    assert changed and read_settings("scip", path) == dict(changed)


def write_all_parameters(solver, path):
    """Write every parameter to `path`; by hand for CPLEX and Gurobi, which omit defaults."""
    solver_module = load_solver(solver)
    if solver == "scip":
        solver_module._create_model().writeParams(str(path), onlychanged=False, verbose=False)
    elif solver == "highs":
        solver_module.Highs().writeOptions(str(path))
    elif solver == "cplex":
        with solver_module._create_model() as model:
            lines = [
                f'{p._id} "{value}"' if isinstance(value, str) else f"{p._id} {value:.20g}"
                for p, value in model.parameters.get_all()
            ]
        path.write_text("\n".join(["CPLEX Parameter File Version 22.1.0", *lines, ""]))
    else:
        lines = (f"{name}  {value}\n" for name, value in solver_module.defaults().items())
        path.write_text("".join(lines).replace("inf\n", "1e+100\n"))


def test_a_dump_of_all_parameters_yields_only_the_changed_ones(solver, write_file):
    solver_module = load_solver(solver)
    path = write_file("", solver_module.SETTINGS_SUFFIX)
    write_all_parameters(solver, path)
    assert read_settings(solver, path) == {}
    changed = {SMALL_INTEGER_PARAMETERS[solver]: 2}
    path.write_text(path.read_text() + solver_module.format_settings(changed))
    assert read_settings(solver, path).items() >= changed.items()


@pytest.mark.parametrize(
    ("solver", "line", "expected"),
    [
        ("scip", "separating/maxcoefratio = 1e20", {"separating/maxcoefratio": 1e20}),
        ("scip", "limits/gap = 1.79769313486232e+308", {"limits/gap": sys.float_info.max}),
        ("scip", "display/absent/active = 0\nreading/absent/flag = TRUE", {}),
        ("highs", "presolve = 'Off'", {"presolve": "off"}),
        ("highs", "mip_allow_restart = F", {"mip_allow_restart": False}),
        ("highs", "presolve_rule_off = 64", {"presolve_rule_off": 64}),
        ("cplex", "2132 1", {"2132": 1}),
        ("gurobi", "mip_focus = 1", {"MIPFocus": 1}),
        ("gurobi", "SolutionLimit 2147483647\nBestObjStop -1e200\nLogFile\nThreadLimit 2", {}),
        ("gurobi", "Cutoff -1e+100", {"Cutoff": -1e100}),
        ("gurobi", "GURO_PAR_MINBPFORBID 1", {"GURO_PAR_MINBPFORBID": 1}),
    ],
    indirect=["solver"],
)
def test_a_line_that_the_solver_reads_is_accepted(
    solver, write_file, build_knapsack, solve_and_check, line, expected
):
    solver_module = load_solver(solver)
    header = "CPLEX Parameter File Version 22.1.0\n" if solver == "cplex" else ""
    path = write_file(f"{header}{line}\n", solver_module.SETTINGS_SUFFIX)
    assert read_settings(solver, path) == expected
    native = read_with_native_reader(solver, path, expected)
    assert native == ({"Cutoff": float("-inf")} if "Cutoff" in expected else expected)
    assert all(
        solver_module.is_reserved(name)
        for name in expected.keys() - solver_module.defaults().keys()
    )
    assert read_settings(solver, write_file(solver_module.format_settings(expected))) == expected
    assert solve_and_check(solver, build_knapsack(5), expected).status == "optimal"


@pytest.mark.parametrize("solver", ["cplex"], indirect=True)
def test_error_for_a_renamed_parameter_gives_its_new_name(solver, write_file):
    pytest.importorskip("ConfigSpace")
    text = "mip_limits_submipnodelim [1,999][500]i\nsimplex_perturbation_switch {no,yes}[no]"
    with pytest.raises(InputError, match=r"is mip\.submip\.nodelimit.*perturbation\.indicator"):
        load_space(solver, write_file(text, ".pcs"))


def test_highs_space_excludes_lifting_for_probing():
    assert "mip_lifting_for_probing" not in load_space("highs").solver_defaults


def test_unknown_names_are_listed_in_one_message(solver, write_file):
    separator = " " if solver in ("cplex", "gurobi") else " = "
    with pytest.raises(InputError, match=r"mine\.prm.* named gone, lost\."):
        read_settings(solver, write_file(f"gone{separator}1\nlost{separator}2\n"))
    with pytest.raises(InputError, match=r"named gone, lost\."):
        load_space(solver, write_file("[parameters]\ngone = [1]\nlost = [2]", ".toml"))


def test_missing_or_malformed_file_is_rejected(solver, write_file, tmp_path):
    with pytest.raises(InputError, match="line 2"):
        read_settings(solver, write_file("\n<html>\n"))
    with pytest.raises(InputError, match="No such file"):
        read_settings(solver, tmp_path / "absent")


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    separator=st.sampled_from([" ", " = ", "="]),
    value=st.text() | st.sampled_from(["nan", "inf", "1e999", "9" * 30, "0.5", '"', "-1"]),
)
def test_any_value_is_parsed_or_raises_input_error(solver, write_file, separator, value):
    with suppress(InputError):
        actual = read_settings(
            solver, write_file(f"{SMALL_INTEGER_PARAMETERS[solver]}{separator}{value}")
        )
        assert all(type(number) is int and -1 <= number <= 4 for number in actual.values())


def test_reserved_parameters_in_a_space_are_named_in_the_error(solver, write_file):
    entries = "\n".join(f'"{name}" = [1]' for name in RESERVED_PARAMETERS[solver])
    with pytest.raises(InputError) as error_info:
        load_space(solver, write_file(f"[parameters]\n{entries}", ".toml"))
    assert f"{', '.join(sorted(RESERVED_PARAMETERS[solver]))} would change" in str(error_info.value)


def test_out_of_range_value_is_rejected_when_the_space_is_loaded(solver, write_file):
    name = SMALL_INTEGER_PARAMETERS[solver]
    with pytest.raises(MiptrackError, match=f"does not accept {name}=99"):
        load_space(solver, write_file(f'[parameters]\n"{name}" = [1, 99]', ".toml"))


def test_default_point_expands_to_empty_settings(solver):
    space = load_space(solver)
    assert space.to_settings(space.default) == {}


@pytest.mark.parametrize(
    ("name", "parameter_count", "size"), [("paper", 11, 9216), ("paper-small", 4, 24)]
)
def test_the_papers_cplex_space_has_its_size(name, parameter_count, size):
    pytest.importorskip("cplex")
    space = load_space("cplex", name)
    assert (len(space.parameters), len(list(space.iterate_points()))) == (parameter_count, size)


def test_pcs_names_and_values_are_converted_to_native_ones(write_file):
    pytest.importorskip("cplex")
    pytest.importorskip("ConfigSpace")
    text = (
        "mip_strategy_lbheur {yes,no}[no]\nmip_cuts_gomory {-1,2}[2]\n"
        "mip_cuts_gomory | mip_strategy_lbheur in {yes}"
    )
    space = load_space("cplex", write_file(text, ".pcs"))
    local_branching = {"mip.strategy.lbheur": 1}
    assert [space.to_settings(point) for point in space.iterate_points()] == [
        *(local_branching | cuts for cuts in [{}, {"mip.cuts.gomory": -1}, {"mip.cuts.gomory": 2}]),
        {},
    ]


def test_unknown_solvers_and_spaces_list_the_known_ones():
    with pytest.raises(UsageError, match="scip, highs, cplex, gurobi"):
        load_solver("glpk")
    with pytest.raises(InputError, match="paper-small"):
        load_space("scip", "openers")
