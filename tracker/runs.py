"""The request and the result of a run, its statuses, and the objectives that give it a cost.

Worker processes import this module, so it must not import DuckDB or NumPy.
"""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from tracker.errors import UsageError
from tracker.spaces.space import Point, Settings

if TYPE_CHECKING:
    import numpy as np

RUN_OVERHEAD_SECONDS = 0.02
"""The typical time of a run outside the solver."""


class RunStatus(StrEnum):
    """How a run ended. The values are stored in `runs.status`."""

    OPTIMAL = "optimal"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    TIME_LIMIT = "time_limit"
    CAPPED = "capped"
    """Stopped before the time limit by adaptive capping, so its time is a lower bound."""
    MEMORY_LIMIT = "memory_limit"
    CRASHED = "crashed"
    KILLED = "killed"
    WRONG = "wrong"


FINISHED = (RunStatus.OPTIMAL, RunStatus.INFEASIBLE, RunStatus.UNBOUNDED)
FAILURES = (RunStatus.WRONG, RunStatus.CRASHED, RunStatus.KILLED, RunStatus.MEMORY_LIMIT)


class Objective(StrEnum):
    """The cost that tuning minimises. `schemas/views/10_objectives.sql` defines each."""

    TIME = "time"
    GAP = "gap"
    PRIMAL_GAP = "primal_gap"
    NODES = "nodes"
    PRIMAL_INTEGRAL = "primal_integral"
    PRIMAL_DUAL_INTEGRAL = "primal_dual_integral"

    @property
    def is_time(self) -> bool:
        """Whether the cost is the run time, the only cost that a capped run bounds from below."""
        return self is Objective.TIME

    @property
    def needs_finished_runs(self) -> bool:
        """Whether a run that reaches the time limit gets a penalty in place of a measured cost."""
        return self in (Objective.TIME, Objective.NODES)

    @property
    def depends_on_best_solution(self) -> bool:
        """Whether the cost of a stored run changes when a better solution is found."""
        return self in (Objective.PRIMAL_GAP, Objective.PRIMAL_INTEGRAL)


def parse_objective(text: str) -> Objective:
    """Return the objective named by `text`, in any letter case and with `-` for `_`."""
    try:
        return Objective(text.strip().lower().replace("-", "_"))
    except ValueError:
        names = ", ".join(Objective)
        raise UsageError(f"There is no objective {text}; choose from {names}.") from None


class Solution(NamedTuple):
    """A solution that passed the check: `values` has exact integers and is in column order."""

    objective: float
    values: np.ndarray


class Reformulation(NamedTuple):
    """How a retry rewrites the model's big-M terms."""

    method: Literal["tightening", "indicators"]
    cutoff: float | None
    """The objective value of the best checked solution so far."""


@dataclass(frozen=True)
class RunRequest:
    """One run to make: a configuration on an instance, with a seed and an optional cap.

    The same object goes from a search through the campaign to the worker. Each reads only its own
    group of fields, and `execution.campaign.build_request` fills in the last two groups.
    """

    # Read by the search. Outside a search, `point` and `instance_index` are unused.
    point: Point = ()
    instance_index: int = 0
    """An index into the search's training instances."""
    seed: int = 0
    cap_seconds: float | None = None
    """Stops the run before `time_limit_seconds`, with the status `capped`."""
    _: KW_ONLY

    # The keys under which the run is stored.
    setup_id: int = 0
    configuration_id: int = 0
    instance_id: int = 0

    # Read by the worker.
    solver: str = ""
    instance_directory: Path = Path()
    settings: Settings = field(default_factory=dict, hash=False)
    """The configuration's native parameters together with the setup's fixed parameters."""
    time_limit_seconds: float = math.inf
    keeps_solution: bool = False
    """Whether the result includes `solution` and `is_badly_scaled`."""
    reformulation: Reformulation | None = None
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Maps variable and row names in the file to the user's names, where they differ."""

    @property
    def cutoff_seconds(self) -> float:
        """The time limit that the solver gets: the smaller of the cap and the setup's limit."""
        return min(self.cap_seconds or math.inf, self.time_limit_seconds)


@dataclass(frozen=True)
class RunResult:
    """A run that has ended, after its solution was checked."""

    status: str
    """A `RunStatus`: `reported_status`, or `wrong` if the check or another run refutes that."""
    seconds: float
    loss: float | None = None
    """The log cost, set by the search driver. For a capped run it is a lower bound, or None if
    the objective has no such bound."""
    gap: float = math.inf
    """The final relative gap, set by the search driver."""
    component_seconds: dict[str, float] = field(default_factory=dict)
    component_successes: dict[str, int] = field(default_factory=dict)
    """Only for the components whose successes the solver counts."""
    normalized_primal_bound: float = math.inf
    normalized_dual_bound: float = -math.inf
    """The final bounds times `sense`, set by the search driver. Infinite if absent or failed."""
    _: KW_ONLY

    # Reported by the solver; see `solvers.base.Outcome`.
    reported_status: str = ""
    solver_status: str = ""
    primal_bound: float | None = None
    dual_bound: float | None = None
    nodes: int | None = None
    read_seconds: float = 0.0
    cpu_seconds: float = 0.0
    curve: list[tuple[float, float | None, float | None]] = field(default_factory=list)

    # Added by the solution check and the supervisor.
    sense: int | None = None
    """1 for minimisation, -1 for maximisation, and None if the worker was lost."""
    violation: str | None = None
    """Why the solver's solution failed the check."""
    fault: str | None = None
    """Why `status` is one of `FAILURES`."""
    solution: Solution | None = None
    """The solver's solution or, if there is a `violation`, a feasible one derived from it."""
    is_badly_scaled: bool = False
    """Whether big-M terms or small costs may have misled the solver."""
    peak_memory_mb: float | None = None
    log_tail: str | None = None

    @property
    def is_capped(self) -> bool:
        return self.status == RunStatus.CAPPED

    @property
    def values(self) -> np.ndarray | None:
        """The values of the solver's own solution, if it was kept and passed the check."""
        return self.solution.values if self.solution and not self.violation else None
