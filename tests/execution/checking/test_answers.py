import itertools
import random
from math import inf

import numpy as np
import pytest

from tracker.execution.checking.answers import check_answer
from tracker.execution.checking.big_m import (
    has_unsafe_big_m,
    replace_big_m_with_indicators,
    tighten_big_m,
)
from tracker.execution.checking.feasibility import compute_objective, find_violation
from tracker.execution.checking.subproblems import solve_problem
from tracker.instances.reading import register_instance
from tracker.instances.stored import StoredInstance
from tracker.runs import RunRequest
from tracker.solvers.base import Outcome

FIXED_CHARGE = """min x + 100 y + {price} z
st
 demand: x + z >= 7
 setup: x - 1e7 y <= 0
bin
 y
"""


@pytest.fixture
def store_model(tmp_path):
    def store_model(text):
        (tmp_path / "model.lp").write_text(f"{text}\nend\n")
        register_instance(tmp_path / "model.lp", tmp_path / "stored")
        return StoredInstance(tmp_path / "stored")

    return store_model


@pytest.fixture
def check_claim(store_model):
    def check_claim(text, values, objective, status="optimal"):
        instance = store_model(text)
        request = RunRequest(
            solver="scip", instance_directory=instance.directory, keeps_solution=True
        )
        problem = instance.load()
        outcome = Outcome(status, "", objective, objective, 1, np.array(values, float))
        return check_answer(request, problem, outcome, problem, inf)

    return check_claim


def test_accepted_solution_has_exact_integers_and_their_objective(check_claim):
    result = check_claim(FIXED_CHARGE.format(price=50), [7, 1 - 1e-7, 0], 107 - 1e-5)
    assert result.violation is None
    assert (result.values.tolist(), result.primal_bound) == ([7, 1, 0], 107)


@pytest.mark.parametrize("quadratic_row", ["", " [ z ^ 2 ] <= 100\n"])
def test_continuous_part_is_solved_again_where_rounding_fails(check_claim, quadratic_row):
    text = FIXED_CHARGE.format(price=1).replace("bin", f"{quadratic_row}bin")
    result = check_claim(text, [0.5, 5e-8, 6.5], 7.000005)
    assert result.violation is None
    assert result.values == pytest.approx([0, 0, 7])


def test_repair_with_a_worse_objective_leaves_the_run_wrong(check_claim):
    result = check_claim(FIXED_CHARGE.format(price=50), [7, 7e-7, 0], 7.00007)
    assert result.violation == "with the integers rounded, row 'setup' is 7, outside [-inf, 0]"
    assert result.solution.objective == pytest.approx(350)


def test_rejected_answer_that_cannot_be_repaired_yields_a_solution_by_rounding_up(check_claim):
    text = FIXED_CHARGE.format(price=50).replace("bin", " z <= 1\nbin")
    result = check_claim(text, [7, 7e-7, 0], 7.00007)
    assert "'setup'" in result.violation
    assert result.solution.values == pytest.approx([7, 1, 0])


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ([0, 0.5, 0], "integer variable 'b'"),
        ([1, 1, 0], "indicator constraint 'off'"),
        ([0, 0, 3], "quadratic constraint 'disc'"),
        ([9, 0, 0], "row 'last'"),
    ],
)
def test_violation_has_the_users_names(check_claim, values, expected_text):
    text = """min a + b + c
st
 free: a + b <= 1e30
 off: b = 1 -> a + c <= 0
 disc: [ c ^ 2 ] <= 4
 last: a <= 5
gen
 a c
bin
 b"""
    assert expected_text in check_claim(text, values, sum(values)).violation


@pytest.mark.parametrize("seed", range(30))
def test_reformulations_keep_the_optimum(store_model, seed):
    rng = random.Random(seed)
    big_m = 10 ** rng.randint(5, 9)
    rows = []
    for _ in range(3):
        signs = rng.choice([(1, 0), (0, -1), (-1, -1), (1, -1), (1, 1), (0, 1)])
        right_hand_side = big_m * rng.randint(min(signs[1], 0), max(signs[0], 0)) + rng.randint(
            0, 5
        )
        terms = f"{rng.randint(1, 3)} a {rng.randint(-3, 3):+} b"
        rows.append(f"{terms} {signs[0] * big_m:+} y {signs[1] * big_m:+} n <= {right_hand_side}")
    costs = " ".join(f"{rng.randint(-9, 9):+} {name}" for name in "abyn")
    bounds = "bounds\n a <= 4\n -3 <= b <= 3\n n <= 2\ngen\n a b n\nbin\n y"
    problem = store_model("\n".join([f"min {costs}\nst", *rows, bounds])).load()
    domains = range(5), range(-3, 4), range(2), range(3)
    points = [np.array(point, float) for point in itertools.product(*domains)]
    feasible = [x for x in points if not find_violation(problem, x, None)]
    objectives = [compute_objective(problem, x) for x in feasible]
    cutoff = rng.choice([None, *objectives])
    tightened = tighten_big_m(problem, cutoff)
    for x in points:
        is_kept = not find_violation(tightened, x, None)
        if find_violation(problem, x, None):
            assert not is_kept
        elif cutoff is None or compute_objective(problem, x) <= cutoff:
            assert is_kept
    reformulated = replace_big_m_with_indicators(problem)
    assert not has_unsafe_big_m(reformulated)
    outcome = solve_problem("scip", reformulated, {}, inf)
    assert outcome.primal_bound == pytest.approx(min(objectives, default=None))


@pytest.mark.parametrize(
    ("cost", "status", "is_accepted"),
    [(0, "time_limit", True), (1, "time_limit", False), (0, "optimal", False)],
)
def test_fractional_incumbent_at_the_time_limit_counts_if_rounding_keeps_its_objective(
    check_claim, cost, status, is_accepted
):
    text = f"min x + {cost} y\nst\n demand: x >= 7\n link: x - 20 y <= 0\nbin\n y"
    result = check_claim(text, [7, 0.6], 7 + 0.6 * cost, status)
    assert (result.violation is None) == is_accepted
    if is_accepted:
        assert result.values.tolist() == [7, 1]
