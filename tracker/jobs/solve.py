"""Recommend, solve, check and record."""

from pathlib import Path

from tracker.execution.solving import Solved, solve_recommended
from tracker.jobs.progress import Progress
from tracker.processes.worker_cache import get_cached_worker
from tracker.serving.options import RecommendationOptions
from tracker.serving.recommendation import open_recommendations
from tracker.serving.targets import Target
from tracker.store.database import Store


def solve_file(
    store: Store,
    target: Target,
    options: RecommendationOptions,
    time_limit: float | None,
    solution_path: Path | None,
    progress: Progress,
) -> Solved:
    """Solve `target` with the recommended configuration, and return the checked result."""
    with (
        get_cached_worker() as worker,
        open_recommendations(store, worker, [target], options, progress) as batch,
    ):
        return solve_recommended(store, worker, batch, time_limit, solution_path, progress)
