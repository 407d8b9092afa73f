"""The prior mean and the embedding, with and without solver statistics."""

import dataclasses
import math

import numpy as np
import pytest

from tracker.spaces.compiler import compile_space
from tracker.surrogate.prior import Components, Prior

SPACE = compile_space(
    {
        "parameters": {
            "cuts": {"values": ["off", "on"], "default": "on", "spends_on": ["cuts/"]},
            "rule": {"values": ["a", "b", "c"], "default": "a"},
        }
    },
    None,
)


def test_only_values_of_the_initial_design_are_expected_to_lower_the_loss():
    _, means = Prior.from_space(SPACE, [(1, 1)]).embed_points([SPACE.default, (1, 1), (1, 2)])
    assert means[1] < means[0] == 0 < means[2]


def embed_disabled_separator(success_rate):
    """Return the prior mean and the norm of the coordinates without a separator of 50% time."""
    components = Components(
        time_share=np.array([0.5]),
        success_rate=np.array([success_rate]),
        effort=np.array([[0.0], [1], [1], [1], [1]]),
        parameter_mask=np.array([[True, False]]),
    )
    prior = dataclasses.replace(Prior.from_space(SPACE), components=components)
    coordinates, means = prior.embed_points([(0, 0)])
    return means[0], np.linalg.norm(coordinates)


def test_disabling_a_successful_component_has_a_smaller_and_less_certain_gain():
    unsuccessful_mean, unsuccessful_norm = embed_disabled_separator(success_rate=0.0)
    successful_mean, successful_norm = embed_disabled_separator(success_rate=1.0)
    assert unsuccessful_mean == pytest.approx(math.log(0.5))
    assert unsuccessful_mean < successful_mean < 0 and unsuccessful_norm < successful_norm
