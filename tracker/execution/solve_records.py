"""The setup of a production solve, and its row in the database."""

import dataclasses
from contextlib import suppress

from tracker.errors import InputError, SolverUnavailableError, StoreError, UsageError
from tracker.execution.best_solution import open_best_solution
from tracker.execution.campaign import build_observation_row
from tracker.execution.pool import get_machine_type
from tracker.registry.saved_setups import get_default_setup, get_serving_setup
from tracker.registry.scenarios import get_native_time_limit
from tracker.registry.versions import update_exclusions
from tracker.runs import RunRequest, RunResult
from tracker.serving.recommendation import RecommendationBatch
from tracker.solvers import load_solver
from tracker.store.database import Store
from tracker.store.records import Setup

_LOCK_TIMEOUT_SECONDS = 1.0


def resolve_solve_setup(batch: RecommendationBatch, time_limit: float | None) -> Setup:
    """Return the setup of `batch` with this machine and the installed solver version.

    The time limit of the tuning runs does not apply to a production solve, so `time_limit`
    replaces it.
    """
    recommender = batch.recommender
    try:
        solver = load_solver(recommender.solver)
    except UsageError as error:
        raise SolverUnavailableError(
            f"{recommender.family} holds results of {recommender.solver}, which miptrack cannot "
            "run. Use `recommend`, and solve with your own program."
        ) from error
    if batch.setup:
        setup = get_serving_setup(batch.setup)
    else:  # a champion cache of release 0.1.0 has its setup only as native settings
        fixed = dict(recommender.fixed_parameters)
        setup = get_default_setup(recommender.solver)
        gaps = [
            float(fixed.pop(name))
            for name in recommender.fixed_parameters
            if solver.ROLES.get(name) == "gap"
        ]
        setup = dataclasses.replace(
            setup, stopping_gap=max(gaps, default=setup.stopping_gap), fixed=fixed
        )
    return dataclasses.replace(
        setup,
        solver_version=solver.version(),
        machine=get_machine_type(),
        time_limit_seconds=time_limit or get_native_time_limit(recommender.solver, setup.fixed),
        stopping_gap=setup.stopping_gap if batch.gap is None else batch.gap,
    )


def record_solve(
    store: Store,
    family: str,
    setup: Setup,
    request: RunRequest,
    result: RunResult,
    runs_after: int = 0,
) -> RunResult:
    """Record the run under `setup`, and return `result` with the database's status and fault.

    The database compares it with the instance's runs whose `run_id` exceeds `runs_after`. If the
    database is unavailable, `result` is returned unchanged.
    """
    row = build_observation_row(request, result) | {"setup_id": setup.setup_id}
    with suppress(StoreError):
        store.record_rows(setups=[setup.to_row()], observations=[row])
        with store.write(timeout_seconds=_LOCK_TIMEOUT_SECONDS) as session:
            stored = session.fetch_row(
                "select_run_status",
                runs_after=runs_after,
                instance_id=request.instance_id,
                configuration_id=request.configuration_id,
                finished_at=row["finished_at"],
            )
            assert stored
            status, fault = stored["status"] or result.status, stored["fault"] or result.fault
            result = dataclasses.replace(result, status=status, fault=fault)
            if stored["is_any_wrong"]:
                update_exclusions(store, session, family)
            if best_solution := open_best_solution(store, session, family):
                with suppress(InputError):  # an unwritable file must not fail the solve
                    best_solution.save_if_better(request.instance_id, result)
    return result
