import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, log_expit

from tracker.cssp.paper import EQ14_TOLERANCE, FORMULATIONS, solve_paper_cssp
from tracker.errors import UsageError
from tracker.paper.logistic import PaI, PaO
from tracker.selection.scaling import Scaler
from tracker.spaces.encoding import encode_points
from tracker.spaces.space import Parameter, Space

SCALER = Scaler(("size",), np.zeros(1), np.ones(1))
FEATURES = {"size": np.sinh(1.0)}  # scaled to 1
R_GRID = np.linspace(0, 1, 2001)


def make_space(*domain_sizes, clauses=()):
    parameters = (
        Parameter(f"p{i}", tuple(range(n)), 0, ({},) * n) for i, n in enumerate(domain_sizes)
    )
    return Space(tuple(parameters), tuple(clauses))


def evaluate_objective(name, model, c, r):
    """Return the objective as the paper defines it, for one configuration and an array of r."""
    if isinstance(model, PaI):
        z = model.weights[0] + np.outer(r, model.weights[1]) + model.weights[2]
        return (((1 - np.exp(-z)) * c - 1) / (1 + np.exp(-z))).sum(1)
    if name == "pao-repaired":
        return expit(np.ones(2) @ model.repaired @ [*c, 1])
    z = model.additive @ [1, *c, 1]
    return {
        "eq8": expit(z),
        "eq9": log_expit(z),
        "eq10": r * log_expit(z) + (1 - r) * log_expit(-z) + r,
        "eq12": r * expit(z) + (1 - r) * (1 - expit(z)),
    }[name]


@pytest.mark.parametrize("name", [name for names in FORMULATIONS.values() for name in names])
@settings(max_examples=16, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), scale=st.sampled_from([0.001, 1, 5, 50]))
def test_solution_is_feasible_and_equals_brute_force(name, seed, scale):
    rng = np.random.default_rng(seed)
    domain_sizes = rng.integers(2, 4, size=3).tolist()
    clauses = [
        tuple(
            (i, (int(rng.integers(domain_sizes[i])),)) for i in rng.permutation(3)[:count].tolist()
        )
        for count in rng.integers(1, 4, size=4)
    ]
    space, bit_count = make_space(*domain_sizes, clauses=clauses[:2]), sum(domain_sizes)
    if name in FORMULATIONS["pai"]:
        model = PaI(SCALER, rng.normal(0, scale, (3, bit_count)))
    else:
        model = PaO(
            SCALER, rng.normal(0, scale, bit_count + 2), rng.normal(0, scale, (2, bit_count + 1))
        )
    feasible = list(make_space(*domain_sizes, clauses=clauses).iterate_points())
    if not feasible:
        with pytest.raises(UsageError, match="contradict"):
            solve_paper_cssp(model, space, FEATURES, name, clauses[2:])
        return

    choice = solve_paper_cssp(model, space, FEATURES, name, clauses[2:])

    assert choice.point in feasible
    r_values = np.ones(1) if name == "pai-repaired" else R_GRID
    expected_optimum = max(
        np.max(evaluate_objective(name, model, c, r_values)) for c in encode_points(space, feasible)
    )
    achieved = evaluate_objective(
        name, model, encode_points(space, [choice.point])[0], np.array([choice.r or 0])
    )
    assert choice.predicted == pytest.approx(np.max(achieved), abs=1e-9)
    assert choice.predicted >= expected_optimum - (EQ14_TOLERANCE if name == "eq14" else 1e-9)


def test_eq12_picks_the_worst_configuration_of_a_hard_instance():
    model = PaO(SCALER, np.array([-3.0, 0, 1, -1, 0]), np.zeros((2, 4)))
    assert solve_paper_cssp(model, make_space(3), FEATURES, "eq8").point == (1,)
    choice = solve_paper_cssp(model, make_space(3), FEATURES, "eq12")
    assert (choice.point, choice.r) == ((2,), 0)
    assert "perform badly" in choice.reason


def test_eq14_finds_a_narrow_peak_inside_the_range_of_r():
    # Both bits of a parameter are predicted 1, a contradiction, except for r from 0.30 to 0.32.
    model = PaI(SCALER, np.array([[0, 0, 0, 0], [0, -900, 0, 900], [9, 270, 9, -288.0]]))
    assert 0.30 < solve_paper_cssp(model, make_space(2, 2), FEATURES, "eq14").r < 0.32


def test_a_model_without_preference_keeps_the_default():
    space = Space((Parameter("p", (0, 1, 2), 1, ({},) * 3),))
    choice = solve_paper_cssp(PaO(SCALER, np.zeros(5), np.zeros((2, 4))), space, {})
    assert (choice.point, choice.formulation) == ((1,), "pao-repaired")


def test_formulation_of_the_other_method_is_rejected():
    with pytest.raises(UsageError, match="choose from eq14, pai-repaired"):
        solve_paper_cssp(PaI(SCALER, np.zeros((3, 2))), make_space(2), FEATURES, "eq12")
