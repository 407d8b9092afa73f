import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyscipopt import Model

from tracker.errors import InputError, UsageError
from tracker.instances.generators import KINDS, generate


def read_model(path):
    model = Model()
    model.hideOutput()
    model.readProblem(str(path))
    return model


def read_bytes_by_name(paths):
    return {path.name: path.read_bytes() for path in paths}


def read_section(path, header, next_header):
    return path.read_text().split(f"\n{header}\n")[1].split(f"\n{next_header}\n")[0]


def assert_has_optimum(path):
    model = read_model(path)
    model.optimize()
    assert model.getStatus() == "optimal"


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(size=st.floats(1e-9, 0.2), seed=st.integers(0, 2**64 - 1))
def test_small_instances_have_an_optimum(tmp_path_factory, kind, size, seed):
    assert_has_optimum(*generate(kind, tmp_path_factory.mktemp(kind), 1, size, seed))


@pytest.mark.parametrize("kind", KINDS)
def test_instances_grow_with_size(tmp_path, kind):
    variable_counts = [
        read_model(*generate(kind, tmp_path, 1, size)).getNVars() for size in (0.2, 1, 1.5)
    ]
    assert variable_counts[0] < variable_counts[1] < variable_counts[2]


@pytest.mark.parametrize("kind", KINDS)
def test_larger_count_reproduces_the_existing_files(tmp_path, kind):
    two_files = read_bytes_by_name(generate(kind, tmp_path / "few", 2, 0.2))
    three_files = read_bytes_by_name(generate(kind, tmp_path / "more", 3, 0.2))
    assert two_files.items() < three_files.items()


@pytest.mark.parametrize("kind", KINDS)
def test_each_seed_and_index_gives_a_distinct_model(tmp_path, kind):
    paths = [path for seed in (0, 1) for path in generate(kind, tmp_path, 2, 0.3, seed)]
    assert len({read_section(path, "ROWS", "ENDATA") for path in paths}) == 4


def test_another_process_writes_the_same_bytes_and_prints_nothing(tmp_path):
    script = """
import pathlib, sys
from tracker.instances.generators import KINDS, generate
assert not {"numpy", "pyscipopt"} & set(sys.modules)
for kind in KINDS:
    generate(kind, pathlib.Path(sys.argv[1]), 1, 0.2)
"""
    child = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "child"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    assert (child.returncode, child.stdout, child.stderr) == (0, b"", b"")
    parent_paths = [path for kind in KINDS for path in generate(kind, tmp_path / "parent", 1, 0.2)]
    assert read_bytes_by_name(parent_paths) == read_bytes_by_name((tmp_path / "child").iterdir())


def test_file_names_encode_kind_size_seed_and_index(tmp_path):
    output_directory = tmp_path / "new" / "größe 1.5; 'x'"
    for size, seed in [(1, 0), (1.0, 0), (0.25, 7), (2, 0), (2.0, 0)]:
        generate("knapsack", output_directory, 1, size, seed)
    assert {path.name for path in output_directory.iterdir()} == {
        "knapsack_s0_000.mps",
        "knapsack_x0p25_s7_000.mps",
        "knapsack_x2_s0_000.mps",
    }


@pytest.mark.parametrize("spelling", ["set_cover", "setcover", "Set-Cover"])
def test_kind_ignores_case_hyphens_and_underscores(tmp_path, spelling):
    assert generate(spelling, tmp_path, 1, 0.2) == [tmp_path / "set-cover_x0p2_s0_000.mps"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("count", value) for value in (0, -1, 1.5, 10**9)],
        *[("size", value) for value in (0, -1, float("nan"), float("inf"), 1000, "big")],
        *[("seed", value) for value in (-1, 0.5, 10**300)],
    ],
)
def test_invalid_number_is_rejected_before_any_write(tmp_path, name, value):
    with pytest.raises(UsageError, match=f"The {name} must"):
        generate("hydro", tmp_path / "new", **{name: value})
    assert not list(tmp_path.iterdir())


def test_unknown_kind_error_lists_the_known_kinds(tmp_path):
    with pytest.raises(UsageError, match=r"'tsp'.*hydro, set-cover"):
        generate("tsp", tmp_path)


def test_output_directory_that_is_a_file_is_rejected_by_name(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="taken"):
        generate("hydro", tmp_path / "taken", 1, 0.2)


def test_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    before = read_bytes_by_name(generate("hydro", tmp_path, 1, 0.2))

    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("tracker.filesystem.rename_durably", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        generate("hydro", tmp_path, 1, 0.2)
    assert read_bytes_by_name(tmp_path.iterdir()) == before


def test_hydro_instances_differ_only_in_objective_and_right_hand_sides(tmp_path):
    first, second = (read_model(*generate("hydro", tmp_path, 1, seed=seed)) for seed in (0, 1))

    def extract_structure(model):
        columns = {
            v.name: (v.vtype(), v.getLbOriginal(), v.getUbOriginal()) for v in model.getVars()
        }
        return columns, [model.getValsLinear(row) for row in model.getConss()]

    assert extract_structure(first) == extract_structure(second)
    assert [v.getObj() for v in first.getVars()] != [v.getObj() for v in second.getVars()]
    assert list(map(first.getRhs, first.getConss())) != list(map(second.getRhs, second.getConss()))


def test_hydro_water_reaches_the_lower_reservoir_two_hours_later(tmp_path):
    model = read_model(*generate("hydro", tmp_path, 1))
    row = next(row for row in model.getConss() if row.name == "balance_1_5")
    assert model.getValsLinear(row) == {
        **{"volume_1_5": 1, "flow_1_5": 1, "spill_1_5": 1},
        **{"volume_1_4": -1, "flow_0_3": -1, "spill_0_3": -1},
    }


def test_hydro_turbine_has_a_start_cost_and_more_power_at_a_higher_head(tmp_path):
    (path,) = generate("hydro", tmp_path, 1, 0.2)

    def solve_power_at_flow_40(volume_shift):
        model = read_model(path)
        columns = {v.name: v for v in model.getVars()}
        balance = next(row for row in model.getConss() if row.name == "balance_0_0")
        model.addConsCoeff(balance, model.addVar(lb=volume_shift, ub=volume_shift), -1)
        model.fixVar(columns["flow_0_0"], 40)
        model.optimize()
        assert model.getVal(columns["start_0_0"]) * columns["start_0_0"].getObj() < 0
        return model.getVal(columns["power_0_0"])

    assert solve_power_at_flow_40(-500) < solve_power_at_flow_40(0) < solve_power_at_flow_40(1000)
