"""The effect of solver statistics on the default search, on the simulated solver."""

import pytest

from tests.search.simulation import COMPONENTS, SPACE, get_true_cost, simulate_search
from tracker.spaces.compiler import compile_space

SEPARATOR_SPACE = compile_space(
    {
        "parameters": {
            "cuts": {"values": ["off", "on"], "default": "on", "spends_on": ["cuts/"], "weight": 8},
            "rounds": {"values": [0, 5], "default": 5, "spends_on": ["cuts/"], "weight": 4},
            "cover": {"values": [-1, 1], "default": 1, "spends_on": ["cuts/cover"]},
        }
        | {
            name: {"values": [-1, 1], "default": 1, "spends_on": [f"{name}/"]}
            for name in COMPONENTS[:8]
        }
    },
    None,
)


def get_separator_cost(point, instance):
    """Return the seconds of `point`, in total and by component.

    Each of three parameters disables the essential separator. Eight components waste 5% each.
    """
    switches = zip(COMPONENTS, point[3:], strict=False)
    component_seconds = {f"{name}/": 0.05 for name, is_enabled in switches if is_enabled}
    if not all(point[:3]):
        return 50.0, component_seconds
    return 0.6 + sum(component_seconds.values()), component_seconds | {"cuts/cover": 0.3}


def test_prior_disables_unsuccessful_components_first():
    _, history = simulate_search(get_true_cost, 12)
    challengers = [request.point for request, _ in history.runs if request.point != SPACE.default]
    assert challengers[0][0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_essential_component_is_not_disabled_again_through_another_parameter(seed):
    search, history = simulate_search(get_separator_cost, 25, seed=seed, space=SEPARATOR_SPACE)
    disabled_count = sum(not all(request.point[:3]) for request, _ in history.runs)
    assert disabled_count <= len(history.runs) / 6
    assert all(search.incumbent[:3])


@pytest.mark.parametrize("seed", range(3))
def test_unsuccessful_components_are_disabled_although_each_saves_less_than_the_noise(seed):
    search, _ = simulate_search(get_separator_cost, 25, seed=seed, space=SEPARATOR_SPACE)
    assert sum(search.incumbent[3:]) <= 2
