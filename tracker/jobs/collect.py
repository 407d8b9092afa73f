"""Run a fixed design: every configuration on every instance and seed."""

import itertools
import random
import time
from dataclasses import dataclass

from tracker.durations import format_duration
from tracker.errors import UsageError
from tracker.execution.campaign import Campaign
from tracker.execution.pool import Runner
from tracker.execution.preparation import list_runnable_instances
from tracker.formatting import format_count
from tracker.jobs.progress import Progress
from tracker.registry.saved_setups import SavedSetup
from tracker.registry.versions import activate_setup, refresh_exclusions
from tracker.spaces.configuration import Configuration, build_configuration
from tracker.spaces.space import Point
from tracker.store.database import Store
from tracker.store.records import Scenario

_MAX_DRAWS_PER_CONFIGURATION = 20
MAX_CONFIGURATIONS = 1_000_000
MAX_RUNS = 20_000_000


@dataclass(frozen=True)
class Collected:
    """The result of `collect`: the size of the design, and how many of its runs were new."""

    family: str
    instances: int
    configurations: int
    seeds: int
    runs_made: int
    runs_known: int


def sample_design(
    scenario: Scenario,
    design: str,
    configuration_count: int,
    seed: int,
    runs_per_configuration: int,
) -> dict[Point, Configuration]:
    """Return the configurations of a `grid` or `random` design by point, the default first.

    A random design has up to `configuration_count`, and extends any smaller one with that `seed`.
    """
    space, rng = scenario.space, random.Random(seed)
    if design == "random":
        configuration_count = min(configuration_count, _MAX_DRAWS_PER_CONFIGURATION * space.size)
        _check_size(min(configuration_count, space.size), runs_per_configuration)
        points = (
            space.sample_point(rng)
            for _ in range(_MAX_DRAWS_PER_CONFIGURATION * configuration_count)
        )
    elif design != "grid":
        raise UsageError(f"There is no design {design}; choose grid or random.")
    elif space.size > MAX_CONFIGURATIONS:
        raise UsageError(
            f"The space has more than {MAX_CONFIGURATIONS:,} combinations, too many for a grid. "
            "Use --design random, or a smaller --space."
        )
    else:
        points, configuration_count = (
            (point for point in space.iterate_points()),
            MAX_CONFIGURATIONS,
        )
    drawn: dict[int, tuple[Point, Configuration]] = {}
    for point in itertools.chain([space.default], points):
        configuration = build_configuration(space, point, scenario.setup.solver, scenario.family)
        drawn.setdefault(configuration.configuration_id, (point, configuration))
        _check_size(len(drawn), runs_per_configuration)
        if len(drawn) >= min(configuration_count, space.size):
            break
    return dict(drawn.values())


def _check_size(configuration_count: int, runs_per_configuration: int) -> None:
    if (
        configuration_count > MAX_CONFIGURATIONS
        or configuration_count * runs_per_configuration > MAX_RUNS
    ):
        raise UsageError(
            f"That design is past the limit of {MAX_CONFIGURATIONS:,} configurations or "
            f"{MAX_RUNS:,} runs at once. Use fewer --configurations or --seeds, or a "
            "smaller --space."
        )


def collect(
    store: Store,
    setup: SavedSetup,
    runner: Runner,
    design: str,
    configurations: dict[Point, Configuration],
    seed_count: int,
    seed: int,
    progress: Progress,
) -> Collected:
    """Make the runs of `configurations` that are not stored yet, and return the counts.

    `configurations` comes from `sample_design`. `setup` is saved once it has at least one run.
    """
    scenario = setup.scenario
    instance_ids = list_runnable_instances(store, scenario.family, progress)
    runs_per_configuration = len(instance_ids) * seed_count
    _check_size(len(configurations), runs_per_configuration)
    total_count = len(configurations) * runs_per_configuration
    with store.read() as session:
        cursor = session.execute(
            "select_uncapped_runs", setup_id=scenario.setup.setup_id, family=scenario.family
        )
        stored_runs = set(cursor.fetchall())
    missing_runs = [
        (configuration, instance_id, run_seed)
        for configuration in configurations.values()
        for instance_id in instance_ids
        for run_seed in range(seed_count)
        if (instance_id, configuration.configuration_id, run_seed) not in stored_runs
    ]
    # Shuffled, so that a temporary load on the machine biases no configuration.
    random.Random(seed).shuffle(missing_runs)
    missing_count = len(missing_runs)
    max_seconds = missing_count * scenario.setup.time_limit_seconds / runner.slots
    progress.note(
        f"{format_count(len(configurations), 'configuration')} × "
        f"{format_count(len(instance_ids), 'instance')} × {format_count(seed_count, 'seed')}: "
        f"{missing_count:,} of {format_count(total_count, 'run')} to make, "
        f"which takes at most {format_duration(max_seconds)}."
    )
    store.record_rows(**scenario.get_point_rows(configurations))
    options = {"design": design, "configurations": len(configurations), "seeds": seed_count}
    row = scenario.create_campaign_row("collect", seed=seed, options=options)
    start_time = time.monotonic()
    with Campaign(store, scenario, runner, progress, row) as campaign:
        if is_saved := missing_count < total_count:
            activate_setup(store, setup)
        requests = (
            campaign.create_request(configuration, instance_id, run_seed)
            for configuration, instance_id, run_seed in reversed(missing_runs)
            if instance_id not in campaign.refusals[scenario.setup.solver]
        )
        for completed in campaign.run_requests(lambda: requests):
            if completed and campaign.run_count:
                if not is_saved:
                    activate_setup(store, setup)
                    is_saved = True
                _report_progress(progress, campaign.run_count, missing_count, start_time)
        campaign.check_refusals(len(instance_ids))
    refresh_exclusions(store, scenario.family)
    return Collected(
        family=scenario.family,
        instances=len(instance_ids),
        configurations=len(configurations),
        seeds=seed_count,
        runs_made=campaign.run_count,
        runs_known=total_count - missing_count,
    )


def _report_progress(
    progress: Progress, done_count: int, total_count: int, start_time: float
) -> None:
    remaining_seconds = (time.monotonic() - start_time) / done_count * (total_count - done_count)
    text = (
        f"{done_count:,} of {total_count:,} runs, about {format_duration(remaining_seconds)} left"
    )
    progress.advance(done_count, total_count, text)
