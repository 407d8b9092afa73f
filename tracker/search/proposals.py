"""Candidates for the acquisition function: neighbours and crossovers of the incumbent.

A move is a pair of a parameter index and a value index.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tracker.search.options import SearchOptions
from tracker.spaces.space import Point, Space
from tracker.surrogate.gaussian_process import Surrogate, compute_stds


def sample_neighbors(
    space: Space,
    point: Point,
    surrogate: Surrogate,
    rng: np.random.Generator,
    options: SearchOptions,
) -> list[Point]:
    """Return feasible neighbours of `point`: single moves, Thompson samples and random jumps.

    Most also make the safe moves, whose gain is too small to measure but nearly certain.
    The list may contain duplicates.
    """
    if not (moves := space.list_moves(point)):
        return []
    single_move_points = [space.apply_changes(point, dict([move])) for move in moves]
    mean, covariance = surrogate.predict_differences([point, *single_move_points])
    mean, std = mean[1:], compute_stds(covariance)[1:]

    def combine_moves(move_indices: Sequence[int] | np.ndarray) -> dict[int, int]:
        """Return a value index by parameter index. Of two moves of a parameter, the first wins."""
        return dict(moves[index] for index in reversed(move_indices))

    ranking = np.argsort(mean)
    is_safe = (mean < -options.min_safe_gain) & (std < options.max_safe_std)
    is_likely_gain = mean + options.likely_gain_std_factor * std < 0
    safe_moves = combine_moves(ranking[is_safe[ranking]])
    combinations = [safe_moves, combine_moves(ranking[is_likely_gain[ranking]])]

    optimistic_ranking = np.argsort(mean - std)[: options.single_move_count]
    combinations += [combine_moves([index]) for index in optimistic_ranking]

    samples = rng.normal(mean, std, (options.thompson_sample_count, len(moves)))
    move_counts = rng.choice(options.move_counts, len(samples))
    for number, (sample, move_count) in enumerate(zip(samples, move_counts, strict=True), 1):
        base_moves = safe_moves if number % options.safe_move_period else {}
        combinations.append(base_moves | combine_moves(np.argsort(sample)[:move_count]))

    for move_indices in _sample_jumps(space, moves, rng, options):
        combinations.append(safe_moves | combine_moves(move_indices))
    return [space.apply_changes(point, combination) for combination in combinations]


def _sample_jumps(
    space: Space, moves: Sequence[tuple[int, int]], rng: np.random.Generator, options: SearchOptions
) -> list[np.ndarray]:
    """Return random sets of indices into `moves`, to find values that only help in combination."""
    weights = np.array([space.parameters[index].weight for index, _ in moves])
    odds = (weights >= options.min_jump_weight) + options.low_weight_jump_odds
    shape = options.random_jump_count, max(options.move_counts)
    jumps = rng.choice(len(moves), shape, p=odds / odds.sum())
    move_counts = rng.choice(options.move_counts, len(jumps)) + 1
    return [jump[:move_count] for jump, move_count in zip(jumps, move_counts, strict=True)]


def sample_crossovers(
    space: Space, point: Point, partners: Sequence[Point], rng: np.random.Generator
) -> Iterator[Point]:
    """Yield two uniform crossovers of `point` with each partner.

    The first is by parameter. The second is by component type, so that, for example, all separator
    parameters come from the same parent.
    """
    component_types = [
        parameter.spends_on[0].partition("/")[0] if parameter.spends_on else ""
        for parameter in space.parameters
    ]
    type_indices = np.unique(component_types, return_inverse=True)[1]
    for partner in partners:
        parameter_mask, type_mask = rng.random((2, len(point))) < 0.5
        for is_inherited in (parameter_mask, type_mask[type_indices]):
            changed_indices = np.flatnonzero(is_inherited & np.not_equal(point, partner)).tolist()
            yield space.apply_changes(point, {index: partner[index] for index in changed_indices})
