"""Parse a model file, and register it by storing a copy with its arrays."""

import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np

from tracker.errors import InputError
from tracker.instances.builder import FormatError, build_problem
from tracker.instances.directories import create_directory_atomically
from tracker.instances.features import compute_features
from tracker.instances.files import get_model_suffixes, read_text_chunks
from tracker.instances.lp import parse_lp
from tracker.instances.mps import parse_mps
from tracker.instances.problem import Problem
from tracker.instances.stored import StoredInstance
from tracker.instances.versioning import is_copy_current, mark_copy_current

_PARSER_BY_FORMAT = {"mps": parse_mps, "lp": parse_lp}


def read_problem(path: Path) -> tuple[Problem, list[str]]:
    """Return the problem in the MPS or LP file `path`, and its variable names in column order.

    Stored models import this function from this module.
    """
    parse = _PARSER_BY_FORMAT[get_model_suffixes(path).split(".")[1]]
    try:
        builder = parse(b"".join(read_text_chunks(path)))
        problem = build_problem(builder)
    except FormatError as error:
        raise InputError(f"{path} {error}.") from None
    return problem, [name.decode(errors="backslashreplace") for name in builder.column_by_name]


def register_instance(path: Path, directory: Path) -> dict[str, float]:
    """Store the model file `path` and its arrays in `directory`, and return its features.

    `directory` is created atomically, so several processes may register one file concurrently.
    """
    problem, variable_names = read_problem(path)
    stored = StoredInstance(directory)
    if not stored.is_complete:
        with create_directory_atomically(
            directory, lambda: stored.is_complete
        ) as staging_directory:
            shutil.copyfile(path, staging_directory / f"original{get_model_suffixes(path)}")
            StoredInstance(staging_directory).save(problem, variable_names)
    elif not is_copy_current(directory) and not _is_same_problem(stored.load(), problem):
        # The arrays are not replaced, as runs of the misread model would contradict new runs.
        raise InputError(
            f"{path} was misread by an earlier version of miptrack, so this workspace's runs of it "
            "are of another model. Use a new workspace, or add a comment line to the file, which "
            "makes it a new instance."
        )
    mark_copy_current(directory)
    return compute_features(problem)


def _is_same_problem(first: Problem, second: Problem) -> bool:
    pairs = ((getattr(first, f.name), getattr(second, f.name)) for f in fields(Problem))
    return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs)
