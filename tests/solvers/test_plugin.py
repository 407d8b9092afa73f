"""The example solver, installed as its own pyproject.toml declares."""

import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from tracker.errors import InputError
from tracker.execution.single_run import supervise_run
from tracker.processes.worker import Worker
from tracker.runs import RunRequest
from tracker.solvers.catalog import load_space, read_settings

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "greedy_knapsack"
GREEDY_COUNTEREXAMPLE = "max\n2 x + 10 y\nst\nx + 10 y <= 10\nbinary\nx y\nend"


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """Return a site directory with the example, built without pip, which needs the network."""
    site_directory = tmp_path_factory.mktemp("site")
    pyproject = tomllib.loads((EXAMPLE_DIRECTORY / "pyproject.toml").read_text())
    project, layout = pyproject["project"], pyproject["tool"]["setuptools"]
    for package in layout["packages"]:
        (site_directory / package).mkdir()
        for pattern in ["*.py", *layout["package-data"][package]]:
            for file in (EXAMPLE_DIRECTORY / package).glob(pattern):
                shutil.copy(file, site_directory / package)
    metadata = (
        site_directory / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    )
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {module}\n"
            for group, entries in project["entry-points"].items()
            for name, module in entries.items()
        )
    )
    return site_directory


@pytest.fixture(autouse=True)
def install_plugin(site_directory, monkeypatch):
    monkeypatch.syspath_prepend(site_directory)
    yield
    sys.modules.pop("greedy_knapsack", None)


def test_exponent_determines_the_solution(register_instance, solve_and_check):
    space, model = load_space("greedy"), register_instance(GREEDY_COUNTEREXAMPLE)
    profits = [
        solve_and_check("greedy", model, space.to_settings(point)).primal_bound
        for point in space.iterate_points()
    ]
    assert profits == [10] * 6 + [2] * 4  # y comes first while 10 ** exponent < 5


def test_status_is_optimal_only_if_the_solution_reaches_the_bound(
    register_instance, solve_and_check
):
    outcome = solve_and_check("greedy", register_instance(GREEDY_COUNTEREXAMPLE), {"exponent": 0.5})
    assert (outcome.status, outcome.primal_bound, outcome.dual_bound) == ("time_limit", 10, 11)
    assert (
        solve_and_check(
            "greedy", register_instance(GREEDY_COUNTEREXAMPLE.replace("<= 10", "<= 11"))
        ).status
        == "optimal"
    )


def test_bounds_from_a_worker_enclose_the_optimum(build_knapsack, solve_and_check):
    model = build_knapsack(10)
    request = RunRequest(
        solver="greedy", instance_directory=model.directory, time_limit_seconds=60.0
    )
    with Worker() as worker:
        result = supervise_run(worker, request)
    optimum = round(solve_and_check("scip", model).primal_bound)
    assert result.violation is None
    assert 5000 < result.primal_bound <= optimum <= result.dual_bound


def test_unsupported_model_and_invalid_exponent_are_rejected(
    register_instance, solve_and_check, tmp_path
):
    with pytest.raises(InputError, match="only 0-1 knapsacks"):
        solve_and_check("greedy", register_instance(GREEDY_COUNTEREXAMPLE.replace("<=", ">=")))
    (tmp_path / "greedy.txt").write_text("exponent = 2")
    with pytest.raises(InputError, match=r"exponent=2\.0"):
        read_settings("greedy", tmp_path / "greedy.txt")
