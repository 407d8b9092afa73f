"""The solver-independent representation of a mixed-integer program, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    """`lower <= coefficients · x[columns] <= upper`. The sides are equal, or one is infinite."""

    columns: list[int]
    coefficients: list[float]
    lower: float
    upper: float


class QuadraticTerms(NamedTuple):
    """The sum of `coefficients * x[first] * x[second]`, with no factor ½ and each pair once."""

    first: list[int]
    second: list[int]
    coefficients: list[float]


class Sos(NamedTuple):
    """A special ordered set: at most `kind` (1 or 2) adjacent `columns` are nonzero.

    The columns are sorted by ascending `weights`.
    """

    kind: int
    columns: list[int]
    weights: list[float]


class Indicator(NamedTuple):
    """An indicator constraint: `row` must hold if the binary column equals `value` (0 or 1)."""

    binary_column: int
    value: int
    row: Row


class QuadraticRow(NamedTuple):
    """A quadratic constraint: `row`, with `products` added to its activity."""

    row: Row
    products: QuadraticTerms


@dataclass(frozen=True, eq=False)
class Problem:
    """Optimise `objective · x + quadratic_objective + offset`; `sense` 1 minimises, -1 maximises.

    `row_starts`, `columns` and `coefficients` are the matrix of the linear rows in CSR form,
    without zero or duplicate entries. A missing bound is IEEE infinity. A column in
    `semicontinuous` is either 0 or within its bounds, of which the lower is positive; it may also
    be integer. The field names are the keys of `problem.npz`.
    """

    sense: int
    objective: np.ndarray
    offset: float
    lower: np.ndarray
    upper: np.ndarray
    is_integer: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    coefficients: np.ndarray
    row_lower: np.ndarray
    row_upper: np.ndarray
    sos: tuple[Sos, ...] = ()
    indicators: tuple[Indicator, ...] = ()
    quadratic_objective: QuadraticTerms | None = None
    quadratic_rows: tuple[QuadraticRow, ...] = ()
    semicontinuous: tuple[int, ...] = ()

    @property
    def constructs(self) -> set[str]:
        """Descriptions, for messages, of the model's constructs beyond those of a MILP."""
        constructs = {
            "SOS constraints": self.sos,
            "indicator constraints": self.indicators,
            "a quadratic objective": self.quadratic_objective,
            "quadratic constraints": self.quadratic_rows,
            "semi-continuous variables": self.semicontinuous,
        }
        return {description for description, construct in constructs.items() if construct}

    @cached_property
    def rows(self) -> np.ndarray:
        """The row index of each matrix entry."""
        return np.repeat(np.arange(len(self.row_lower)), np.diff(self.row_starts))

    def sum_by_row(self, entry_values: np.ndarray) -> np.ndarray:
        """Return the sum over each row of `entry_values`, which has one value per matrix entry."""
        return np.bincount(self.rows, entry_values, minlength=len(self.row_lower))
