"""The model class of each training method, and the CSSP solver of each model class."""

from collections.abc import Callable, Sequence

from tracker.cssp.choice import Choice
from tracker.cssp.paper import solve_paper_cssp
from tracker.cssp.portfolio import solve_portfolio_cssp
from tracker.paper.logistic import PaI, PaO
from tracker.selection.protocol import Model
from tracker.selection.scaling import Features
from tracker.selection.selector import Selector
from tracker.spaces.space import Clause, Space

MODEL_CLASSES: dict[str, type[Model]] = {
    "auto": Selector,
    "fixed": Selector,
    "pao": PaO,
    "pai": PaI,
}
_CSSP_SOLVERS: dict[type[Model], Callable[..., Choice]] = {
    Selector: solve_portfolio_cssp,
    PaO: solve_paper_cssp,
    PaI: solve_paper_cssp,
}


def solve_cssp(
    model: Model,
    space: Space,
    features: Features,
    formulation: str | None = None,
    clauses: Sequence[Clause] = (),
) -> Choice:
    """Return the configuration that `model` predicts to be best for the instance's `features`.

    Args:
        formulation: One of the paper's formulations, or None for the model's default.
        clauses: Forbidden combinations of values, in addition to those of `space`.
    """
    return _CSSP_SOLVERS[type(model)](model, space, features, formulation, clauses)
