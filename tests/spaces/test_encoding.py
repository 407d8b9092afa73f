import itertools

from hypothesis import given

from tests.spaces.random_spaces import FAST_SETTINGS, RANDOM_SPACES, list_all_points
from tracker.spaces.encoding import build_inequalities, decode_point, encode_points


@FAST_SETTINGS
@given(RANDOM_SPACES)
def test_the_inequalities_admit_exactly_the_feasible_points(space):
    matrix, rhs = build_inequalities(space)
    vectors = itertools.product((0.0, 1.0), repeat=space.offsets[-1])
    solutions = {bits for bits in vectors if (matrix @ bits <= rhs).all()}
    feasible = [
        point for point in list_all_points(space) if space.find_violated_clause(point) is None
    ]
    assert solutions == set(map(tuple, encode_points(space, feasible)))
    assert [decode_point(space, bits) for bits in encode_points(space, feasible)] == feasible
