"""Spaces and training data for the tests of algorithm selection."""

import numpy as np

from tracker.spaces.compiler import compile_space
from tracker.spaces.configuration import build_named_space
from tracker.surrogate.training_data import TrainingData


def make_space(*domain_sizes):
    parameters = {
        f"p{index}": {"values": [*range(size)], "default": 0, "weight": 8}
        for index, size in enumerate(domain_sizes)
    }
    return compile_space({"parameters": parameters}, None)


def make_named_space():
    return build_named_space(["default", "a", "b"], "default")


def make_training_data(space, losses, caps=np.inf):
    """Return one run per cell of `losses` (instances by points), censored at `caps`."""
    instance, point = np.indices(losses.shape).reshape(2, -1)
    observed, is_censored = np.minimum(losses, caps).ravel(), (losses > caps).ravel()
    return TrainingData(
        list(space.iterate_points()), len(losses), point, instance, observed, is_censored
    )
