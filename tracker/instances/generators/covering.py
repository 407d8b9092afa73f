"""Generators of covering problems: satisfy every demand at minimum cost."""

import numpy as np
from numpy.random import Generator
from pyscipopt import Model, quicksum


def build_set_cover(rng: Generator, size: float) -> Model:
    """Return a set cover model after Balas and Ho (1980), with density 5% and costs 1 to 100.

    No column is empty, and each row has at least two entries.
    """
    row_count, column_count = max(4, round(300 * size)), max(4, round(300 * size))
    incidence = rng.random((row_count, column_count)) < 0.05
    incidence[rng.integers(row_count, size=column_count), np.arange(column_count)] = True
    model = Model()
    chosen = [
        model.addVar(f"set_{j}", "B", obj=int(rng.integers(1, 101))) for j in range(column_count)
    ]
    for row in incidence:
        row[rng.choice(column_count, 2, replace=False)] = True
        model.addCons(quicksum(chosen[j] for j in np.flatnonzero(row)) >= 1)
    return model


def build_facility_location(rng: Generator, size: float) -> Model:
    """Return a capacitated facility location model after Cornuéjols, Sridharan and Thizy (1991).

    The total capacity is five times the total demand.
    """
    customer_count, site_count = max(3, round(40 * size)), max(3, round(25 * size))
    demands = rng.integers(5, 36, customer_count)
    capacities = rng.integers(10, 161, site_count)
    fixed_costs = rng.integers(100, 111, site_count) * np.sqrt(capacities) + rng.integers(
        0, 91, site_count
    )
    capacities = np.ceil(capacities * 5 * demands.sum() / capacities.sum())
    distances = np.linalg.norm(
        rng.random((customer_count, 1, 2)) - rng.random((site_count, 2)), axis=2
    )
    costs = (10 * distances * demands[:, None]).round(2)
    model = Model()
    opened = [model.addVar(f"open_{j}", "B", obj=round(fixed_costs[j])) for j in range(site_count)]
    served = [
        [model.addVar(f"serve_{i}_{j}", ub=1, obj=costs[i, j]) for j in range(site_count)]
        for i in range(customer_count)
    ]
    for shares in served:
        model.addCons(quicksum(shares) >= 1)
        for share, site in zip(shares, opened, strict=True):
            model.addCons(share <= site)
    for j, site in enumerate(opened):
        load = quicksum(shares[j] * int(demands[i]) for i, shares in enumerate(served))
        model.addCons(load <= site * capacities[j])
    model.addCons(quicksum(opened[j] * capacities[j] for j in range(site_count)) >= demands.sum())
    return model


def build_workload(rng: Generator, size: float) -> Model:
    """Return ML4CO's workload apportionment: the cheapest workers that tolerate any one failure."""
    worker_count, job_count = max(4, round(22 * size)), max(2, round(9 * size))
    eligible_workers_by_job = [
        rng.choice(worker_count, min(worker_count, 10), replace=False).tolist()
        for _ in range(job_count)
    ]
    loads = rng.integers(20, 61, job_count).tolist()
    # The capacities admit a uniform split of every job, which makes the model feasible.
    uniform_loads = np.zeros(worker_count)
    for load, eligible_workers in zip(loads, eligible_workers_by_job, strict=True):
        uniform_loads[eligible_workers] += load / (len(eligible_workers) - 1)
    capacities = np.maximum(rng.integers(40, 81, worker_count), np.ceil(uniform_loads))
    model = Model()
    used = [
        model.addVar(f"use_{j}", "B", obj=int(rng.integers(90, 111))) for j in range(worker_count)
    ]
    reserved: list[list] = [[] for _ in range(worker_count)]
    for i, (load, eligible_workers) in enumerate(zip(loads, eligible_workers_by_job, strict=True)):
        shares = {j: model.addVar(f"reserve_{i}_{j}") for j in eligible_workers}
        for j, share in shares.items():
            model.addCons(share <= used[j] * min(load, capacities[j]))
            model.addCons(quicksum(shares[k] for k in eligible_workers if k != j) >= load)
            reserved[j].append(share)
    for j, worker in enumerate(used):
        model.addCons(quicksum(reserved[j]) <= worker * capacities[j])
    return model
