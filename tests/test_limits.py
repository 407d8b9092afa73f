"""Inputs above the size limits, read by a subprocess with a low memory limit."""

import gzip
import os
import resource
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tracker.errors import InputError
from tracker.importing.instance_tables import read_features
from tracker.instances import files
from tracker.instances.reading import read_problem
from tracker.spaces.definition import read_space

ROOT = Path(__file__).parents[1]


def collect_errors(*paths):
    """Return the error message for each of `paths`, from a subprocess that runs this file."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", __file__, *paths]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).splitlines()


def test_files_above_the_raw_or_decompressed_size_limit_are_rejected(tmp_path):
    plain_paths = [tmp_path / name for name in ("a.lp", "a.csv", "a.toml", "a.pcs")]
    for path in plain_paths:
        with path.open("wb") as file:
            file.truncate(3 * 10**9)  # a sparse file, which uses no disk space
    compressed_paths = [tmp_path / name for name in ("b.mps.gz", "b.csv.gz")]
    for path in compressed_paths:
        path.write_bytes(gzip.compress(b"1" * 10**7) * 50)
    errors = collect_errors(*plain_paths, *compressed_paths)
    assert len(errors) == 6 and all("than the limit of" in line for line in errors)


def test_small_files_that_define_huge_spaces_are_rejected(tmp_path):
    pytest.importorskip("ConfigSpace")
    binary_entry = "values = [0, 1], default = 0"
    choices = "{" + ", ".join("abcdefghij") + "}"
    cases = {
        "values in all": "".join(
            f"p{n} = {{ range = [0.0, 1.0], steps = 1000, default = 0 }}\n" for n in range(2000)
        ),
        "20,000 constraints": f"p0 = {{ {binary_entry} }}\n"
        + "".join(f"p{n + 1} = {{ {binary_entry}, only_if.p{n} = 1 }}\n" for n in range(1999)),
        "nested too deeply": "p = " + "[" * 5000,
    }
    file_by_cause = {cause: ("toml", f"[parameters]\n{text}") for cause, text in cases.items()}
    file_by_cause["30000 parameters"] = "pcs", "".join(f"p{n} {{a,b}} [a]\n" for n in range(30_000))
    file_by_cause["10,000 cases"] = (
        "pcs",
        "".join(f"p{n} categorical {choices} [a]\n" for n in range(13))
        + "p12 | p0 == a || "
        + " && ".join(f"p{n} in {choices}" for n in range(12)),
    )
    paths = [tmp_path / f"{n}.{suffix}" for n, (suffix, _) in enumerate(file_by_cause.values())]
    for path, (_, text) in zip(paths, file_by_cause.values(), strict=True):
        path.write_text(text)
    for cause, line in zip(file_by_cause, collect_errors(*paths), strict=True):
        assert cause in line


def print_errors_under_memory_limit(paths):
    files.MAX_CONTENT_BYTES = 400 * 10**6  # reaching the real limit takes seconds
    max_bytes = psutil.Process().memory_info().vms + 300 * 10**6
    resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
    for path in paths:
        try:
            if path.suffix in (".toml", ".pcs"):
                read_space(path, None)
            elif ".csv" in path.suffixes:
                read_features(path)
            else:
                read_problem(path)
        except InputError as error:
            print(error)


if __name__ == "__main__":
    print_errors_under_memory_limit(map(Path, sys.argv[1:]))
