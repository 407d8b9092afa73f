"""Random small spaces for property tests."""

import itertools
import random

from hypothesis import settings
from hypothesis import strategies as st

from tracker.spaces.space import Parameter, Space

FAST_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None)


def build_random_space(seed):
    """Return a space whose parameter `pN` sets the native `pN`, except at its default."""
    rng = random.Random(seed)
    parameters = []
    for name in (f"p{index}" for index in range(rng.randint(1, 4))):
        values = tuple(range(rng.randint(2, 3)))
        default = rng.choice(values)
        native_settings = tuple({} if value == default else {name: value} for value in values)
        parameters.append(Parameter(name, values, default, native_settings))
    clauses = [
        tuple(
            (index, tuple(sorted(rng.sample(parameters[index].values, rng.randint(1, 2)))))
            for index in rng.sample(range(len(parameters)), rng.randint(1, len(parameters)))
        )
        for _ in range(rng.randint(0, 6))
    ]
    valid_clauses = tuple(c for c in clauses if any(parameters[i].default not in v for i, v in c))
    return Space(tuple(parameters), valid_clauses, {p.name: p.default for p in parameters})


RANDOM_SPACES = st.integers(0, 10**6).map(build_random_space)


def list_all_points(space):
    return list(itertools.product(*(range(len(p.values)) for p in space.parameters)))
