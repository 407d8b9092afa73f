from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from tracker.instances.features import compute_features

MODEL = """min 3 a + 1 b + 4 c + 2 d + 9 e
st
 a + b = 1
 3 a + 5 c <= 6
 d - 10 a <= 0
 d + e >= 2.5
 1 <= e <= 7
bin
 a b c
end"""


def test_features_match_manually_computed_values(register_model):
    features = compute_features(register_model(MODEL).load())
    expected = {
        "variables": 5,
        "nonzeros": 9,
        "share_binary_variables": 0.6,
        "share_partitioning_rows": 0.2,
        "share_knapsack_rows": 0.2,
        "share_variable_bound_rows": 0.2,
        "share_range_rows": 0.2,
        "variable_degree_max": 3,
        "log_coefficient_max": 1,
        "objective_median": 3,
        "rhs_mean": 3.3,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    ["min 0 x\nst\nend", "min 1e19 x + 1e-300 y\nst\n 0 x >= -1e19\nbounds\n x free\nend"],
)
def test_degenerate_models_have_the_same_feature_names_and_finite_values(register_model, text):
    features = compute_features(register_model(text).load())
    assert list(features) == list(compute_features(register_model(MODEL).load()))
    assert len(features) >= 54
    assert np.isfinite(list(features.values())).all()


@pytest.mark.parametrize("field_name", ["objective", "row_upper"])
def test_permuted_values_give_distinct_features(register_model, field_name):
    rows = "\n".join(f" {name} <= 1" for name in "abcde")
    problem = register_model(f"min a + b + c + d + e\nst\n{rows}\nend").load()
    variants = [
        replace(problem, **{field_name: np.array(permutation)})
        for permutation in permutations([3.0, 1, 4, 2, 9])
    ]
    feature_vectors = {
        tuple(np.round(list(compute_features(variant).values()), 6)) for variant in variants
    }
    assert len(feature_vectors) == len(variants)
