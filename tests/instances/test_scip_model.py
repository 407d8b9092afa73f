import random
from itertools import product

import numpy as np
import pytest

from tests.instances.random_models import generate_random_lp
from tracker.execution.checking.feasibility import find_violation


def solve_by_enumeration(problem):
    costs = []
    for point in product(range(2), range(-1, 3), range(4), range(3)):
        x = np.array(point, float)
        cost = problem.objective @ x + problem.offset
        cost += 2 * x[1] * x[2] - x[3] ** 2 if problem.quadratic_objective else 0
        if find_violation(problem, x, cost) is None:
            costs.append(cost)
    return min(costs, key=lambda cost: cost * problem.sense, default="infeasible")


@pytest.mark.parametrize("seed", range(60))
def test_scip_optimum_matches_enumeration_of_the_stored_problem(register_model, solve_model, seed):
    text = generate_random_lp(random.Random(seed))
    assert solve_model(text)[0] == solve_by_enumeration(register_model(text).load())
