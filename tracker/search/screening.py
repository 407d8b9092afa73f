"""The loss of a screening run, which stops at a fraction of the default's solving time."""

import math

from tracker.runs import FAILURES, RunResult
from tracker.search.options import SearchOptions


def compute_screening_loss(
    result: RunResult, time_limit: float, gap: float, options: SearchOptions
) -> float:
    """Return log(shifted share of `time_limit` used) + weight · log(1 + `gap` / shift).

    Runs that finish are thus ranked by time, and the others by gap. A failed run is charged the
    whole time limit and the largest gap.
    """
    if result.status in FAILURES:
        time_share, gap = 1.0, options.max_screening_gap
    else:
        time_share, gap = result.seconds / time_limit, min(gap, options.max_screening_gap)
    time_loss = math.log(time_share + options.screening_time_shift)
    return time_loss + options.screening_gap_weight * math.log1p(gap / options.screening_gap_shift)


def estimate_remaining_gap(result: RunResult, best_primal_bound: float) -> float:
    """Return the gap of a capped run, weighted to predict its time to optimality.

    That time depends mostly on the dual bound, since a poor solution is soon improved. So the
    dual bound is measured against the instance's `best_primal_bound`, and the run's own primal
    bound adds at most half as much again.
    """
    dual_distance = best_primal_bound - result.normalized_dual_bound
    if not (result.is_capped and 0 < dual_distance < math.inf):
        return result.gap
    primal_distance = min(result.normalized_primal_bound - best_primal_bound, dual_distance)
    return (dual_distance + primal_distance / 2) / max(
        abs(best_primal_bound), abs(result.normalized_dual_bound)
    )
