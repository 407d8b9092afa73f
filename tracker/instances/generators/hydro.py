"""Short-term hydro unit commitment on a cascade of head-dependent reservoirs.

After Borghetti, D'Ambrosio, Lodi and Martello (2008). Periods are hours, flows are in m³/s,
volumes in hours of 1 m³/s, and power in MW.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pyscipopt import Expr, Model, Variable, quicksum

# The turbine's efficiency by share of its largest flow; it cannot run below the first share.
# Power is concave in flow from there on, so the pieces of a curve need no binaries.
_EFFICIENCY_BY_FLOW_SHARE = {0.4: 0.75, 0.75: 0.92, 1.0: 0.87}
# The share of the full head in each of the equal volume intervals, from empty to full.
_HEAD_SHARES = (0.86, 0.93, 1.0)
_MW_PER_FLOW_AND_METRE = 0.00981
_MAX_RAMP_SHARE = 0.7


@dataclass(frozen=True)
class _Station:
    """A reservoir and its turbine. `delay` is the travel time from upstream, in hours."""

    max_volume: float
    max_flow: float
    head_metres: float
    start_cost: float
    delay: int

    def compute_power(self, flow_share: float, head_share: float) -> float:
        """Return the power in MW at the given shares of the maximum flow and head."""
        ideal_power = (
            _MW_PER_FLOW_AND_METRE * self.max_flow * flow_share * self.head_metres * head_share
        )
        return round(ideal_power * _EFFICIENCY_BY_FLOW_SHARE[flow_share], 3)


_CASCADE = (
    _Station(max_volume=2400, max_flow=60, head_metres=120, start_cost=300, delay=0),
    _Station(max_volume=1800, max_flow=90, head_metres=70, start_cost=250, delay=2),
)


def build_hydro(rng: Generator, size: float) -> Model:
    """Return a model that maximises revenue plus the final water value, less start-up costs.

    Only prices, inflows and initial volumes are random, so all instances of one `size` have the
    same matrix. The model is feasible, since every station may stay off and spill its inflow.
    """
    hour_count = max(3, round(14 * size))
    prices = _sample_prices(rng, hour_count)
    inflow_share = rng.uniform(0.15, 0.25)
    model = Model()
    outflows: list[Expr] = []
    for station_index, station in enumerate(_CASCADE):
        inflows = station.max_flow * inflow_share * rng.uniform(0.7, 1.3, hour_count)
        arrivals = [
            round(inflow, 2)
            + (outflows[t - station.delay] if station_index and t >= station.delay else 0)
            for t, inflow in enumerate(inflows.tolist())
        ]
        initial_volume = round(station.max_volume * rng.uniform(0.48, 0.52))
        # Water left at the end can still pass through this station and all below it.
        energy = sum(
            downstream.compute_power(1.0, 1.0) / downstream.max_flow
            for downstream in _CASCADE[station_index:]
        )
        water_value = round(0.9 * energy * sum(prices) / hour_count, 2)
        outflows = _add_station(
            model, str(station_index), station, prices, arrivals, initial_volume, water_value
        )
    model.setMaximize()
    return model


def _sample_prices(rng: Generator, hour_count: int) -> list[float]:
    """Return hourly prices per MWh, with a morning and an evening peak."""
    hour = np.arange(hour_count) % 24
    peaks = sum(
        rng.uniform(0.3, 0.6) * np.exp(-(((hour - rng.normal(centre, 0.7)) / 2.5) ** 2))
        for centre in (9, 19)
    )
    return (
        (rng.uniform(35, 60) * (1 + peaks) * rng.lognormal(0, 0.06, hour_count)).round(2).tolist()
    )


def _add_station(
    model: Model,
    name: str,
    station: _Station,
    prices: list[float],
    arrivals: list[Expr | float],
    initial_volume: float,
    water_value: float,
) -> list[Expr]:
    """Add a station that is initially off, and return its outflow in each hour."""
    outflows: list[Expr] = []
    previous_volume: Variable | float = initial_volume
    previous_flow: Variable | float = 0
    was_on: Variable | float = 0
    for hour, (price, arrival) in enumerate(zip(prices, arrivals, strict=True)):
        suffix = f"{name}_{hour}"
        terminal_value = water_value if hour == len(prices) - 1 else 0
        volume = model.addVar(f"volume_{suffix}", ub=station.max_volume, obj=terminal_value)
        flow = model.addVar(f"flow_{suffix}", ub=station.max_flow)
        spill = model.addVar(f"spill_{suffix}")
        power = model.addVar(f"power_{suffix}", obj=price)
        is_on = model.addVar(f"on_{suffix}", "B")
        start = model.addVar(f"start_{suffix}", "B", obj=-station.start_cost)
        model.addCons(volume - previous_volume + flow + spill == arrival, f"balance_{suffix}")
        model.addCons(start >= is_on - was_on, f"starting_{suffix}")
        model.addCons(
            flow - previous_flow <= _MAX_RAMP_SHARE * station.max_flow, f"ramp_up_{suffix}"
        )
        model.addCons(
            previous_flow - flow <= _MAX_RAMP_SHARE * station.max_flow, f"ramp_down_{suffix}"
        )
        _add_power_curves(model, suffix, station, volume, flow, power, is_on)
        outflows.append(flow + spill)
        previous_volume, previous_flow, was_on = volume, flow, is_on
    model.addCons(volume >= initial_volume // 2, f"reserve_{name}")
    return outflows


def _add_power_curves(
    model: Model,
    suffix: str,
    station: _Station,
    volume: Variable,
    flow: Variable,
    power: Variable,
    is_on: Variable,
) -> None:
    """Constrain `flow` and `power` to the piecewise-linear curve of the interval of `volume`."""
    levels = [model.addVar(f"level_{suffix}_{k}", "B") for k in range(len(_HEAD_SHARES))]
    interval_volume = station.max_volume / len(levels)
    min_volume = quicksum(k * interval_volume * level for k, level in enumerate(levels))
    model.addCons(quicksum(levels) == 1, f"levels_{suffix}")
    model.addCons(volume >= min_volume, f"level_floor_{suffix}")
    model.addCons(volume <= min_volume + interval_volume, f"level_ceiling_{suffix}")

    # A convex combination of the breakpoints, which is much tighter than a big-M formulation.
    weights = {
        (share, head): model.addVar(f"weight_{suffix}_{i}_{k}", ub=1)
        for i, share in enumerate(_EFFICIENCY_BY_FLOW_SHARE)
        for k, head in enumerate(_HEAD_SHARES)
    }
    model.addCons(quicksum(weights.values()) == is_on, f"weights_{suffix}")
    for k, head in enumerate(_HEAD_SHARES):
        on_curve = quicksum(weights[share, head] for share in _EFFICIENCY_BY_FLOW_SHARE)
        model.addCons(on_curve <= levels[k], f"curve_{suffix}_{k}")
    flow_share = quicksum(share * weight for (share, _), weight in weights.items())
    output = quicksum(station.compute_power(*point) * weight for point, weight in weights.items())
    model.addCons(flow == station.max_flow * flow_share, f"discharge_{suffix}")
    model.addCons(power == output, f"output_{suffix}")
