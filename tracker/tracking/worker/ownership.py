"""Determine which MLflow runs belong to a workspace, when several share an MLflow store.

Runs and registered models are tagged with an owner id. A copy of a workspace has the same content
as its original, so the id cannot be kept in the workspace: a tag on the experiment maps each id to
the directory of its owner. A workspace's runs in its own `mlruns` need no owner id and have none.
"""

import json
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.utils.file_utils import local_file_uri_to_path

from tracker.ids import compute_content_id, generate_id
from tracker.store.database import Store
from tracker.store.session import Row

SUBJECT_TAG, OWNER_TAG = "miptrack.subject_id", "miptrack.owner"
RunsBySubject = dict[int, Run]


@dataclass(frozen=True)
class DirectoryIdentity:
    """Identifies a workspace's `miptrack.files`. A rename keeps the inode, and a copy does not."""

    host_id: int
    path: str
    device: int
    inode: int

    @classmethod
    def read(cls, directory: Path) -> DirectoryIdentity:
        """Return the current identity of `directory`."""
        status = directory.stat()
        return cls(
            compute_content_id(socket.gethostname()), str(directory), status.st_dev, status.st_ino
        )

    def is_same_directory(self, recorded: DirectoryIdentity) -> bool:
        """Return whether this is the directory `recorded`, possibly renamed.

        Host and device may differ, as they do between containers that mount one directory.
        """
        # A file system snapshot keeps the inode too, but leaves the original at its path.
        is_unique = self.path == recorded.path or self._is_path_vacated(recorded)
        return self.inode == recorded.inode and is_unique

    def is_replacement_of(self, recorded: DirectoryIdentity) -> bool:
        """Return whether this may be `recorded`, restored or moved to another file system.

        A move within a file system keeps the inode, so there another inode is a copy, whose
        original may only have been renamed.
        """
        is_plausible = self.path == recorded.path or self.device != recorded.device
        return is_plausible and self._is_path_vacated(recorded)

    def _is_path_vacated(self, recorded: DirectoryIdentity) -> bool:
        """Return whether the path of `recorded` is known to be missing or to be this directory."""
        if self.host_id != recorded.host_id:
            return False
        try:
            return Path(recorded.path).samefile(self.path)
        except OSError as error:
            return isinstance(error, FileNotFoundError)


def claim_runs(
    client: MlflowClient,
    experiment: Experiment,
    store: Store,
    subjects: Sequence[Row],
    is_external: bool,
) -> tuple[str | None, RunsBySubject]:
    """Return the owner id of the workspace `store` in `experiment`, and the runs it may change.

    `subjects` are the rows of the query `select_mirror_subjects`. The id is None for untagged runs
    in a store that is not `is_external`.
    """
    runs_by_owner: dict[str | None, RunsBySubject] = {}
    for run in _search_runs(client, experiment.experiment_id):
        if subject_tag := run.data.tags.get(SUBJECT_TAG):
            runs_by_owner.setdefault(run.data.tags.get(OWNER_TAG), {})[int(subject_tag)] = run
    subject_ids = {subject["subject_id"] for subject in subjects}
    untagged_runs = {
        subject_id: run
        for subject_id, run in runs_by_owner.get(None, {}).items()
        if subject_id in subject_ids
    }
    identity = DirectoryIdentity.read(store.files_directory)
    identities = {
        key.removeprefix(f"{OWNER_TAG}."): DirectoryIdentity(**json.loads(value))
        for key, value in experiment.tags.items()
        if key.startswith(f"{OWNER_TAG}.")
    }
    owner_id = _find_owner_id(identity, identities, runs_by_owner, subjects)
    if not is_external and (untagged_runs or not owner_id):
        return None, untagged_runs
    if not owner_id:
        # Reproducible, so that the registered model is found again if the experiment is renamed.
        owner_id = str(compute_content_id(*astuple(identity)))
        if owner_id in identities or owner_id in runs_by_owner:
            owner_id = str(generate_id())
    if identities.get(owner_id) != identity:
        tag = f"{OWNER_TAG}.{owner_id}", json.dumps(asdict(identity))
        client.set_experiment_tag(experiment.experiment_id, *tag)
    runs = runs_by_owner.get(owner_id, {})
    if not _is_inside_workspace(experiment):
        # Left by release 0.1.0, or in an `mlruns` that was moved out of the workspace.
        for subject_id in untagged_runs.keys() - runs.keys():
            run = runs[subject_id] = untagged_runs[subject_id]
            if is_active(run):
                client.set_tag(run.info.run_id, OWNER_TAG, owner_id)
    return owner_id, runs


def is_active(run: Run) -> bool:
    """Return False for a run that the user deleted, which a sync must not restore."""
    return run.info.lifecycle_stage == "active"


def _find_owner_id(
    identity: DirectoryIdentity,
    identities: Mapping[str, DirectoryIdentity],
    runs_by_owner: Mapping[str | None, RunsBySubject],
    subjects: Sequence[Row],
) -> str | None:
    """Return the owner id of this directory, or of a replaced one whose subjects it all has."""
    subject_ids = {subject["subject_id"] for subject in subjects}
    mirrored_run_ids = {subject["mirrored_run_id"] for subject in subjects}
    candidates = []
    for owner_id in filter(None, identities.keys() | runs_by_owner.keys()):
        recorded, runs = identities.get(owner_id), runs_by_owner.get(owner_id, {})
        is_same_directory = recorded is not None and identity.is_same_directory(recorded)
        # A new workspace may get the path and inode of a deleted one, but shares no subject.
        is_same = is_same_directory and not subject_ids.isdisjoint(runs)
        is_successor = runs.keys() <= subject_ids and (
            recorded is None or is_same_directory or identity.is_replacement_of(recorded)
        )
        if is_same or is_successor:
            mirrored_count = sum(run.info.run_id in mirrored_run_ids for run in runs.values())
            candidates.append((is_same, mirrored_count, owner_id))
    return max(candidates)[-1] if candidates else None


def _is_inside_workspace(experiment: Experiment) -> bool:
    """Return whether `experiment` is in the `mlruns` of a workspace, which owns untagged runs."""
    prefix, separator, _ = experiment.artifact_location.rpartition("/mlruns/artifacts/")
    is_local = bool(separator) and prefix.startswith("file:")
    return is_local and Store(Path(local_file_uri_to_path(prefix))).exists()


def _search_runs(client: MlflowClient, experiment_id: str) -> Iterator[Run]:
    page_token = None
    while True:
        page = client.search_runs([experiment_id], "", ViewType.ALL, page_token=page_token)
        yield from page
        if not (page_token := page.token):
            return
