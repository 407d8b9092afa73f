import itertools
import random

import pytest

from tracker.errors import InputError
from tracker.importing.configurations import resolve_configurations
from tracker.importing.results import read_results


@pytest.fixture
def infer_parameters(tmp_path):
    def infer(header, rows, **renames):
        lines = [f"{header},status,seconds", *(",".join(map(str, row)) + ",ok,1" for row in rows)]
        (tmp_path / "runs.csv").write_text("\n".join(lines))
        design = resolve_configurations(
            read_results(tmp_path / "runs.csv", renames, {}, ()).table, None, []
        )
        return [parameter.name for parameter in design.space.parameters]

    return infer


@pytest.mark.parametrize("seed", range(20))
def test_results_and_instance_attributes_are_not_parameters(infer_parameters, seed):
    rng = random.Random(seed)
    instance_count = rng.randint(1, 5)
    seed_count = rng.randint(1 + (instance_count == 1), 3)
    grid = list(itertools.product(range(3), ["on", "off"]))
    cases = itertools.product(
        range(instance_count), range(seed_count), rng.sample(grid, rng.randint(2, 6))
    )
    rows = [
        (instance, run_seed, *point, rng.random(), f"{rng.random()}.log", 100 + instance)
        for instance, run_seed, point in cases
    ]
    renames = {"size": "ignore"} if instance_count == 1 else {}
    header = "instance,seed,cuts,presolve,effort,output,size"
    assert infer_parameters(header, rows, **renames) == ["cuts", "presolve"]


def test_logtools_suffix_marks_the_parameters_even_after_renaming(infer_parameters):
    header = "instance,Cuts (Parameter),Seed (Parameter),Version,MIPGap"
    rows = [("a", 1, 5, 12, 0), ("b", 2, 6, 12, 0)]
    assert infer_parameters(header, rows) == ["Cuts (Parameter)"]
    assert infer_parameters(header, rows, **{"Cuts (Parameter)": "Cuts"}) == ["Cuts"]


def test_sweep_on_one_instance_is_a_parameter(infer_parameters):
    assert infer_parameters("instance,effort", [("a", k / 20) for k in range(20)]) == ["effort"]


def test_incomplete_grid_keeps_its_parameters(infer_parameters):
    rows = [("a", 0, "on"), ("a", 1, "on"), ("a", 2, "off"), ("b", 0, "on")]
    assert infer_parameters("instance,cuts,presolve", rows) == ["cuts", "presolve"]


GRID = list(itertools.product("abcdef", [0, 1]))


@pytest.mark.parametrize(
    "rows",
    [
        [(*case, index / 7) for index, case in enumerate(GRID * 2)],
        [(*case, index % 3) for index, case in enumerate(GRID)],
        [(*case, max(0, index - 5)) for index, case in enumerate(GRID)],
        [(instance, 0, index) for index, instance in enumerate("abc")],
    ],
    ids=["repeats_without_seeds", "few_values", "half_distinct", "one_run_per_instance"],
)
def test_ambiguous_column_is_rejected_unless_declared(infer_parameters, rows):
    header = "instance,cuts,effort"
    with pytest.raises(InputError, match=r"do: (cuts, )?effort\. .*NAME=parameter"):
        infer_parameters(header, rows)
    assert infer_parameters(header, rows, effort="ignore") == ["cuts"]
    assert infer_parameters(header, rows, cuts="parameter", effort="parameter") == [
        "cuts",
        "effort",
    ]
