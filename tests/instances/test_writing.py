import random
from dataclasses import fields

import numpy as np

from tests.instances.random_models import generate_random_lp
from tracker.instances.writing import format_mps


def test_problem_round_trips_through_mps(register_model):
    for seed in range(40):
        first = register_model(generate_random_lp(random.Random(seed))).load()
        second = register_model("".join(format_mps(first)), "mps").load()
        for field in fields(first):
            np.testing.assert_equal(getattr(second, field.name), getattr(first, field.name))
