from itertools import count

import numpy as np
import pyscipopt
import pytest

from tracker.execution.checking.feasibility import find_violation
from tracker.instances.reading import register_instance
from tracker.instances.stored import StoredInstance


@pytest.fixture
def register_model(tmp_path):
    """A function that registers the text of a model file, and returns the stored instance."""
    directory_numbers = count()

    def register_model(text, suffix="lp"):
        path, directory = (
            tmp_path / f"dépôt 1.{suffix}",
            tmp_path / f"stored é {next(directory_numbers)}",
        )
        path.write_text(text, encoding="utf-8")
        register_instance(path, directory)
        return StoredInstance(directory)

    return register_model


@pytest.fixture
def solve_model(register_model):
    """A function that returns SCIP's optimum and checked solution by name, or else its status."""

    def solve_model(text, suffix="lp"):
        stored, model = register_model(text, suffix), pyscipopt.Model()
        model.hideOutput()
        model.readProblem(str(stored.model_file))
        variables = model.getVars()
        model.optimize()
        if model.getStatus() != "optimal":
            return model.getStatus(), {}
        values = stored.reorder_scip_values(np.array([model.getVal(v) for v in variables]))
        assert find_violation(stored.load(), values, model.getObjVal()) is None
        return pytest.approx(model.getObjVal(), abs=1e-4), stored.map_values_to_names(values)

    return solve_model
