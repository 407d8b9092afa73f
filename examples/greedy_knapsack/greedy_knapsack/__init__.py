"""A plug-in solver: pack a 0-1 knapsack in descending order of profit / weight ** exponent.

It is a heuristic, so tune it for `primal_gap`. Its status is `optimal` only if the solution reaches
Dantzig's bound; otherwise it is `time_limit`, the status of any run that stops without a proof.
"""

from pathlib import Path

import numpy as np

from tracker.errors import InputError
from tracker.instances.problem import Problem
from tracker.solvers.base import Outcome, Request
from tracker.solvers.common import setting_lines
from tracker.spaces.space import Settings

DEFAULT_GAP = 0.0
ROLES: dict[str, str] = {}
SETTINGS_SUFFIX = ".txt"
SPACE_FILE = Path(__file__).with_name("greedy.toml")


def version() -> str:
    return "1.0"


def defaults() -> Settings:
    return {"exponent": 1.0}


def presets() -> dict[str, dict[str, Settings]]:
    return {}


def is_reserved(name: str) -> bool:
    return False


def rejected(trials: list[Settings]) -> list[str]:
    pairs = (pair for settings in trials for pair in settings.items())
    return [
        f"{name}={value}"
        for name, value in pairs
        if name != "exponent" or not 0 < float(value) <= 1
    ]


def format_settings(settings: Settings) -> str:
    return "".join(f"{name} = {value}\n" for name, value in settings.items())


def parse_settings(text: str) -> Settings:
    return dict(setting_lines(text, r"(\w+)\s*=\s*([^\s#]+)", "NAME = VALUE"))


def solve(request: Request) -> Outcome:
    outcome = Outcome()
    with outcome.reading():
        problem = request.instance.load()
        profits, weights, capacities = _extract_knapsack(problem)
    with outcome.solving():
        exponent = float((defaults() | request.settings)["exponent"])
        outcome.values = _pack_greedily(profits, weights, capacities, exponent)
        profit = float(profits @ outcome.values)
        bound = min(
            _compute_dantzig_bound(profits, row, capacity)
            for row, capacity in zip(weights, capacities, strict=True)
        )
    outcome.primal_bound = problem.offset - problem.sense * profit
    outcome.dual_bound = problem.offset - problem.sense * bound
    is_optimal = bound - profit <= 1e-9
    outcome.status = "optimal" if is_optimal else "time_limit"
    outcome.solver_status = "meets the bound" if is_optimal else "ended without a proof"
    return outcome


def _extract_knapsack(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the profits, the weight matrix with one row per constraint, and the capacities."""
    is_binary = problem.is_integer & (problem.lower == 0) & (problem.upper == 1)
    is_capacity = (problem.row_lower <= 0) & (problem.row_upper > 0)
    is_packing = is_capacity.size and is_capacity.all() and (problem.coefficients > 0).all()
    if problem.constructs or not (is_binary.all() and is_packing):
        raise InputError(
            "The greedy solver takes only 0-1 knapsacks: binary variables, and rows with positive "
            "weights and a positive capacity. Use --solver scip for this model."
        )
    weights = np.zeros((is_capacity.size, is_binary.size))
    weights[problem.rows, problem.columns] = problem.coefficients
    return -problem.sense * problem.objective, weights, problem.row_upper


def _sort_by_efficiency(profits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the indices of the items with a positive profit, by descending profit per weight."""
    items = np.flatnonzero(profits > 0)
    return items[np.argsort(weights[items] / profits[items], kind="stable")]


def _pack_greedily(
    profits: np.ndarray, weights: np.ndarray, capacities: np.ndarray, exponent: float
) -> np.ndarray:
    """Return the greedy solution: 1 for each packed item, and 0 for the others."""
    packed = np.zeros(len(profits))
    # With several constraints, an item's weight is the sum of its weight / capacity ratios.
    for item in _sort_by_efficiency(profits, (1 / capacities @ weights) ** exponent):
        if (weights[:, item] <= capacities).all():
            packed[item], capacities = 1, capacities - weights[:, item]
    return packed


def _compute_dantzig_bound(profits: np.ndarray, weights: np.ndarray, capacity: float) -> float:
    """Return the optimal profit of the LP relaxation with a single capacity constraint."""
    total_profit = 0.0
    for item in _sort_by_efficiency(profits, weights):
        fraction = 1.0 if weights[item] <= capacity else capacity / weights[item]
        total_profit += fraction * profits[item]
        capacity = max(0.0, capacity - weights[item])
    return float(total_profit)
