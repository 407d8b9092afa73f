"""Generators of packing problems: select compatible items of maximum total value."""

from collections import defaultdict
from itertools import combinations

import numpy as np
from numpy.random import Generator
from pyscipopt import Model, quicksum


def build_auctions(rng: Generator, size: float) -> Model:
    """Return an "arbitrary" combinatorial auction of Leyton-Brown, Pearson and Shoham (2000)."""
    item_count, bid_count = max(4, round(70 * size)), max(6, round(350 * size))
    values = rng.uniform(1, 100, item_count)
    affinity = np.triu(rng.random((item_count, item_count)), 1)
    affinity += affinity.T
    model = Model()
    bids_by_item = defaultdict(list)
    while model.getNVars() < bid_count:
        offers = _sample_bids(rng, values, affinity)[: bid_count - model.getNVars()]
        bid_variables = []
        for bundle, price in offers:
            bid_variables.append(model.addVar(f"bid_{model.getNVars()}", "B", obj=price))
            for item in bundle:
                bids_by_item[item].append(bid_variables[-1])
        if len(bid_variables) > 1:
            model.addCons(quicksum(bid_variables) <= 1)
    for competing_bids in bids_by_item.values():
        model.addCons(quicksum(competing_bids) <= 1)
    model.setMaximize()
    return model


def _sample_bids(
    rng: Generator, values: np.ndarray, affinity: np.ndarray
) -> list[tuple[tuple[int, ...], float]]:
    """Return one bidder's main bundle and up to five substitutes, each with its price."""
    interest = rng.random(len(values))
    private_values = values + 50 * (2 * interest - 1)
    bundle_size = min(len(values), rng.geometric(0.35))

    def sample_bundle(first_item: int) -> tuple[int, ...]:
        bundle = [first_item]
        while len(bundle) < bundle_size:
            weights = interest * affinity[bundle].sum(axis=0)
            weights[bundle] = 0
            bundle.append(rng.choice(len(values), p=weights / weights.sum()))
        return tuple(sorted(bundle))

    def price_bundle(bundle: tuple[int, ...]) -> tuple[tuple[int, ...], float]:
        return bundle, round(private_values[list(bundle)].sum() + bundle_size**1.2, 2)

    main_bundle, price = price_bundle(
        sample_bundle(rng.choice(len(values), p=interest / interest.sum()))
    )
    if price <= 0:
        return []
    min_resale_value = 0.5 * values[list(main_bundle)].sum()
    substitutes = [
        (bundle, bid)
        for bundle, bid in map(
            price_bundle, sorted({sample_bundle(item) for item in main_bundle} - {main_bundle})
        )
        if 0 < bid <= 1.5 * price and values[list(bundle)].sum() >= min_resale_value
    ]
    return [(main_bundle, price), *sorted(substitutes, key=lambda pair: -pair[1])[:5]]


def build_independent_set(rng: Generator, size: float) -> Model:
    """Return the edge formulation of maximum independent set on a Barabási-Albert graph."""
    node_count, edges_per_node = max(10, round(130 * size)), 8
    model = Model()
    chosen = [model.addVar(f"node_{i}", "B", obj=1) for i in range(node_count)]
    degrees = np.zeros(node_count)
    for node in range(edges_per_node, node_count):
        probabilities = degrees[:node] / degrees.sum() if degrees.any() else None
        for neighbor in rng.choice(node, edges_per_node, replace=False, p=probabilities):
            model.addCons(chosen[node] + chosen[neighbor] <= 1)
            degrees[[node, int(neighbor)]] += 1
    model.setMaximize()
    return model


def build_gisp(rng: Generator, size: float) -> Model:
    """Return a generalized independent set model after Colombi, Mansini and Savelsbergh (2017).

    Each node has revenue 100, and 75% of the edges of a random graph are removable at cost 1.
    """
    node_count = max(5, round(51 * size))
    model = Model()
    chosen = [model.addVar(f"node_{i}", "B", obj=100) for i in range(node_count)]
    for i, j in combinations(range(node_count), 2):
        if rng.random() < 0.6:
            removed = model.addVar(f"remove_{i}_{j}", "B", obj=-1) if rng.random() < 0.75 else 0
            model.addCons(chosen[i] + chosen[j] - removed <= 1)
    model.setMaximize()
    return model


def build_knapsack(rng: Generator, size: float) -> Model:
    """Return Chu and Beasley's (1998) multidimensional knapsack: 5 rows, tightness ratio 0.5."""
    item_count = max(4, round(60 * size))
    weights = rng.integers(1, 1001, (5, item_count))
    profits = (weights.mean(axis=0) + 500 * rng.random(item_count)).round()
    model = Model()
    packed = [model.addVar(f"item_{j}", "B", obj=profit) for j, profit in enumerate(profits)]
    for row in weights:
        model.addCons(
            quicksum(packed[j] * int(row[j]) for j in range(item_count)) <= row.sum() // 2
        )
    model.setMaximize()
    return model
