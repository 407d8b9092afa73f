import pytest

from tracker import generate
from tracker.solvers.base import Outcome
from tracker.solvers.highs_statistics import read_statistics

LOG = """
 L       0       0         0   0.00%   90    110    18%   0   0   0   100   1.0s
 T      40       2        10  50.00%   95    100     5%   0   0   0   800   7.0s
Solving report
  Timing            9.00
                    1.00 (Presolve)
                        MIP    time [calls] = 0.25 [1]
                        subMIP time [calls] = 0.75 [2]
                    8.00 (Solve)
                        MIP    time [calls] = 6.00 [1]
                        subMIP time [calls] = 2.00 [2]
  LP iterations     1000
                    300 (strong br.)
                    50 (separation)
                    400 (heuristics)
"""


def test_sub_mip_time_is_separated_from_the_main_search():
    read_statistics(LOG, outcome := Outcome())
    expected = {"presolvers/main": 0.25, "heuristics/sub-MIP": 2.75, "lp/strong branching": 3}
    assert outcome.component_seconds == pytest.approx(expected)
    assert outcome.component_successes == {"heuristics/sub-MIP": 1}


def test_installed_highs_prints_the_report_that_is_read(workspace, tmp_path, run_query):
    (file,) = generate("knapsack", tmp_path / "knapsacks", 1, 0.5)
    workspace.solve(file, solver="highs")
    shares = dict(run_query("SELECT component, share FROM solver_time"))
    assert shares["heuristics/sub-MIP"] > 0 and shares["lp/strong branching"] > 0
