import itertools
import math
import random
from importlib.util import find_spec
from pathlib import Path

import pytest

from tracker.execution.single_run import execute_run
from tracker.instances.reading import register_instance as register_file
from tracker.instances.stored import StoredInstance
from tracker.runs import RunRequest

PACKAGES = {"scip": "pyscipopt", "highs": "highspy", "cplex": "cplex", "gurobi": "gurobipy"}


@pytest.fixture(autouse=True)
def use_free_gurobi_licence(monkeypatch):
    """Select the licence in the wheel, so that no test contacts a developer's licence server."""
    if package := find_spec("gurobipy"):
        licence = next(Path(package.origin).parent.rglob("gurobi.lic"))
        monkeypatch.setenv("GRB_LICENSE_FILE", str(licence))


@pytest.fixture(params=PACKAGES)
def solver(request):
    pytest.importorskip(PACKAGES[request.param])
    return request.param


@pytest.fixture
def register_instance(tmp_path):
    """Return a function that registers a model's text and returns its `StoredInstance`."""
    counter = itertools.count()

    def register_text(text, suffix=".lp"):
        directory = tmp_path / str(next(counter))
        directory.with_suffix(suffix).write_text(text)
        register_file(directory.with_suffix(suffix), directory)
        return StoredInstance(directory)

    return register_text


@pytest.fixture
def build_knapsack(register_instance):
    """Return a function that builds a knapsack instance with five constraints.

    15 items require some branching, and 250 take hours to solve.
    """

    def build_knapsack(item_count, sense=-1):
        rng = random.Random(item_count)
        rows = [[rng.randint(1, 1000) for _ in range(item_count)] for _ in range(5)]
        profits = [sum(column) // 5 + rng.randint(0, 100) for column in zip(*rows, strict=True)]

        def format_sum(coefficients):
            return " + ".join(f"{coefficient} x{j}" for j, coefficient in enumerate(coefficients))

        constraints = "\n".join(f"{format_sum(row)} <= {sum(row) // 2}" for row in rows)
        names = " ".join(f"x{j}" for j in range(item_count))
        objective = f"max\n{format_sum(profits)} + 5000"
        if sense == 1:
            objective = "min\n- " + format_sum(profits).replace("+", "-")
        return register_instance(f"{objective}\nst\n{constraints}\nbinary\n{names}\nend\n")

    return build_knapsack


@pytest.fixture
def solve_and_check():
    """Return a function that solves an instance and asserts that the solution check passes."""

    def solve_instance(solver, model, settings=None, seed=0, time_limit=math.inf):
        request = RunRequest(
            seed=seed,
            solver=solver,
            instance_directory=model.directory,
            settings=settings or {},
            time_limit_seconds=time_limit,
            keeps_solution=True,
        )
        result = execute_run(request)
        assert result.violation is None
        return result

    return solve_instance
