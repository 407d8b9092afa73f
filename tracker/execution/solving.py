"""Solve an instance in production: run the recommended configuration, check and record."""

import dataclasses
import functools
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import StoreError
from tracker.execution.bounds import compute_relative_gap
from tracker.execution.campaign import build_request
from tracker.execution.retries import RetrySequence, RunFunction
from tracker.execution.single_run import supervise_run
from tracker.execution.solve_records import record_solve, resolve_solve_setup
from tracker.instances.stored import StoredInstance
from tracker.jobs.progress import Progress
from tracker.processes.worker import Worker
from tracker.runs import Reformulation, RunRequest, RunResult, RunStatus
from tracker.serving.output_files import write_solution
from tracker.serving.recommendation import RecommendationBatch, require_settings
from tracker.spaces.configuration import Configuration
from tracker.store.database import Store
from tracker.store.records import Setup


@dataclass(frozen=True)
class Solved:
    """The result of `solve`, over all its runs."""

    instance: str
    status: str
    objective: float | None
    """None unless there is a solution that passed the check."""
    seconds: float
    dual_bound: float | None
    nodes: int | None
    configuration: str
    model_version: int | None
    reason: str
    fault: str | None
    """Why the run failed, if it did."""
    solver: str
    """The solver whose answer this is."""
    gap: float | None
    """The relative gap between `objective` and `dual_bound`, from 0 to 1; None if no solution."""
    values: dict[str, float] | None = dataclasses.field(repr=False)


def solve_recommended(
    store: Store,
    worker: Worker,
    batch: RecommendationBatch,
    time_limit: float | None,
    solution_path: Path | None,
    progress: Progress,
    aliases: Mapping[str, str] | None = None,
) -> Solved:
    """Solve the one instance of `batch` in `worker`, write `solution_path` if there is a solution,
    and return the result."""
    make_run = functools.partial(run_in_worker, store, worker, batch, aliases or {})
    solved = solve_with_retries(batch, resolve_solve_setup(batch, time_limit), make_run, progress)
    if solution_path and solved.objective is not None and solved.values is not None:
        write_solution(solution_path, solved.objective, solved.values)
    elif solution_path:
        progress.note(f"There is no solution, so {solution_path} is not written.")
    return solved


def run_in_worker(
    store: Store,
    worker: Worker,
    batch: RecommendationBatch,
    aliases: Mapping[str, str],
    configuration: Configuration,
    setup: Setup,
    reformulation: Reformulation | None,
) -> RunResult:
    """Solve the stored copy of the instance of `batch` once, and return the recorded result."""
    (target,) = batch.targets
    assert target.directory
    request = build_request(setup, configuration, target.instance_id, target.directory)
    request = dataclasses.replace(
        request, keeps_solution=True, reformulation=reformulation, aliases=aliases
    )
    result = _run_with_writable_directory(worker, request)
    if reformulation:
        marker = {"miptrack/reformulation": reformulation.method}
        setup = dataclasses.replace(setup, fixed=setup.fixed | marker)
        with suppress(StoreError):  # another solver's default may not be stored yet
            store.record_rows(configurations=[vars(configuration)])
    return record_solve(
        store, batch.recommender.family, setup, request, result, target.after_run_id
    )


def _run_with_writable_directory(worker: Worker, request: RunRequest) -> RunResult:
    """SCIP writes its own model file into the instance directory. If that fails, use a copy."""
    try:
        return supervise_run(worker, request)
    except StoreError:
        with tempfile.TemporaryDirectory() as directory:
            copy = shutil.copytree(request.instance_directory, Path(directory, "instance"))
            copy.chmod(0o700)
            return supervise_run(worker, dataclasses.replace(request, instance_directory=copy))


def solve_with_retries(
    batch: RecommendationBatch,
    setup: Setup,
    make_run: RunFunction,
    progress: Progress,
    can_reformulate: bool = True,
) -> Solved:
    """Run the recommended configuration and any retries that it needs, and return the result.

    The keys of its `values` are the variable names of the stored instance.
    """
    recommender = batch.recommender
    (recommendation,), (target,) = batch.recommendations, batch.targets
    assert target.directory
    require_settings(recommendation)
    recommended = recommender.get_configuration(
        recommender.space.find_nearest_point(recommendation.changes)
    )
    baseline = recommender.get_configuration(recommender.space.default)
    retries = RetrySequence(setup, make_run, progress)
    configuration, result = retries.run(recommended, baseline, can_reformulate)
    best = retries.best_solution
    objective = best.objective if best else None
    dual_bound = None if result.status == RunStatus.WRONG else result.dual_bound
    return Solved(
        instance=recommendation.instance,
        status=str(result.status),
        objective=objective,
        seconds=retries.elapsed_seconds,
        dual_bound=dual_bound,
        nodes=result.nodes,
        configuration=(
            recommendation.configuration if configuration == recommended else configuration.name
        ),
        model_version=recommender.version,
        reason="; ".join(retries.reasons) or recommendation.reason,
        fault=result.fault,
        solver=configuration.solver,
        gap=None if objective is None else compute_relative_gap(objective, dual_bound),
        values=StoredInstance(target.directory).map_values_to_names(best.values) if best else None,
    )
