"""Resolve a job's scenario from its options and the family's saved setups."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracker.durations import parse_duration
from tracker.errors import UsageError
from tracker.registry.saved_setups import (
    SavedSetup,
    check_gap,
    find_version_setup,
    get_serving_setup,
    load_latest_setup,
)
from tracker.registry.versions import load_version
from tracker.runs import Objective, parse_objective
from tracker.solvers import load_solver
from tracker.solvers.catalog import check_settings, load_catalog, load_space, read_settings
from tracker.solvers.tolerances import TOLERANCE
from tracker.spaces.customization import apply_baseline, remove_fixed_parameters
from tracker.spaces.space import Settings, Space, Value
from tracker.store.records import IMPORTED_MACHINE, Scenario, Setup
from tracker.store.session import Session

DEFAULT_SOLVER = "scip"
_MAX_THREADS = 1_024
_MIN_DEFAULT_TIME_LIMIT_SECONDS = 10.0
_TIME_LIMIT_PER_BASELINE_SECOND = 100
"""Generous, because the first few runs say little about the hardest instance."""
_MIN_TIME_LIMIT_CHANGE = 2
"""Runs under different limits are not pooled, so an automatic limit changes only by this factor."""
_MAX_BASELINE_TIMEOUT_SHARE = 0.1
_SHARED_OPTIONS = ("gap", "threads", "objective", "time_limit", "solvers")
"""The options that carry over to another solver."""
_SOLVER_OPTIONS = ("fix", "baseline", "space")
"""The options that are saved separately for each solver."""


@dataclass(frozen=True)
class SetupOptions:
    """The options of one command. An option that is None keeps the family's saved value."""

    solver: str | None = None
    time_limit: str | float | None = None
    gap: float | None = None
    threads: int | None = None
    fix: Mapping[str, Value] | None = None
    objective: str | None = None
    space: str | Path | None = None
    baseline: str | Path | None = None

    def __post_init__(self) -> None:
        if self.time_limit is not None:
            parse_duration(self.time_limit, "time limit")
        if self.objective is not None:
            parse_objective(self.objective)
        if self.gap is not None:
            check_gap(self.gap)


@dataclass(frozen=True)
class ResolvedSetup(SavedSetup):
    """A setup that is not saved yet: the job saves it once it has been accepted."""

    fallback: Scenario | None
    """The scenario to use if most baseline runs time out; None if the user chose the objective."""
    is_time_limit_provisional: bool = False
    """Whether the time limit follows from the budget alone, so that measurements may shorten it."""

    def replace_time_limits(self, scenario: Scenario, fallback: Scenario | None) -> ResolvedSetup:
        """Return a copy with the time limits of `scenario` and `fallback`."""
        own_fallback = None
        if self.fallback and fallback:
            own_fallback = self.fallback.replace_time_limit(fallback.setup.time_limit_seconds)
        own_scenario = self.scenario.replace_time_limit(scenario.setup.time_limit_seconds)
        return dataclasses.replace(self, scenario=own_scenario, fallback=own_fallback)


@dataclass(frozen=True)
class PreviousSetups:
    """The saved setups from which omitted options are taken."""

    current: SavedSetup | None = None
    same_solver: SavedSetup | None = None
    """The latest setup of the requested solver."""
    baseline_timeout_share: float = 0.0
    """The share of the baseline's runs under `same_solver` that reached the time limit."""


def load_previous_setups(session: Session, family: str, solver: str | None) -> PreviousSetups:
    """Return the family's current setup, and its latest one for `solver`."""
    current = load_latest_setup(session, family)
    if not session.fetch_row("select_saved_setups", family=family):
        # Release 0.1.0 did not restore a version's setup on promotion.
        released = session.fetch_row("select_legacy_setup", family=family)
        is_outdated = released is None or released["is_before_promotion"]
        if is_outdated and (champion := load_version(session, family)):
            current = find_version_setup(session, champion.scenario) or current
    if current is None or solver is None or solver.lower() == current.scenario.setup.solver:
        return PreviousSetups(current, current)
    return PreviousSetups(current, load_latest_setup(session, family, solver.lower()))


def resolve_scenario(
    family: str,
    options: SetupOptions,
    previous: PreviousSetups,
    machine: str,
    default_time_limit: float,
) -> ResolvedSetup:
    """Return the scenario for `options`. Reads the files that they name, and saves nothing.

    Args:
        family: The family's name.
        options: The options of this command.
        previous: The saved setups that supply omitted options.
        machine: The type of machine that the runs will use.
        default_time_limit: In seconds; used if neither `options` nor `previous` has a limit.
    """
    solver_name, merged = _merge_options(options, previous)
    solver = load_solver(solver_name)
    baseline = merged.get("baseline", {})
    fixed = {name: value for name, value in baseline.items() if solver.is_reserved(name)}
    fixed |= merged.get("fix", {})
    _check_tolerances(solver_name, fixed)

    native_limit = get_native_time_limit(solver_name, fixed)
    time_limit, fallback_time_limit = _resolve_time_limits(
        merged, previous, native_limit, default_time_limit
    )
    is_provisional = not (previous.current or "time_limit" in merged) and math.isinf(native_limit)
    threads = merged.get("threads", 1)
    setup = Setup(solver_name, solver.version(), machine, time_limit, merged["gap"], threads, fixed)
    space = _build_space(solver_name, merged, fixed)
    if objective := merged.get("objective"):
        return ResolvedSetup(
            Scenario(family, setup, space, objective), merged, None, is_provisional
        )
    fallback = Scenario(family, setup, space, Objective.PRIMAL_DUAL_INTEGRAL)
    fallback = fallback.replace_time_limit(fallback_time_limit)
    scenario = Scenario(family, setup, space, Objective.TIME)
    return ResolvedSetup(scenario, merged, fallback, is_provisional)


def _merge_options(options: SetupOptions, previous: PreviousSetups) -> tuple[str, dict[str, Any]]:
    """Return the solver's name, and the saved options overridden by `options`."""
    current = previous.current.options if previous.current else {}
    solver = (options.solver or current.get("solver", DEFAULT_SOLVER)).lower()
    load_solver(solver)  # an unknown solver is reported before any other option
    inherited = {name: current[name] for name in _SHARED_OPTIONS if current.get(name) is not None}
    if "gap" not in inherited:
        inherited["gap"] = load_solver(current.get("solver", solver)).DEFAULT_GAP
    if options.solver:
        inherited.pop("solvers", None)
    if previous.same_solver:
        saved = previous.same_solver.options
        inherited |= {name: saved[name] for name in _SOLVER_OPTIONS if name in saved}
    return solver, _apply_options(solver, inherited, options) | {"solver": solver}


def _apply_options(solver: str, inherited: dict[str, Any], options: SetupOptions) -> dict[str, Any]:
    """Return `inherited` overridden by `options`, with file contents in place of paths."""
    merged = copy.deepcopy(inherited)
    if options.objective is not None:
        merged["objective"] = parse_objective(options.objective)
    if options.time_limit is not None:
        merged["time_limit"] = parse_duration(options.time_limit, "time limit")
    if options.space is not None:
        is_default = str(options.space) == "default"
        merged["space"] = None if is_default else load_space(solver, options.space).to_dict()
    if options.baseline is not None:
        merged["baseline"] = read_settings(solver, Path(options.baseline))
    if options.fix is not None:
        merged["fix"] = _expand_fixed_settings(solver, options.fix)
    check_settings(solver, [merged.get("fix", {}), merged.get("baseline", {})])
    # The gap and the thread count are saved as options, even if given as native parameters.
    for settings in (merged.get("baseline", {}), merged.get("fix", {})):
        for name, role in load_solver(solver).ROLES.items():
            if role in ("gap", "threads") and name in settings:
                merged[role] = settings.pop(name)
    if options.gap is not None:
        merged["gap"] = options.gap
    if options.threads is not None:
        merged["threads"] = options.threads
    check_gap(merged["gap"])
    if not 0 < (threads := merged.get("threads", 1)) <= _MAX_THREADS:
        raise UsageError(f"--threads must be from 1 to {_MAX_THREADS:,}, not {threads}.")
    return merged


def _expand_fixed_settings(solver: str, requested: Mapping[str, Value]) -> Settings:
    """Return the native parameters for `requested`, whose names may also be presets."""
    solver_catalog = load_catalog(solver)
    settings: Settings = {}
    for name, value in requested.items():
        if name in solver_catalog.presets and name not in solver_catalog.defaults:
            levels = solver_catalog.presets[name]
            if value not in levels:
                raise UsageError(f"{name} has no value {value}; choose from {', '.join(levels)}.")
            settings |= levels[str(value)]
        else:
            settings |= solver_catalog.convert_settings({name: value})
    return settings


def _check_tolerances(solver: str, fixed: Settings) -> None:
    for name, role in load_solver(solver).ROLES.items():
        if role == "tolerance" and float(fixed.get(name, 0)) > TOLERANCE:
            raise UsageError(
                f"{name} = {fixed[name]} is looser than the solution check's tolerance of "
                f"{TOLERANCE:g}, so correct runs would count as wrong. Tune without it."
            )


def _resolve_time_limits(
    merged: Mapping[str, Any], previous: PreviousSetups, native_limit: float, default_limit: float
) -> tuple[float, float]:
    """Return the time limits in seconds of the scenario and of its fallback.

    `native_limit` is the limit among the fixed parameters, or infinity. The fallback shortens
    only a limit that the user did not give.
    """
    limit, previous_fallback_limit = merged.get("time_limit"), None
    saved = previous.same_solver or previous.current
    if limit is None and saved and saved.scenario.setup.machine != IMPORTED_MACHINE:
        limit = saved.scenario.setup.time_limit_seconds
        if merged.get("objective") is None and not saved.scenario.objective.is_time:
            # The last campaign changed to its fallback. A larger budget may allow a longer limit.
            limit, previous_fallback_limit = max(limit, default_limit), limit
        elif (
            saved.scenario.objective.is_time
            and previous.baseline_timeout_share > _MAX_BASELINE_TIMEOUT_SHARE
            and default_limit >= _MIN_TIME_LIMIT_CHANGE * limit
        ):
            limit = min(default_limit, max(limit, native_limit))
    limit = limit or min(default_limit, native_limit)
    if "time_limit" in merged or not math.isinf(native_limit):
        return limit, limit
    return limit, previous_fallback_limit or _shorten_time_limit(limit)


def _build_space(solver: str, merged: Mapping[str, Any], fixed: Settings) -> Space:
    """Return the space with the user's baseline as its default and without fixed parameters."""
    space = Space.from_dict(merged["space"]) if merged.get("space") else load_space(solver)
    solver_catalog = load_catalog(solver)
    solver_catalog.check_names(space.solver_defaults)
    tunable_baseline = {
        name: value
        for name, value in merged.get("baseline", {}).items()
        if not solver_catalog.is_reserved(name)
    }
    if tunable_baseline:
        space = apply_baseline(space, tunable_baseline, solver_catalog.defaults)
    # A space that an earlier release stored may tune a parameter that is reserved now.
    reserved = {
        name: solver_catalog.defaults[name]
        for name in space.solver_defaults
        if solver_catalog.is_reserved(name)
    }
    space = remove_fixed_parameters(space, reserved | fixed)
    if not space.parameters:
        raise UsageError("Every parameter of the space is fixed, so there is nothing to tune.")
    return space


def localize_setup(setup: Setup, machine: str) -> Setup:
    """Return `setup` for new runs on `machine` with the installed version of its solver."""
    return dataclasses.replace(
        get_serving_setup(setup),
        solver_version=load_solver(setup.solver).version(),
        machine=machine,
        time_limit_seconds=setup.time_limit_seconds,
    )


def localize_scenario(scenario: Scenario, machine: str) -> Scenario:
    """Return `scenario` with the result of `localize_setup`."""
    return dataclasses.replace(scenario, setup=localize_setup(scenario.setup, machine))


def get_native_time_limit(solver: str, fixed: Settings) -> float:
    """Return the time limit in seconds among the native parameters `fixed`, or infinity."""
    names = (name for name, role in load_solver(solver).ROLES.items() if role == "time_limit")
    return min((float(fixed[name]) for name in names if name in fixed), default=math.inf)


def compute_default_time_limit(budget_seconds: float, objective: str | None) -> float:
    """Return the default time limit of a run in seconds.

    It is an eighth of `budget_seconds`, to one significant digit and at least 10 s. It is
    shortened for an `objective` that does not need runs to finish.
    """
    limit = _round_time_limit(budget_seconds / 8)
    if objective is None or Objective(objective).needs_finished_runs:
        return limit
    return _shorten_time_limit(limit)


def compute_measured_time_limit(provisional_limit: float, baseline_seconds: float) -> float:
    """Return the time limit in seconds for a baseline that is expected to take `baseline_seconds`.

    It is never longer than `provisional_limit`, which is what the budget allows.
    """
    limit = _round_time_limit(_TIME_LIMIT_PER_BASELINE_SECOND * baseline_seconds)
    return limit if _MIN_TIME_LIMIT_CHANGE * limit <= provisional_limit else provisional_limit


def _round_time_limit(seconds: float) -> float:
    return max(_MIN_DEFAULT_TIME_LIMIT_SECONDS, float(f"{seconds:.1g}"))


def _shorten_time_limit(limit_seconds: float) -> float:
    """Return a limit at which the budget allows enough runs even if every run reaches it."""
    return limit_seconds / 5
