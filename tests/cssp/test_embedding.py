import itertools
import random

import numpy as np
import pytest

from tests.selection.helpers import make_space
from tracker.cssp.embedding import CHANGE_PENALTY, minimise_forest
from tracker.cssp.portfolio import is_feasible
from tracker.selection.forest import Forest
from tracker.spaces.encoding import encode_points


@pytest.mark.parametrize("seed", range(12))
def test_embedded_forest_equals_brute_force(seed):
    rng = random.Random(seed)
    space = make_space(*(rng.randint(2, 4) for _ in range(4)))
    points = list(space.iterate_points())
    losses = np.array([[rng.gauss(0, 1)] for _ in points])
    forest = Forest.fit(
        encode_points(space, points), losses, seed, n_estimators=4, max_leaf_nodes=8
    )
    pairs = rng.sample(list(itertools.combinations(range(4), 2)), 3)
    clauses = [((i, (1,)), (j, (rng.randrange(2),))) for i, j in pairs]
    reference_point = rng.choice(points)
    predicted = forest.predict(encode_points(space, points))[:, 0]
    penalised = predicted + CHANGE_PENALTY * (np.array(points) != reference_point).sum(axis=1)
    feasible_losses = {
        point: loss
        for point, loss in zip(points, penalised, strict=True)
        if is_feasible(point, clauses)
    }
    optimum = minimise_forest(space, forest, reference_point, clauses)
    assert feasible_losses[optimum] == pytest.approx(min(feasible_losses.values()))
