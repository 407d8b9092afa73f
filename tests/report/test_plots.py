import numpy as np

from tracker.report.data import CostComparison, ReportData, SearchTrajectory
from tracker.report.plots import draw_plots


def test_equal_costs_and_runs_without_a_solution_can_be_drawn():
    curve = [{"seconds": 0.0, "primal": None, "dual": -np.inf}]
    case = {"name": "日 $\\x$", "default_curve": curve, "tuned_curve": curve}
    case |= {"default_seconds": 1.0, "tuned_seconds": 0.0}
    comparison = CostComparison("tuned", "gap", "", np.full(1, 1e-6), np.full(1, 1e-6), [case])
    plots = draw_plots(
        ReportData(
            comparison, SearchTrajectory([{"elapsed_seconds": 0, "estimated_speedup": 1}], 0)
        )
    )
    assert plots.keys() == {"instances", "profile", "bounds", "progress"}
    assert all(png.startswith(b"\x89PNG") for png in plots.values())
