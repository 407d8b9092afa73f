"""Write a problem as MPS that is unambiguous to SCIP's reader."""

from collections.abc import Iterator
from math import inf

import numpy as np

from tracker.instances.problem import Problem, QuadraticTerms, Row


def format_mps(problem: Problem) -> Iterator[str]:
    """Yield the text of the MPS file in chunks.

    Rows and columns keep their order, and are named by index: "r0", "x0".
    """
    special_rows = [indicator.row for indicator in problem.indicators]
    special_rows += [quadratic.row for quadratic in problem.quadratic_rows]
    lower = problem.row_lower.tolist() + [row.lower for row in special_rows]
    upper = problem.row_upper.tolist() + [row.upper for row in special_rows]
    sides = list(enumerate(zip(lower, upper, strict=True)))
    # The right-hand side of a range is the side nearer to 0, which rounding would otherwise lose.
    row_types = [
        "E" if low == high else "G" if abs(low) < abs(high) else "L" for _, (low, high) in sides
    ]
    yield f"NAME model\nOBJSENSE\n {'MIN' if problem.sense == 1 else 'MAX'}\nROWS\n N cost\n"
    yield "".join(f" {row_type} r{i}\n" for i, row_type in enumerate(row_types))
    yield "COLUMNS\n"
    yield from _format_columns(problem, special_rows)
    yield f"RHS\n rhs cost {-problem.offset}\n"
    yield "".join(f" rhs r{i} {high if row_types[i] == 'L' else low}\n" for i, (low, high) in sides)
    yield "RANGES\n"
    yield "".join(f" range r{i} {high - low}\n" for i, (low, high) in sides if 0 < high - low < inf)
    yield "BOUNDS\n"
    yield "".join(_format_bounds(problem))
    yield "".join(_format_constructs(problem))
    yield "ENDATA\n"


def _format_columns(problem: Problem, special_rows: list[Row]) -> Iterator[str]:
    """Yield the COLUMNS section. `special_rows` are numbered after the linear rows."""
    linear_row_count = len(problem.row_lower)
    special_entry_rows = [
        i for i, row in enumerate(special_rows, linear_row_count) for _ in row.columns
    ]
    rows = np.append(problem.rows, np.array(special_entry_rows, int))
    columns = np.append(
        problem.columns, np.array([j for r in special_rows for j in r.columns], int)
    )
    values = np.append(problem.coefficients, [v for row in special_rows for v in row.coefficients])
    order = np.argsort(columns, kind="stable")
    column_ends = np.bincount(columns, minlength=len(problem.lower)).cumsum().tolist()
    # Formatting floats dominates the time, and most models have few distinct coefficients.
    distinct_values, value_indices = np.unique(values[order], return_inverse=True)
    value_texts = np.array([f"{value}\n" for value in distinct_values.tolist()], object)
    row_labels = np.array([f" r{i} " for i in range(linear_row_count + len(special_rows))], object)
    entries = (row_labels[rows[order]] + value_texts[value_indices]).tolist()
    start, is_in_integer_block = 0, False
    column_data = zip(
        problem.objective.tolist(), problem.is_integer.tolist(), column_ends, strict=True
    )
    for column, (cost, is_integer, end) in enumerate(column_data):
        if is_integer != is_in_integer_block:
            yield f" marker 'MARKER' '{'INTORG' if is_integer else 'INTEND'}'\n"
        yield f" x{column}".join(["", f" cost {cost}\n", *entries[start:end]])
        start, is_in_integer_block = end, is_integer
    if is_in_integer_block:
        yield " marker 'MARKER' 'INTEND'\n"


def _format_bounds(problem: Problem) -> Iterator[str]:
    semicontinuous = set(problem.semicontinuous)
    column_data = zip(
        problem.lower.tolist(), problem.upper.tolist(), problem.is_integer.tolist(), strict=True
    )
    for column, (lower, upper, is_integer) in enumerate(column_data):
        if lower == 0 and upper == (1 if is_integer else inf):
            continue
        # A fixed binary variable keeps its type only with FX.
        if lower == upper and column not in semicontinuous:
            yield f" FX bound x{column} {lower}\n"
            continue
        yield f" MI bound x{column}\n" if lower == -inf else f" LO bound x{column} {lower}\n"
        bound_type = "SC" if column in semicontinuous else "UP"
        yield f" {bound_type} bound x{column} {min(upper, 1e20)}\n"


def _format_constructs(problem: Problem) -> Iterator[str]:
    """Yield the SOS, QMATRIX, QCMATRIX and INDICATORS sections that `problem` needs."""
    if problem.sos:
        yield "SOS\n"
    for set_index, sos in enumerate(problem.sos):
        yield f" S{sos.kind} set{set_index}\n"
        yield from (f" x{j} {weight}\n" for j, weight in zip(sos.columns, sos.weights, strict=True))
    if problem.quadratic_objective:
        yield "QMATRIX\n"
        yield from _format_quadratic_terms(problem.quadratic_objective, 2.0)
    linear_row_count = len(problem.row_lower)
    for row, quadratic in enumerate(
        problem.quadratic_rows, linear_row_count + len(problem.indicators)
    ):
        yield f"QCMATRIX r{row}\n"
        yield from _format_quadratic_terms(quadratic.products, 1.0)
    if problem.indicators:
        yield "INDICATORS\n"
    for row, indicator in enumerate(problem.indicators, linear_row_count):
        yield f" IF r{row} x{indicator.binary_column} {indicator.value}\n"


def _format_quadratic_terms(products: QuadraticTerms, scale: float) -> Iterator[str]:
    """Yield the entries of the symmetric matrix Q for which x'Qx is `scale` times `products`."""
    for i, j, value in zip(*products, strict=True):
        if i == j:
            yield f" x{i} x{i} {value * scale}\n"
        else:
            yield f" x{i} x{j} {value * scale / 2}\n x{j} x{i} {value * scale / 2}\n"
