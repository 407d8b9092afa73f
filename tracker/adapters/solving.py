"""Recommend for, or solve, a model that is built in a user's PySCIPOpt, Pyomo or PuLP code."""

import dataclasses
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tracker.adapters.export import ExportedModel, export_model
from tracker.cssp.recommender import Recommendation
from tracker.errors import InputError, UsageError
from tracker.execution.solving import Solved, solve_recommended
from tracker.instances.files import compute_instance_id
from tracker.jobs.progress import Progress
from tracker.processes.worker import Worker
from tracker.processes.worker_cache import get_cached_worker
from tracker.serving.options import RecommendationOptions
from tracker.serving.recommendation import (
    RecommendationBatch,
    ensure_database,
    open_recommendations,
)
from tracker.serving.targets import Target
from tracker.store.database import Store


def recommend_for_model(
    store: Store, model: Any, options: RecommendationOptions, name: str | None, progress: Progress
) -> Recommendation:
    """Return the recommendation for `model`, without solving it."""
    with _export_and_recommend(store, model, options, name, progress) as (exported, _, batch):
        (recommendation,) = batch.recommendations
    ensure_database(store)
    if exported.load_solution is None and recommendation.solver == "scip":
        return _keep_protected_parameters(recommendation, model)
    return recommendation


def _keep_protected_parameters(recommendation: Recommendation, model: Any) -> Recommendation:
    """Make `parameters` safe to pass to `setParams` of the PySCIPOpt `model`."""
    from tracker.adapters.scip_customization import get_protected_parameters

    protected = get_protected_parameters(model)
    overrides = {
        name: protected[name]
        for name, value in sorted(recommendation.parameters.items())
        if protected.get(name, value) != value
    }
    if not overrides:
        return recommendation
    names = textwrap.shorten(", ".join(overrides), 200, placeholder=" ...")
    return dataclasses.replace(
        recommendation,
        parameters=recommendation.parameters | overrides,
        reason=f"{recommendation.reason}; the model keeps its own values of {names}",
    )


def solve_model(
    store: Store,
    model: Any,
    options: RecommendationOptions,
    name: str | None,
    time_limit: float | None,
    progress: Progress,
) -> Solved:
    """Solve `model`, load the solution into it, and return the values by its variable names."""
    with _export_and_recommend(store, model, options, name, progress) as (exported, worker, batch):
        if exported.load_solution:
            solved = solve_recommended(
                store, worker, batch, time_limit, None, progress, exported.aliases
            )
            exported.load_solution(solved)
        else:
            from tracker.adapters.scip_in_process import solve_in_process

            if model.getStageName() != "PROBLEM":
                raise UsageError(
                    f"SCIP has already worked on {exported.name}. Call its freeTransform() first."
                )
            solved = solve_in_process(store, model, exported.variables, batch, time_limit, progress)
    values_by_symbol = solved.values
    values_by_name = (
        {v.name: values_by_symbol[symbol] for symbol, v in exported.variables.items()}
        if values_by_symbol
        else None
    )
    return dataclasses.replace(solved, values=values_by_name)


@contextmanager
def _export_and_recommend(
    store: Store, model: Any, options: RecommendationOptions, name: str | None, progress: Progress
) -> Iterator[tuple[ExportedModel, Worker, RecommendationBatch]]:
    """Export `model` to a temporary file, and yield it with a worker and its recommendation."""
    with (
        tempfile.TemporaryDirectory() as directory,
        get_cached_worker() as worker,
        ExitStack() as stack,
    ):
        exported = export_model(model, Path(directory))
        name = name or exported.name
        try:
            target = Target(name, exported.path, compute_instance_id(exported.path))
            batch = stack.enter_context(
                open_recommendations(store, worker, [target], options, progress)
            )
        except InputError as error:
            raise InputError(str(error).replace(str(exported.path), f"The model {name}")) from None
        yield exported, worker, batch
