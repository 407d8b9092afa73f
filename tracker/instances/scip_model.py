"""The MPS file from which SCIP reads a stored instance, and SCIP's order of its variables."""

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyscipopt

from tracker.errors import InputError
from tracker.instances.directories import create_directory_atomically
from tracker.instances.problem import Problem
from tracker.instances.writing import format_mps

_VARIABLE_INDICES_FILE_NAME = "positions.npy"


def ensure_model_file(instance_directory: Path, load_problem: Callable[[], Problem]) -> Path:
    """Return the path of the MPS file, after writing it from `load_problem()` if it is missing."""
    # One directory per release, since the order of the variables may differ between releases.
    model_file = instance_directory / f"scip-{pyscipopt.__version__}" / "model.mps.gz"
    if model_file.is_file():
        return model_file
    problem = load_problem()
    with create_directory_atomically(model_file.parent, model_file.is_file) as staging_directory:
        staging_file = staging_directory / model_file.name
        with gzip.open(staging_file, "wt", compresslevel=1, newline="\n") as file:
            file.writelines(format_mps(problem))
        model = pyscipopt.Model()
        model.hideOutput()
        try:
            model.readProblem(str(staging_file))
        except OSError as error:
            raise InputError(
                f"SCIP cannot read the model in {instance_directory} ({error}); try another solver."
            ) from error
        index_by_name = {variable.name: index for index, variable in enumerate(model.getVars())}
        indices = [index_by_name[f"x{column}"] for column in range(len(problem.lower))]
        np.save(staging_directory / _VARIABLE_INDICES_FILE_NAME, indices)
    return model_file


def load_variable_indices(model_file: Path) -> np.ndarray:
    """Return the index of each column in SCIP's `getVars()` after it has read `model_file`."""
    return np.load(model_file.with_name(_VARIABLE_INDICES_FILE_NAME))
