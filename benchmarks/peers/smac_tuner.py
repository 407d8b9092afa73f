"""SMAC3: the algorithm-configuration facade with miptrack's features, log cost and capping."""

import math
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from peers.task import Trajectory, TuningTask
from tracker.selection.scaling import Scaler
from tracker.store.records import load_features

SLACK_FACTOR = 1.3


def build_configuration_space(task: TuningTask) -> Any:
    import ConfigSpace as cs

    space = cs.ConfigurationSpace(seed=task.seed)
    for name, dimension in task.dimensions.items():
        values = list(range(dimension.value_count))
        space.add(
            cs.Categorical(name, values, default=dimension.default, ordered=dimension.is_ordered)
        )
    for name, dimension in task.dimensions.items():
        conditions = [
            cs.InCondition(space[name], space[parent], values)
            for parent, values in dimension.parents.items()
        ]
        if conditions:
            space.add(cs.AndConjunction(*conditions) if len(conditions) > 1 else conditions[0])
    return space


def compute_instance_features(task: TuningTask) -> dict[str, list[float]]:
    from sklearn.decomposition import PCA

    with task.campaign.store.read() as session:
        vectors = load_features(session, task.instance_ids)
    # SMAC reduces features to four components anyway, and its own reduction fails in version 2.4.
    components = PCA(4, random_state=0).fit_transform(Scaler.fit(vectors).transform(vectors))
    return dict(zip(map(str, task.instance_ids), components.tolist(), strict=True))


def run_smac(task: TuningTask) -> Trajectory:
    """Run SMAC3 from the solvers' defaults, and return its trajectory."""
    from ConfigSpace import Configuration
    from smac import AlgorithmConfigurationFacade, Scenario
    from smac.acquisition.maximizer import LocalAndSortedRandomSearch
    from smac.runhistory import TrialValue
    from smac.runhistory.encoder import RunHistoryLogEncoder

    warnings.simplefilter("ignore")
    space, features = build_configuration_space(task), compute_instance_features(task)
    other_defaults = [Configuration(space, dict(choice)) for choice in task.list_defaults()[1:]]
    lock = threading.Lock()
    with tempfile.TemporaryDirectory() as directory:
        scenario = Scenario(
            space,
            output_directory=Path(directory),
            deterministic=True,  # there are more instances than it will reach
            n_trials=100_000,
            instances=list(features),
            instance_features=features,
            adaptive_capping=True,
            adaptive_capping_slackfactor=SLACK_FACTOR,
            # It bounds the sum of the incumbent's runs.
            runtime_cutoff=int(task.budget_seconds * task.worker_count),
            seed=task.seed,
        )
        tuner = AlgorithmConfigurationFacade(
            scenario,
            lambda config, instance, seed, cutoff: 0.0,  # unused with ask and tell
            initial_design=AlgorithmConfigurationFacade.get_initial_design(
                scenario, additional_configs=other_defaults
            ),
            runhistory_encoder=RunHistoryLogEncoder(scenario),
            # At its default size this search takes seconds, which is as long as the solves.
            acquisition_maximizer=LocalAndSortedRandomSearch(
                space, challengers=300, local_search_iterations=2, max_steps=5, seed=task.seed
            ),
            logging_level=40,
            overwrite=True,
        )

        def run_trials(_: int) -> None:
            with suppress(TimeoutError):
                while True:
                    with lock:
                        trial = tuner.ask()
                    cap_seconds = (trial.additional_info or {}).get("cutoff") or math.inf
                    seconds = task.measure_seconds(
                        dict(trial.config), int(trial.instance), cap_seconds
                    )
                    with lock:
                        tuner.tell(trial, TrialValue(cost=seconds, time=seconds), save=False)
                        if incumbent := tuner.intensifier.get_incumbent():
                            task.report_incumbent(dict(incumbent))

        with ThreadPoolExecutor(task.worker_count) as executor:
            list(executor.map(run_trials, range(task.worker_count)))
    return task.trajectory
