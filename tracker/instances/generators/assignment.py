"""Generators of scheduling and assignment problems."""

from itertools import combinations

import numpy as np
from numpy.random import Generator
from pyscipopt import Model, quicksum


def build_job_shop(rng: Generator, size: float) -> Model:
    """Return Manne's (1960) disjunctive makespan model, with data as in Taillard (1993)."""
    job_count = max(2, round(6 * size**0.5))
    machine_count = max(2, round(18 * size / job_count))
    durations = rng.integers(1, 100, (job_count, machine_count)).tolist()
    horizon = sum(map(sum, durations))
    model = Model()
    makespan = model.addVar("makespan", obj=1)
    starts = [
        [model.addVar(f"start_{j}_{m}") for m in range(machine_count)] for j in range(job_count)
    ]
    for start, duration in zip(starts, durations, strict=True):
        route = rng.permutation(machine_count).tolist()
        for m, next_start in zip(route, [*(start[m] for m in route[1:]), makespan], strict=True):
            model.addCons(start[m] + duration[m] <= next_start)
    for m in range(machine_count):
        for i, j in combinations(range(job_count), 2):
            i_precedes_j = model.addVar(f"before_{i}_{j}_{m}", "B")
            model.addCons(
                starts[i][m] + durations[i][m] <= starts[j][m] + horizon * (1 - i_precedes_j)
            )
            model.addCons(starts[j][m] + durations[j][m] <= starts[i][m] + horizon * i_precedes_j)
    return model


def build_item_placement(rng: Generator, size: float) -> Model:
    """Return ML4CO's item placement: balance three resources by moving at most half the copies.

    The initial placement is within the capacities, so the model is feasible.
    """
    item_count, bin_count, resource_count = max(3, round(8 * size)), max(3, round(4 * size**0.5)), 3
    demands = rng.integers(1, 101, (item_count, resource_count))
    copy_counts = rng.integers(1, 3, item_count)
    initial_placement = np.array(
        [rng.permutation(bin_count) < copy_count for copy_count in copy_counts]
    )
    mean_loads = copy_counts @ demands / bin_count
    initial_loads: np.ndarray = initial_placement.T @ demands
    min_capacities: np.ndarray = np.ceil(1.5 * mean_loads)
    capacities = np.maximum(initial_loads, min_capacities)
    model = Model()
    placed = [
        [model.addVar(f"place_{i}_{b}", "B") for b in range(bin_count)] for i in range(item_count)
    ]
    for item_placements, copy_count in zip(placed, copy_counts, strict=True):
        model.addCons(quicksum(item_placements) == copy_count)
    model.addCons(
        quicksum(placed[i][b] for i, b in np.argwhere(~initial_placement)) <= copy_counts.sum() // 2
    )
    for r in range(resource_count):
        max_deficit = model.addVar(f"worst_deficit_{r}", obj=bin_count * resource_count)
        for b in range(bin_count):
            load = quicksum(placed[i][b] * int(demands[i, r]) for i in range(item_count))
            deficit = model.addVar(f"deficit_{b}_{r}", obj=1)
            model.addCons(load <= capacities[b, r])
            model.addCons(load + deficit >= mean_loads[r].round(2))
            model.addCons(deficit <= max_deficit)
    return model
