"""The table of solvers. Each solver is a module that implements `base.Solver`."""

import importlib
from functools import cache
from typing import cast

from tracker.errors import SolverUnavailableError, UsageError
from tracker.solvers.base import Solver

SOLVERS = {
    "scip": "tracker.solvers.scip",
    "highs": "tracker.solvers.highs",
    "cplex": "tracker.solvers.cplex",
    "gurobi": "tracker.solvers.gurobi",
}
UNSOUND_PARAMETERS = {"highs": {"mip_lifting_for_probing"}}
"""Known to give wrong optima. No built-in space has them; models from release 0.1.0 may."""
ENTRY_POINT_GROUP = "miptrack.solvers"


def load_solver(name: str) -> Solver:
    """Import and return the module of the built-in or plug-in solver `name`."""
    try:
        return cast(Solver, importlib.import_module(SOLVERS.get(name) or _find_plugin_module(name)))
    except ModuleNotFoundError as error:
        raise SolverUnavailableError(
            f"The solver {name} needs the package {error.name}. Run: pip install {error.name}"
        ) from error
    except ImportError as error:
        raise SolverUnavailableError(
            f"The solver {name} is installed but does not load: {error}. Install it again."
        ) from error


def list_solver_names() -> list[str]:
    """Return the names of the built-in solvers, installed or not, and then of the plug-ins."""
    return list(SOLVERS | _list_plugin_modules())


def _list_plugin_modules() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)}


@cache
def _find_plugin_module(name: str) -> str:
    """Return the plug-in's module name. Cached: listing entry points is as slow as a short run."""
    if module := _list_plugin_modules().get(name):
        return module
    is_list = name == "auto" or "," in name
    cause = f"Only `tune` takes --solver {name}" if is_list else f"There is no solver named {name}"
    raise UsageError(f"{cause}; choose from {', '.join(list_solver_names())}.")
