"""The initial design: configurations that are expected to be good before they have run.

They come from the solver's openers, earlier searches and screening. They are not run
unconditionally: each has a prior bonus in the acquisition function, which decays with more runs.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tracker.search.options import SearchOptions
from tracker.spaces.space import Point


def assign_prior_bonuses(
    ranked_points: Iterable[Point], first_bonus: float, options: SearchOptions
) -> dict[Point, float]:
    """Return the bonus of each distinct point, decaying geometrically from `first_bonus`."""
    return {
        point: first_bonus * options.bonus_rank_decay**rank
        for rank, point in enumerate(dict.fromkeys(ranked_points))
    }


def compute_decayed_bonuses(
    prior_bonuses: Mapping[Point, float],
    points: Sequence[Point],
    evaluated_point_count: int,
    options: SearchOptions,
) -> np.ndarray:
    """Return the bonus of each of `points` once `evaluated_point_count` configurations have run."""
    decay = 1 + evaluated_point_count / options.bonus_halving_point_count
    return np.array([prior_bonuses.get(point, 0.0) for point in points]) / decay
