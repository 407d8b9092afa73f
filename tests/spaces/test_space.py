import json
import random

from hypothesis import given
from hypothesis import strategies as st

from tests.spaces.random_spaces import FAST_SETTINGS, RANDOM_SPACES, list_all_points
from tracker.spaces.space import Space


@FAST_SETTINGS
@given(RANDOM_SPACES, st.integers(0, 1000))
def test_sampled_and_changed_points_are_feasible(space: Space, seed):
    rng, feasible = random.Random(seed), set(space.iterate_points())
    for target in list_all_points(space):
        start = space.sample_point(rng)
        changes = {index: value for index, value in enumerate(target) if rng.random() < 0.5}
        assert {start, space.apply_changes(start, changes)} <= feasible
        if target in feasible:
            assert space.apply_changes(start, dict(enumerate(target))) == target


@FAST_SETTINGS
@given(RANDOM_SPACES)
def test_space_round_trips_through_json_and_point_through_its_values(space: Space):
    restored = Space.from_dict(json.loads(json.dumps(space.to_dict())))
    assert (restored, restored.space_id) == (space, space.space_id)
    assert all(
        space.find_nearest_point(space.get_non_default_values(point)) == point
        for point in space.iterate_points()
    )
