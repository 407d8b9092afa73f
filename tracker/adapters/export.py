"""Export PySCIPOpt, Pyomo and PuLP models to a file, and load solutions back into them.

Variables are numbered in the file, since their names may repeat or contain any character. A
library is imported only when one of its models is passed.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracker.errors import InputError, UsageError
from tracker.execution.solving import Solved

_MIN_PULP_VERSION = (4, 4)


@dataclass(frozen=True)
class ExportedModel:
    name: str
    path: Path
    variables: Mapping[str, Any]
    """The library's variable objects, by their names in the file."""
    load_solution: Callable[[Solved], None] | None
    """Takes a result under the file's names. None for a model that is solved in process."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The user's names of variables and constraints, by their names in the file."""


def export_model(model: Any, output_directory: Path) -> ExportedModel:
    """Write `model` to a file in `output_directory`, leaving the model unchanged."""
    for module_name, class_name, export in (
        ("pyscipopt", "Model", _export_scip),
        ("pyomo.core.base.block", "BlockData", _export_pyomo),
        ("pulp", "LpProblem", _export_pulp),
    ):
        if isinstance(model, getattr(sys.modules.get(module_name), class_name, ())):
            return export(model, output_directory)
    raise UsageError(
        f"Unsupported model type {type(model).__module__}.{type(model).__qualname__}; expected a "
        "PySCIPOpt Model, a Pyomo ConcreteModel or a PuLP LpProblem. For a model file, use "
        "`recommend` or `solve`."
    )


def _export_scip(model: Any, output_directory: Path) -> ExportedModel:
    for row in model.getConss(transformed=False):
        # SCIP's MPS writer crashes the process on such a row.
        if row.isNonlinear() and not model.checkQuadraticNonlinear(row):
            raise InputError(
                f"The constraint {row.name} of {model.getProbName()} is neither linear nor "
                "quadratic, which miptrack does not support. Solve the model with `optimize`."
            )
    path = output_directory / "model.mps"
    model.writeProblem(str(path), genericnames=True, verbose=False)
    numbered = enumerate(model.getVars(), model.getParam("write/genericnamesoffset"))
    return ExportedModel(model.getProbName(), path, {f"x{j}": v for j, v in numbered}, None)


def _export_pyomo(model: Any, output_directory: Path) -> ExportedModel:
    from pyomo.common.errors import PyomoException
    from pyomo.core import SOSConstraint
    from pyomo.core.staleflag import StaleFlagManager
    from pyomo.repn.plugins.lp_writer import LPWriter

    if not model.is_constructed():
        raise UsageError("This Pyomo model is abstract; pass what `create_instance` returns.")
    if not model.active:
        raise UsageError(f"The Pyomo model {model.name} is deactivated; call its `activate()`.")
    path = output_directory / "model.lp"
    try:
        with _ensure_objective(model), path.open("w", encoding="utf-8", newline="\n") as file:
            symbols = LPWriter().write(model, file).symbol_map.bySymbol
    except (ValueError, PyomoException) as error:
        raise InputError(
            f"Pyomo cannot write {model.name} as a linear or quadratic model: {error}"
        ) from error
    # The variable that Pyomo adds to carry constants belongs to no block.
    variables = {
        symbol: component
        for symbol, component in symbols.items()
        if component.is_variable_type() and component.parent_block() is not None
    }
    for variable in variables.values():
        # The LP writer would silently relax such a domain to an interval.
        if not (variable.fixed or variable.is_continuous() or variable.is_integer()):
            raise InputError(
                f"The domain of the variable {variable.name} in {model.name} is neither an "
                "interval nor a range of consecutive integers. Express it with integer variables."
            )
    if list(model.component_data_objects(SOSConstraint, active=True)):
        _declare_sos_members(path, variables)
    variables = {symbol: variable for symbol, variable in variables.items() if not variable.fixed}

    def load_solution(solved: Solved) -> None:
        StaleFlagManager.mark_all_as_stale()
        if solved.values:
            for symbol, variable in variables.items():
                variable.set_value(solved.values[symbol], skip_validation=True)
        StaleFlagManager.mark_all_as_stale(delayed=True)

    aliases = {symbol: component.name for symbol, component in symbols.items()}
    return ExportedModel(model.local_name, path, variables, load_solution, aliases)


@contextmanager
def _ensure_objective(model: Any) -> Iterator[None]:
    """Temporarily give a Pyomo feasibility problem the objective 0; the LP writer would use 1."""
    from pyomo.common.modeling import unique_component_name
    from pyomo.core import Objective

    if list(model.component_data_objects(Objective, active=True)):
        yield
        return
    for block in model.block_data_objects(active=True):
        for objective in block.component_objects(Objective, descend_into=False):
            raise InputError(
                f"The model {model.name} has no active objective: {objective.name} is deactivated "
                "or empty. Activate an objective, or add Objective(expr=0) to find any feasible "
                "solution."
            )
    name = unique_component_name(model, "zero_objective")
    model.add_component(name, Objective(expr=0))
    try:
        yield
    finally:
        model.del_component(name)


def _declare_sos_members(path: Path, variables: Mapping[str, Any]) -> None:
    """Add the bounds and types that Pyomo's LP writer omits from the file at `path`.

    It declares only variables that occur unfixed in a row or the objective. Any other member of an
    SOS constraint would be read as continuous and nonnegative.
    """
    head, _, declarations = path.read_text(encoding="utf-8").rpartition("\nbounds")
    declared_symbols = set(re.findall(r"<= (\w+) <=", declarations))
    bound_lines, integer_symbols = [], []
    for symbol, variable in variables.items():
        if symbol in declared_symbols:
            continue
        if variable.fixed and variable.value is None:
            raise InputError(f"The variable {variable.name} is fixed without a value; set one.")
        lower, upper = (variable.value, variable.value) if variable.fixed else variable.bounds
        lower, upper = "-inf" if lower is None else lower, "+inf" if upper is None else upper
        bound_lines.append(f"\n   {lower} <= {symbol} <= {upper}")
        if variable.is_integer() and not variable.fixed:
            integer_symbols.append(symbol)
    if integer_symbols:
        section = "\n  ".join(["general", *integer_symbols])
        declarations = declarations.replace("\nSOS\n", f"\n{section}\nSOS\n")
    text = f"{head}\nbounds{''.join(bound_lines)}{declarations}"
    path.write_text(text, encoding="utf-8", newline="\n")


def _export_pulp(model: Any, output_directory: Path) -> ExportedModel:
    """PuLP's writers are not used: they round coefficients and refuse duplicate names."""
    import pulp

    from tracker.instances.builder import INFINITY, FormatError, ProblemBuilder, build_problem
    from tracker.instances.writing import format_mps

    if tuple(map(int, re.findall(r"\d+", pulp.__version__)[:2])) < _MIN_PULP_VERSION:
        raise UsageError(
            f"PuLP {pulp.__version__} is installed, but miptrack requires "
            f"{'.'.join(map(str, _MIN_PULP_VERSION))} or later. Run `pip install --upgrade pulp`."
        )
    builder = ProblemBuilder(sense=model.sense)
    # PuLP returns a new wrapper object on every read, so only `id` identifies a variable.
    column_by_id: dict[int, int] = {}
    variables: dict[str, Any] = {}
    for variable in model.exported_variables():
        column = builder.column_by_name[f"{variable.name} #{variable.id}".encode()]
        column_by_id[variable.id], variables[f"x{column}"] = column, variable
        builder.lower[column], builder.upper[column] = variable.lowBound, variable.upBound
        if variable.cat == pulp.LpInteger:
            builder.integers.add(column)

    def add_terms(row: int, expression: Any) -> None:
        for variable, coefficient in expression.items():
            builder.entry_rows.append(row)
            builder.entry_columns.append(column_by_id[variable.id])
            builder.entry_values.append(coefficient)

    builder.objective_row = builder.add_row(b"objective")
    if (objective := model.objective) is not None:
        builder.offset = objective.constant
        add_terms(builder.objective_row, objective)
    for constraint in model.constraints():
        lower = -math.inf if constraint.sense == pulp.LpConstraintLE else -constraint.constant
        upper = math.inf if constraint.sense == pulp.LpConstraintGE else -constraint.constant
        add_terms(builder.add_row(constraint.name.encode(), lower, upper), constraint)
    for sos_type, _, members in model.toRustModel().sos_export():
        weighted_columns = [(weight, column_by_id[variable_id]) for variable_id, weight in members]
        builder.sos.append((sos_type, weighted_columns))
    path = output_directory / "model.mps"
    try:
        path.write_text("".join(format_mps(build_problem(builder))), encoding="utf-8")
    except FormatError as error:
        raise InputError(f"The model {model.name} {error}.") from None

    def load_solution(solved: Solved) -> None:
        for symbol, variable in variables.items():
            variable.varValue = solved.values[symbol] if solved.values else None

    aliases = {symbol: variable.name for symbol, variable in variables.items()}
    rows = (row for row in model.constraints() if abs(row.constant) < INFINITY)
    aliases |= {f"r{index}": row.name for index, row in enumerate(rows)}
    return ExportedModel(model.name, path, variables, load_solution, aliases)
