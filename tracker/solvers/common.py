"""Functions shared by the solver modules."""

import dataclasses
import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tracker.errors import InputError, SolverUnavailableError
from tracker.runs import RunStatus
from tracker.solvers.base import Outcome, Request
from tracker.spaces.space import Settings, Value, format_value

if TYPE_CHECKING:
    from tracker.instances.problem import Problem

MAX_SEED = 2_000_000_000
"""The largest seed that all built-in solvers accept."""


def offset_seed(request: Request, name: str) -> Settings:
    """Return the setting of the native seed parameter `name`; empty if `request.seed` is 0.

    `request.seed` is added to any seed in `request.settings`, so no other run repeats seed 0.
    """
    if not request.seed:
        return {}
    return {name: (int(request.settings.get(name, 0)) + request.seed) % MAX_SEED}


def omit_parameters(settings: Settings, pattern: re.Pattern[str]) -> Settings:
    """Return `settings` without the parameters whose whole name matches `pattern`."""
    return {name: value for name, value in settings.items() if not pattern.fullmatch(name)}


def find_invalid_parameters(
    settings_list: list[Settings],
    set_and_get: Callable[[str, Value], Value | None],
    *error_types: type[Exception],
) -> list[str]:
    """Return NAME=VALUE for each setting that the solver rejects, ignores or clamps.

    `set_and_get` sets a parameter and returns the value that it then has. `error_types` are the
    solver's own exceptions for an invalid name or value.
    """
    invalid = []
    error_types += (ValueError, TypeError, OverflowError, LookupError)
    for name, value in (item for settings in settings_list for item in settings.items()):
        try:
            is_accepted = set_and_get(name, value) == value
        except error_types:
            is_accepted = False
        if not is_accepted:
            invalid.append(f"{name}={format_value(value)}")
    return invalid


def setting_lines(text: str, pattern: str, form: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the unquoted value on each line of `text`, skipping `#` comments.

    `pattern` is a regular expression with a group for each of the two. `form` describes it in the
    `InputError` for a line that does not match.
    """
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        match = re.fullmatch(rf"{pattern}\s*(?:#.*)?", line)
        if not match:
            raise InputError(f"line {line_number} is not of the form {form}.")
        yield match[1], match[2].removeprefix('"').removesuffix('"')


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Yield an event that SIGINT sets, and delay `KeyboardInterrupt` to the end of the block.

    A solver callback polls the event and stops the solver. An exception raised inside the callback
    would be reported as a solver error.
    """
    interrupted = threading.Event()
    has_default_handler = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if has_default_handler:
        signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        if has_default_handler:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt


def clamp_curve(outcome: Outcome, sense: int) -> None:
    """Clamp `outcome.curve` to the final bounds, which rounded values from the log may exceed."""

    def clamp_bound(bound: float | None, final: float | None, sign: int) -> float | None:
        return bound if bound is None or final is None else sign * max(sign * bound, sign * final)

    final_primal, final_dual = outcome.primal_bound, outcome.dual_bound
    outcome.curve = [
        (seconds, clamp_bound(primal, final_primal, sense), clamp_bound(dual, final_dual, -sense))
        for seconds, primal, dual in outcome.curve
    ]


def get_variable_types(problem: Problem) -> list[str]:
    """Return each variable's type code, as CPLEX and Gurobi define it.

    C is continuous, B binary, I integer, S semi-continuous and N semi-integer.
    """
    import numpy as np

    is_binary = (problem.lower >= 0) & (problem.upper <= 1)
    types = np.where(problem.is_integer, np.where(is_binary, "B", "I"), "C").tolist()
    for column in problem.semicontinuous:
        types[column] = "N" if problem.is_integer[column] else "S"
    return types


def build_size_limit_error(
    solver: str, problem: Problem, limit: str, remedy: str
) -> SolverUnavailableError:
    """Return the error for a `problem` that exceeds the size `limit` of a free edition."""
    row_count = len(problem.row_lower) + len(problem.indicators) + len(problem.quadratic_rows)
    return SolverUnavailableError(
        f"This model has {len(problem.lower):,} variables and {row_count:,} constraints, and the "
        f"free edition of {solver} allows {limit}. {remedy}, or use --solver scip or "
        "--solver highs."
    )


def solve_and_resolve_unbounded(
    run_solver: Callable[[Problem, Request, Outcome], None], request: Request
) -> Outcome:
    """Return the outcome of `run_solver`, distinguishing infeasible from unbounded problems.

    `run_solver` builds and solves a problem and fills in the outcome. It reports `UNBOUNDED` for a
    problem that may be either.
    """
    outcome = Outcome()
    with outcome.reading():
        problem = request.instance.load()
    run_solver(problem, request, outcome)
    if outcome.status != RunStatus.UNBOUNDED:
        return outcome
    # Solve the feasibility problem: it has a solution only if the model is unbounded.
    feasibility = Outcome()
    remaining_seconds = max(0.0, request.time_limit_seconds - outcome.seconds)
    run_solver(
        dataclasses.replace(problem, objective=0 * problem.objective, quadratic_objective=None),
        dataclasses.replace(request, time_limit_seconds=remaining_seconds),
        feasibility,
    )
    return Outcome(
        feasibility.status if feasibility.values is None else RunStatus.UNBOUNDED,
        outcome.solver_status,
        nodes=outcome.nodes,
        read_seconds=outcome.read_seconds + feasibility.read_seconds,
        seconds=outcome.seconds + feasibility.seconds,
        cpu_seconds=outcome.cpu_seconds + feasibility.cpu_seconds,
    )
