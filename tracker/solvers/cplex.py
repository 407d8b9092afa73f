"""CPLEX, through its Python API. Parameters are named by their API path: `mip.cuts.gomory`."""

import dataclasses
import os
import re
import tempfile
import time
from contextlib import suppress
from functools import cache, reduce
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cplex import Cplex, SparsePair, SparseTriple, infinity
from cplex._internal import _constants
from cplex._internal._parameter_classes import StrParameter
from cplex.callbacks import Context
from cplex.exceptions import CplexError, CplexSolverError, error_codes

from tracker.errors import InputError
from tracker.runs import RunStatus
from tracker.solvers.base import Outcome, Request, normalize_bound
from tracker.solvers.common import (
    build_size_limit_error,
    clamp_curve,
    find_invalid_parameters,
    get_variable_types,
    offset_seed,
    omit_parameters,
    setting_lines,
    solve_and_resolve_unbounded,
)
from tracker.spaces.space import Settings, Value

if TYPE_CHECKING:
    from tracker.instances.problem import Problem, Row

DEFAULT_GAP = 1e-4
ROLES = {
    "mip.tolerances.mipgap": "gap",
    "threads": "threads",
    "timelimit": "time_limit",
    "mip.tolerances.integrality": "tolerance",
    "simplex.tolerances.feasibility": "tolerance",
}
SETTINGS_SUFFIX = ".prm"
SPACE_FILE = Path(__file__).with_name("cplex.toml")

# Patterns for the names in `solution.status`; the first match applies. "Optimal infeasible" means
# optimal on the scaled model, and the solution check decides whether it is feasible.
_STATUSES = {
    r"(MIP_)?optimal(_tolerance|_infeasible)?": RunStatus.OPTIMAL,
    r"(MIP_)?infeasible": RunStatus.INFEASIBLE,
    r"(MIP_|relaxation_)?(infeasible_or_)?unbounded": RunStatus.UNBOUNDED,
    r"mem_limit.*": RunStatus.MEMORY_LIMIT,
    r".*limit.*": RunStatus.TIME_LIMIT,
}
OUTPUT_PARAMETERS = re.compile(r"output\..*|.*display|mip\.interval|record")
_RESERVED_PARAMETERS = re.compile(
    r"(?!simplex\.tolerances\.markowitz).*(tolerances?\b.*|convergetol|timelimit|objstop)"
    r"|.*\.iterations?|simplex\.limits\.(lower|upper)obj|barrier\.limits\.objrange"
    r"|mip\.limits\.(nodes|solutions|treememory|populate|auxrootthreads)"
    r"|(mip\.pool|mip\.polishafter|tune)\..*|read\.(?!scale).*"
    r"|randomseed|threads|parallel|cpumask|clocktype|workdir|workmem"
    rf"|optimalitytarget|solutiontype|\d+|{OUTPUT_PARAMETERS.pattern}"
)
_OVERRIDE_VARIABLES = ("ILOG_CPLEX_PARAMETER_FILE", "ILOG_CPLEX_PARAMETER_STRING")
_NONCONVEX_ERRORS = (error_codes.CPXERR_Q_NOT_POS_DEF, error_codes.CPXERR_QCP_SENSE)
_PROBE_SECONDS = 1.0
_LOG_NUMBER = r"-?\d+\.\d+(?:e[-+]\d+)?"
# A starred line of the node log has the new incumbent, then the dual bound if there is one.
_INCUMBENT_LINE = re.compile(rf"\*[^.]*\s({_LOG_NUMBER})\s(?:\s*({_LOG_NUMBER})\s)?")


def _create_model() -> Cplex:
    """Return a silent model with default parameters, ignoring `_OVERRIDE_VARIABLES`."""
    overrides = {name: os.environ.pop(name) for name in _OVERRIDE_VARIABLES if name in os.environ}
    try:
        model = Cplex()
    finally:
        os.environ.update(overrides)
    for stream in ("log", "results", "warning", "error"):
        getattr(model, f"set_{stream}_stream")(None)
    return model


def _get_parameter(model: Cplex, name: str) -> Any:
    if name.isdecimal():  # an undocumented parameter; StrParameter accepts any value type
        return StrParameter(model._env, (int(name), "", None), model.parameters, name)
    return reduce(getattr, name.split("."), model.parameters)


def _get_parameter_name(parameter: object) -> str:
    return repr(parameter).removeprefix("parameters.")


def version() -> str:
    with _create_model() as model:
        return model.get_version()


@cache
def defaults() -> Settings:
    with _create_model() as model:
        return {
            _get_parameter_name(parameter): value for parameter, value in model.parameters.get_all()
        }


def find_hidden_default(name: str) -> Value | None:
    """Return the default of the undocumented parameter with the number `name`, or None."""
    if not name.isdecimal() or name in _map_numbers_to_names():
        return None
    with _create_model() as model, suppress(CplexError, KeyError, TypeError, OverflowError):
        return _get_parameter(model, name).get()
    return None


@cache
def _map_numbers_to_names() -> dict[str, str]:
    with _create_model() as model:
        return {str(p._id): _get_parameter_name(p) for p, _ in model.parameters.get_all()}


def presets() -> dict[str, dict[str, Settings]]:
    return {}


def is_reserved(name: str) -> bool:
    return bool(_RESERVED_PARAMETERS.fullmatch(name))


def rejected(trials: list[Settings]) -> list[str]:
    with _create_model() as model:

        def set_and_get(name: str, value: Value) -> Value:
            _get_parameter(model, name).set(value)
            return _get_parameter(model, name).get()

        # Setting `record` would already create a file.
        trials = [omit_parameters(settings, OUTPUT_PARAMETERS) for settings in trials]
        return find_invalid_parameters(trials, set_and_get, CplexError, AttributeError)


def format_settings(settings: Settings) -> str:
    """Return the output of CPLEX's writer; its reader requires the exact case, as in `RINSHeur`."""
    with _create_model() as model, tempfile.TemporaryDirectory() as directory:
        # The Python API turns the data check on, which the writer would list as a changed value.
        for name, value in {"read.datacheck": 0, **settings}.items():
            if name != "record":  # setting it would create a file
                _get_parameter(model, name).set(value)
        path = Path(directory, "settings.prm")
        model.parameters.write_file(str(path))
        text = path.read_text(encoding="latin-1")
    return f"{text}CPXPARAM_Record 1\n" if settings.get("record") else text


def parse_settings(text: str) -> Settings:
    """Return the settings in `text`, by API path.

    The file may name a parameter `CPXPARAM_MIP_Cuts_Gomory`, `CPX_PARAM_FRACCUTS` or `2049`.
    """
    names_by_number = _map_numbers_to_names()

    def resolve_name(name: str) -> str:
        path = name.removeprefix("CPXPARAM_").lower().replace("_", ".")
        number = str(getattr(_constants, name, name))
        return path if path in defaults() else names_by_number.get(number, name)

    body = re.sub(r"(?m)^CPLEX Parameter File.*", "", text)
    lines = setting_lines(body, r'([\w.]+)\s+(".*"|[^\s#]+)', "NAME VALUE")
    return {resolve_name(name): value for name, value in lines}


class _BoundRecorder:
    """Records the bound curve, as both a generic callback and a results stream.

    Legacy callbacks disable dynamic search. The global progress context has exact bounds, but may
    be invoked seconds after a new incumbent, which the log reports immediately. The local progress
    context would slow a solve with cheap nodes by a third.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.start = time.perf_counter()
        self.dual: float | None = None

    def invoke(self, context: Context) -> None:
        self.dual = normalize_bound(context.get_double_info(Context.info.best_bound))
        self._record_bounds(context.get_double_info(Context.info.best_solution))

    def write(self, line: str) -> None:
        if match := _INCUMBENT_LINE.match(line):
            if match[2]:
                self.dual = normalize_bound(float(match[2]))
            self._record_bounds(float(match[1]))

    def flush(self) -> None:
        """CPLEX requires this method of a stream."""

    def _record_bounds(self, primal: float) -> None:
        self.outcome.trace(time.perf_counter() - self.start, normalize_bound(primal), self.dual)


def solve(request: Request) -> Outcome:
    return solve_and_resolve_unbounded(_run_solver, request)


def _run_solver(problem: Problem, request: Request, outcome: Outcome) -> None:
    settings = {"threads": 1, **omit_parameters(request.settings, OUTPUT_PARAMETERS)}
    settings |= offset_seed(request, "randomseed")
    settings["timelimit"] = min(request.time_limit_seconds, 1e75)
    with _create_model() as model:
        for name, value in settings.items():
            _get_parameter(model, name).set(value)
        try:
            with outcome.reading():
                _build_model(model, problem)
            if _is_mip(model):
                recorder = _BoundRecorder(outcome)
                model.set_results_stream(recorder)
                model.set_callback(recorder, Context.id.global_progress)
            with outcome.solving():
                model.solve()
        except CplexSolverError as error:
            if not _is_caused_by_settings(error, problem, request):
                raise _translate_error(error, problem) from None
            outcome.status, outcome.solver_status = RunStatus.CRASHED, str(error).strip()
            return
        _read_solution(model, outcome)
    clamp_curve(outcome, problem.sense)


def _is_caused_by_settings(error: CplexSolverError, problem: Problem, request: Request) -> bool:
    """Return whether `error` is caused by `request.settings` rather than an unsupported model.

    Presolve makes some quadratic models convex, so a short run without tunable settings decides.
    """
    if error.args[2] == error_codes.CPXERR_NOT_FOR_QCP:  # an LP algorithm on quadratic rows
        return True
    reserved = {name: value for name, value in request.settings.items() if is_reserved(name)}
    if error.args[2] not in _NONCONVEX_ERRORS or reserved == request.settings:
        return False
    time_limit = min(request.time_limit_seconds, _PROBE_SECONDS)
    probe = dataclasses.replace(request, settings=reserved, time_limit_seconds=time_limit)
    try:
        _run_solver(problem, probe, Outcome())
    except InputError:
        return False
    return True


def _is_mip(model: Cplex) -> bool:
    return model.problem_type[model.get_problem_type()].startswith("MI")


def _translate_error(error: CplexSolverError, problem: Problem) -> Exception:
    """Return the exception to raise for `error`; `error` itself if its code is not a known one."""
    match error.args[2]:
        case error_codes.CPXERR_RESTRICTED_VERSION:
            remedy = "Install the `cplex` package of a licensed CPLEX Studio"
            return build_size_limit_error("CPLEX", problem, "1,000 of each", remedy)
        case code if code in _NONCONVEX_ERRORS:
            return InputError(
                "This model has a nonconvex quadratic part. CPLEX supports that only in the "
                "objective, with --fix optimalitytarget=3; otherwise use --solver scip."
            )
        case error_codes.CPXERR_NO_MEMORY:
            return MemoryError()
    return error


def _read_solution(model: Cplex, outcome: Outcome) -> None:
    import numpy as np

    solution = model.solution
    native_status = outcome.solver_status = solution.status[solution.get_status()]
    if native_status in ("abort_user", "MIP_abort_feasible", "MIP_abort_infeasible"):
        raise KeyboardInterrupt  # CPLEX catches SIGINT and reports it as a status
    matches = (
        status for pattern, status in _STATUSES.items() if re.fullmatch(pattern, native_status)
    )
    outcome.status = next(matches, RunStatus.CRASHED)
    if outcome.status == RunStatus.OPTIMAL or solution.is_primal_feasible():
        outcome.primal_bound = solution.get_objective_value()
        outcome.values = np.array(solution.get_values())
    if not _is_mip(model):
        outcome.nodes = 0
        outcome.dual_bound = outcome.primal_bound if outcome.status == RunStatus.OPTIMAL else None
        return
    outcome.nodes = solution.progress.get_num_nodes_processed()
    if outcome.status in (RunStatus.OPTIMAL, RunStatus.TIME_LIMIT, RunStatus.MEMORY_LIMIT):
        outcome.dual_bound = normalize_bound(solution.MIP.get_best_objective())


def _get_sense_and_rhs(lower: float, upper: float) -> tuple[str, float]:
    """Return a row's sense and right-hand side, which for a ranged row is its lower bound."""
    if lower == upper:
        return "E", lower
    if lower <= -infinity:
        return "L", min(upper, infinity)
    return "G" if upper >= infinity else "R", lower


def _build_linear_terms(row: Row) -> SparsePair:
    return SparsePair(row.columns, row.coefficients)


def _build_model(model: Cplex, problem: Problem) -> None:
    types = "".join(get_variable_types(problem))
    model.variables.add(
        obj=problem.objective.tolist(),
        lb=problem.lower.clip(-infinity).tolist(),
        ub=problem.upper.clip(max=infinity).tolist(),
        # Passing types, even all continuous, would make CPLEX solve a linear program as a MIP.
        types=types if types.strip("C") else "",
    )
    model.objective.set_sense(problem.sense)
    model.objective.set_offset(problem.offset)
    columns, coefficients = problem.columns.tolist(), problem.coefficients.tolist()
    bounds = list(zip(problem.row_lower.tolist(), problem.row_upper.tolist(), strict=True))
    senses_and_rhs = [_get_sense_and_rhs(*pair) for pair in bounds]
    model.linear_constraints.add(
        [
            [columns[start:end], coefficients[start:end]]
            for start, end in pairwise(problem.row_starts.tolist())
        ],
        senses="".join(sense for sense, _ in senses_and_rhs),
        rhs=[rhs for _, rhs in senses_and_rhs],
        range_values=[
            upper - lower if sense == "R" else 0.0
            for (sense, _), (lower, upper) in zip(senses_and_rhs, bounds, strict=True)
        ],
    )
    for sos in problem.sos:
        model.SOS.add(str(sos.kind), SparsePair(sos.columns, sos.weights))
    for indicator_column, value, row in problem.indicators:
        model.indicator_constraints.add(
            _build_linear_terms(row),
            *_get_sense_and_rhs(row.lower, row.upper),
            indicator_column,
            1 - value,
        )
    for row, products in problem.quadratic_rows:
        sense, rhs = _get_sense_and_rhs(row.lower, row.upper)
        model.quadratic_constraints.add(
            _build_linear_terms(row), SparseTriple(*products), sense, rhs
        )
    if problem.quadratic_objective:
        # The objective is x'Qx / 2 with a symmetric Q, so diagonal coefficients are doubled.
        terms = zip(*problem.quadratic_objective, strict=True)
        model.objective.set_quadratic_coefficients(
            [(i, j, 2 * coefficient if i == j else coefficient) for i, j, coefficient in terms]
        )
