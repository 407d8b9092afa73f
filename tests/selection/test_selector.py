import json

import numpy as np
import pytest

from tests.selection.helpers import make_named_space, make_training_data
from tracker.cssp.portfolio import solve_portfolio_cssp
from tracker.selection.model_selection import fit_selector
from tracker.selection.protocol import PolicyLevel
from tracker.selection.selector import Selector

SPACE = make_named_space()


@pytest.fixture(scope="module")
def selector():
    """`a` is best for a low `rain` and `b` for a high one. The other features are degenerate."""
    extremes = [None, np.inf, -np.inf, np.nan, 1e300, 2]
    feature_vectors = [
        {"rain": k % 2 * 50, "constant": 1, "empty": None, "extreme": extremes[k // 2 % 6]}
        | ({"rare": k} if k < 4 else {})
        for k in range(36)
    ]
    losses = np.log([[10, 20, 2] if k % 2 else [10, 2, 20] for k in range(36)])
    return fit_selector(SPACE, make_training_data(SPACE, losses), feature_vectors, (), 0)[0]


@pytest.mark.parametrize("extreme", [None, np.inf, -np.inf, np.nan, 0])
def test_degenerate_features_do_not_mask_the_informative_one(selector, extreme):
    assert selector.scaler.names == ("extreme", "rain", "rare")
    low, high = (
        solve_portfolio_cssp(selector, SPACE, {"rain": rain, "extreme": extreme})
        for rain in (0, 50)
    )
    assert (low.point, high.point) == ((1,), (2,))
    assert (low.predicted, high.predicted) == pytest.approx((5, 5), rel=0.01)


def test_stored_selector_has_the_keys_of_format_2_and_makes_the_same_choice(selector):
    stored = json.loads(json.dumps(selector.to_dict()))
    assert stored.keys() == {
        "rung", "portfolio", "losses", "scaler", "territory", "by_instance", "by_settings",
        "shift_ratios",
    }  # fmt: skip
    expected = solve_portfolio_cssp(selector, SPACE, {"rain": 50})
    assert solve_portfolio_cssp(Selector.from_dict(stored), SPACE, {"rain": 50}) == expected


@pytest.mark.parametrize("is_fixed_validated", [False, True])
def test_restriction_to_the_fixed_level_drops_the_instance_forest(selector, is_fixed_validated):
    restricted = selector.restrict_policy(PolicyLevel.FIXED, is_fixed_validated)
    assert (restricted.policy_level, restricted.instance_forest) == (PolicyLevel.FIXED, None)
    assert restricted.fixed_point == (selector.best_member if is_fixed_validated else None)
