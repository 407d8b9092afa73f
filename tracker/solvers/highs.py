"""HiGHS, through highspy."""

import re
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from highspy import Highs, HighsOptions, HighsStatus, HighsVarType, MatrixFormat, SolutionStatus

from tracker.errors import InputError
from tracker.instances.problem import Problem
from tracker.runs import RunStatus
from tracker.solvers.base import Outcome, Request, normalize_bound
from tracker.solvers.common import (
    defer_interrupt,
    find_invalid_parameters,
    get_variable_types,
    offset_seed,
    omit_parameters,
    setting_lines,
    solve_and_resolve_unbounded,
)
from tracker.solvers.highs_statistics import read_statistics
from tracker.spaces.space import Settings, Value, format_value

DEFAULT_GAP = 1e-4
ROLES = {
    "mip_rel_gap": "gap",
    "threads": "threads",
    "time_limit": "time_limit",
    "mip_feasibility_tolerance": "tolerance",
    "primal_feasibility_tolerance": "tolerance",
}
SETTINGS_SUFFIX = ".txt"
SPACE_FILE = Path(__file__).with_name("highs.toml")

_STATUSES = {
    "kOptimal": RunStatus.OPTIMAL,
    "kInfeasible": RunStatus.INFEASIBLE,
    "kUnbounded": RunStatus.UNBOUNDED,
    "kUnboundedOrInfeasible": RunStatus.UNBOUNDED,
    "kMemoryLimit": RunStatus.MEMORY_LIMIT,
    "kTimeLimit": RunStatus.TIME_LIMIT,
    "kIterationLimit": RunStatus.TIME_LIMIT,
    "kSolutionLimit": RunStatus.TIME_LIMIT,
    "kObjectiveBound": RunStatus.TIME_LIMIT,
    "kObjectiveTarget": RunStatus.TIME_LIMIT,
}
OUTPUT_PARAMETERS = re.compile(
    r"(write|log|glpsol|mip_improving_solution)_.*|solution_file|output_flag|timeless_log"
    r"|mip_(report_level|min_logging_interval)|highs_analysis_level|presolve_rule_logging"
)
_RESERVED_PARAMETERS = re.compile(
    r".*(tolerance|_gap|seed|time_limit|iteration_limit|_file|_matrix_value|_concurrency)"
    r"|(objective|infinite|user|iis|highs|mip_max)_.*"
    r"|solve_relaxation|solver|threads|parallel|run_crossover|ranging"
    r"|allow_unbounded_or_infeasible|blend_multi_objectives|qp_regularization_value"
    rf"|{OUTPUT_PARAMETERS.pattern}"
)
_ADVANCED_PARAMETERS = ("presolve_rule_off", "presolve_substitution_maxfillin")
"""Tunable options that neither the options file nor `HighsOptions` lists."""
# The log is not printed, but each log line calls `cbMipLogging` with the bounds.
_LOG_SETTINGS: Settings = {
    "log_to_console": False,
    "output_flag": True,
    "mip_min_logging_interval": 0.02,
}
_VARIABLE_TYPES = {
    "C": HighsVarType.kContinuous,
    "B": HighsVarType.kInteger,
    "I": HighsVarType.kInteger,
    "S": HighsVarType.kSemiContinuous,
    "N": HighsVarType.kSemiInteger,
}
# HiGHS lowers a larger upper bound to this value, which changes the model.
_MAX_SEMICONTINUOUS_BOUND = 1e5


def _create_highs() -> Highs:
    highs = Highs()
    highs.silent()
    return highs


def version() -> str:
    return Highs().version()


@cache
def defaults() -> Settings:
    # The options file leaves out the advanced options, and the class leaves out some others.
    highs = _create_highs()
    with tempfile.NamedTemporaryFile("r", suffix=SETTINGS_SUFFIX, encoding="utf-8") as file:
        highs.writeOptions(file.name)
        names = {*_parse_setting_lines(file.read()), *dir(HighsOptions), *_ADVANCED_PARAMETERS}
    options = {name: highs.getOptionValue(name) for name in sorted(names)}
    settings = {
        name: value for name, (status, value) in options.items() if status == HighsStatus.kOk
    }
    return settings | {"output_flag": True}


def find_hidden_default(name: str) -> Value | None:
    """Return the default of an advanced option that `defaults` omits, or None if it is unknown."""
    status, value = _create_highs().getOptionValue(name)
    return value if status == HighsStatus.kOk else None


def presets() -> dict[str, dict[str, Settings]]:
    return {}


def is_reserved(name: str) -> bool:
    return name not in defaults() or bool(_RESERVED_PARAMETERS.fullmatch(name))


def rejected(trials: list[Settings]) -> list[str]:
    def set_and_get(name: str, value: Value) -> Value | None:
        highs = _create_highs()
        is_set = highs.setOptionValue(name, value) == HighsStatus.kOk
        return highs.getOptionValue(name)[1] if is_set else None

    # Setting log_file would already create the file.
    return find_invalid_parameters(
        [omit_parameters(settings, OUTPUT_PARAMETERS) for settings in trials], set_and_get
    )


def format_settings(settings: Settings) -> str:
    return "".join(
        f"{name} = {value if isinstance(value, float) else format_value(value)}\n"
        for name, value in settings.items()
    )


def parse_settings(text: str) -> Settings:
    """Return the settings in `text`. Values are case-insensitive, except for file names."""
    return {
        name: value.lower() if name in defaults() and not name.endswith("_file") else value
        for name, value in _parse_setting_lines(text).items()
    }


def _parse_setting_lines(text: str) -> dict[str, str]:
    lines = setting_lines(text, r'(\w+)\s*=\s*(".*"|[^#]*?)', "NAME = VALUE")
    return {name: value.strip("'") for name, value in lines}


def solve(request: Request) -> Outcome:
    return solve_and_resolve_unbounded(_run_solver, request)


def _run_solver(problem: Problem, request: Request, outcome: Outcome) -> None:
    highs = _create_highs()
    settings = {"threads": 1, **omit_parameters(request.settings, OUTPUT_PARAMETERS)}
    settings |= _LOG_SETTINGS | offset_seed(request, "random_seed")
    settings["time_limit"] = float(request.time_limit_seconds)
    for name, value in settings.items():
        if highs.setOptionValue(name, value) != HighsStatus.kOk:
            raise ValueError(f"HiGHS does not accept {name}={format_value(value)}")
    with outcome.reading():
        _build_model(highs, problem)

    def record_bounds(event: Any) -> None:
        progress = event.data_out
        outcome.trace(
            progress.running_time,
            normalize_bound(progress.mip_primal_bound),
            normalize_bound(progress.mip_dual_bound),
        )
        # HiGHS calls cbMipInterrupt at every node, so it is subscribed only after Ctrl-C.
        if interrupted.is_set():
            highs.cbMipInterrupt.subscribe(lambda poll: poll.interrupt())

    highs.cbMipImprovingSolution.subscribe(record_bounds)
    highs.cbMipLogging.subscribe(record_bounds)
    log_lines: list[str] = []
    highs.cbLogging.subscribe(lambda event: log_lines.append(event.message))
    # Otherwise the process keeps the thread count of its first solve.
    Highs.resetGlobalScheduler(True)
    with defer_interrupt() as interrupted, outcome.solving():
        highs.run()
    read_statistics("".join(log_lines), outcome)
    status, info = highs.getModelStatus(), highs.getInfo()
    outcome.solver_status = highs.modelStatusToString(status)
    outcome.status = _STATUSES.get(status.name, RunStatus.CRASHED)
    if outcome.status == RunStatus.OPTIMAL or (
        info.primal_solution_status == SolutionStatus.kSolutionStatusFeasible
    ):
        outcome.primal_bound = info.objective_function_value
        outcome.values = np.array(highs.getSolution().col_value)
    outcome.nodes = max(0, info.mip_node_count)
    if info.mip_node_count >= 0 and outcome.status != RunStatus.INFEASIBLE:
        outcome.dual_bound = normalize_bound(info.mip_dual_bound)
    elif outcome.status == RunStatus.OPTIMAL:
        outcome.dual_bound = outcome.primal_bound


def _build_model(highs: Highs, problem: Problem) -> None:
    unsupported = problem.constructs - {"semi-continuous variables"}
    if (problem.upper[list(problem.semicontinuous)] > _MAX_SEMICONTINUOUS_BOUND).any():
        unsupported.add(
            f"semi-continuous variables that may exceed {_MAX_SEMICONTINUOUS_BOUND:,.0f}"
        )
    if unsupported:
        raise InputError(
            f"This model has {' and '.join(sorted(unsupported))}, which HiGHS's MIP solver does "
            "not support. Use --solver scip."
        )
    status = highs.passModel(
        len(problem.lower), len(problem.row_lower), len(problem.columns),
        int(MatrixFormat.kRowwise), problem.sense, problem.offset, problem.objective,
        problem.lower, problem.upper, problem.row_lower, problem.row_upper,
        problem.row_starts, problem.columns, problem.coefficients,
        np.array([int(_VARIABLE_TYPES[code]) for code in get_variable_types(problem)]),
    )  # fmt: skip
    if status == HighsStatus.kError:
        raise InputError(
            "HiGHS refuses this model, as it does any with a coefficient of 1e15 or more. "
            "Rescale the model, or use --solver scip."
        )
