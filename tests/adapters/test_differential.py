"""Random models have the same optimum through each modelling library as in SciPy's `milp`."""

import math
import random
from dataclasses import dataclass

import numpy as np
import pulp
import pyomo.environ as pyo
import pyscipopt
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import tracker

SEEDS = range(10)
BOUNDS = [
    (0, None), (None, None), (None, 3), (None, -2), (-4, None), (-5, -1), (2, 6), (-2.5, 3.5),
    (0, 1), (0, 0),
]  # fmt: skip


@dataclass
class Variable:
    name: str
    category: str
    lower: float | None
    upper: float | None
    fixed_value: float | None


@dataclass
class Row:
    """`lower <= sum of terms + constant <= upper`. A column may occur in several terms."""

    terms: list[tuple[int, float]]
    constant: float
    lower: float | None = None
    upper: float | None = None

    def build_expression(self, variables):
        return sum(coefficient * variables[j] for j, coefficient in self.terms) + self.constant

    def build_relations(self, variables):
        expression = self.build_expression(variables)
        if self.lower == self.upper:
            return [expression == self.lower]
        relations = [] if self.lower is None else [self.lower <= expression]
        return relations if self.upper is None else [*relations, expression <= self.upper]

    def to_dense(self, column_count):
        columns, coefficients = zip(*self.terms, strict=True)
        return np.bincount(columns, coefficients, column_count)


@dataclass
class Specification:
    variables: list[Variable]
    rows: list[Row]
    objective: Row
    is_maximization: bool


def generate_specification(seed):
    """Return a bounded model with two unused variables, feasible unless `seed` ends in 9."""
    rng = random.Random(seed)
    variables, point = [], []
    for _ in range(10):
        category = rng.choice(["Continuous", "Integer", "Binary"])
        lower, upper = (0, 1) if category == "Binary" else rng.choice(BOUNDS)
        value = rng.randint(
            -6 if lower is None else math.ceil(lower), 6 if upper is None else math.floor(upper)
        )
        name = rng.choice(["x", "x", "x1", "end", "free", "1e5"])
        variables.append(Variable(name, category, lower, upper, rng.choice([value, *[None] * 4])))
        point.append(value)
    used_columns = rng.sample(range(10), 8)

    def generate_row(columns):
        return Row([(j, rng.randint(-27, 27) / 3) for j in columns], rng.randint(-40, 40) / 4)

    rows = [
        Row([(j, 1)], 0, -9, 9)
        for j in used_columns
        if None in (variables[j].lower, variables[j].upper)
    ]
    for _ in range(4):
        row = generate_row(rng.choices(used_columns, k=4))
        activity = row.build_expression(point)
        lower, upper = activity - rng.randint(1, 9), activity + rng.randint(1, 9)
        row.lower, row.upper = rng.choice(
            [(lower, None), (None, upper), (lower, upper), (activity, activity)]
        )
        rows.append(row)
    if seed % 10 == 9:
        rows.append(Row([(used_columns[0], 1)], -10, 0, None))
    return Specification(variables, rows, generate_row(used_columns), seed % 2 == 0)


def compute_optimum(specification):
    """Return the optimal objective value, or None if the model is infeasible."""
    variables, rows = specification.variables, specification.rows
    sign = -1 if specification.is_maximization else 1

    def get_sides(items):
        lower = [-math.inf if item.lower is None else item.lower for item in items]
        upper = [math.inf if item.upper is None else item.upper for item in items]
        return np.array([lower, upper], float)

    bounds = get_sides(variables)
    for j, variable in enumerate(variables):
        if variable.fixed_value is not None:
            bounds[:, j] = variable.fixed_value
        elif variable.category == "Integer":
            bounds[:, j] = np.ceil(bounds[0, j]), np.floor(bounds[1, j])
    result = milp(
        sign * specification.objective.to_dense(len(variables)),
        integrality=[variable.category != "Continuous" for variable in variables],
        bounds=Bounds(*bounds),
        constraints=LinearConstraint(
            [row.to_dense(len(variables)) for row in rows],
            *get_sides(rows) - [row.constant for row in rows],
        ),
        options={"mip_rel_gap": 0, "presolve": False},
    )
    return sign * result.fun + specification.objective.constant if result.success else None


def build_scip(specification):
    model = pyscipopt.Model()
    model.hideOutput()
    variables = []
    for v in specification.variables:
        variables.append(model.addVar(v.name, v.category[0], v.lower, v.upper))
        if v.fixed_value is not None:
            model.fixVar(variables[-1], v.fixed_value)
    for row in specification.rows:
        model.addConss(row.build_relations(variables))
    sense = "maximize" if specification.is_maximization else "minimize"
    model.setObjective(specification.objective.build_expression(variables), sense)
    return model, variables, model.getVal


def build_pyomo(specification):
    """Pyomo allows duplicate names only in different blocks, so each variable has its own."""
    model = pyo.ConcreteModel()
    model.blocks = pyo.Block(range(len(specification.variables)))
    domains = {"Continuous": pyo.Reals, "Integer": pyo.Integers, "Binary": pyo.Binary}
    variables = []
    for block, v in zip(model.blocks.values(), specification.variables, strict=True):
        variables.append(pyo.Var(domain=domains[v.category], bounds=(v.lower, v.upper)))
        block.add_component(v.name, variables[-1])
        if v.fixed_value is not None:
            variables[-1].fix(v.fixed_value)
    model.rows = pyo.ConstraintList()
    for row in specification.rows:
        model.rows.add((row.lower, row.build_expression(variables), row.upper))
    model.rows.add(variables[0] >= 100).deactivate()
    sense = pyo.maximize if specification.is_maximization else pyo.minimize
    model.cost = pyo.Objective(
        expr=specification.objective.build_expression(variables), sense=sense
    )
    return model, variables, lambda variable: variable.value


def build_pulp(specification):
    sense = pulp.LpMaximize if specification.is_maximization else pulp.LpMinimize
    model = pulp.LpProblem("random", sense)
    variables = []
    for v in specification.variables:
        variables.append(model.add_variable(v.name, v.lower, v.upper, v.category))
        if v.fixed_value is not None:
            variables[-1].setInitialValue(v.fixed_value)
            variables[-1].fixValue()
    for row in specification.rows:
        for relation in row.build_relations(variables):
            model += relation
    model += specification.objective.build_expression(variables)
    return model, variables, pulp.value


@pytest.mark.parametrize("build_model", [build_scip, build_pyomo, build_pulp])
def test_optimum_matches_reference_solver(tmp_path, build_model):
    workspace = tracker.Workspace(tmp_path, mirror=False)
    for seed in SEEDS:
        specification = generate_specification(seed)
        expected = compute_optimum(specification)
        model, variables, get_value = build_model(specification)
        solved = workspace.solve_model(model)
        if seed % 10 == 9:
            assert (solved.status, expected) == ("infeasible", None), seed
            continue
        assert (solved.status, solved.objective) == ("optimal", pytest.approx(expected)), seed
        # A variable whose coefficients are all zero may have no value.
        values = [get_value(variable) or 0 for variable in variables]
        assert specification.objective.build_expression(values) == pytest.approx(expected), seed
        for row in specification.rows:
            if all(get_value(variables[j]) is not None for j, _ in row.terms):
                activity = row.build_expression(values)
                assert row.lower is None or activity >= row.lower - 1e-5, seed
                assert row.upper is None or activity <= row.upper + 1e-5, seed
