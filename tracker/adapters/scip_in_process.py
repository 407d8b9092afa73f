"""Solve a user's own PySCIPOpt Model in this process, where its plug-ins and callbacks live."""

import dataclasses
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tracker.adapters.scip_customization import (
    count_search_customizations,
    get_protected_parameters,
)
from tracker.errors import UsageError
from tracker.execution.bounds import compute_relative_gap
from tracker.execution.campaign import build_request
from tracker.execution.checking.answers import check_answer
from tracker.execution.checking.feasibility import compute_objective, find_violation, round_solution
from tracker.execution.single_run import GRACE_SECONDS, convert_outcome
from tracker.execution.solve_records import record_solve, resolve_solve_setup
from tracker.execution.solving import Solved, run_in_worker, solve_with_retries
from tracker.instances.stored import StoredInstance
from tracker.jobs.progress import Progress
from tracker.processes.worker_cache import get_cached_worker
from tracker.runs import Reformulation, RunResult, RunStatus
from tracker.serving.recommendation import RecommendationBatch
from tracker.solvers import scip
from tracker.solvers.base import Outcome, normalize_bound
from tracker.solvers.common import omit_parameters
from tracker.spaces.configuration import Configuration
from tracker.spaces.space import Settings
from tracker.store.database import Store
from tracker.store.records import Setup

_EXPORTABLE_CONSTRAINT_TYPES = {
    "linear", "setppc", "logicor", "knapsack", "varbound", "SOS1", "SOS2", "indicator", "nonlinear",
}  # fmt: skip
_PROBLEM_PLUGIN_PREFIXES = ("constraints/", "pricers/", "benders/")
_STATUSES = scip.STATUSES | {
    "userinterrupt": "interrupted",
    "inforunbd": "infeasible_or_unbounded",
}
_UNRECORDED_STATUSES = ("interrupted", "infeasible_or_unbounded")
_SCIP_INFINITY = 1e20


def solve_in_process(
    store: Store,
    model: Any,
    variables: Mapping[str, Any],
    batch: RecommendationBatch,
    time_limit: float | None,
    progress: Progress,
) -> Solved:
    """Solve `model` with the recommended configuration, and return the result.

    The model's protected parameters keep their values.
    The run's setup lists those parameters and the model's search customizations as fixed settings,
    so a customized run is never compared with a plain one.
    """
    recommender, (target,) = batch.recommender, batch.targets
    if recommender.solver != "scip":
        raise UsageError(
            f"{recommender.family} uses {recommender.solver}, and a PySCIPOpt Model is solved by "
            "SCIP. Name a family that was tuned with SCIP."
        )
    assert target.directory
    instance = StoredInstance(target.directory)
    problem, names = instance.load(), instance.load_variable_names()
    protected = get_protected_parameters(model)
    customizations = count_search_customizations(model)
    has_start_solution = model.getNSols() > 0
    unexported_part = _find_unexported_part(model, protected)
    if not variables.keys() >= set(names):
        unexported_part = unexported_part or "negated variables"
    if unexported_part:
        progress.note(
            f"{target.name} has {unexported_part}, which its stored copy lacks. "
            "The solve is neither checked nor recorded."
        )

    aliases = {symbol: variable.name for symbol, variable in variables.items()}
    rows = enumerate(model.getConss(), model.getParam("write/genericnamesoffset"))
    aliases |= {f"c{index}": row.name for index, row in rows}

    def get_solution() -> np.ndarray | None:
        if not _has_solution(model):
            return None
        return np.array([model.getSolVal(model.getBestSol(), variables[name]) for name in names])

    def make_run(
        configuration: Configuration, setup: Setup, reformulation: Reformulation | None
    ) -> RunResult:
        if reformulation:
            # The stored copy is reformulated, never the user's model. It has none of the user's
            # plug-ins, and so none of their parameters.
            fixed = {name: value for name, value in setup.fixed.items() if name in scip.defaults()}
            setup = dataclasses.replace(setup, fixed=fixed)
            with get_cached_worker() as worker:
                return run_in_worker(
                    store, worker, batch, aliases, configuration, setup, reformulation
                )
        if model.getStageName() != "PROBLEM":
            _free_transform(model, keep_solutions=has_start_solution)
        request = build_request(setup, configuration, target.instance_id, instance.directory)
        request = dataclasses.replace(request, keeps_solution=True, aliases=aliases)
        settings = omit_parameters(request.settings, scip.OUTPUT_PARAMETERS)
        time_setting = {"limits/time": min(setup.time_limit_seconds, _SCIP_INFINITY)}
        outcome = _optimize(model, settings | time_setting)
        if unexported_part:
            return dataclasses.replace(convert_outcome(outcome, problem.sense), fault=None)
        outcome.values = get_solution()
        deadline = time.monotonic() + setup.time_limit_seconds - outcome.seconds + GRACE_SECONDS
        result = check_answer(request, problem, outcome, problem, deadline)
        if outcome.status in _UNRECORDED_STATUSES:
            return dataclasses.replace(result, status=outcome.status)
        recorded_setup = dataclasses.replace(setup, fixed=setup.fixed | customizations)
        return record_solve(
            store, recommender.family, recorded_setup, request, result, target.after_run_id
        )

    setup = _resolve_setup(batch, protected, time_limit)
    solved = solve_with_retries(batch, setup, make_run, progress, not unexported_part)
    objective, checked_values = solved.objective, solved.values or {}
    if unexported_part:
        objective = model.getSolObjVal(model.getBestSol()) if _has_solution(model) else None
    elif (scip_values := get_solution()) is not None and not find_violation(
        problem, scip_values, objective
    ):
        rounded = round_solution(problem, scip_values)  # the model keeps SCIP's solution and status
        objective, checked_values = (
            compute_objective(problem, rounded),
            instance.map_values_to_names(rounded),
        )
    elif scip_values is not None or checked_values:
        _replace_solutions(model, variables, checked_values)
    if objective is None:
        return solved
    values = {symbol: model.getSolVal(model.getBestSol(), v) for symbol, v in variables.items()}
    gap = compute_relative_gap(objective, solved.dual_bound)
    return dataclasses.replace(solved, objective=objective, gap=gap, values=values | checked_values)


def _has_solution(model: Any) -> bool:
    """Return whether `model` has a solution and is neither infeasible nor unbounded.

    With an objective limit, SCIP keeps solutions of a model that it calls infeasible.
    """
    is_excluded = model.getStatus() in ("infeasible", "unbounded", "inforunbd")
    return model.getNSols() > 0 and not is_excluded


def _replace_solutions(
    model: Any, variables: Mapping[str, Any], values: Mapping[str, float]
) -> None:
    """Discard SCIP's solutions, and give `model` the checked `values` unless they are empty."""
    _free_transform(model, keep_solutions=False)
    if values:
        solution = model.createSol()
        for symbol, value in values.items():
            model.setSolVal(solution, variables[symbol], value)
        model.addSol(solution)


def _find_unexported_part(model: Any, protected: Settings) -> str | None:
    """Describe a part of `model` that its exported file lacks, or return None.

    Such a model is a different problem, so its runs could contradict those of the file.
    """
    for name in protected.keys() - scip.defaults().keys():  # a plug-in brings its parameters
        if name.startswith(_PROBLEM_PLUGIN_PREFIXES):
            return f"the plug-in {name.rpartition('/')[0]}"
    for row in model.getConss():
        if (constraint_type := row.getConshdlrName()) not in _EXPORTABLE_CONSTRAINT_TYPES:
            return f"a constraint of type {constraint_type}"
        if not row.isChecked():
            return f"the optional constraint {row.name}"
    return None if normalize_bound(model.getObjlimit()) is None else "an objective limit"


def _resolve_setup(
    batch: RecommendationBatch, protected: Settings, time_limit: float | None
) -> Setup:
    fixed = dict(protected)
    model_time_limit = float(fixed.pop("limits/time", math.inf))
    setup = resolve_solve_setup(batch, time_limit or normalize_bound(model_time_limit))
    return dataclasses.replace(
        setup,
        stopping_gap=float(fixed.pop("limits/gap", setup.stopping_gap)),
        threads=int(fixed.pop("lp/threads", setup.threads)),
        fixed=setup.fixed | fixed,
    )


def _free_transform(model: Any, keep_solutions: bool) -> None:
    """Free the transformed problem, and discard its solutions unless `keep_solutions`.

    By default SCIP keeps the solutions of a solve as start solutions for the next.
    """
    previous_value = model.getParam("misc/transsolsorig")
    model.setParam("misc/transsolsorig", keep_solutions)
    model.freeTransform()
    model.setParam("misc/transsolsorig", previous_value)


def _optimize(model: Any, settings: Settings) -> Outcome:
    """Solve `model` with `settings`, and return the outcome.

    The parameters are restored, or the next solve would treat them as set by the user.
    """
    outcome, original_parameters = Outcome(), model.getParams()
    try:
        model.setParams(settings)
        with outcome.solving():
            model.optimize()
    finally:
        # SCIP itself changes some parameters during a solve.
        model.setParams(dict(original_parameters.items() - model.getParams().items()))
    outcome.solver_status = model.getStatus()
    other_status = RunStatus.TIME_LIMIT if "limit" in outcome.solver_status else RunStatus.CRASHED
    outcome.status = _STATUSES.get(outcome.solver_status, other_status)
    outcome.nodes, outcome.dual_bound = (
        model.getNTotalNodes(),
        normalize_bound(model.getDualbound()),
    )
    if _has_solution(model):
        outcome.primal_bound = model.getSolObjVal(model.getBestSol())
    outcome.trace(outcome.seconds, outcome.primal_bound, outcome.dual_bound)
    return outcome
