"""Prepare a campaign: parse and list its instances, and open its runner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from tracker.errors import InputError, UsageError
from tracker.execution.pool import Pool, Runner, compute_job_count, get_machine_type
from tracker.formatting import format_count, list_examples
from tracker.importing.instances import build_feature_vector_row, read_instance
from tracker.instances.versioning import is_copy_current
from tracker.jobs.progress import Progress
from tracker.registry.scenarios import ResolvedSetup
from tracker.solvers import load_solver
from tracker.solvers.base import count_busy_cores
from tracker.store.database import Store
from tracker.store.records import Setup
from tracker.store.session import Row


def list_runnable_instances(store: Store, family: str, progress: Progress) -> list[int]:
    """Return the ids of the added instances of `family` that have a usable stored copy.

    If none was added, the instances that were only solved (`seen`) are marked as added first.
    """
    with store.read() as session:
        rows = session.fetch_rows("select_family_instances", family=family)
    if not (members := [row for row in rows if row["origin"] == "added"]):
        members = [row for row in rows if row["origin"] == "seen"]
        with store.write() as session:
            session.execute("mark_instances_added", family=family)
    names = {row["instance_id"]: row["name"] for row in members}
    instance_ids, missing_names = [], []
    for instance_id, name in names.items():
        if store.get_instance_directory(instance_id).is_dir():
            instance_ids.append(instance_id)
        else:
            missing_names.append(name)
    if missing_names:
        progress.note(
            f"Left out {len(missing_names):,} of {format_count(len(members), 'instance')}, whose "
            f"copies in {store.files_directory} were pruned or lost: "
            f"{list_examples(missing_names)}. "
            "`miptrack add DIRECTORY` restores them."
        )
    errors = _reparse_outdated_copies(store, instance_ids, progress)
    for instance_id, message in errors.items():
        progress.note(f"Left out {names[instance_id]}: {message}")
    if runnable_ids := [instance_id for instance_id in instance_ids if instance_id not in errors]:
        return runnable_ids
    raise UsageError(
        f"{family} has no model files to solve. Give some with `miptrack add DIRECTORY`."
    )


def _reparse_outdated_copies(
    store: Store, instance_ids: Sequence[int], progress: Progress
) -> dict[int, str]:
    """Parse again the copies made by an earlier release. Return the errors by instance id."""
    originals = {
        instance_id: file
        for instance_id in instance_ids
        if not is_copy_current(directory := store.get_instance_directory(instance_id))
        for file in directory.glob("original.*")
    }
    return read_instances(store, originals, progress)[1] if originals else {}


def get_default_jobs(setup: Setup) -> int:
    """Return the number of concurrent runs under `setup` if --jobs is not given."""
    return compute_job_count(count_busy_cores(load_solver(setup.solver), max(1, setup.threads)))


@contextmanager
def open_runner(
    resolve_setups: Callable[[str], list[ResolvedSetup]],
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> Iterator[tuple[list[ResolvedSetup], Runner]]:
    """Yield the setups and their runner: a Dask cluster at `scheduler`, or a local pool.

    The runner's machine type is part of a setup, so `resolve_setups` is called with it.
    """
    if scheduler:
        from tracker.execution.cluster import Cluster

        with closing(Cluster(scheduler, jobs, progress.note)) as cluster:
            yield resolve_setups(cluster.machine), cluster
        return
    resolved_setups = resolve_setups(get_machine_type())
    setups = [resolved.scenario.setup for resolved in resolved_setups]
    with closing(Pool(jobs or min(map(get_default_jobs, setups)))) as pool:
        for setup in setups:
            if count_busy_cores(load_solver(setup.solver), setup.threads) < setup.threads:
                progress.note(
                    f"{setup.solver} solves on one core whatever --threads is, so "
                    f"{setup.threads} threads neither speed up its runs nor reduce --jobs."
                )
        yield resolved_setups, pool


def read_instances(
    store: Store,
    files: Mapping[int, Path],
    progress: Progress,
    while_waiting: Callable[[], object] = lambda: None,
) -> tuple[list[Row], dict[int, str]]:
    """Parse and store `files`, given by instance id, in worker processes.

    Returns the feature vector rows of the valid files, and the errors of the others by instance
    id. `while_waiting` is called once, while the workers are busy.
    """
    vector_rows, errors = [], {}
    with closing(Pool()) as pool:
        futures = {
            instance_id: pool.submit_function(
                partial(
                    read_instance, path=file, directory=store.get_instance_directory(instance_id)
                )
            )
            for instance_id, file in files.items()
        }
        while_waiting()
        for done_count, (instance_id, future) in enumerate(futures.items(), 1):
            try:
                vector_rows.append(
                    build_feature_vector_row(instance_id, "computed", future.result())
                )
            except InputError as error:
                errors[instance_id] = str(error)
            progress.advance(done_count, len(futures), "reading")
    return vector_rows, errors
