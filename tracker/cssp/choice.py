"""The solution of one configuration space search problem (CSSP)."""

from dataclasses import dataclass

from tracker.spaces.space import Point

CSSP_STATUS = "optimal"
"""The `status` of every recommendation: a CSSP is solved to optimality, or raises an error."""


@dataclass(frozen=True)
class Choice:
    """A chosen configuration, with the model's prediction and an explanation for the user."""

    point: Point
    formulation: str
    predicted: float | None
    """The predicted speed-up for a `Selector`, or the formulation's objective for PaO and PaI."""
    reason: str
    r: float | None = None
    """The optimal value of the paper's performance variable r, if the formulation has one."""
    novelty: float | None = None
    """Above 1, the instance is outside the region that the training instances cover."""
