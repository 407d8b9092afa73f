"""The default search: Bayesian optimisation on each instance cluster, with shared incumbents."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from tracker.runs import RunRequest
from tracker.search.bayesian_optimizer import BayesianOptimizer
from tracker.search.initial_design import assign_prior_bonuses
from tracker.search.options import DEFAULT_OPTIONS, SearchOptions
from tracker.search.run_history import RunHistory
from tracker.spaces.space import Point

logger = logging.getLogger(__name__)


class ModelBasedSearch:
    """Implements the `Search` protocol with one `BayesianOptimizer` per instance cluster."""

    def __init__(
        self,
        history: RunHistory,
        clusters: Sequence[Sequence[int]],
        initial_design: Sequence[Point],
        seed: int,
        budget_seconds: float,
        screening_time_limit: float | None = None,
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        """Create the optimizers.

        Args:
            history: The runs so far. The caller adds each requested run and its result.
            clusters: The instance indices of each cluster, in the order in which they are added.
            initial_design: Configurations to try first, the most promising first.
            seed: Seed for sampling candidates.
            budget_seconds: Solver time of all workers together.
            screening_time_limit: If given, the search begins with runs of this many seconds.
            options: Numeric parameters of the search.
        """
        self._history, self._clusters, self._options = history, clusters, options
        self._cluster_sizes = [len(cluster) for cluster in clusters]
        self._rng = np.random.default_rng(seed)
        self._is_screening = screening_time_limit is not None
        self._initial_cap_seconds = max(
            options.min_initial_cap_seconds,
            budget_seconds / len(clusters) / options.min_runs_per_cluster,
        )
        prior_bonuses = assign_prior_bonuses(
            map(history.get_canonical_point, initial_design), options.initial_design_bonus, options
        )
        self._optimizers = [
            self._create_optimizer(cluster, dict(prior_bonuses), screening_time_limit)
            for cluster in clusters
        ]
        logger.debug(
            "Starting Bayesian optimisation: cluster sizes %s, initial design size %d, "
            "initial cap %.3g s, screening time limit %s",
            self._cluster_sizes,
            len(prior_bonuses),
            self._initial_cap_seconds,
            screening_time_limit,
        )

    @property
    def cluster_incumbents(self) -> list[Point]:
        """The incumbent of each cluster."""
        return [optimizer.state.incumbent for optimizer in self._optimizers]

    @property
    def incumbent(self) -> Point:
        """The incumbent of the largest cluster."""
        return self.cluster_incumbents[int(np.argmax(self._cluster_sizes))]

    @property
    def speedup(self) -> float:
        """The geometric mean over instances of the estimated speed-up; 1 in screening."""
        if self._is_screening:
            return 1.0
        log_speedups = [optimizer.state.log_speedup for optimizer in self._optimizers]
        return float(np.exp(np.average(log_speedups, weights=self._cluster_sizes)))

    @property
    def noise(self) -> float:
        """The standard deviation of one run's loss in the noisiest cluster; 0 in screening."""
        if self._is_screening:
            return 0.0
        return max(optimizer.state.noise_std for optimizer in self._optimizers)

    def refit(self) -> None:
        """Refit the surrogate of each cluster that has an uncensored run."""
        for optimizer in self._optimizers:
            optimizer.state.update()
            if optimizer.state.uncensored_instances:
                optimizer.state.refit()

    def predict_losses(self) -> dict[int, float]:
        """Return the loss of each cluster's incumbent on its instances; none in screening."""
        states = [] if self._is_screening else [optimizer.state for optimizer in self._optimizers]
        return {
            instance: offset + state.incumbent_effect
            for state in states
            for instance, offset in state.instance_offsets.items()
        }

    def generate_requests(self) -> Iterator[RunRequest | None]:
        """Yield the requests for one worker, or None while it must wait for another's result."""
        while True:
            yield self._ask()

    def _ask(self) -> RunRequest | None:
        if (
            self._is_screening
            and self._history.used_budget_fraction > self._options.screening_share
        ):
            self._end_screening()
        priorities = [optimizer.compute_scheduling_priority() for optimizer in self._optimizers]
        for cluster_index in sorted(range(len(priorities)), key=priorities.__getitem__):
            optimizer = self._optimizers[cluster_index]
            for incumbent in self.cluster_incumbents:
                optimizer.prior_bonuses.setdefault(incumbent, self._options.shared_incumbent_bonus)
            if request := optimizer.ask():
                logger.debug(
                    "Scheduled cluster %d with priority %.3g",
                    cluster_index,
                    priorities[cluster_index],
                )
                return request
        return None

    def _end_screening(self) -> None:
        """Restart each optimizer on full runs, with its best elites in the initial design."""
        options = self._options
        self._is_screening = False
        for cluster_index, cluster in enumerate(self._clusters):
            screening_optimizer = self._optimizers[cluster_index]
            finalists = screening_optimizer.state.elites[: options.finalist_count]
            finalist_bonuses = assign_prior_bonuses(finalists, options.finalist_bonus, options)
            self._optimizers[cluster_index] = self._create_optimizer(
                cluster, screening_optimizer.prior_bonuses | finalist_bonuses, None
            )
            logger.debug(
                "Screening of cluster %d ended with %d finalists", cluster_index, len(finalists)
            )

    def _create_optimizer(
        self,
        cluster: Sequence[int],
        prior_bonuses: dict[Point, float],
        screening_time_limit: float | None,
    ) -> BayesianOptimizer:
        return BayesianOptimizer(
            self._history,
            cluster,
            prior_bonuses,
            self._rng,
            self._initial_cap_seconds,
            screening_time_limit,
            self._options,
        )
