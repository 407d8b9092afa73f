from math import inf, nan

import numpy as np
import pytest

from tracker.execution.checking.feasibility import find_violation
from tracker.instances.reading import read_problem


@pytest.fixture
def check(tmp_path):
    """Check a point against `min x + y + z` with the given sections."""

    def check(sections, point, claimed=None, objective="x + y + z"):
        path = tmp_path / "model.lp"
        path.write_text(f"min {objective}\nst\n{sections}\nend")
        return find_violation(read_problem(path)[0], np.array(point, float), claimed)

    return check


@pytest.mark.parametrize(
    ("sections", "point", "tolerance", "words"),
    [
        ("x <= 0", lambda e: (e, 0, 0), 1e-5, "row 0"),
        ("x + y >= 1e6", lambda e: (5e5, 5e5 - e, 0), 10, "row 0"),
        ("x - y = 0", lambda e: (1e4, 1e4 + e, 0), 0.1, "row 0"),
        ("x - 1e9 y <= 0\nbin\n y", lambda e: (e, 0, 0), 1e-5, "row 0"),
        ("x - 1e9 y <= -1e9\nbin\n y", lambda e: (e, 1, 0), 2e-5, "row 0"),
        ("x + 1e6 y <= 1e6\nbounds\n y = 1", lambda e: (e, 1, 0), 1e-5, "row 0"),
        ("1e-7 x - y <= 0\nbin\n y", lambda e: (e, 0, 0), 1e-5, "row 0"),
        ("", lambda e: (0, -e, 0), 1e-5, "variable 1"),
        ("bounds\n z <= 100", lambda e: (0, 0, 100 + e), 1e-3, "variable 2"),
        ("gen\n y", lambda e: (0, 1000 - e, 0), 2e-5, "integer variable 1"),
        ("bounds\n x >= 2\nsemi\n x", lambda e: (e, 0, 0), 2e-5, "variable 0"),
        ("bounds\n x >= 2\nsemi\n x", lambda e: (2 - e, 0, 0), 2e-5, "variable 0"),
        ("sos\n S1:: x:1 y:2", lambda e: (1, e, 0), 2e-5, "SOS1"),
        ("sos\n S2:: x:1 y:2 z:3", lambda e: (1, 1, e), 2e-5, "SOS2"),
        ("y = 1 -> x <= 0\nbin\n y", lambda e: (e, 1, 0), 1e-5, "indicator"),
        ("z + [ x * y ] <= 10", lambda e: (2, 5, e), 1e-4, "quadratic"),
    ],
)
def test_error_just_inside_the_tolerance_passes_and_just_outside_fails(
    check, sections, point, tolerance, words
):
    assert check(sections, point(0.9 * tolerance)) is None
    assert words in check(sections, point(1.1 * tolerance))


@pytest.mark.parametrize(
    ("objective", "actual", "tolerance"),
    [
        ("x + y + z", 100, 1e-3),
        ("x + y + z + 1e6", 1e6 + 100, 1e-3),
        ("x + y + z + [ 2 x * y ] / 2", 1000, 1e-2),
    ],
)
def test_claimed_objective_is_checked(check, objective, actual, tolerance):
    assert check("", (90, 10, 0), actual - 0.9 * tolerance, objective) is None
    assert "objective" in check("", (90, 10, 0), actual - 1.1 * tolerance, objective)


def test_indicator_that_is_off_binds_nothing(check):
    assert check("y = 1 -> x <= 0\nbin\n y", (5, 1e-6, 0)) is None


@pytest.mark.parametrize(
    ("sections", "point"),
    [
        ("x - 1e6 y <= 0\nbin\n y", (0.5, 5e-7, 0)),
        ("x + 1e6 y <= 1e6\nbin\n y", (0.5, 1 - 5e-7, 0)),
        ("x - 1e6 y <= 0\nbounds\n y >= 2\nsemi\n y", (0.5, 5e-7, 0)),
        ("x - 1e6 y <= 0\nsos\n S1:: y:1 z:2", (0.5, 5e-7, 1)),
        ("x - 1e6 y <= 0\nbounds\n y = 0", (0.5, 5e-7, 0)),
        ("z = 1 -> x - 1e6 y <= 0\nbin\n y z", (0.5, 5e-7, 1)),
    ],
)
def test_point_that_holds_only_before_rounding_fails(check, sections, point):
    assert "0 is " in check(sections, point)


def test_objective_is_that_of_the_rounded_point(check):
    assert "objective is 0," in check("bin\n y", (0, 1e-6, 0), -10, "x - 1e7 y + z")
    assert "objective is 0," in check("bin\n x y", (1, 1, 0), -10, "1e7 x - 1e7 y + z")


@pytest.mark.parametrize("bad", [nan, inf])
def test_numbers_that_are_not_finite_fail(check, bad):
    assert "variable 1" in check("", (0, bad, 0), 0)
    assert "objective" in check("", (0, 0, 0), bad)


def test_solution_of_the_wrong_length_fails(check):
    assert "2 values for 3 variables" in check("", (0, 0))
