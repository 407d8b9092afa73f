"""Turn a solver's outcome into a result: round or repair its solution, or reject it."""

import dataclasses
import time

from tracker.execution.checking.big_m import (
    has_unsafe_big_m,
    replace_big_m_with_indicators,
    round_big_m_integers,
    tighten_big_m,
)
from tracker.execution.checking.coefficients import (
    check_term_overflow,
    check_tiny_coefficients,
    compute_objective_scale,
    has_unsafe_costs,
)
from tracker.execution.checking.feasibility import (
    compute_objective,
    find_domain_violation,
    find_objective_violation,
    find_violation,
    round_solution,
)
from tracker.execution.checking.names import Names
from tracker.execution.checking.repair import repair_solution
from tracker.execution.checking.subproblems import scale_objective, solve_problem
from tracker.execution.single_run import convert_outcome
from tracker.instances.problem import Problem
from tracker.instances.stored import StoredInstance
from tracker.runs import RunRequest, RunResult, RunStatus, Solution
from tracker.solvers.base import Outcome

_SOLVER_INFINITY = 1e20


def solve_reformulation(request: RunRequest, problem: Problem) -> tuple[Outcome, Problem]:
    """Return the outcome, in the columns of `problem`, and the problem that the solver got."""
    assert request.reformulation
    reformulated = tighten_big_m(problem, request.reformulation.cutoff)
    if request.reformulation.method == "indicators":
        reformulated = replace_big_m_with_indicators(reformulated)
    scale = compute_objective_scale(problem)
    reformulated = scale_objective(reformulated, scale)
    outcome = solve_problem(request.solver, reformulated, request.settings, request.cutoff_seconds)

    def unscale_bound(bound: float | None) -> float | None:
        return None if bound is None else bound / scale

    outcome.primal_bound, outcome.dual_bound = map(
        unscale_bound, (outcome.primal_bound, outcome.dual_bound)
    )
    outcome.curve = [
        (seconds, unscale_bound(primal), unscale_bound(dual))
        for seconds, primal, dual in outcome.curve
    ]
    if outcome.values is not None:
        outcome.values = outcome.values[: len(problem.lower)]
    return outcome, reformulated


def check_answer(
    request: RunRequest,
    problem: Problem,
    outcome: Outcome,
    solved_problem: Problem,
    deadline: float,
) -> RunResult:
    """Check `outcome` against `problem` and return the result, with exact integer values.

    `solved_problem` is what the solver was given. `deadline`, in terms of `time.monotonic`, limits
    the repair. Raises `InputError` if the claim rests on a coefficient that the solver may drop.
    """
    names = Names(StoredInstance(request.instance_directory), request.aliases)
    solution, violation = None, None
    if outcome.values is not None and outcome.primal_bound is not None:
        solution, violation = _check_solution(problem, outcome, names, deadline)
        if violation and request.keeps_solution and not solution:
            solution = _derive_solution(problem, outcome, deadline)
    elif outcome.status == RunStatus.OPTIMAL or outcome.primal_bound is not None:
        violation = "an objective value or optimality is claimed, but there is no solution"
    if solution and not violation:
        outcome.primal_bound, outcome.values = solution
    elif outcome.status in (RunStatus.INFEASIBLE, RunStatus.UNBOUNDED):
        check_term_overflow(problem, names)
    check_tiny_coefficients(problem, request.solver, outcome, violation, names, deadline)
    outcome.trace(outcome.seconds, outcome.primal_bound, outcome.dual_bound)
    result = convert_outcome(outcome, problem.sense, violation, request.cap_seconds)
    if not request.keeps_solution:
        return result
    is_badly_scaled = has_unsafe_big_m(solved_problem)
    if solution and not request.reformulation:
        is_badly_scaled = is_badly_scaled or has_unsafe_costs(problem, solution.values)
    return dataclasses.replace(result, solution=solution, is_badly_scaled=is_badly_scaled)


def _check_solution(
    problem: Problem, outcome: Outcome, names: Names, deadline: float
) -> tuple[Solution | None, str | None]:
    """Return the rounded or repaired solution, if any, and why the claim is wrong, if it is."""
    values, claimed = outcome.values, outcome.primal_bound
    assert values is not None and claimed is not None
    if find_violation(problem, values, claimed) is None:
        rounded = round_solution(problem, values)
        return Solution(compute_objective(problem, rounded), rounded), None
    if violation := find_domain_violation(problem, values, names):
        # SCIP may leave an implied integer variable fractional in an early incumbent.
        if outcome.status == RunStatus.TIME_LIMIT:
            derived = _derive_solution(problem, outcome, deadline)
            if derived and find_violation(problem, derived.values, claimed) is None:
                return derived, None
        return None, violation
    solution = None
    if (repaired := repair_solution(problem, values, deadline - time.monotonic())) is not None:
        solution = Solution(compute_objective(problem, repaired), repaired)
        # The continuous part of an incumbent need not be optimal, so a repair may improve on it.
        is_improvement = problem.sense * (solution.objective - claimed) < 0
        is_claim_exact = find_objective_violation(problem, values, claimed) is None
        if (is_improvement and is_claim_exact) or not find_objective_violation(
            problem, repaired, claimed
        ):
            return solution, None
    return solution, find_violation(problem, values, claimed, names)


def _derive_solution(problem: Problem, outcome: Outcome, deadline: float) -> Solution | None:
    """Return a solution near a rejected answer. Its objective value lets a retry tighten big M."""
    values = outcome.values
    if (
        values is None
        or values.shape != problem.lower.shape
        or not (abs(values) < _SOLVER_INFINITY).all()
    ):
        return None
    rounded = round_big_m_integers(problem, values)
    repaired = repair_solution(problem, rounded, deadline - time.monotonic())
    return None if repaired is None else Solution(compute_objective(problem, repaired), repaired)
