"""SCIP, through PySCIPOpt."""

import math
import re
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pyscipopt import SCIP_EVENTTYPE, SCIP_PARAMEMPHASIS, SCIP_PARAMSETTING, Eventhdlr, Model

from tracker.errors import InputError
from tracker.runs import RunStatus
from tracker.solvers.base import SOLVER_INFINITY, Outcome, Request, normalize_bound
from tracker.solvers.common import (
    defer_interrupt,
    find_invalid_parameters,
    offset_seed,
    omit_parameters,
    setting_lines,
)
from tracker.spaces.space import Settings, Value

DEFAULT_GAP = 0.0
ROLES = {
    "limits/gap": "gap",
    "lp/threads": "threads",
    "limits/time": "time_limit",
    "numerics/feastol": "tolerance",
}
IS_SINGLE_THREADED = True
"""`lp/threads` has no effect on SoPlex, the LP solver in PySCIPOpt's wheels."""
SETTINGS_SUFFIX = ".set"
SPACE_FILE = Path(__file__).with_name("scip.toml")

STATUSES = {
    "optimal": RunStatus.OPTIMAL,
    "gaplimit": RunStatus.OPTIMAL,
    "infeasible": RunStatus.INFEASIBLE,
    "unbounded": RunStatus.UNBOUNDED,
    "memlimit": RunStatus.MEMORY_LIMIT,
}
OUTPUT_PARAMETERS = re.compile(
    r"(write|display|table|visual)/.*|certificate/filename|heuristics/alns/rewardfilename"
)
_RESERVED_PARAMETERS = re.compile(
    r"(limits|numerics|randomization|timing|parallel|concurrent|reading"
    r"|exact|certificate|reoptimization|benders)/.*"
    r"|lp/(threads|check.*)|misc/(catchctrlc|referencevalue|use(var|cons)table)"
    r"|.*/(assumeconvex|checkrelmaxabs|dualfeastol|feastolfac(tor)?|opttol|relobjtolfac)"
    rf"|constraints/countsols/.*|.*seed|{OUTPUT_PARAMETERS.pattern}"
)
# Builds of SCIP differ in their file readers, display columns and tables. No run uses these.
_INPUT_OUTPUT_PARAMETERS = re.compile(rf"reading/.*|{OUTPUT_PARAMETERS.pattern}")
# The seed shift alone leaves the search on some models unchanged.
_SEED_PARAMETERS = (
    "randomization/randomseedshift",
    "randomization/permutationseed",
    "randomization/lpseed",
)
_BEST_SOLUTION_FOUND = SCIP_EVENTTYPE.BESTSOLFOUND
_UNTHROTTLED_EVENTS = 50
_THROTTLE_SECONDS = 0.005
# By the title of a statistics table: its component group, and the column that counts successes.
_STATISTICS_TABLES = {
    "Presolvers": ("presolvers", None),
    "Constraint Timings": ("constraints", None),
    "Propagator Timings": ("propagators", None),
    "Conflict Analysis": ("conflicts", "Success"),
    "Separators": ("separators", "Applied"),
    "Cutselectors": ("cutselectors", None),
    "Branching Rules": ("branching", None),
    "Primal Heuristics": ("heuristics", "Best"),
    "LP": ("lp", None),
}


def _create_model() -> Model:
    model = Model()
    model.hideOutput()
    return model


def version() -> str:
    model = _create_model()
    return f"{model.getMajorVersion()}.{model.getMinorVersion()}.{model.getTechVersion()}"


@cache
def defaults() -> Settings:
    return _create_model().getParams()


@cache
def presets() -> dict[str, dict[str, Settings]]:
    setters = {
        "separating": Model.setSeparating,
        "heuristics": Model.setHeuristics,
        "presolving": Model.setPresolve,
    }
    preset_settings: dict[str, dict[str, Settings]] = {name: {} for name in setters}
    for name, setter in setters.items():
        for level in ("off", "fast", "aggressive"):
            model = _create_model()
            setter(model, getattr(SCIP_PARAMSETTING, level.upper()))
            preset_settings[name][level] = _get_changed_settings(model)
    return preset_settings


def _get_changed_settings(model: Model) -> Settings:
    return dict(sorted(model.getParams().items() - defaults().items()))


def is_reserved(name: str) -> bool:
    return bool(_RESERVED_PARAMETERS.fullmatch(name))


def rejected(trials: list[Settings]) -> list[str]:
    model = _create_model()

    def set_and_get(name: str, value: Value) -> Value:
        model.setParam(name, value)
        return model.getParam(name)

    return find_invalid_parameters(trials, set_and_get)


def format_settings(settings: Settings) -> str:
    def format_native_value(name: str, value: object) -> object:
        if isinstance(value, bool):
            return str(value).upper()
        # A string is quoted and a character is not.
        is_string = isinstance(value, str) and not re.fullmatch("[a-zA-Z]", str(defaults()[name]))
        return f'"{value}"' if is_string else value

    return "".join(
        f"{name} = {format_native_value(name, value)}\n" for name, value in settings.items()
    )


def parse_settings(text: str) -> Settings:
    settings: Settings = {}
    pattern = r'(emphasis:|[^\s=#]+(?=\s*=))\s*=?\s*(".*"|[^#]*?)(?:\s+fix)?'
    for name, value in setting_lines(text, pattern, "NAME = VALUE"):
        settings |= _parse_emphasis(value) if name == "emphasis:" else {name: value}
    return {
        name: _clamp_overflow(name, value)
        for name, value in settings.items()
        if name in defaults() or not _INPUT_OUTPUT_PARAMETERS.fullmatch(name)
    }


def _clamp_overflow(name: str, value: Value) -> Value:
    """SCIP writes the largest double rounded up to 15 digits, and clamps it when reading."""
    if isinstance(defaults().get(name), float):
        with suppress(ValueError):  # the caller reports a value that is not a number
            if math.isinf(number := float(value)):
                return math.copysign(sys.float_info.max, number)
    return value


def _parse_emphasis(emphasis: str) -> Settings:
    """Return the settings for an `emphasis:` line, such as `heuristics off` or `feasibility`."""
    match emphasis.split():
        case [name, level] if level in presets().get(name, ()):
            return presets()[name][level]
        case [name] if hasattr(SCIP_PARAMEMPHASIS, name.upper()):
            model = _create_model()
            model.setEmphasis(getattr(SCIP_PARAMEMPHASIS, name.upper()))
            return _get_changed_settings(model)
    raise InputError(f"SCIP has no emphasis '{emphasis}'.")


class _BoundRecorder(Eventhdlr):
    """Records every incumbent, and the dual bound at most once per `_THROTTLE_SECONDS`.

    The dual bound may improve at every node, and recording each slows cheap nodes by a tenth. The
    first events are exempt, since a large improvement at the root may be the last for a long time.
    """

    def __init__(self, outcome: Outcome, interrupted: threading.Event) -> None:
        self.outcome = outcome
        self.interrupted = interrupted
        self.primal: float | None = None
        self.event_count = 0
        self.throttled_until = 0.0

    def eventinit(self) -> None:
        self.model.catchEvent(SCIP_EVENTTYPE.GAPUPDATED, self)

    def eventexec(self, event: Any) -> None:
        is_incumbent = event.getType() == _BEST_SOLUTION_FOUND
        if not is_incumbent and time.perf_counter() < self.throttled_until:
            return
        model = self.model
        self.event_count += 1
        if self.event_count >= _UNTHROTTLED_EVENTS:
            self.throttled_until = time.perf_counter() + _THROTTLE_SECONDS
        # During this event getPrimalbound() still gives the previous incumbent.
        if is_incumbent:
            self.primal = normalize_bound(model.getSolObjVal(model.getBestSol()))
        self.outcome.trace(
            model.getSolvingTime(), self.primal, normalize_bound(model.getDualbound())
        )
        if self.interrupted.is_set():
            model.interruptSolve()


def solve(request: Request) -> Outcome:
    outcome, model = Outcome(), _create_model()
    try:
        with outcome.reading():
            model.readProblem(str(request.instance.model_file))
            variables = model.getVars()
        settings = omit_parameters(request.settings, OUTPUT_PARAMETERS)
        model.setParams({"lp/threads": 1, **settings, "misc/catchctrlc": False})
        model.setParam("limits/time", min(request.time_limit_seconds, SOLVER_INFINITY))
        for name in _SEED_PARAMETERS:
            model.setParams(offset_seed(request, name))
        with defer_interrupt() as interrupted:
            recorder = _BoundRecorder(outcome, interrupted)
            model.includeEventhdlr(recorder, "curve", "records the bounds over time")
            with outcome.solving():
                model.optimize()
        native_status: str = model.getStatus()
        outcome.solver_status = native_status
        outcome.nodes = model.getNTotalNodes()
        outcome.dual_bound = normalize_bound(model.getDualbound())
        _read_statistics(model, outcome)
        if native_status == "inforunbd":
            native_status = _resolve_infeasible_or_unbounded(model, request, outcome)
        elif model.getNSols() and native_status != "unbounded":
            incumbent = model.getBestSol()
            outcome.primal_bound = model.getSolObjVal(incumbent)
            values = [model.getSolVal(incumbent, variable) for variable in variables]
            outcome.values = request.instance.reorder_scip_values(np.array(values))
        outcome.status = STATUSES.get(
            native_status, RunStatus.TIME_LIMIT if "limit" in native_status else RunStatus.CRASHED
        )
        return outcome
    finally:
        # The event handler and the model refer to each other, which would keep both alive.
        model.free()


def _resolve_infeasible_or_unbounded(model: Model, request: Request, outcome: Outcome) -> str:
    """Return the native status after solving with no objective: feasible implies unbounded."""
    model.freeTransform()
    model.setObjective(0.0)
    model.setParam("misc/allowstrongdualreds", False)
    remaining_seconds = max(0.0, request.time_limit_seconds - outcome.seconds)
    model.setParam("limits/time", min(remaining_seconds, SOLVER_INFINITY))
    with outcome.solving():
        model.optimize()
    outcome.curve.clear()
    return "unbounded" if model.getNSols() else model.getStatus()


def _read_statistics(model: Model, outcome: Outcome) -> None:
    """Fill in the component statistics of `outcome`. The text format takes 2 ms, JSON 20 ms."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="replace") as file:
        model.writeStatistics(file.name)
        lines = file.read().splitlines()
    group, success_column = None, None
    for line in lines:
        label, _, rest = line.partition(":")
        if not line.startswith(" "):
            group, heading = _STATISTICS_TABLES.get(label.strip(), (None, None))
            success_column = rest.split().index(heading) if heading in rest.split() else None
        elif group and (cells := rest.split()) and cells[0] != "-":
            success_count = "-" if success_column is None else cells[success_column]
            if float(cells[0]) or success_count not in ("-", "0"):
                component = f"{group}/{label.strip()}"
                outcome.component_seconds[component] = float(cells[0])
                if success_count.isdigit():
                    outcome.component_successes[component] = int(success_count)
