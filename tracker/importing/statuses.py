"""Translate the native statuses of SCIP, HiGHS, Gurobi, CPLEX and ASlib to run statuses."""

import re

from tracker.runs import RunStatus

STATUSES = tuple(RunStatus)

# All patterns match text in lower case, without spaces and punctuation.
_PREFIX = (
    r"(highsmodelstatus)?k?|grb|scipstatus|problemissolved|solvingwasinterrupted"
    r"|(cpxstat|cpxmip|mip)?(integer)?"
)
# CPLEX appends whether the run has an incumbent.
_INCUMBENT = r"((in)?feas(ible)?|integerfeasible|nointegersolution)?(notree)?"
_LIMIT = rf"lim(it)?(reached|exceeded)?{_INCUMBENT}"
_OTHER_LIMIT = (
    r"(abort)?((total|stall)?node|(best)?sol|solution(improvement)?|restart|it|iteration|work"
    rf"|dettime|deterministictime|primal|dual|(user|primal|dual)?obj(ective)?){_LIMIT}"
    r"|cutoff|objective(bound|target)|(boundon|targetfor)objectivereached"
)
_PATTERNS = {
    RunStatus.OPTIMAL: (
        r"ok|solved|optimal(solution(found)?|tol(erance)?[\de]*)?|gaplimit(reached)?"
    ),
    RunStatus.INFEASIBLE: r"infeasible",
    RunStatus.UNBOUNDED: (
        r"((primal)?infeasibleor|relaxation|constructedrelaxationis)?unbounded"
        r"|unboundedorinfeasible|inforunbd"
    ),
    RunStatus.TIME_LIMIT: rf"timeout|(abort)?time{_LIMIT}|{_OTHER_LIMIT}",
    RunStatus.CAPPED: r"capped",
    RunStatus.MEMORY_LIMIT: rf"memout|mem(ory)?{_LIMIT}",
    RunStatus.KILLED: (
        r"killed|(user|highs)?interrupt|interrupted(byuser|byhighs)?|terminate"
        rf"|terminationsignalreceived|(user)?abort(ed|user)?{_INCUMBENT}"
    ),
    # An imported solution cannot be checked, so a qualified optimum counts as a failure.
    RunStatus.CRASHED: (
        rf"crash(ed)?|(fail|errortermination){_INCUMBENT}|(load|model|(pre|post)?solve)error"
        r"|unknown|notset|loaded|inprogress|(model)?empty|numeric|numbest|(sub|non)optimal"
        r"|locally(optimal|infeasible)|optimal(infeas(ible)?|withunscaledinfeasibilities)"
    ),
    RunStatus.WRONG: r"wrong",
}


def _matches_status(pattern: str, text: str) -> bool:
    normalized = re.sub(r"[\s_.,:/()\[\]-]", "", text.lower())
    return bool(re.fullmatch(rf"({_PREFIX})({pattern})", normalized))


def parse_status(text: str) -> RunStatus | None:
    """Return the run status for the native status `text`, or None if it is unknown.

    Numeric codes are unknown, because they conflict: 2 is optimal in Gurobi, unbounded in CPLEX.
    """
    return next(
        (status for status, pattern in _PATTERNS.items() if _matches_status(pattern, text)), None
    )


def is_other_limit(text: str) -> bool:
    """Return whether the native status `text` names a limit other than on time or memory."""
    return _matches_status(_OTHER_LIMIT, text)
