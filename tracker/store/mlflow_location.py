"""Locate the MLflow store of a workspace, without importing MLflow or SQLAlchemy."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from tracker.ids import compute_content_id

_SQLITE_PREFIX = "sqlite:///"


@dataclass(frozen=True)
class MlflowLocation:
    """The tracking URI of an MLflow store, and its files if it is local."""

    uri: str
    file: Path | None
    """The database, if it is SQLite. Artifacts are then stored beside it."""
    is_external: bool
    """Whether it is outside the workspace, so that a copy of the workspace would use it too."""

    @classmethod
    def resolve(cls, root: Path) -> MlflowLocation:
        """Return the location in MLFLOW_TRACKING_URI, or else `mlruns` in the workspace `root`."""
        default_file = root.resolve() / "mlruns" / "mlflow.db"
        uri = os.environ.get("MLFLOW_TRACKING_URI") or format_sqlite_uri(default_file)
        file = None
        if uri.startswith(_SQLITE_PREFIX):
            file = Path(unquote(uri.removeprefix(_SQLITE_PREFIX).partition("?")[0])).resolve()
        return cls(uri, file, is_external=file != default_file)

    @property
    def display_name(self) -> str:
        """The file, or the URI without the parts that may hold credentials."""
        return str(self.file or _remove_credentials(self.uri))

    def redact(self, message: str) -> str:
        """Return `message` without the credentials of this or any other URI."""
        message = message.replace(self.uri.rstrip("/"), self.display_name.rstrip("/"))
        return re.sub(r"\w+://\S+", lambda match: _remove_credentials(match[0]), message)

    def get_artifact_directory(self, family: str) -> Path | None:
        """Return the directory for the artifacts of `family`, or None if there is no `file`."""
        return self.file and self.file.parent / "artifacts" / str(compute_content_id(family))


def format_sqlite_uri(file: Path) -> str:
    """Return the SQLAlchemy URI of the SQLite database `file`."""
    return _SQLITE_PREFIX + quote(os.fsencode(file), safe=" +/")


def _remove_credentials(uri: str) -> str:
    """Drop the parameters and user information. A password may hold an unescaped / or @."""
    without_parameters = re.split(r"[?;#]\w+=", uri)[0]
    return re.sub(r"//.*@", "//", without_parameters).partition("?")[0]
