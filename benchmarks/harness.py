"""Shared by the tuning benchmarks: campaigns on miptrack's runner, and interleaved scoring."""

import json
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tracker import Workspace, generate
from tracker.execution.campaign import Campaign, build_observation_row
from tracker.execution.pool import Pool, get_machine_type
from tracker.ids import compute_content_id
from tracker.instances.files import compute_instance_id, find_model_files
from tracker.instances.generators import KINDS
from tracker.jobs.progress import Progress
from tracker.registry.scenarios import PreviousSetups, SetupOptions, resolve_scenario
from tracker.runs import RunRequest, RunResult, RunStatus
from tracker.search.driver import SearchDriver
from tracker.search.probing import probe_baselines
from tracker.search.run_history import Search
from tracker.search.scheduler import SearchScheduler
from tracker.solvers.catalog import load_initial_design
from tracker.spaces.configuration import Configuration
from tracker.spaces.space import Settings
from tracker.store.database import Store
from tracker.store.records import Scenario
from tracker.store.session import Row

WORK_DIRECTORY = Path(__file__).parent / "work"
SHIFT_SECONDS = 0.1
SOLVER_KEY = "@solver"
"""Names the solver among native settings, where a benchmark has several."""
GENERATED_INSTANCE_COUNT = 60
DEFAULT_TIME_LIMIT_SECONDS = 60.0
REALISTIC_GAPS = {
    "unit_commitment": 0.001,
    "network_flow": 0.0,
    "mipcc23_rhs_obj": 0.01,
    "mipcc23_mat_rhs_bnd": 0.01,
}
"""The public families with solves of several seconds, and the gap at which each is solved."""
REALISTIC_TEST_COUNT = 12
# For each family, the generated kinds so similar to it that their openers would leak information.
SIMILAR_KINDS = {
    "gisp": ("independent-set",),
    "independent-set": ("gisp",),
    "network_flow": ("facility-location",),
    "covering": ("set-cover",),
    "facility-location": ("network_flow",),
    "unit_commitment_hard": ("unit_commitment",),
}


def load_openers(family: str, solver: str = "scip") -> list[Settings]:
    """Return the solver's openers, except those learned on `family` or on a similar one."""
    return load_initial_design(solver, (family, *SIMILAR_KINDS.get(family, ())))


def split_family_files(
    data: Path | None, family: str, held_out: int = REALISTIC_TEST_COUNT, size: float = 1.0
) -> tuple[list[Path], list[Path]]:
    """Return the training files and `held_out` test files, from `data` or else generated."""
    directory = data and data / "families" / family
    if directory and (directory / "test").is_dir():
        return find_model_files([directory / "train"]), find_model_files([directory / "test"])[
            :held_out
        ]
    if directory and family not in KINDS:
        files = find_model_files([directory])
    else:
        files = generate(family, WORK_DIRECTORY / "instances", GENERATED_INSTANCE_COUNT, size)
    test_files = files[:: len(files) // held_out][:held_out]
    return [file for file in files if file not in test_files], test_files


def create_scenario(**setup: Any) -> Scenario:
    """Return the scenario that the keywords `setup` of `tune` give a new family on this machine."""
    options, limit = SetupOptions(**setup), DEFAULT_TIME_LIMIT_SECONDS
    return resolve_scenario(
        "benchmark", options, PreviousSetups(), get_machine_type(), limit
    ).scenario


@contextmanager
def open_campaign(
    root: Path, files: Sequence[Path], slots: int = 1, **setup: Any
) -> Iterator[tuple[Campaign, list[int]]]:
    """Yield a campaign in the workspace at `root`, and the instance ids of `files`."""
    Workspace(root, mirror=False).add(files, family="benchmark")
    store = Store(root.resolve())
    with closing(Pool(slots)) as pool:
        scenario = create_scenario(**setup)
        row = scenario.create_campaign_row("collect")
        with Campaign(store, scenario, pool, Progress(), row) as campaign:
            yield campaign, [compute_instance_id(file) for file in files]


def run_search(
    campaign: Campaign,
    instance_ids: Sequence[int],
    seconds: float,
    name: str = "default",
    seed: int = 0,
    initial_design: Sequence[Settings] | None = None,
    report_progress: Callable[[Search], None] = lambda search: None,
) -> Search:
    """Run the search `name` for `seconds` without validation, and return it."""
    deadline = time.monotonic() + seconds
    driver = SearchDriver(campaign, campaign.scenario, instance_ids, seed)
    probe_baselines(campaign, [driver], False, deadline)
    scheduler = SearchScheduler(campaign, [driver])
    scheduler.start_searches(
        name, seconds, {} if initial_design is None else {driver.solver: initial_design}
    )
    scheduler.run_searches(lambda: deadline, lambda: report_progress(driver.search))
    return driver.search


def record_configuration(
    campaign: Campaign, parameters: Settings, solver: str = ""
) -> Configuration:
    """Record and return the configuration with the native `parameters` of `solver`.

    The solver defaults to the campaign's.
    """
    solver = solver or campaign.scenario.setup.solver
    created = Configuration(
        compute_content_id(solver, parameters), solver, "tried", parameters, not parameters
    )
    campaign.store.record_rows(configurations=[vars(created)])
    return created


def run_requests(campaign: Campaign, requests: Sequence[RunRequest]) -> list[RunResult]:
    """Make the runs of `requests`, and return their results in the same order."""
    queue, results = iter(requests), {}
    for completed in campaign.run_requests(lambda: queue):
        for request, result in completed:
            if result is None:
                raise SystemExit(campaign.refusals[request.solver][request.instance_id])
            results[id(request)] = result
    return [results[id(request)] for request in requests]


def run_request(campaign: Campaign, request: RunRequest) -> RunResult:
    return run_requests(campaign, [request])[0]


def compute_charged_seconds(request: RunRequest, result: RunResult) -> float:
    """Return the run's seconds, or the time limit if it timed out, failed or was wrong."""
    is_measured = result.status in (RunStatus.OPTIMAL, RunStatus.INFEASIBLE, RunStatus.CAPPED)
    return result.seconds if is_measured else request.time_limit_seconds


def score_contenders(
    campaign: Campaign,
    instance_ids: Sequence[int],
    contenders: Mapping[str, Sequence[Settings]],
    cap_factor: float = math.inf,
) -> dict[str, list[Row]]:
    """Run every contender on every instance, in an order that is shuffled for each instance.

    Returns each contender's rows of `observations`, with its charged seconds added as `charged`.
    A contender has settings for each instance. Equal settings share one run, except that of
    `default again`, which measures the noise. With a `cap_factor`, the first contender runs first,
    and the others are capped at that multiple of its time plus one second.
    """
    rng = random.Random(0)
    rows: dict[str, list[Row]] = {name: [] for name in contenders}
    for index, instance_id in enumerate(instance_ids):
        rows_by_settings: dict[str, Row] = {}
        names, cap_seconds = rng.sample(list(contenders), len(contenders)), None
        if cap_factor < math.inf:
            names.sort(key=lambda name: name != next(iter(contenders)))
        for name in names:
            parameters = contenders[name][index]
            cache_key = name if name == "default again" else json.dumps(parameters, sort_keys=True)
            if cache_key not in rows_by_settings:
                recorded = record_configuration(campaign, parameters)
                request = campaign.create_request(recorded, instance_id, 0, cap_seconds)
                result = run_request(campaign, request)
                if cap_seconds is None and cap_factor < math.inf:
                    cap_seconds = cap_factor * result.seconds + 1
                charged = {"charged": compute_charged_seconds(request, result)}
                rows_by_settings[cache_key] = build_observation_row(request, result) | charged
            rows[name].append(rows_by_settings[cache_key])
    return rows


def compute_shifted_mean(seconds: Sequence[float]) -> float:
    """Return the geometric mean of `seconds`, shifted by `SHIFT_SECONDS`."""
    return float(np.exp(np.log(np.add(seconds, SHIFT_SECONDS)).mean()) - SHIFT_SECONDS)


def compute_geometric_mean(ratios: Sequence[float]) -> float:
    return float(np.exp(np.log(ratios).mean()))


def load_or_compute(path: Path, compute: Callable[[], Any]) -> Any:
    """Return the JSON value in `path`, computing it first if absent, so a benchmark can resume."""
    if not path.exists():
        start_time = time.monotonic()
        value = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value) + "\n")
        print(f"computed {path.stem} in {time.monotonic() - start_time:.0f} s", flush=True)
    return json.loads(path.read_text())
