"""The one-hot encoding of a space, and its constraints as linear inequalities `Ac <= d`."""

from collections.abc import Iterable, Sequence

import numpy as np

from tracker.spaces.space import Clause, Point, Space


def encode_points(space: Space, points: Sequence[Point]) -> np.ndarray:
    """Return a matrix with one row per point, and one 0/1 column per parameter value."""
    value_indices = np.array(points, dtype=int).reshape(len(points), len(space.parameters))
    bits = np.zeros((len(points), space.offsets[-1]))
    np.put_along_axis(bits, value_indices + np.array(space.offsets[:-1], dtype=int), 1.0, axis=1)
    return bits


def decode_point(space: Space, bits: np.ndarray) -> Point:
    """Return the point whose one-hot encoding is `bits`."""
    return tuple(int(part.argmax()) for part in np.split(bits, space.offsets[1:-1]))


def build_inequalities(
    space: Space, extra_clauses: Iterable[Clause] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return A and d such that a 0/1 vector c encodes a feasible point if and only if `Ac <= d`.

    Each parameter takes exactly one value, and no clause of `space` or `extra_clauses` matches.
    """
    clauses = [*space.clauses, *extra_clauses]
    parameter_count = len(space.parameters)
    matrix = np.zeros((2 * parameter_count + len(clauses), space.offsets[-1]))
    for index in range(parameter_count):
        bits = slice(space.offsets[index], space.offsets[index + 1])
        matrix[index, bits], matrix[parameter_count + index, bits] = 1, -1
    for row, clause in enumerate(clauses, 2 * parameter_count):
        for index, values in clause:
            matrix[row, [space.offsets[index] + value for value in values]] = 1
    rhs = [1] * parameter_count + [-1] * parameter_count + [len(clause) - 1 for clause in clauses]
    return matrix, np.array(rhs, dtype=float)
