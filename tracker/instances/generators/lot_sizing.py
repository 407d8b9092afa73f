"""A lot-sizing generator. Its big-M rows give a weak relaxation, so that cuts are essential."""

from numpy.random import Generator
from pyscipopt import Model, quicksum


def build_lot_sizing(rng: Generator, size: float) -> Model:
    """Return a capacitated multi-item lot-sizing model with setup costs and setup times."""
    product_count, period_count = max(2, round(5 * size**0.5)), max(2, round(10 * size**0.5))
    demands = rng.integers(20, 181, (product_count, period_count))
    setup_costs, setup_times = (
        rng.integers(200, 1001, product_count),
        rng.integers(10, 51, product_count),
    )
    holding_costs = rng.integers(1, 6, product_count)
    capacity = round(0.95 * (demands.sum() / period_count + setup_times.sum()))
    model = Model()
    loads: list[list] = [[] for _ in range(period_count)]
    for i in range(product_count):
        previous_stock = quicksum(())
        for t in range(period_count):
            production = model.addVar(f"make_{i}_{t}")
            is_set_up = model.addVar(f"set_up_{i}_{t}", "B", obj=int(setup_costs[i]))
            model.addCons(production <= is_set_up * int(demands[i, t:].sum()))
            stock = model.addVar(f"stock_{i}_{t}", obj=int(holding_costs[i]))
            model.addCons(previous_stock + production - stock == int(demands[i, t]))
            loads[t].append(production + is_set_up * int(setup_times[i]))
            previous_stock = stock
    for t, load in enumerate(loads):
        # Expensive overtime keeps every instance feasible.
        model.addCons(quicksum(load) <= capacity + model.addVar(f"overtime_{t}", obj=30))
    return model
