"""What every other tuner is given: a conditional space over the solvers, and a way to run them.

The compact space has the parameters that often matter. With few runs, most of the full space is
only noise to a black-box tuner.
"""

import dataclasses
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness import SOLVER_KEY, compute_charged_seconds

from tracker.execution.campaign import Campaign, build_request
from tracker.spaces.configuration import build_configuration
from tracker.spaces.space import Settings, Space
from tracker.store.records import Scenario

Trajectory = list[tuple[float, Settings]]
Choice = Mapping[str, int]
"""A value index for each active dimension, by name."""

SCIP_COMPACT_PARAMETERS = """
separating heuristics presolving separating/maxroundsroot separating/maxrounds
separating/maxstallroundsroot separating/maxcutsroot separating/minefficacyroot
separating/aggregation/freq separating/gomory/freq separating/zerohalf/freq separating/clique/freq
extra_heuristic presolving/maxrestarts propagating/probing/maxprerounds misc/usesymmetry
estimation/restarts/restartpolicy propagating/maxrounds constraints/linear/propfreq conflict/enable
branching reliability strong_branching_share branching/relpscost/initcand
branching/relpscost/inititer branching/relpscost/maxlookahead branching/relpscost/maxproprounds
branching/scorefunc node_selection nodeselection/childsel"""
MIN_COMPACT_WEIGHT = 3
"""For solvers other than SCIP."""
MIN_CAP_SECONDS = 0.05


@dataclass(frozen=True)
class Dimension:
    """A parameter whose values are the integers below `value_count`."""

    value_count: int
    default: int
    is_ordered: bool
    parents: dict[str, list[int]]
    """It is active if each of these dimensions has one of the listed values."""


class TuningTask:
    """One tuner's budget on one family. `measure_seconds` may be called from several threads."""

    def __init__(
        self,
        campaign: Campaign,
        scenarios: Sequence[Scenario],
        instance_ids: Sequence[int],
        budget_seconds: float,
        seed: int,
        is_compact: bool = True,
    ) -> None:
        self.campaign, self.scenarios, self.instance_ids = campaign, scenarios, instance_ids
        self.budget_seconds, self.seed = budget_seconds, seed
        self.worker_count = campaign.runner.slots
        self.time_limit_seconds = scenarios[0].setup.time_limit_seconds
        self.dimensions = _build_dimensions(scenarios, is_compact)
        """By name, parents before their children."""
        self.run_count, self.solver_seconds = 0, 0.0
        self.trajectory: Trajectory = [(0.0, {})]
        self.start_time = time.monotonic()
        self._lock = threading.Lock()

    @property
    def remaining_seconds(self) -> float:
        return self.start_time + self.budget_seconds - time.monotonic()

    def list_defaults(self) -> list[Choice]:
        """Return the default of each solver."""
        defaults = []
        for solver_index in range(len(self.scenarios)):
            choice: dict[str, int] = {}
            for name, dimension in self.dimensions.items():
                if self.is_active(name, choice):
                    choice[name] = solver_index if name == "solver" else dimension.default
            defaults.append(choice)
        return defaults

    def is_active(self, name: str, choice: Choice) -> bool:
        """Return whether the dimension `name` is active, given `choice` for the earlier ones."""
        parents = self.dimensions[name].parents
        return all(choice.get(parent) in values for parent, values in parents.items())

    def measure_seconds(self, choice: Choice, instance_id: int, cap_seconds: float) -> float:
        """Return the charged seconds of one run. Raises `TimeoutError` once the budget is spent.

        The run is not recorded, so the tuner pays for no bookkeeping but its own.
        """
        if self.remaining_seconds <= 0:
            raise TimeoutError
        scenario, point = self._decode_choice(choice)
        configuration = build_configuration(scenario.space, point, scenario.setup.solver, "")
        directory = self.campaign.store.get_instance_directory(instance_id)
        request = build_request(scenario.setup, configuration, instance_id, directory)
        cap_seconds = max(min(cap_seconds, self.remaining_seconds), MIN_CAP_SECONDS)
        is_capped = cap_seconds < self.time_limit_seconds
        request = dataclasses.replace(request, cap_seconds=cap_seconds if is_capped else None)
        result = self.campaign.runner.submit(request).result()
        with self._lock:
            self.run_count += 1
            self.solver_seconds += result.seconds
        if self.remaining_seconds <= 0:
            raise TimeoutError
        return compute_charged_seconds(request, result)

    def report_incumbent(self, choice: Choice) -> None:
        """Append `choice` to the trajectory, unless it is the latest entry."""
        scenario, point = self._decode_choice(choice)
        settings = scenario.space.to_settings(point)
        if scenario is not self.scenarios[0]:
            settings = settings | {SOLVER_KEY: scenario.setup.solver}
        if settings != self.trajectory[-1][1]:
            elapsed_seconds = min(time.monotonic() - self.start_time, self.budget_seconds)
            self.trajectory.append((elapsed_seconds, settings))

    def _decode_choice(self, choice: Choice) -> tuple[Scenario, tuple[int, ...]]:
        scenario = self.scenarios[int(choice.get("solver", 0))]
        prefix = f"{scenario.setup.solver}_"
        changes = {
            int(name.removeprefix(prefix)): int(value)
            for name, value in choice.items()
            if name.startswith(prefix)
        }
        return scenario, scenario.space.apply_changes(scenario.space.default, changes)


def _build_dimensions(scenarios: Sequence[Scenario], is_compact: bool) -> dict[str, Dimension]:
    dimensions = {"solver": Dimension(len(scenarios), 0, False, {})} if len(scenarios) > 1 else {}
    for solver_index, scenario in enumerate(scenarios):
        space, solver = scenario.space, scenario.setup.solver
        indices = (
            _select_compact_parameters(space, solver)
            if is_compact
            else range(len(space.parameters))
        )
        for index in indices:
            parents = {"solver": [solver_index]} if len(scenarios) > 1 else {}
            for (child, _), (parent, excluded_values) in space.clauses:
                if child == index and parent in indices:
                    values = space.get_other_value_indices(parent, excluded_values)
                    parents[f"{solver}_{parent}"] = list(values)
            parameter = space.parameters[index]
            dimensions[f"{solver}_{index}"] = Dimension(
                len(parameter.values), parameter.default, parameter.is_ordered, parents
            )
    return dimensions


def _select_compact_parameters(space: Space, solver: str) -> Sequence[int]:
    if solver == "scip":
        return sorted(map(space.get_parameter_index, SCIP_COMPACT_PARAMETERS.split()))
    return [
        i for i, parameter in enumerate(space.parameters) if parameter.weight >= MIN_COMPACT_WEIGHT
    ]
