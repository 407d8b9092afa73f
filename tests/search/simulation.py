"""A simulated solver with known true times, for the tests of the searches.

A cost function takes a point and an instance, and returns the true seconds of the run and the
seconds of each solver component.
"""

import math
import random

from threadpoolctl import threadpool_limits

from tracker.runs import RunResult, RunStatus
from tracker.search.model_based import ModelBasedSearch
from tracker.search.run_history import RunHistory, Search
from tracker.spaces.compiler import compile_space

TIME_LIMIT, TIME_SHIFT = 100.0, 0.1
ODD_INSTANCES = range(1, 37, 2)
COMPONENTS = [f"component{index}" for index in range(12)]
SPACE = compile_space(
    {
        "parameters": {
            name: {"values": [0, 1], "default": 1, "spends_on": [f"{name}/"]} for name in COMPONENTS
        }
        | {"rule": {"values": ["a", "b", "c"], "default": "a", "weight": 6}}
    },
    None,
)


def get_true_cost(point, instance):
    """component0 wastes most of the time, component1 is essential, and rule c is the fastest on
    even instances."""
    component_seconds = {
        f"{name}/": is_enabled * (3.0 if name == "component0" else 0.01)
        for name, is_enabled in zip(COMPONENTS, point, strict=False)
    }
    other_seconds = (1 if point[1] else 20) * (1, 1.5, 3 if instance % 2 else 0.3)[point[-1]]
    return other_seconds + sum(component_seconds.values()), component_seconds


def create_model_based_search(history, clusters=(ODD_INSTANCES,), screening_time_limit=None):
    return ModelBasedSearch(history, clusters, [], 0, 400, screening_time_limit)


def simulate_search(
    cost_function,
    budget_seconds,
    create_search=create_model_based_search,
    seed=0,
    noise_std=0.2,
    space=SPACE,
) -> tuple[Search, RunHistory]:
    """Return the search and its run history after `budget_seconds` of simulated solver time."""
    history, rng, used_seconds = RunHistory(space, TIME_LIMIT, TIME_SHIFT), random.Random(seed), 0.0
    search: Search = create_search(history)
    requests = search.generate_requests()
    with threadpool_limits(1):
        while used_seconds < budget_seconds:
            history.used_budget_fraction = used_seconds / budget_seconds
            history.add_pending(request := next(requests))
            true_seconds, component_seconds = cost_function(request.point, request.instance_index)
            uncapped_seconds = true_seconds * rng.lognormvariate(0, noise_std)
            seconds = min(uncapped_seconds, request.cap_seconds or math.inf)
            is_capped = seconds < uncapped_seconds
            result = RunResult(
                RunStatus.CAPPED if is_capped else RunStatus.OPTIMAL,
                seconds,
                loss=math.log(seconds + TIME_SHIFT),
                gap=1.0 if is_capped else 0.0,
                component_seconds=component_seconds,
                component_successes={
                    name: 100 if name.startswith("cuts/") else 0 for name in component_seconds
                },
            )
            history.add_result(request, result)
            used_seconds += seconds
    return search, history
