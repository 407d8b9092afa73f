import gzip
import random
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.instances.random_models import generate_random_lp
from tracker.errors import InputError, StoreError
from tracker.instances.reading import read_problem, register_instance
from tracker.instances.stored import StoredInstance
from tracker.instances.versioning import is_copy_current
from tracker.instances.writing import format_mps


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_corrupted_file_gives_a_valid_problem_or_an_input_error(register_model, tmp_path, suffix):
    rng, path = random.Random(0), tmp_path / f"damaged.{suffix}"
    outcomes = set()
    for _ in range(20):
        text = generate_random_lp(rng)
        if suffix == "mps":
            text = "".join(format_mps(register_model(text).load()))
        tokens = re.split(r"(\s)", text)
        for _ in range(40):
            corrupted = tokens.copy()
            corrupted[rng.randrange(len(tokens))] = rng.choice(
                [*tokens, "nan", "inf", "*", "[", "$"]
            )
            path.write_text("".join(corrupted))
            try:
                problem, names = read_problem(path)
            except InputError:
                outcomes.add("rejected")
            else:
                assert len(names) == len(problem.lower)
                assert np.isfinite(problem.coefficients).all()
                outcomes.add("read")
        path.write_text(text[: rng.randrange(1, len(text) - 1)])
        with pytest.raises(InputError):
            read_problem(path)
    assert outcomes == {"read", "rejected"}


@pytest.fixture
def model_file(tmp_path):
    path = tmp_path / "day.1.LP.GZ"
    path.write_bytes(gzip.compress(b"max x\nst\n x <= 1\nend\n"))
    return path


def test_concurrent_registrations_leave_one_complete_directory_with_the_original(
    model_file, tmp_path
):
    directory = tmp_path / "kept" / "1"
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: register_instance(model_file, directory), range(8)))
    assert [features["is_maximisation"] for features in results] == [1] * 8
    assert list(directory.parent.iterdir()) == [directory]
    assert (directory / "original.lp.gz").read_bytes() == model_file.read_bytes()


def test_incomplete_directory_is_replaced(model_file, tmp_path):
    stored = StoredInstance(tmp_path / "1")
    (stored.directory / "leftover").mkdir(parents=True)
    assert not stored.is_complete
    register_instance(model_file, stored.directory)
    assert stored.load_variable_names() == ["x"]
    assert is_copy_current(stored.directory)


def test_copy_from_an_earlier_parser_is_current_once_it_matches_its_file(tmp_path):
    for seed in range(10):
        path, stored = tmp_path / "model.lp", StoredInstance(tmp_path / str(seed))
        path.write_text(generate_random_lp(random.Random(seed)))
        stored.directory.mkdir()
        stored.save(*read_problem(path))
        assert not is_copy_current(stored.directory)
        register_instance(path, stored.directory)
        assert is_copy_current(stored.directory)


def test_file_misread_by_an_earlier_parser_is_rejected_and_its_copy_still_loads(
    model_file, tmp_path
):
    stored, (problem, names) = StoredInstance(tmp_path / "1"), read_problem(model_file)
    stored.directory.mkdir()
    stored.save(replace(problem, lower=np.array([-1.0])), names)
    with pytest.raises(InputError, match="misread by an earlier version"):
        register_instance(model_file, stored.directory)
    assert not is_copy_current(stored.directory)
    assert stored.load().lower.tolist() == [-1]


def test_unwritable_workspace_raises_store_error(model_file):
    with pytest.raises(StoreError, match="cannot be written"):
        register_instance(model_file, model_file / "1")
