"""Find the solvers whose licence and constraint types cover all instances of a family."""

import dataclasses
from collections.abc import Sequence

from tracker.errors import InputError, SolverUnavailableError
from tracker.execution.campaign import build_request
from tracker.execution.pool import Runner
from tracker.jobs.progress import Progress
from tracker.registry.scenarios import ResolvedSetup
from tracker.selection.structural_similarity import CONSTRUCT_FEATURES
from tracker.store.database import Store
from tracker.store.records import load_features

_LICENSED_SIZE_FEATURES = ("variables", "rows")
_TRIAL_SECONDS = 0.01


def filter_capable_setups(
    store: Store,
    setups: Sequence[ResolvedSetup],
    instance_ids: Sequence[int],
    runner: Runner,
    progress: Progress,
) -> list[ResolvedSetup]:
    """Return the setups whose solver accepts the most demanding instances, or else the first.

    A champion must solve every instance, so one refusal rules a solver out. The trials stop at
    once and measure nothing, so they are not recorded.
    """
    if len(setups) == 1:
        return list(setups)
    trial_ids = _select_largest_instances(store, instance_ids)
    capable_setups, refusals = [], {}
    for resolved in setups:
        setup, baseline = resolved.scenario.setup, resolved.scenario.baseline
        requests = (
            build_request(setup, baseline, instance_id, store.get_instance_directory(instance_id))
            for instance_id in trial_ids
        )
        try:
            for request in requests:
                runner.submit(dataclasses.replace(request, cap_seconds=_TRIAL_SECONDS)).result()
            capable_setups.append(resolved)
        except (SolverUnavailableError, InputError) as error:
            refusals[setup.solver] = str(error)
    if not capable_setups:
        capable_setups = [setups[0]]
        del refusals[setups[0].scenario.setup.solver]
    for solver, message in refusals.items():
        progress.note(f"{solver} is left out. {message}")
    return capable_setups


def _select_largest_instances(store: Store, instance_ids: Sequence[int]) -> set[int]:
    """Return the instance with the most variables, rows, and constraints of each special type."""
    with store.read() as session:
        features = dict(zip(instance_ids, load_features(session, instance_ids), strict=True))
    return {
        max(instance_ids, key=lambda instance_id: features[instance_id].get(name) or 0)
        for name in (*_LICENSED_SIZE_FEATURES, *CONSTRUCT_FEATURES)
    }
