"""Register model versions in MLflow, with the same version numbers as in the database."""

import itertools
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException

from tracker.store.session import Row, to_json
from tracker.tracking.worker.backend import FAMILY_TAG
from tracker.tracking.worker.ownership import OWNER_TAG

_MODEL_TAG = "miptrack.model_id"
_CHAMPION_ALIAS = "champion"
_MODEL_CODE_PATH = Path(__file__).with_name("pyfunc_model.py")


def save_model(body: Row, directory: Path) -> None:
    """Save the exported recommender `body` as an MLflow pyfunc model in `directory`."""
    with tempfile.TemporaryDirectory() as temporary_directory, warnings.catch_warnings():
        # MLflow triggers this warning, which would abort the sync if warnings are errors.
        warnings.filterwarnings("ignore", r"codecs\.open\(\)", DeprecationWarning, "mlflow")
        file = Path(temporary_directory, "recommender.json")
        file.write_text(to_json(body), encoding="utf-8")
        mlflow.pyfunc.save_model(
            str(directory),
            python_model=str(_MODEL_CODE_PATH),
            artifacts={"recommender": str(file)},
            # Not miptrack itself: on a package index, that name may belong to a third party.
            pip_requirements=["numpy", "pandas"],
        )


def format_model_name(family: str) -> str:
    """Return the family's name, without the characters that a models:/ URI cannot hold."""
    return re.sub(r"[/:?\t\r\n]|^\.", "_", family)[:200]


def register_versions(
    client: MlflowClient,
    family: str,
    versions: Sequence[Row],
    runs: Mapping[int, Run],
    owner_tags: Mapping[str, str],
) -> str:
    """Register the missing `versions`, set the champion alias, and return the model's name.

    MLflow assigns consecutive version numbers, so `versions` must be sorted by version. `runs`
    holds the MLflow run of each model id.
    """
    version_by_model_id = {str(row["model_id"]): row["version"] for row in versions}
    run_ids = {run.info.run_id for run in runs.values()}
    model, version_count = _claim_model(client, family, version_by_model_id, run_ids, owner_tags)
    for row in versions[version_count:]:
        run, model_id = runs[row["model_id"]].info, str(row["model_id"])
        client.create_model_version(
            model.name,
            f"{run.artifact_uri}/model",
            run.run_id,
            tags={_MODEL_TAG: model_id},
            description=row["summary"],
        )
        # A version that the user deletes keeps its number, but the API no longer lists it.
        client.set_registered_model_tag(model.name, _MODEL_TAG, model_id)
    champion = next((str(row["version"]) for row in versions if row["is_champion"]), None)
    if champion and str(model.aliases.get(_CHAMPION_ALIAS)) != champion:
        try:
            client.set_registered_model_alias(model.name, _CHAMPION_ALIAS, champion)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            client.delete_registered_model_alias(model.name, _CHAMPION_ALIAS)
    return model.name


def _claim_model(
    client: MlflowClient,
    family: str,
    version_by_model_id: Mapping[str, int],
    run_ids: set[str],
    owner_tags: Mapping[str, str],
) -> tuple[RegisteredModel, int]:
    """Return this workspace's registered model for `family`, and its highest version number.

    Tries the names NAME, NAME-2, ... and creates the model at the first unused name.
    """
    base_name, owner_id = format_model_name(family), owner_tags.get(OWNER_TAG)
    for attempt in itertools.count(1):
        name = base_name if attempt == 1 else f"{base_name}-{attempt}"
        try:
            model = client.get_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return client.create_registered_model(name, {FAMILY_TAG: family, **owner_tags}), 0
        registered_ids = {
            int(version.version): version.tags.get(_MODEL_TAG, "")
            for version in model.latest_versions
        }
        if last_model_id := model.tags.get(_MODEL_TAG):
            registered_ids.setdefault(version_by_model_id.get(last_model_id, 0), last_model_id)
        is_consistent = all(
            version_by_model_id.get(model_id) == number
            for number, model_id in registered_ids.items()
        )
        if not is_consistent or model.tags.get(FAMILY_TAG) != family:
            continue
        if model.tags.get(OWNER_TAG) == owner_id:
            break
        # An untagged model belongs to the owner of its versions' runs.
        owns_runs = all(version.run_id in run_ids for version in model.latest_versions)
        if OWNER_TAG not in model.tags and owns_runs:
            client.set_registered_model_tag(name, OWNER_TAG, owner_id)
            break
    return model, max(registered_ids, default=0)
