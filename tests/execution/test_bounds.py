"""The Python copies of the SQL macros on bounds agree with the macros."""

import itertools

import pytest

from tracker.execution.bounds import compute_relative_gap, is_claim_refuted


@pytest.mark.parametrize(
    "bounds", [(8, 10), (10, 8), (0, 0), (1e-10, 0), (2e-9, 0), (-1, 3), (0, 2), (3, None)]
)
def test_relative_gap_equals_the_sql_macro(run_query, bounds):
    expected = run_query("SELECT relative_gap(?::DOUBLE, ?::DOUBLE)", *bounds)
    assert [(compute_relative_gap(*bounds),)] == expected


def test_refutation_equals_the_sql_macro(run_query):
    # On either side of the tolerance, with a stopping gap of 0 and of 0.01.
    excesses = [0, 0.9e-5, 1.1e-5, 0.01, 0.0102, 2]
    cases = [
        (status, sense, dual_bound, objective, stopping_gap)
        for status, sense, objective, stopping_gap in itertools.product(
            ["optimal", "time_limit", "infeasible"], [1, -1], [-1e3, 0.0, 0.5, 1e3], [0.0, 0.01]
        )
        for dual_bound in [
            None,
            *(objective + sign * x * max(1, abs(objective)) for x in excesses for sign in (1, -1)),
        ]
    ]
    query = """SELECT run_fault(NULL, status, sense, dual, best, gap) IS NOT NULL FROM (SELECT
        unnest(?) AS status, unnest(?) AS sense, unnest(?) AS dual, unnest(?) AS best,
        unnest(?) AS gap)"""
    expected = run_query(query, *map(list, zip(*cases, strict=True)))
    assert set(expected) == {(True,), (False,)}
    assert [(is_claim_refuted(*case),) for case in cases] == expected
