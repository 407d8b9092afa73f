from itertools import product
from math import inf

import highspy
import pytest

from tracker.errors import InputError

ROWS = "NAME m\nROWS\n N cost\n L cap\n"
COLUMNS = "COLUMNS\n x cost 1 cap 2\n"
INTEGER = "COLUMNS\n m 'MARKER' 'INTORG'\n x cost 1 cap 2\n m 'MARKER' 'INTEND'\n"


def mps(*, head="", rows=ROWS, columns=COLUMNS, tail=""):
    return f"{head}{rows}{columns}RHS\n rhs cap 9\n{tail}ENDATA\n"


@pytest.mark.parametrize(
    ("head", "optimum"),
    [
        ("", 0),
        ("*SENSE:Maximize\n", 4.5),
        ("*SENSE:Minimize\n* maximize nothing\n", 0),
        ("OBJSENSE\n MAX\n", 4.5),
        ("OBJSENSE MAXIMIZE\n", 4.5),
        ("* negated from a maximization\n", 0),
    ],
)
def test_sense_is_found_wherever_tools_put_it(solve, head, optimum):
    assert solve(mps(head=head), "mps")[0] == optimum


@pytest.mark.parametrize(
    ("parts", "optimum"),
    [
        ({"tail": " rhs cost -3\n"}, 7.5),
        ({"columns": COLUMNS + " x cap 1 $ a comment\n"}, 3),
        ({"rows": ROWS + " N other\n", "columns": COLUMNS + " x other -5\n"}, 4.5),
        ({"head": "OBJSENSE MAX\nOBJNAME other\n", "rows": ROWS + " N other\n"}, 0),
        ({"columns": INTEGER}, 1),
        ({"columns": INTEGER, "tail": "BOUNDS\n LO b x 0\n"}, 4),
        ({"columns": INTEGER, "tail": "BOUNDS\n LO b x 5\n SC b x 8\n"}, 0),
        ({"tail": "BOUNDS\n UI x 3.5\n"}, 3),
        ({"tail": "QUADOBJ\n x x -1\n"}, 0.5),
        ({"tail": "QUADOBJ\n x x -1\n x x -3\n"}, 0.125),
        ({"rows": "NAME m\nROWS\n N cost\nLAZYCONS 2\n L cap\nLAZYCONS 3\n"}, 4.5),
        ({"tail": "BOUNDS\n UP b x 7\n BV b x\n"}, 1),
        ({"tail": "BOUNDS\n BV b x\n LO b x 0\n UP b x 1\n"}, 1),
        ({"tail": "BOUNDS\n PL b x\n UP b x 1e30\n"}, 4.5),
        ({"tail": "QCMATRIX cap\n x x 7\n"}, 1),
        ({"columns": COLUMNS + " y cost 3 cap 9\n", "tail": "SOS\n S1 s\n x 1\n y 2\n"}, 4.5),
        (
            {
                "columns": COLUMNS + " y cost 2\n",
                "tail": "BOUNDS\n BV b y\n UP b x 7\nINDICATORS\n IF cap y 1\n",
            },
            7,
        ),
    ],
)
def test_model_has_its_optimum(solve, parts, optimum):
    assert solve(mps(**{"head": "OBJSENSE MAX\n"} | parts), "mps")[0] == optimum


@pytest.mark.parametrize(
    "section", ["QUADOBJ\n x y 3\n", "QSECTION cost\n y x 3\n", "QMATRIX\n x y 3\n y x 3\n"]
)
def test_triangle_and_full_matrix_give_the_same_product(store, section):
    problem = store(mps(columns=COLUMNS + " y cap 1\n", tail=section), "mps").load()
    assert problem.quadratic_objective == ([0], [1], [3])
    assert problem.constructs == {"a quadratic objective"}


@pytest.mark.parametrize(
    ("kind", "width", "sides"),
    [("L", -2, (7, 9)), ("G", -2, (9, 11)), ("E", 2, (9, 11)), ("E", -2, (7, 9))],
)
def test_range_follows_the_kind_of_its_row(store, kind, width, sides):
    text = mps(rows=ROWS.replace("L", kind), tail=f"RANGES\n r cap {width}\n")
    problem = store(text, "mps").load()
    assert (*problem.row_lower, *problem.row_upper) == sides


def test_pair_of_bounds_is_read_as_by_highs_or_refused(store, tmp_path):
    """HiGHS keeps the first of two values for a bound, and SCIP the last."""
    lines = [
        "LO b x -3",
        "LO b x 2",
        "UP b x 3",
        "UP b x 5",
        "FX b x 3",
        "FR b x",
        "MI b x",
        "PL b x",
    ]
    highs, path, read_count = highspy.Highs(), tmp_path / "bounds.mps", 0
    highs.setOptionValue("output_flag", False)
    for first, second in product(lines, repeat=2):
        text = mps(tail=f"BOUNDS\n {first}\n {second}\n")
        try:
            problem = store(text, "mps").load()
        except InputError as error:
            assert "bound for 'x'" in str(error)
            continue
        read_count += 1
        path.write_text(text)
        highs.readModel(str(path))
        # HiGHS skips a whole FX or FR line if either bound is set, so it is compared on the rest.
        if second[:2] not in ("FX", "FR") or first == second:
            expected = (*highs.getLp().col_lower_, *highs.getLp().col_upper_)
            assert (*problem.lower, *problem.upper) == expected, (first, second)
    assert read_count == 32


def test_huge_bounds_are_infinite(store):
    problem = store(mps(tail="BOUNDS\n LO b x -1e30\n UP b x 1e20\n"), "mps").load()
    assert (*problem.lower, *problem.upper) == (-inf, inf)


def test_fixed_layout_allows_spaces_in_names_and_blank_fields(solve):
    text = """NAME
ROWS
 N  MY COST
 G  NEED
COLUMNS
    MY X      MY COST            2.0
              NEED               4.0
RHS
              NEED               6.0
ENDATA"""
    assert solve(text, "mps") == (3, {"MY X": 1.5})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Dear reader, this is no model.", "not in MPS format"),
        (mps()[:18], "cut off"),
        (mps() + mps(), "after its ENDATA"),
        (mps(head="* This is a maximization problem\n"), "OBJSENSE MAX"),
        (mps(rows=ROWS + " G cap\n"), "used twice in line 5"),
        (mps(rows=ROWS + " N second 2 1 0 0\n"), "several objectives"),
        (mps(columns=COLUMNS + " y typo 1\n"), "unknown name 'typo' in line 7"),
        (mps(columns=COLUMNS + " y cap 1,5\n"), "malformed field in line 7"),
        (mps(columns=COLUMNS + " cap 1\n"), "missing or surplus field in line 7"),
        (mps(columns=COLUMNS + " y cap nan\n"), "'y' the coefficient nan in row 'cap'"),
        (mps(tail=" other cost 1\n"), "second set of RHS"),
        (mps(tail=" rhs cap 8\n"), "second value"),
        (mps(tail="BOUNDS\n UP b x -1\n"), "negative upper bound"),
        (mps(tail="BOUNDS\n UP b x nan\n"), "no number meets"),
        (mps(columns=INTEGER, tail="BOUNDS\n LO b x 1.5\n SC b x 8\n"), "solvers disagree"),
        (mps(tail="BOUNDS\n UP b x 0\n BV b x\n"), "second upper bound for 'x' .* line 11"),
        (mps(tail="BOUNDS\n LO b x 1\n BV b x\n"), "second lower bound for 'x'"),
        (mps(tail="BOUNDS\n BV b x\n UP b x 0\n"), r"second upper bound for 'x' \(0 after 1\)"),
        (mps(tail="BOUNDS\n LO b x -3\n SC b x 8\n"), "'x' a negative lower bound"),
        (mps(tail="BOUNDS\n LO b x 3\n SC b x\n"), "malformed field in line 11"),
        (mps(rows=ROWS + "LAZYCONS 7\n L other\n"), "laziness level .* line 5"),
        (mps(columns=COLUMNS + " y cap 1\n", tail="QUADOBJ\n x y 1\n y x 1\n"), "both triangles"),
        (mps(tail="CSECTION c 0 QUAD\n x\n"), "cone constraints"),
    ],
)
def test_doubtful_file_is_refused_with_name_and_cause(store, text, cause):
    with pytest.raises(InputError, match=f"dépôt 1.mps .*{cause}"):
        store(text, "mps")
