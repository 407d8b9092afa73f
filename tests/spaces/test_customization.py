import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.spaces.random_spaces import FAST_SETTINGS, RANDOM_SPACES, list_all_points
from tracker.errors import UsageError
from tracker.spaces.customization import (
    apply_baseline,
    parse_assignments,
    parse_user_clauses,
    remove_fixed_parameters,
)
from tracker.spaces.encoding import build_inequalities, encode_points
from tracker.spaces.space import Parameter, Space


@FAST_SETTINGS
@given(RANDOM_SPACES, st.integers(0, 1))
def test_no_point_sets_a_fixed_parameter(space, value):
    subspace = remove_fixed_parameters(space, {"p0": value})
    assert subspace.find_violated_clause(subspace.default) is None
    assert all("p0" not in subspace.to_settings(point) for point in subspace.iterate_points())
    if space.find_violated_clause((value, *space.default[1:])) is None:
        assert set(subspace.iterate_points()) == {
            point[1:] for point in space.iterate_points() if point[0] == value
        }


@FAST_SETTINGS
@given(RANDOM_SPACES)
def test_baseline_is_the_default_point_and_can_be_dropped(space):
    adapted_space = apply_baseline(space, {"other": 7}, {"other": 0})
    assert adapted_space.to_settings(adapted_space.default) == {"other": 7}
    dropped = [
        adapted_space.to_settings(point) for point in adapted_space.iterate_points() if point[0]
    ]
    assert dropped == [space.to_settings(point) for point in space.iterate_points()]


@pytest.mark.parametrize("baseline_value", [1, 9])
def test_baseline_does_not_change_the_settings_of_other_values(baseline_value):
    space = Space((Parameter("a", (0, 1), 0, ({}, {"a": 1})),), (), {"a": 0})
    adapted_space = apply_baseline(space, {"a": baseline_value}, {"a": 0})
    assert adapted_space.to_settings(adapted_space.default) == {"a": baseline_value}
    assert adapted_space.to_settings(adapted_space.find_nearest_point({"a": 0})) == {}


def test_required_and_forbidden_values_become_inequalities():
    space = Space(tuple(Parameter(name, (0, 1), 0, ({}, {name: 1})) for name in "abc"))
    matrix, rhs = build_inequalities(space, parse_user_clauses(space, ["a=1"], ["b=1, c=1.0"]))
    feasible = [
        p for p in list_all_points(space) if (matrix @ encode_points(space, [p])[0] <= rhs).all()
    ]
    assert feasible == [(1, 0, 0), (1, 0, 1), (1, 1, 0)]


@pytest.mark.parametrize("texts", [["a"], ["=1"], ["a="], ["a=1", "a=2"]])
def test_malformed_assignments_are_rejected(texts):
    with pytest.raises(UsageError):
        parse_assignments(texts)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(st.text("ab/.'é", min_size=1), st.text("ab=,'1", min_size=1)))
def test_assignments_preserve_names_and_values(pairs):
    assert parse_assignments(f" {name} = {value}" for name, value in pairs.items()) == pairs
