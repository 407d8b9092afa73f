"""Connect a search algorithm to a campaign: draw its requests, and give it the costed results."""

import dataclasses
import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from tracker.errors import UsageError
from tracker.execution.bounds import is_claim_refuted
from tracker.execution.campaign import Campaign, CompletedRuns, build_curve_column
from tracker.runs import FAILURES, RUN_OVERHEAD_SECONDS, RunRequest, RunResult, RunStatus
from tracker.search.model_based import ModelBasedSearch
from tracker.search.racing import ParamILS, RandomSearch
from tracker.search.run_history import REFUSED, RunHistory, Search
from tracker.search.warm_start import find_points_from_other_spaces, load_warm_starts
from tracker.selection.clustering import cluster_instances
from tracker.solvers.catalog import load_initial_design
from tracker.spaces.configuration import build_configuration
from tracker.spaces.space import Point, Value
from tracker.store.database import BusyError
from tracker.store.records import Scenario, load_features, load_points
from tracker.store.session import Row, Session

SEARCH_NAMES = ("default", "paramils", "random")

_FIRST_INSTANCE_SIZE_QUANTILE = 0.25
"""The first run has no cap, so it gets an instance that is small but not the smallest."""
_CAPPED_TIME_FACTOR = 2
"""A capped run is assumed to need this multiple of its cap."""
_MIN_RUNS_PER_CLUSTER = 25

# If the budget allows few full baseline runs, short runs screen the candidates first.
_MIN_RUNS_WITHOUT_SCREENING = 60
_SCREENING_TIME_DIVISOR = 6
"""The screening time limit is the baseline's mean time divided by this."""
_MIN_SCREENING_SECONDS = 2.0

_LOCK_TIMEOUT_SECONDS = 1.0


def parse_search_name(name: str) -> str:
    """Return `name` in lower case. Raises `UsageError` if it is not in `SEARCH_NAMES`."""
    if name.lower() not in SEARCH_NAMES:
        raise UsageError(f"There is no search {name}; choose from {', '.join(SEARCH_NAMES)}.")
    return name.lower()


class SearchDriver:
    """Runs one solver's search on the training instances, starting from their stored runs."""

    search: Search
    """Set by `start_search`."""

    def __init__(
        self, campaign: Campaign, scenario: Scenario, instance_ids: Sequence[int], seed: int
    ) -> None:
        """Drivers with equal `instance_ids` and `seed` use the instances in the same order."""
        self.campaign, self.scenario, self.solver = campaign, scenario, scenario.setup.solver
        self.run_count = 0
        """The number of this driver's completed runs, without the stored ones."""
        self.solver_seconds = 0.0
        shuffled = random.Random(seed).sample(sorted(instance_ids), len(instance_ids))
        with campaign.store.read() as session:
            features = dict(zip(shuffled, load_features(session, shuffled), strict=True))
            (objective_row,) = session.fetch_rows("select_objective", objective=scenario.objective)
        self.cost_shift: float = objective_row["shift"]
        by_size = sorted(shuffled, key=lambda id_: features[id_].get("nonzeros") or 0)
        first_id = by_size[int(_FIRST_INSTANCE_SIZE_QUANTILE * len(by_size))]
        self.instance_ids = list(dict.fromkeys([first_id, *shuffled]))
        """`RunRequest.instance_index` is an index into this list."""
        self._feature_vectors = [features[instance_id] for instance_id in self.instance_ids]
        self._seed = seed
        self._cost_session = campaign.enter_context(closing(Session.open_in_memory()))
        self._start_time = time.monotonic()
        self._recorded_points: set[Point] = set()
        self._reference_bounds = dict(campaign.best_objectives)
        """By instance id, the best objective value that the history's results are current with."""
        self._recorded_incumbent: Point | None = None
        self._streams: dict[Iterator[RunRequest | None], RunRequest | None] = {}
        """One stream of requests for each worker slot, with the latest request that it gave."""
        self.history = self._load_history()

    @property
    def evaluated_point_count(self) -> int:
        """The number of configurations that have been requested, apart from the baseline."""
        return len(self._recorded_points - {self.history.space.default})

    @property
    def is_reliable(self) -> bool:
        """Whether the baseline has neither been refused nor been wrong, so far.

        A false optimum shows only where another solver has run too, so one is enough.
        """
        default = self.history.space.default
        return not any(
            result.status == REFUSED
            or (result.status == RunStatus.WRONG and request.point == default)
            for request, result in self.history.runs
        )

    def list_baseline_results(self) -> list[RunResult]:
        """Return the baseline's results, except capped and refused ones."""
        default = self.history.space.default
        results = (result for request, result in self.history.runs if request.point == default)
        return [result for result in results if result.status not in (REFUSED, RunStatus.CAPPED)]

    def estimate_baseline_seconds(self) -> float:
        """Return the baseline's mean time over instances, or the time limit if it has no run."""
        default, seconds_by_instance = self.history.space.default, defaultdict(list)
        for request, result in self.history.runs:
            if request.point == default and result.status != REFUSED:
                factor = _CAPPED_TIME_FACTOR if result.is_capped else 1
                seconds_by_instance[request.instance_index].append(factor * result.seconds)
        means = list(map(statistics.fmean, seconds_by_instance.values()))
        return statistics.fmean(means or [self.history.time_limit_seconds])

    def estimate_slowest_baseline_seconds(self) -> float:
        """Return the baseline's longest time, scaled to the largest instance; 0 without a run."""
        sizes = [max(vector.get("nonzeros") or 0, 1) for vector in self._feature_vectors]
        default = self.history.space.default
        scaled_seconds = (
            result.seconds * max(sizes) / sizes[request.instance_index]
            for request, result in self.history.runs
            if request.point == default and result.status not in FAILURES
        )
        return max(scaled_seconds, default=0.0)

    def estimate_used_seconds(self) -> float:
        """Return the solver time of this driver's runs, with a mean run for each pending one."""
        mean_seconds = (self.solver_seconds + RUN_OVERHEAD_SECONDS) / max(self.run_count, 1)
        overhead_seconds = self.run_count * RUN_OVERHEAD_SECONDS
        return self.solver_seconds + overhead_seconds + len(self.history.pending) * mean_seconds

    def estimate_losses(self) -> dict[int, float]:
        """Return the incumbent's estimated loss on each instance for which there is evidence.

        It is the mean of the search's prediction and the incumbent's own runs. Without either, it
        is the baseline's loss less the estimated gain.
        """
        log_speedup = math.log(self.search.speedup)
        baseline_losses = self._average_losses(self.history.space.default)
        observed, predicted = (
            self._average_losses(self.search.incumbent),
            self.search.predict_losses(),
        )
        losses = {instance: loss - log_speedup for instance, loss in baseline_losses.items()}
        losses |= observed | predicted
        return losses | {i: (observed[i] + predicted[i]) / 2 for i in observed.keys() & predicted}

    def list_unmeasured_instances(self) -> list[int]:
        """Return the instances on which the baseline has no uncapped run."""
        measured = {
            request.instance_index
            for request, result in self.history.runs
            if request.point == self.history.space.default and not result.is_capped
        }
        return [instance for instance in range(len(self.instance_ids)) if instance not in measured]

    def request_run(
        self, point: Point, instance: int, cap_seconds: float | None = None
    ) -> RunRequest:
        """Return a pending request for `point` on `instance` with a new seed. Submit it at once."""
        seed = self.history.get_unused_seed(instance)
        return self._register_request(self._create_request(point, instance, seed, cap_seconds))

    def draw_request(self) -> RunRequest | None:
        """Return the search's next request, now pending, or None if it must wait for a result."""
        for stream, latest_request in self._streams.items():
            if latest_request not in self.history.pending and (request := next(stream)):
                self._streams[stream] = request
                return self._register_request(request)
        return None

    def start_search(
        self,
        name: str,
        seconds: float,
        baseline_seconds: float,
        initial_design: Sequence[Mapping[str, Value]] | None,
    ) -> None:
        """Create the search algorithm `name`.

        Args:
            name: One of `SEARCH_NAMES`.
            seconds: The wall-clock budget.
            baseline_seconds: The mean time of the fastest solver's baseline.
            initial_design: Replaces the solver's built-in one, unless it is None.
        """
        if name == "default":
            self.search = self._create_model_based_search(seconds, baseline_seconds, initial_design)
        else:
            search_class = ParamILS if name == "paramils" else RandomSearch
            self.search = search_class(self.history, range(len(self.instance_ids)), self._seed)
        slots = range(self.campaign.runner.slots)
        self._streams = {self.search.generate_requests(): None for _ in slots}

    def record_incumbent(self) -> None:
        """Record the search's incumbent if it has changed."""
        incumbent = self.search.incumbent
        if incumbent != self._recorded_incumbent and incumbent in self._recorded_points:
            self._recorded_incumbent = incumbent
            row = {
                "campaign_id": self.campaign.get_campaign_id(self.solver),
                "elapsed_seconds": time.monotonic() - self._start_time,
                "configuration_id": self.scenario.get_configuration_id(incumbent),
                "estimated_speedup": self.search.speedup,
            }
            self.campaign.defer_rows(incumbents=[row])

    def add_result(self, request: RunRequest, result: RunResult | None) -> None:
        """Add the result of a run of any solver, which may refute this solver's earlier runs."""
        if request.setup_id == self.scenario.setup.setup_id:
            if result is None:
                self.history.add_result(request, RunResult(REFUSED, seconds=0.0))
                return
            self.run_count += 1
            self.solver_seconds += result.seconds
            self.history.add_result(request, self._compute_cost(request, result))
        if result and self._needs_revision(request.instance_index, result.sense):
            self._revise_results(request.instance_index)

    def _average_losses(self, point: Point) -> dict[int, float]:
        """Return the mean loss of `point` by instance. Capped runs count only if all are capped."""
        losses = {}
        for instance in self.history.run_counts:
            results = self.history.get_results_by_seed(point, instance).values()
            runs = [(r.loss, r.is_capped) for r in results if r and r.loss is not None]
            if uncapped := [loss for loss, is_capped in runs if not is_capped]:
                losses[instance] = statistics.fmean(uncapped)
            elif runs:
                losses[instance] = max(runs)[0] + math.log(_CAPPED_TIME_FACTOR)
        return losses

    def _create_model_based_search(
        self,
        seconds: float,
        baseline_seconds: float,
        initial_design: Sequence[Mapping[str, Value]] | None,
    ) -> Search:
        scenario = self.scenario
        if initial_design is None:
            initial_design = load_initial_design(scenario.setup.solver)
        with self.campaign.store.read() as session:
            warm_starts = load_warm_starts(session, scenario, self._feature_vectors)
        points = [
            scenario.space.find_nearest_point(choices)
            for choices in (*warm_starts, *initial_design)
        ]

        worker_seconds = seconds * self.campaign.runner.slots
        affordable_runs = worker_seconds / (baseline_seconds + RUN_OVERHEAD_SECONDS)
        max_clusters = max(1, int(affordable_runs // _MIN_RUNS_PER_CLUSTER))
        labels = cluster_instances(self._feature_vectors, max_clusters)
        clusters = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]

        short_seconds = baseline_seconds / _SCREENING_TIME_DIVISOR
        needs_screening = (
            affordable_runs < _MIN_RUNS_WITHOUT_SCREENING
            and short_seconds >= _MIN_SCREENING_SECONDS
        )
        screening_time_limit = short_seconds if needs_screening else None
        return ModelBasedSearch(
            self.history, clusters, points, self._seed, worker_seconds, screening_time_limit
        )

    def _create_request(
        self, point: Point, instance: int, seed: int, cap_seconds: float | None
    ) -> RunRequest:
        scenario, instance_id = self.scenario, self.instance_ids[instance]
        solver, family = scenario.setup.solver, scenario.family
        configuration = build_configuration(scenario.space, point, solver, family)
        request = self.campaign.create_request(
            configuration, instance_id, seed, cap_seconds, scenario.setup
        )
        return dataclasses.replace(request, point=point, instance_index=instance)

    def _register_request(self, request: RunRequest) -> RunRequest:
        """Mark `request` as pending, record its point if that is new, and return it."""
        self.history.add_pending(request)
        if request.point not in self._recorded_points:
            self._recorded_points.add(request.point)
            self.campaign.defer_rows(**self.scenario.get_point_rows([request.point]))
        return request

    def _compute_cost(self, request: RunRequest, result: RunResult) -> RunResult:
        """Return `result` for the history, with the status, gap and loss from the SQL macros."""
        scenario = self.scenario
        status, gap, loss = self._cost_session.evaluate_run(
            {
                "seconds": result.seconds,
                "nodes": result.nodes,
                "primal_bound": result.primal_bound,
                "dual_bound": result.dual_bound,
                "curve": [] if scenario.objective.is_time else build_curve_column(result),
                "objective": scenario.objective,
                "reported_status": result.reported_status,
                # The message contains the user's names, and only its presence matters.
                "violation": "violated" if result.violation else None,
                "best_bound": self.campaign.best_objectives.get(request.instance_id),
                "sense": result.sense,
                "time_limit_seconds": scenario.setup.time_limit_seconds,
                "stopping_gap": scenario.setup.stopping_gap,
            }
        )
        return _summarize_result(result, status, gap, loss)

    def _needs_revision(self, instance: int, sense: int | None) -> bool:
        """Return whether the latest run may have changed a status or loss on `instance`."""
        campaign, instance_id = self.campaign, self.instance_ids[instance]
        best = campaign.best_objectives.get(instance_id)
        if instance_id in campaign.unbounded_instance_ids:
            return best is not None
        if self._reference_bounds.get(instance_id) == best:
            return False
        if self.scenario.objective.depends_on_best_solution:
            return True
        if best is None or not sense:
            return False
        stopping_gap = self.scenario.setup.stopping_gap
        if any(
            is_claim_refuted(
                result.status, sense, sense * result.normalized_dual_bound, best, stopping_gap
            )
            for request, result in self.history.runs
            if request.instance_index == instance
        ):
            return True
        self._reference_bounds[instance_id] = best
        return False

    def _revise_results(self, instance: int) -> None:
        """Reload the status and loss of the runs on `instance`, unless the database is locked."""
        campaign, instance_id = self.campaign, self.instance_ids[instance]
        with (
            suppress(BusyError),
            campaign.store.read(timeout_seconds=_LOCK_TIMEOUT_SECONDS) as session,
        ):
            rows = {
                (row["configuration_id"], row["seed"], row["seconds"]): row
                for row in self._load_run_rows(session, [instance_id])
            }
            self._reference_bounds[instance_id] = campaign.best_objectives.get(instance_id)
            for index, (request, result) in enumerate(self.history.runs):
                if request.instance_index == instance:
                    configuration_id = self.scenario.get_configuration_id(request.point)
                    if row := rows.get((configuration_id, request.seed, result.seconds)):
                        self.history.revise_result(index, row["loss"], row["status"])

    def _load_run_rows(self, session: Session, instance_ids: Sequence[int]) -> list[Row]:
        scenario = self.scenario
        keys = {"setup_id": scenario.setup.setup_id, "objective": scenario.objective}
        return session.fetch_rows("select_search_runs", instance_ids=instance_ids, **keys)

    def _load_history(self) -> RunHistory:
        scenario = self.scenario
        with self.campaign.store.read() as session:
            points = load_points(session, scenario)
            other_points = find_points_from_other_spaces(session, scenario)
            rows = self._load_run_rows(session, self.instance_ids)
        if other_points:
            self.campaign.store.record_rows(**scenario.get_point_rows(other_points))
            points |= {scenario.get_configuration_id(point): point for point in other_points}
        history = RunHistory(
            scenario.space,
            scenario.setup.time_limit_seconds,
            self.cost_shift if scenario.objective.is_time else None,
            self._create_request,
        )
        self._recorded_points = {history.get_canonical_point(point) for point in points.values()}
        indices = {instance_id: index for index, instance_id in enumerate(self.instance_ids)}
        for row in rows:
            if row["configuration_id"] in points:
                point = history.get_canonical_point(points[row["configuration_id"]])
                instance = indices[row["instance_id"]]
                request = RunRequest(point, instance, row["seed"], row["cap_seconds"])
                history.add_pending(request)
                history.add_result(request, _convert_run_row(row))
        return history


def distribute_results(drivers: Sequence[SearchDriver], completed: CompletedRuns) -> None:
    """Give each of the `completed` runs to every driver."""
    for request, result in completed:
        for driver in drivers:
            driver.add_result(request, result)


def _convert_run_row(row: Row) -> RunResult:
    """Return a stored run as a result for the history."""
    profile = row["profile"] or []
    result = RunResult(
        row["status"],
        row["seconds"],
        component_seconds={entry["component"]: entry["seconds"] for entry in profile},
        component_successes={entry["component"]: entry["successes"] for entry in profile},
        sense=row["sense"],
        primal_bound=row["primal_bound"],
        dual_bound=row["dual_bound"],
    )
    return _summarize_result(result, row["status"], row["gap"], row["loss"])


def _summarize_result(
    result: RunResult, status: str, gap: float | None, loss: float | None
) -> RunResult:
    """Return only the fields that a search reads, so the history holds no curve or solution."""

    def normalize_bound(bound: float | None, default: float) -> float:
        return default if bound is None or status in FAILURES else (result.sense or 1) * bound

    return RunResult(
        status,
        result.seconds,
        loss,
        gap=math.inf if gap is None else gap,
        component_seconds=result.component_seconds,
        component_successes={
            name: count
            for name in result.component_seconds
            if (count := result.component_successes.get(name)) is not None
        },
        normalized_primal_bound=normalize_bound(result.primal_bound, math.inf),
        normalized_dual_bound=normalize_bound(result.dual_bound, -math.inf),
    )
