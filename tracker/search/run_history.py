"""The completed and pending runs that a search learns from, and the protocol of a search."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

from tracker.runs import RunRequest, RunResult, RunStatus
from tracker.spaces.space import Point, Space

REFUSED = "refused"
"""The status of a run that the solver did not start, for its licence or an unsupported model."""
_MIN_CAP_SECONDS = 0.05
_MAX_LOSS = 50
"""Keeps `math.exp` from overflowing."""


class RunHistory:
    """The runs of one search. An `instance` is an index into the training instances."""

    def __init__(
        self,
        space: Space,
        time_limit_seconds: float,
        time_shift: float | None,
        request_factory: Callable[[Point, int, int, float | None], RunRequest] = RunRequest,
    ) -> None:
        """
        Args:
            space: The space that is searched.
            time_limit_seconds: The time limit of a run without a cap.
            time_shift: The seconds added to a run time before its logarithm is taken. None unless
                the objective is time, the only one that allows adaptive capping.
            request_factory: Implements `create_request`. The driver passes one that also fills in
                the fields that a worker needs.
        """
        self.space = space
        self.time_limit_seconds = time_limit_seconds
        self.time_shift = time_shift
        self.runs: list[tuple[RunRequest, RunResult]] = []
        self.revised_indices: list[int] = []
        """An index into `runs` for each revision of a result, in order."""
        self.pending: set[RunRequest] = set()
        self.excluded_points: set[Point] = set()
        """The points, except the default, that crashed or gave a wrong answer."""
        self.used_budget_fraction = 0.0
        """The fraction of the search's time budget that is used."""
        self.max_cap_losses: dict[int, float] = {}
        """By instance, the loss above which a configuration is far behind another solver."""
        self.run_counts: Counter[int] = Counter()
        """The number of runs by instance, including pending ones."""
        self._request_factory = request_factory
        self._results: dict[tuple[Point, int], dict[int, RunResult | None]] = defaultdict(dict)
        self._canonical_points: dict[tuple[object, ...], Point] = {}
        self._next_seeds: Counter[int] = Counter()
        self.get_canonical_point(space.default)

    def get_canonical_point(self, point: Point) -> Point:
        """Return the first point seen that has the same native settings as `point`."""
        return self._canonical_points.setdefault(
            tuple(self.space.to_settings(point).items()), point
        )

    def create_request(
        self, point: Point, instance: int, seed: int, cap_seconds: float | None = None
    ) -> RunRequest:
        """Return the request to run `point` on `instance`. It is not pending yet."""
        return self._request_factory(point, instance, seed, cap_seconds)

    def add_pending(self, request: RunRequest) -> None:
        """Mark `request` as pending."""
        instance = request.instance_index
        self.pending.add(request)
        self.run_counts[instance] += 1
        self._next_seeds[instance] = max(self._next_seeds[instance], request.seed + 1)
        self._results[request.point, instance].setdefault(request.seed, None)

    def add_result(self, request: RunRequest, result: RunResult) -> None:
        """Add the `result` of a pending `request`."""
        self.pending.discard(request)
        self.runs.append((request, result))
        self._store_result(request, result)

    def revise_result(self, index: int, loss: float | None, status: str | None = None) -> None:
        """Change the loss and status of `runs[index]`.

        A later run can refute it, or improve the best solution that its loss is relative to.
        """
        request, result = self.runs[index]
        revised = replace(result, loss=loss, status=status or result.status)
        if revised != result:
            self.runs[index] = request, revised
            self._store_result(request, revised)
            self.revised_indices.append(index)

    def _store_result(self, request: RunRequest, result: RunResult) -> None:
        self._results[request.point, request.instance_index][request.seed] = result
        is_faulty = result.status in (RunStatus.WRONG, RunStatus.CRASHED)
        if is_faulty and request.point != self.space.default:
            self.excluded_points.add(request.point)

    def get_results_by_seed(self, point: Point, instance: int) -> dict[int, RunResult | None]:
        """Return the results of `point` on `instance` by seed, with None for a pending run."""
        return self._results.get((point, instance), {})

    def get_unused_seed(self, instance: int) -> int:
        """Return a seed that no run on `instance` has used.

        Runs with the same seed have correlated noise, which the surrogate would take for an effect.
        """
        return self._next_seeds[instance]

    def compute_cap_seconds(self, loss: float) -> float | None:
        """Return the seconds at which a run's loss reaches `loss`.

        Returns None if that is not before the time limit, or if the objective is not time.
        """
        if self.time_shift is None:
            return None
        seconds = max(_MIN_CAP_SECONDS, math.exp(min(loss, _MAX_LOSS)) - self.time_shift)
        return seconds if seconds < self.time_limit_seconds else None


class Search(Protocol):
    """A search algorithm. It yields requests, and reads their results from a `RunHistory`."""

    @property
    def incumbent(self) -> Point:
        """The configuration that the search currently estimates to be the best."""

    @property
    def cluster_incumbents(self) -> list[Point]:
        """The incumbent of each instance cluster that is searched separately."""

    @property
    def speedup(self) -> float:
        """The incumbent's estimated speedup over the baseline; selection biases it upward."""

    @property
    def noise(self) -> float:
        """The standard deviation of one run's loss, or 0 if it is unknown."""

    def refit(self) -> None:
        """Bring the estimates up to date. Drawing requests does that too, at intervals."""

    def predict_losses(self) -> dict[int, float]:
        """Return the incumbent's predicted loss on each instance for which there is a model."""

    def generate_requests(self) -> Iterator[RunRequest | None]:
        """Return an endless iterator of the requests for one worker slot.

        Each request's result is in the history before the next is drawn. None means that the slot
        must wait for a run in another slot.
        """
