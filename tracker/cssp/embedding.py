"""An exact MIP formulation of a forest over one-hot encoded configurations."""

from collections.abc import Sequence

import pyomo.core as pyo

from tracker.cssp.program import ConfigurationProgram
from tracker.selection.forest import Forest
from tracker.spaces.space import Clause, Point, Space

CHANGE_PENALTY = 0.2
"""The loss added per parameter that differs from a measured point, to limit extrapolation."""


def minimise_forest(
    space: Space, forest: Forest, reference_point: Point, clauses: Sequence[Clause]
) -> Point:
    """Return the feasible point with the lowest penalised prediction of `forest`.

    The penalty is `CHANGE_PENALTY` times the Hamming distance to `reference_point`.
    """
    program = ConfigurationProgram(space, clauses)
    model = program.model
    # Each tree has one active leaf. These variables are continuous: a binary `c` makes them 0 or 1.
    model.leaf = pyo.Var(range(len(forest.leaves)), bounds=(0, 1))
    model.trees = pyo.ConstraintList()

    def sum_leaves(node: int) -> object:
        return pyo.quicksum(model.leaf[leaf] for leaf in forest.iter_leaves(int(node)))

    for root in forest.roots:
        model.trees.add(sum_leaves(root) == 1)
    for bit, left, right in zip(forest.feature, forest.left, forest.right, strict=True):
        model.trees.add(model.c[bit] + sum_leaves(left) <= 1)
        model.trees.add(model.c[bit] >= sum_leaves(right))
    loss = pyo.quicksum(
        float(value) / len(forest.roots) * model.leaf[leaf]
        for leaf, value in enumerate(forest.leaves[:, 0])
    )
    penalty = CHANGE_PENALTY * program.build_hamming_distance(reference_point)
    return program.maximise(-loss - penalty)
