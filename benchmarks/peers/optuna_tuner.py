"""Optuna: TPE on log time with the Wilcoxon pruner.

Optuna has no capping of its own, so runs stop at three times the best seen on the instance.
"""

import math
import random
import statistics
import warnings
from typing import Any

from harness import SHIFT_SECONDS

from peers.task import Trajectory, TuningTask

INSTANCE_COUNT = 6
CAP_FACTOR = 3.0


def run_optuna(task: TuningTask) -> Trajectory:
    """Run Optuna from the solvers' defaults, and return its trajectory."""
    import optuna

    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    rng = random.Random(task.seed)
    best_seconds = dict.fromkeys(rng.sample(list(task.instance_ids), INSTANCE_COUNT), math.inf)
    complete_means = [math.inf]

    def evaluate_trial(trial: Any) -> float:
        choice, losses = {}, []
        for name, dimension in task.dimensions.items():
            if task.is_active(name, choice):
                choice[name] = trial.suggest_categorical(name, list(range(dimension.value_count)))
        for step, instance_id in rng.sample(list(enumerate(best_seconds)), len(best_seconds)):
            seconds = task.measure_seconds(
                choice, instance_id, CAP_FACTOR * best_seconds[instance_id]
            )
            best_seconds[instance_id] = min(best_seconds[instance_id], seconds)
            losses.append(math.log(seconds + SHIFT_SECONDS))
            trial.report(losses[-1], step)
            if trial.should_prune():
                break
        mean = statistics.fmean(losses)
        if len(losses) == len(best_seconds) and mean < min(complete_means):
            complete_means.append(mean)
            task.report_incumbent(choice)
        return mean

    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=task.seed, n_startup_trials=5),
        pruner=optuna.pruners.WilcoxonPruner(p_threshold=0.25, n_startup_steps=1),
    )
    for choice in task.list_defaults():
        study.enqueue_trial(dict(choice))
    study.optimize(
        evaluate_trial, timeout=task.remaining_seconds, n_jobs=task.worker_count, catch=TimeoutError
    )
    return task.trajectory
