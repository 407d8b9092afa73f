"""miptrack: learn which solver configuration suits which instance."""

import importlib
from typing import TYPE_CHECKING

from tracker.errors import MiptrackError

if TYPE_CHECKING:
    from os import PathLike

    from tracker.cssp.recommender import Recommender
    from tracker.instances.generators import generate
    from tracker.workspace import Workspace

__all__ = ["MiptrackError", "Recommender", "Workspace", "describe_instance", "generate"]
_LAZY_EXPORTS = {
    "Recommender": "tracker.cssp.recommender",
    "Workspace": "tracker.workspace",
    "generate": "tracker.instances.generators",
}


def describe_instance(file: str | PathLike[str]) -> tuple[str, dict[str, float]]:
    """Return the instance name and the computed features of the MPS or LP file at `file`.

    Both are arguments of `Recommender.recommend`. Models logged to MLflow call this function, so
    its name and signature must not change.
    """
    from pathlib import Path

    from tracker.instances.features import compute_features
    from tracker.instances.files import instance_name
    from tracker.instances.reading import read_problem

    problem, _ = read_problem(Path(file))
    return instance_name(Path(file)), compute_features(problem)


def __getattr__(name: str) -> object:
    """Import an export on first use, so that `--help` and worker processes start quickly."""
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'tracker' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_EXPORTS[name]), name)
