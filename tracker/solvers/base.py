"""The solver plug-in protocol: `Solver.solve` takes a `Request` and returns an `Outcome`."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tracker.runs import RunStatus
from tracker.spaces.space import Settings

if TYPE_CHECKING:
    import numpy as np

    from tracker.instances.stored import StoredInstance

SOLVER_INFINITY = 1e20
"""Solvers report a missing bound as a value of at least this magnitude."""
_MIN_CURVE_TIME_RATIO = 1.02
_MIN_CURVE_STEP_SECONDS = 0.001


@dataclass(frozen=True)
class Request:
    """The input of one solver run."""

    instance: StoredInstance
    """The model to solve: `load()` returns its `Problem`, and `model_file` is a path to read."""
    settings: Settings
    """Native parameter values: the configuration, the fixed parameters, the gap and the threads."""
    seed: int
    """The random seed. With 0, the seed in `settings` applies, or else the solver's default."""
    time_limit_seconds: float
    """The wall-clock limit on solving, which excludes reading the model. May be `math.inf`."""


@dataclass
class Outcome:
    """The result of one solver run, which the solver module fills in during the run.

    Bounds are in the model's own objective sense, and include its constant term.
    """

    status: str = RunStatus.CRASHED
    """A `RunStatus` or its string value: `optimal` (also within the stopping gap), `infeasible`,
    `unbounded`, `time_limit` (also for a node or other limit), `memory_limit` or `crashed`."""
    solver_status: str = ""
    """The solver's native status or error message, which is stored unchanged."""
    primal_bound: float | None = None
    """The objective value of the incumbent, or None if there is no incumbent."""
    dual_bound: float | None = None
    """The best proven bound on the optimal value, or None if there is no finite bound."""
    nodes: int | None = None
    """The number of branch-and-bound nodes, or None if the solver does not count them."""
    values: np.ndarray | None = None
    """The incumbent's variable values in the column order of the instance's `Problem`, or None."""
    read_seconds: float = 0.0
    """The wall-clock time to read and build the model. `reading()` measures it."""
    seconds: float = 0.0
    """The wall-clock time to solve, excluding `read_seconds`. `solving()` measures it."""
    cpu_seconds: float = 0.0
    """The CPU time to solve, summed over the threads of the process. `solving()` measures it."""
    curve: list[tuple[float, float | None, float | None]] = field(default_factory=list)
    """(seconds, primal bound, dual bound) points of a step function. `trace()` appends them."""
    component_seconds: dict[str, float] = field(default_factory=dict)
    """The time spent in each solver component, by a name such as `heuristics/rins`. Optional."""
    component_successes: dict[str, int] = field(default_factory=dict)
    """Each component's success count, such as new incumbents or applied cuts. Optional."""

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Add the duration of the `with` block to `read_seconds`."""
        start = time.perf_counter()
        yield
        self.read_seconds += time.perf_counter() - start

    @contextmanager
    def solving(self) -> Iterator[None]:
        """Add the duration of the `with` block to `seconds`, and its CPU time to `cpu_seconds`."""
        start, cpu_start = time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter() - start
        self.cpu_seconds += time.process_time() - cpu_start

    def trace(self, seconds: float, primal: float | None, dual: float | None) -> None:
        """Append changed bounds to `curve`, which is downsampled to points 2% apart in time."""
        curve = self.curve
        if curve and curve[-1][1:] == (primal, dual):
            return
        if (
            len(curve) > 1
            and seconds < curve[-2][0] * _MIN_CURVE_TIME_RATIO + _MIN_CURVE_STEP_SECONDS
        ):
            curve.pop()
        curve.append((seconds, primal, dual))


def normalize_bound(bound: float) -> float | None:
    """Return `bound`, or None if it is NaN or its magnitude reaches `SOLVER_INFINITY`."""
    return bound if math.isfinite(bound) and abs(bound) < SOLVER_INFINITY else None


class Solver(Protocol):
    """The names that a solver module defines. docs/solvers.md lists the optional ones."""

    DEFAULT_GAP: float
    """The relative gap at which the solver stops by default."""
    ROLES: Mapping[str, str]
    """By native parameter name: `gap`, `threads`, `time_limit` or (feasibility) `tolerance`."""
    SETTINGS_SUFFIX: str
    """The suffix of the solver's settings files, such as `.prm`."""
    SPACE_FILE: Path
    """The default space, `STEM.toml`. In its directory, `STEM.NAME.toml` is `--space NAME`, and
    the optional `STEM.openers.toml` holds the initial design."""

    def version(self) -> str:
        """Return the solver's version. Runs of different versions are not compared."""

    def defaults(self) -> Settings:
        """Return every native parameter with its default value."""

    def presets(self) -> Mapping[str, Mapping[str, Settings]]:
        """Return the settings of each of the solver's presets, by preset name and level."""

    def is_reserved(self, name: str) -> bool:
        """Return whether `name` is not tunable: a limit, tolerance or seed, or a model change."""

    def rejected(self, trials: list[Settings]) -> list[str]:
        """Set each value in `trials` and read it back; return NAME=VALUE for each mismatch."""

    def format_settings(self, settings: Settings) -> str:
        """Return the text of a settings file in the solver's native format."""

    def parse_settings(self, text: str) -> Settings:
        """Return the settings in the `text` of a native settings file.

        Values may remain strings. Unknown names are kept, so that the caller can report them.
        """

    def solve(self, request: Request) -> Outcome:
        """Run the solver and return the outcome. Called in a worker process.

        Raises `SolverUnavailableError` if no run took place, for example for lack of a licence.
        """


def build_setup_settings(solver: Solver, gap: float, threads: int) -> Settings:
    """Return the native settings for the stopping gap `gap` and the thread count `threads`."""
    values = {"gap": gap, "threads": threads}
    return {name: values[role] for name, role in solver.ROLES.items() if role in values}


def count_busy_cores(solver: Solver, threads: int) -> int:
    """Return the number of cores that one run occupies when it is given `threads` threads.

    A solver module that ignores its thread count declares `IS_SINGLE_THREADED = True`.
    """
    return 1 if getattr(solver, "IS_SINGLE_THREADED", False) else threads
