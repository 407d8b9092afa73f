"""Resolve `--solver auto` or a list of solvers into one setup for each solver.

The first solver of a list is the baseline solver: a gain is claimed over its baseline, and
`--fix`, `--baseline` and `--space` apply to it.
"""

import dataclasses
from collections.abc import Callable

from tracker.errors import SolverUnavailableError, UsageError
from tracker.registry.saved_setups import SavedSetup
from tracker.registry.scenarios import (
    DEFAULT_SOLVER,
    PreviousSetups,
    ResolvedSetup,
    SetupOptions,
    load_previous_setups,
    resolve_scenario,
)
from tracker.solvers import list_solver_names, load_solver
from tracker.store.database import Store
from tracker.store.session import Session

AUTO = "auto"
"""Stands for every installed solver that the list does not name."""


def parse_solver_list(text: str | None, current: SavedSetup | None) -> list[str]:
    """Return the distinct names in the comma-separated `text`. The first is never `AUTO`.

    If `text` is None, the list saved in `current` is returned.
    """
    options = current.options if current else {}
    saved_names = options.get("solvers") or [options.get("solver", DEFAULT_SOLVER)]
    if text is None:
        return saved_names
    names = text.lower().replace(",", " ").split()
    if not names:
        raise UsageError(
            f"--solver is empty; give {AUTO} or one of {', '.join(list_solver_names())}."
        )
    if names[0] == AUTO:
        names.insert(0, saved_names[0])
    return list(dict.fromkeys(names))


def resolve_setups(
    store: Store,
    family: str,
    options: SetupOptions,
    default_time_limit: float,
    note: Callable[[str], None],
    machine: str,
) -> list[ResolvedSetup]:
    """Return the setups for `tune`, the baseline solver's first. It saves nothing.

    All have the same gap, thread count, objective and time limit. `note` receives a message for
    each solver that `AUTO` omits although it is installed. See `resolve_scenario` for the others.
    """
    with store.read() as session:
        current = load_previous_setups(session, family, None).current
        names = parse_solver_list(options.solver, current)
        previous = _load_first_setups(session, family, names[0])
    first_options = dataclasses.replace(options, solver=names[0])
    first = resolve_scenario(family, first_options, previous, machine, default_time_limit)
    saved_list = {"solvers": names if len(names) > 1 else None}
    setups = [dataclasses.replace(first, options=first.options | saved_list)]

    def resolve_other_solver(name: str) -> ResolvedSetup:
        with store.read() as session:
            same_solver = load_previous_setups(session, family, name).same_solver
        other = resolve_scenario(
            family,
            SetupOptions(name),
            PreviousSetups(first, same_solver),
            machine,
            default_time_limit,
        )
        other = dataclasses.replace(other, options=other.options | saved_list)
        return other.replace_time_limits(first.scenario, first.fallback)

    setups += [resolve_other_solver(name) for name in names[1:] if name != AUTO]
    if AUTO in names:
        for name in filter(_is_installed, list_solver_names()):
            if name not in names:
                try:
                    setups.append(resolve_other_solver(name))
                except SolverUnavailableError as error:
                    note(f"{name} is left out. {error}")
    return setups


def _load_first_setups(session: Session, family: str, solver: str) -> PreviousSetups:
    """Return the previous setups for the baseline solver, with its share of timeouts."""
    previous = load_previous_setups(session, family, solver)
    if previous.same_solver is None:
        return previous
    scenario = previous.same_solver.scenario
    (timeout_share,) = session.fetch_column(
        "select_baseline_timeout_share",
        family=family,
        setup_id=scenario.setup.setup_id,
        baseline_id=scenario.baseline.configuration_id,
    )
    return dataclasses.replace(previous, baseline_timeout_share=timeout_share)


def _is_installed(name: str) -> bool:
    try:
        load_solver(name)
    except SolverUnavailableError:
        return False
    return True
