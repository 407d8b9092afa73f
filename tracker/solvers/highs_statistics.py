"""Read component statistics from the log of a HiGHS MIP solve."""

import re

from tracker.solvers.base import Outcome

_PHASE_SECONDS = re.compile(
    r"(?P<total>[\d.]+) \((?P<phase>Presolve|Solve|Postsolve)\)"
    # This breakdown is printed only if a sub-MIP was solved.
    r"(?:\s+MIP +time \[calls\] = (?P<main>[\d.]+) \[\d+\]"
    r"\s+subMIP time \[calls\] = (?P<sub_mip>[\d.]+))?"
)
_LP_ITERATIONS = re.compile(
    r"LP iterations +(?P<total>\d+).*?(?P<strong_branching>\d+) \(strong br\.\)"
    r".*?(?P<heuristics>\d+) \(heuristics\)",
    re.DOTALL,
)
_SUB_MIP_INCUMBENT = re.compile(r"^ L +\d", re.MULTILINE)


def read_statistics(log: str, outcome: Outcome) -> None:
    """Fill in the component statistics of `outcome` from the solving report at the end of `log`.

    HiGHS does not time strong branching. Its time is estimated as its share of the LP iterations
    outside heuristics, times the time of the main search.
    """
    report = log.rpartition("Solving report")[2]
    phases = {match["phase"]: match for match in _PHASE_SECONDS.finditer(report)}
    main_seconds = {name: float(match["main"] or match["total"]) for name, match in phases.items()}
    seconds = {
        "presolvers/main": main_seconds.get("Presolve", 0.0),
        "heuristics/sub-MIP": sum(float(match["sub_mip"] or 0) for match in phases.values()),
    }
    if iterations := _LP_ITERATIONS.search(report):
        search_iterations = max(int(iterations["total"]) - int(iterations["heuristics"]), 1)
        share = min(int(iterations["strong_branching"]) / search_iterations, 1.0)
        seconds["lp/strong branching"] = share * main_seconds.get("Solve", 0.0)
    outcome.component_seconds = {name: value for name, value in seconds.items() if value}
    if seconds["heuristics/sub-MIP"]:
        outcome.component_successes["heuristics/sub-MIP"] = len(_SUB_MIP_INCUMBENT.findall(log))
