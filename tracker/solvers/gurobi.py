"""Gurobi, through gurobipy."""

import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gurobipy import GRB, Env, GurobiError, LinExpr, Model, QuadExpr, gurobi

from tracker.errors import SolverUnavailableError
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
    from tracker.instances.problem import Problem, QuadraticTerms, Row

DEFAULT_GAP = 1e-4
ROLES = {
    "MIPGap": "gap",
    "Threads": "threads",
    "TimeLimit": "time_limit",
    "IntFeasTol": "tolerance",
    "FeasibilityTol": "tolerance",
}
SETTINGS_SUFFIX = ".prm"
SPACE_FILE = Path(__file__).with_name("gurobi.toml")

_STATUS_NAMES = {
    getattr(GRB.Status, status_name): status_name
    for status_name in dir(GRB.Status)
    if status_name.isupper()
}
_STATUSES = {
    "OPTIMAL": RunStatus.OPTIMAL,
    "INFEASIBLE": RunStatus.INFEASIBLE,
    "UNBOUNDED": RunStatus.UNBOUNDED,
    "INF_OR_UNBD": RunStatus.UNBOUNDED,
    "MEM_LIMIT": RunStatus.MEMORY_LIMIT,
    "CUTOFF": RunStatus.TIME_LIMIT,
}
# These belong in gurobi.lic. Some are secrets, which must not be stored in the database.
_LICENSE_PARAMETERS = re.compile(
    r"(CS|Cloud|WLS|Server|Worker).*|ComputeServer|TokenServer|TSPort|LicenseID|UserName|JobID",
    re.IGNORECASE,
)
OUTPUT_PARAMETERS = re.compile(
    r"LogFile|ResultFile|SolFiles|Record|OutputFlag|LogToConsole|DisplayInterval|JSONSolDetail"
)
_HIDDEN_PARAMETERS = re.compile(r"GURO_PAR_\w+", re.IGNORECASE)
_RESERVED_PARAMETERS = re.compile(
    r"(?!MarkowitzTol).*(Tol|Limit|Stop|Jobs|Number|File|Files)|(Func|Pool|Tune|Nodefile).*"
    r"|MIPGap|MIPGapAbs|Cutoff|Seed|Threads|ConcurrentMIP|OptimalityTarget|SolutionTarget"
    rf"|NonConvex|PreSOS[12]BigM|UpdateMode|(?i:{_HIDDEN_PARAMETERS.pattern})|{OUTPUT_PARAMETERS.pattern}"
)
# Set in this order, so that nothing is printed. The log still goes to the `gurobipy` logger.
_LOG_SETTINGS: Settings = {"LogToConsole": 0, "DisplayInterval": 1, "OutputFlag": 1}
_HEURISTIC_LINE = re.compile(r"Found heuristic solution: objective (\S+)")
# The columns Incumbent, BestBd, Gap, It/Node and Time end a line of the node log.
_NODE_LINE = re.compile(r"([H*]?)[ \d].*\s([-+.\de]+)\s+([-+.\de]+)\s+(?:\S+%|-)\s+\S+\s+\d+s")


@contextmanager
def _open_model() -> Iterator[Model]:
    """Yield a model with default parameters. Only licence parameters of `gurobi.env` apply."""
    try:
        # ThreadLimit cannot be reset once the environment has started.
        environment = Env(params={"OutputFlag": 0, "ThreadLimit": 0})
    except GurobiError as error:
        raise SolverUnavailableError(
            f"Gurobi has no usable licence: {error}. Point GRB_LICENSE_FILE at a valid one, or "
            "unset it and run `pip install -U gurobipy` for the free edition."
        ) from None
    with environment:
        environment.resetParams()
        environment.setParam("OutputFlag", 0)
        with Model(env=environment) as model:
            yield model


def version() -> str:
    return ".".join(map(str, gurobi.version()))


@cache
def defaults() -> Settings:
    names = [
        n for n in dir(GRB.Param) if not n.startswith("_") and not _LICENSE_PARAMETERS.fullmatch(n)
    ]
    with _open_model() as model:
        return {name: model.getParamInfo(name)[-1] for name in names}


def find_hidden_default(name: str) -> Value | None:
    """Return the default of the undocumented `GURO_PAR_` parameter `name`, or None."""
    if not _HIDDEN_PARAMETERS.fullmatch(name):
        return None
    with _open_model() as model:
        info = model.getParamInfo(name)
    return info[-1] if info else None


def presets() -> dict[str, dict[str, Settings]]:
    return {}


def is_reserved(name: str) -> bool:
    return bool(_RESERVED_PARAMETERS.fullmatch(name))


def rejected(trials: list[Settings]) -> list[str]:
    with _open_model() as model:

        def set_and_get(name: str, value: Value) -> Value | None:
            if name not in defaults() and not _HIDDEN_PARAMETERS.fullmatch(name):
                return None
            model.setParam(name, value)
            actual = model.getParamInfo(name)[2]
            # Gurobi's own files write infinity as 1e+100.
            if actual in (-math.inf, math.inf) and actual == _parse_number(value):
                return value
            return actual

        # Setting LogFile would already create the file.
        trials = [omit_parameters(settings, OUTPUT_PARAMETERS) for settings in trials]
        return find_invalid_parameters(trials, set_and_get, GurobiError)


def format_settings(settings: Settings) -> str:
    return "".join(f"{name} {value}\n" for name, value in settings.items())


def parse_settings(text: str) -> Settings:
    """Return the settings in `text`, without licence parameters.

    As in Gurobi, case and underscores in a name are ignored, and a name without a value is skipped.
    ThreadLimit is omitted: it applies to an environment, and every run sets Threads.
    """
    names = {name.lower(): name for name in defaults()}
    settings: Settings = {}
    for raw_name, value in setting_lines(text, r'(\w+)(?:[\s=]+|$)(".*"|[^#]*?)', "NAME VALUE"):
        name = names.get(raw_name.replace("_", "").lower(), raw_name)
        if _LICENSE_PARAMETERS.fullmatch(name.replace("_", "")) or name == "ThreadLimit":
            continue
        if value or name not in defaults():
            settings[name] = _normalize_limit(name, value)
    return settings


def _parse_number(value: Value) -> float:
    """Return `value` as a float; as in Gurobi, a magnitude of 1e100 or more is infinite."""
    number = float(value)
    return math.copysign(math.inf, number) if abs(number) >= GRB.INFINITY else number


def _normalize_limit(name: str, value: str) -> Value:
    """Return the default of `name` if `value` equals it or both mean "no limit"; else `value`."""
    default = defaults().get(name)
    with suppress(ValueError):  # the caller reports a value that is not a number
        number = _parse_number(value)
        if default is not None and (number == default or number >= GRB.MAXINT == default):
            return default
    return value


class _BoundRecorder(logging.Handler):
    """Records the bound curve from the log.

    Gurobi polls a callback at every node regardless of its `wheres`, which slows cheap nodes.
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__()
        self.outcome = outcome
        self.start = time.perf_counter()
        self.primal: float | None = None
        self.dual: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage().rstrip()
        if match := _HEURISTIC_LINE.fullmatch(line):
            self.primal = normalize_bound(float(match[1]))
        elif match := _NODE_LINE.fullmatch(line):
            marker, incumbent, bound = match.groups()
            # An unmarked line repeats the incumbent with fewer digits.
            if marker:
                self.primal = normalize_bound(float(incumbent))
            if bound != "-":
                self.dual = normalize_bound(float(bound))
        else:
            return
        self.outcome.trace(time.perf_counter() - self.start, self.primal, self.dual)


@contextmanager
def _record_bounds_from_log(outcome: Outcome) -> Iterator[None]:
    logger, recorder = logging.getLogger("gurobipy"), _BoundRecorder(outcome)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(recorder)
    try:
        yield
    finally:
        logger.removeHandler(recorder)
        logger.setLevel(level)


def solve(request: Request) -> Outcome:
    return solve_and_resolve_unbounded(_run_solver, request)


def _run_solver(problem: Problem, request: Request, outcome: Outcome) -> None:
    settings = {"Threads": 1, **omit_parameters(request.settings, OUTPUT_PARAMETERS)}
    settings |= {"TimeLimit": request.time_limit_seconds} | offset_seed(request, "Seed")
    with _open_model() as model:
        for name, value in (settings | _LOG_SETTINGS).items():
            model.setParam(name, value)
        try:
            with outcome.reading():
                _build_model(model, problem)
            with _record_bounds_from_log(outcome), outcome.solving():
                model.optimize()
        except GurobiError as error:
            if error.errno == GRB.Error.SIZE_LIMIT_EXCEEDED:
                limit = "2,000 of each, or 200 variables with quadratic terms"
                remedy = "Point GRB_LICENSE_FILE at a full licence"
                raise build_size_limit_error("Gurobi", problem, limit, remedy) from None
            if error.errno == GRB.Error.OUT_OF_MEMORY:
                raise MemoryError from None
            raise
        _read_solution(model, outcome)
    clamp_curve(outcome, problem.sense)


def _read_solution(model: Model, outcome: Outcome) -> None:
    import numpy as np

    status_name = outcome.solver_status = _STATUS_NAMES[model.Status]
    if status_name == "INTERRUPTED":
        raise KeyboardInterrupt  # Gurobi catches SIGINT and reports it as a status
    outcome.status = _STATUSES.get(
        status_name, RunStatus.TIME_LIMIT if "LIMIT" in status_name else RunStatus.CRASHED
    )
    outcome.nodes = int(model.NodeCount)
    if model.SolCount:
        outcome.primal_bound = model.ObjVal
        outcome.values = np.array(model.getAttr("X", model.getVars()))
    if model.IsMIP and outcome.status in (
        RunStatus.OPTIMAL,
        RunStatus.TIME_LIMIT,
        RunStatus.MEMORY_LIMIT,
    ):
        outcome.dual_bound = normalize_bound(model.ObjBound)
    elif outcome.status == RunStatus.OPTIMAL:
        outcome.dual_bound = outcome.primal_bound


def _build_model(model: Model, problem: Problem) -> None:
    import numpy as np
    from scipy.sparse import csr_array

    lower, upper = problem.row_lower, problem.row_upper
    variable_vector = model.addMVar(
        len(problem.lower),
        problem.lower,
        problem.upper,
        vtype=np.array(get_variable_types(problem)),
    )
    matrix = csr_array(
        (problem.coefficients, problem.columns, problem.row_starts),
        (len(lower), variable_vector.size),
    )
    has_lower = np.isfinite(lower)
    senses = np.where(lower == upper, "=", np.where(has_lower, ">", "<"))
    model.addMConstr(matrix, variable_vector, senses, np.where(has_lower, lower, upper))
    # Gurobi has no ranged rows, so the upper bound of each becomes a separate row.
    is_range = has_lower & np.isfinite(upper) & (lower != upper)
    model.addMConstr(matrix[is_range], variable_vector, "<", upper[is_range])
    variables = variable_vector.tolist()

    def build_quadratic_expression(linear: LinExpr, products: QuadraticTerms) -> QuadExpr:
        expression = QuadExpr(linear)
        first, second = (
            [variables[j] for j in columns] for columns in (products.first, products.second)
        )
        expression.addTerms(products.coefficients, first, second)
        return expression

    def build_linear_expression(row: Row) -> LinExpr:
        return LinExpr(row.coefficients, [variables[j] for j in row.columns])

    for sos in problem.sos:
        model.addSOS(sos.kind, [variables[j] for j in sos.columns], sos.weights)
    for indicator_column, value, row in problem.indicators:
        model.addGenConstrIndicator(
            variables[indicator_column],
            bool(value),
            build_linear_expression(row),
            *_get_sense_and_rhs(row),
        )
    for row, products in problem.quadratic_rows:
        model.addQConstr(
            build_quadratic_expression(build_linear_expression(row), products),
            *_get_sense_and_rhs(row),
        )
    objective = LinExpr(problem.objective.tolist(), variables) + problem.offset
    quadratic_terms = problem.quadratic_objective
    model.setObjective(
        build_quadratic_expression(objective, quadratic_terms) if quadratic_terms else objective,
        problem.sense,
    )
    model.update()


def _get_sense_and_rhs(row: Row) -> tuple[str, float]:
    if row.lower == -math.inf:
        return "<", row.upper
    return "=" if row.lower == row.upper else ">", row.lower
