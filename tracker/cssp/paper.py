"""The CSSPs of the paper's section 4, and their repaired variants.

Each is reduced to linear objectives over `Ac <= d`. As in the paper, c is the one-hot encoded
configuration, z a logit, σ the sigmoid and r the performance variable in [0, 1].
"""

import heapq
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tracker.cssp.choice import Choice
from tracker.errors import UsageError
from tracker.paper.logistic import PaI, PaO, log_sigmoid, sigmoid
from tracker.spaces.encoding import decode_point, encode_points
from tracker.spaces.space import Clause, Parameter, Point, Space

if TYPE_CHECKING:
    from tracker.cssp.program import ConfigurationProgram

FORMULATIONS: dict[str, tuple[str, ...]] = {
    "pao": ("eq8", "eq9", "eq10", "eq12", "pao-repaired"),
    "pai": ("eq14", "pai-repaired"),
}
EQ14_TOLERANCE = 1e-4
"""The absolute optimality gap of the branch and bound for Eq. 14."""

_Maximiser = Callable[[np.ndarray], tuple[float, Point]]


class _Solution(NamedTuple):
    objective: float
    r: float | None
    point: Point


def _evaluate_eq10(z: float, r: float) -> float:
    """Return the objective of Eq. 10 at `z` and `r`.

    The second term is (1 − r) ln(1 − σ), as Eq. 6 has it; the paper misprints it.
    """
    return r * log_sigmoid(z) + (1 - r) * log_sigmoid(-z) + r


def _evaluate_eq12(z: float, r: float) -> float:
    return r * sigmoid(z) + (1 - r) * (1 - sigmoid(z))


def _linearise_eq14(z: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the bits' weights and the constant: ((1 − e⁻ᶻ) c − 1) / (1 + e⁻ᶻ) = (2σ − 1) c − σ."""
    probabilities = sigmoid(z)
    return 2 * probabilities - 1, -probabilities.sum()


def solve_paper_cssp(
    model: PaO | PaI,
    space: Space,
    features: Mapping[str, Any],
    formulation: str | None = None,
    clauses: Sequence[Clause] = (),
) -> Choice:
    """Return the global optimum of `formulation`, subject to `space.clauses` and `clauses`."""
    method = "pao" if isinstance(model, PaO) else "pai"
    formulation = formulation or f"{method}-repaired"
    if formulation not in FORMULATIONS[method]:
        raise UsageError(
            f"A {method} model has no formulation {formulation}; "
            f"choose from {', '.join(FORMULATIONS[method])}."
        )
    maximise = partial(_maximise_linear, Space(space.parameters, (*space.clauses, *clauses)))
    if isinstance(model, PaO):
        weights, constant = model.compute_logit_terms(features, formulation == "pao-repaired")
        best = _solve_pao(formulation, weights, constant, maximise)
    else:
        best = _solve_pai(formulation, *model.compute_logit_terms(features), maximise)
    reason = f"the optimum of {formulation}"
    if best.r is not None and best.r < 0.5:
        reason += f", at r = {best.r:.2f}: the model expects this configuration to perform badly"
    return Choice(best.point, formulation, float(best.objective), reason, best.r)


def _solve_pao(
    formulation: str, weights: np.ndarray, constant: float, maximise: _Maximiser
) -> _Solution:
    """Return the optimum for the logit z = `weights` · c + `constant`.

    Eq. 8, σ(z), and Eq. 9, ln σ(z), increase with z. Eq. 10 and 12 are linear in r, so the optimal
    r is either 1, where they increase with z, or 0, where they decrease.
    """
    maximum, maximiser = maximise(weights)
    if formulation not in ("eq10", "eq12"):
        link = log_sigmoid if formulation == "eq9" else sigmoid
        return _Solution(link(constant + maximum), None, maximiser)
    negated_minimum, minimiser = maximise(-weights)
    evaluate = _evaluate_eq10 if formulation == "eq10" else _evaluate_eq12
    return max(
        _Solution(evaluate(constant + maximum, 1), 1.0, maximiser),
        _Solution(evaluate(constant - negated_minimum, 0), 0.0, minimiser),
    )


def _solve_pai(
    formulation: str, intercepts: np.ndarray, slopes: np.ndarray, maximise: _Maximiser
) -> _Solution:
    """Return the optimum for the bits' logits `intercepts` + `slopes` × r.

    Eq. 14 is linear in c for a fixed r. `pai-repaired` fixes r at 1; `eq14` branches on r.
    """

    def solve_at(r: float) -> _Solution:
        weights, constant = _linearise_eq14(intercepts + slopes * r)
        value, point = maximise(weights)
        return _Solution(value + constant, r, point)

    if formulation == "pai-repaired":
        return solve_at(1.0)
    solutions = {r: solve_at(r) for r in (0.0, 1.0)}

    def build_node(low: float, high: float) -> tuple[float, float, float]:
        """Return the heap entry of an interval of r. Its negated upper bound is the sort key."""
        objectives = solutions[low].objective, solutions[high].objective
        low_logits, high_logits = intercepts + slopes * low, intercepts + slopes * high
        return -_compute_upper_bound(objectives, low_logits, high_logits), low, high

    open_nodes = [build_node(0.0, 1.0)]
    while -open_nodes[0][0] > max(solutions.values()).objective + EQ14_TOLERANCE:
        _, low, high = heapq.heappop(open_nodes)
        middle = (low + high) / 2
        solutions[middle] = solve_at(middle)
        heapq.heappush(open_nodes, build_node(low, middle))
        heapq.heappush(open_nodes, build_node(middle, high))
    return max(solutions.values())


def _compute_upper_bound(
    objectives: tuple[float, float], low_logits: np.ndarray, high_logits: np.ndarray
) -> float:
    """Return an upper bound on Eq. 14 over an interval of r, given its optima at both endpoints.

    |σ''(z)| is below both 0.0963 and exp(−|z|), which bounds the curvature for every c. So at a
    fraction x of the interval, no c exceeds the chord by more than `curvature` × x(1 − x).
    """
    min_abs_logits = np.where(
        low_logits * high_logits > 0, np.minimum(np.abs(low_logits), np.abs(high_logits)), 0
    )
    curvature = np.minimum(0.0963, np.exp(-min_abs_logits)) @ (high_logits - low_logits) ** 2 / 2
    chord_slope = abs(objectives[1] - objectives[0])
    if curvature <= chord_slope:
        return max(objectives)
    return max(objectives) + (curvature - chord_slope) ** 2 / (4 * curvature)


def _maximise_linear(space: Space, weights: np.ndarray) -> tuple[float, Point]:
    """Return the maximum of `weights` · c over `Ac <= d`, and its point. The default wins ties."""
    # SCIP's tolerances are absolute, and a strongly regularised model has tiny weights.
    scaled_weights = (
        weights / (np.abs(weights).max() or 1) + 1e-8 * encode_points(space, [space.default])[0]
    )
    # Each parameter's best value is optimal if no clause is violated, which saves a solver call.
    point = decode_point(space, scaled_weights)
    if space.find_violated_clause(point):
        program = _build_program(tuple(len(p.values) for p in space.parameters), space.clauses)
        point = program.maximise(program.build_linear_expression(1000 * scaled_weights))
    return float(encode_points(space, [point])[0] @ weights), point


@lru_cache(maxsize=32)
def _build_program(
    domain_sizes: tuple[int, ...], clauses: tuple[Clause, ...]
) -> ConfigurationProgram:
    """A `Space` is not hashable, but `Ac <= d` depends only on `domain_sizes` and `clauses`."""
    from tracker.cssp.program import ConfigurationProgram

    return ConfigurationProgram(
        Space(tuple(Parameter("", tuple(range(n)), 0, ()) for n in domain_sizes), clauses)
    )
