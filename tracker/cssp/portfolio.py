"""The CSSP of a `Selector`. Enumerating the portfolio solves it without importing Pyomo."""

from collections.abc import Sequence

import numpy as np

from tracker.cssp.choice import Choice
from tracker.errors import UsageError
from tracker.selection.protocol import PolicyLevel
from tracker.selection.scaling import Features
from tracker.selection.selector import Selector
from tracker.spaces.space import Clause, Point, Space

_MAX_NOVELTY_PER_INSTANCE = 1.0
"""Above this novelty, the fixed policy replaces the per-instance policy."""
_MAX_NOVELTY_FIXED = 2.5
"""Above this novelty, the baseline is recommended."""
_REASONS = {
    PolicyLevel.DEFAULT: "nothing has beaten the default by more than noise",
    PolicyLevel.FIXED: "the best on average over the training instances",
    PolicyLevel.PER_INSTANCE: "the best on the training instances that resemble this one",
}


def is_feasible(point: Point, clauses: Sequence[Clause]) -> bool:
    """Return whether `point` has none of the combinations of values that `clauses` forbid."""
    return not any(all(point[index] in values for index, values in clause) for clause in clauses)


def build_exclusion_clause(point: Point) -> Clause:
    """Return the clause that forbids `point` and no other point."""
    return tuple((index, (value,)) for index, value in enumerate(point))


def solve_portfolio_cssp(
    model: Selector,
    space: Space,
    features: Features,
    formulation: str | None = None,
    clauses: Sequence[Clause] = (),
) -> Choice:
    """Return the best feasible portfolio member or, if there is none, a nearby feasible point."""
    if formulation is not None:
        raise UsageError(
            f"The formulation {formulation} needs one of the paper's models. Train one with "
            "`train --method pao` or `pai`, and select it with --version."
        )
    novelty = float(model.novelty_detector.compute_novelty([features])[0])
    max_level = _get_max_level(novelty)
    level = min(model.policy_level, max_level)
    if level == PolicyLevel.FIXED and not model.is_fixed_validated:
        level = PolicyLevel.DEFAULT
    losses = penalised_losses = model.losses
    if level == PolicyLevel.PER_INSTANCE:
        losses, penalised_losses = model.predict_losses(features)
    ranking = np.argsort(penalised_losses, kind="stable").tolist()
    if level == PolicyLevel.DEFAULT:
        ranking = [0, *(member for member in ranking if member != 0)]

    reason = _REASONS[level]
    if level < model.policy_level <= max_level:
        reason = "the tuned configuration gave a wrong answer, so the default"
    elif level < model.policy_level:
        fallback = "the default" if level == PolicyLevel.DEFAULT else "the best on average"
        reason = f"unlike the training instances, so {fallback}"
    elif losses[ranking[0]] > losses[0]:
        reason = "slower than the default on most similar instances, but less prone to a time-out"
    for member in ranking:
        if is_feasible(point := model.portfolio[member], clauses):
            if member != ranking[0]:
                reason = "the best measured configuration that is allowed"
            speedup = model.compute_speedup(losses, member)
            return Choice(point, "portfolio", speedup, reason, novelty=novelty)

    from tracker.cssp.embedding import minimise_forest

    point = minimise_forest(space, model.configuration_forest, model.portfolio[ranking[0]], clauses)
    reason = "no measured configuration is allowed; this untried one is close to the best"
    return Choice(point, "forest", None, reason, novelty=novelty)


def _get_max_level(novelty: float) -> PolicyLevel:
    """Return the most complex policy that may be applied to an instance with this `novelty`."""
    if novelty > _MAX_NOVELTY_FIXED:
        return PolicyLevel.DEFAULT
    if novelty > _MAX_NOVELTY_PER_INSTANCE:
        return PolicyLevel.FIXED
    return PolicyLevel.PER_INSTANCE
