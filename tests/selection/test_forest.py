import json

import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

from tracker.selection.forest import Forest


@pytest.mark.parametrize("seed", range(3))
def test_stored_forest_matches_scikit_learn_predictions(seed):
    rng = np.random.default_rng(seed)
    ranks = np.column_stack([rng.permutation(80) + 1.0 for _ in range(4)])
    outputs, test_inputs = rng.normal(size=(80, 3)), rng.uniform(-5, 85, (30, 4))
    stored = json.dumps(Forest.fit(ranks, outputs, seed, 9, min_samples_leaf=2).to_dict())
    random_state = np.random.RandomState(seed)
    trees = [ExtraTreeRegressor(random_state=random_state, min_samples_leaf=2) for _ in range(9)]
    expected = np.mean([tree.fit(ranks, outputs).predict(test_inputs) for tree in trees], axis=0)
    assert Forest.from_dict(json.loads(stored)).predict(test_inputs) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_predictions_are_invariant_to_monotone_input_transforms(seed):
    rng = np.random.default_rng(seed)
    inputs, outputs = rng.normal(size=(60, 3)).round(1), rng.normal(size=(60, 2))
    original, skewed = (
        Forest.fit(columns, outputs, seed, 5, min_samples_leaf=3).predict(columns)
        for columns in (inputs, np.exp(3 * inputs))
    )
    assert original == pytest.approx(skewed)


def test_split_targets_determine_splits_and_outputs_determine_leaf_values():
    inputs = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    outputs = np.array([[1.0], [11], [3], [13]])
    forest = Forest.fit(inputs, outputs, 0, 3, split_targets=inputs[:, :1], max_leaf_nodes=2)
    assert forest.predict(inputs)[:, 0].tolist() == [6, 6, 8, 8]
