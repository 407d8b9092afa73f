import pytest

from tracker.errors import InputError

GUROBI = "\\ LP format - for model browsing. Use MPS format to capture full model detail.\n"


@pytest.mark.parametrize(
    ("text", "optimum"),
    [
        ("min x\nst\n c: x - 1 >= 2\nend", 3),
        ("MAXIMISE\n obj: 2x+3y - 4\n subject to\n x+y=<1.5\ngeneral\n y\nEnd", 0),
        ("min - -1e1 x + x\nst\n c: 2 <= x + x <= 8\nend", 11),
        ("max x\nst\n c: 8 >= 2 x >= 2 \\ a comment\nend", 4),
        ("min x + y - z\nst\n x >= -7\nbounds\n x free\n -2 <= y\n 3 >= z\nend", -12),
        ("max x + y\nst\nbounds\n x = 0\n y <= 5\nbin\n x y\nend", 1),
        ("max gen + bin\nst\n gen + bin <= 9\nbinaries\n gen\n bin\nend", 2),
        ("max x + y\nst\n x + y <= 1.5\nbinary\nx\ny\n", 1),
        ("max x\nst\n x <= 9\nlazy constraints\n x <= 4\nuser cuts\n x <= 5\nend", 4),
        ("min - 4 x + [ 2 x ^2 ] / 2 + 1\nst\n x <= 9\nend", -3),
        ("max x + y\nst\n q: - [ x^2 + 2 x * y + y ^ 2 ] >= -9\nend", 3),
        ("max x + 5 b\nst\n i: b = 1 -> x <= 2\n j: b = 0 -> x = 6\nbin\n b\nend", 7),
        ("min x\nst\n x >= 1\nbounds\n x >= 2.5\nsemi-continuous\n x\nend", 2.5),
        ("min x\nst\n x >= 1\nbounds\n 2.5 <= x <= 9\ngen\n x\nsemi\n x\nend", 3),
        ("max x\nst\n x <= 1\nbounds\n 2 <= x <= 9\nsemi\n x\nend", 0),
        ("max 4 x + y + 2 z\nst\n x <= 1\n y <= 1\n z <= 1\nsos\n s: S2:: x:1 z:3 y:2\nend", 5),
        ("min x\nst\n x >= 2\n x <= 1\nend", "infeasible"),
        ("min x\nst\nbounds\n x <= -1\nend", "infeasible"),
        ("max x\nst\n x >= 2\nend", "unbounded"),
    ],
)
def test_model_has_its_optimum(solve, text, optimum):
    assert solve(text)[0] == optimum


def test_solution_has_the_users_names_and_no_helper_variables(solve):
    text = """Maximize\n x[0,north] + 2 y[a-b] + é\nSubject To
     c[0]: é = 1 -> x[0,north] + y[a-b] <= 3\nBounds\n x[0,north] <= 2\n y[a-b] <= 1
    Binaries\n é\nEnd"""
    assert solve(text)[1] == pytest.approx({"x[0,north]": 2, "y[a-b]": 1, "é": 1})


def test_gurobis_names_may_hold_signs_and_start_with_digits(store):
    stored = store(GUROBI + "Minimize\n a-b + 1st - 2 c\nSubject To\nEnd\n")
    assert stored.named(stored.load().objective) == {"a-b": 1, "1st": 1, "c": -2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Dear reader, this is no model.", "not in LP format"),
        ("/* model */\nmax: 3x;\nc: x <= 1;", "lp_solve"),
        ("min x\nst\n c: x >= 1\n", "cut off"),
        ("min x + x1\nst\n c: x >= 1\nbin\n x", "cut off"),
        ("\\ by a solver\nmin x + y\nst\n c: x >= 1\nbin\n x\n", "cut off"),
        ("min x\nst\n demand: x >= 2 y\n + z >= 1\nend", "malformed row at 'demand"),
        ("min x\nst\n demand: x y >= 1\nend", "row 'demand'"),
        ("min x\nst\n demand: x + >= 1\nend", "row 'demand'"),
        ("min x\nst\n a: x + y\n b: x >= 1\nend", "row 'a'"),
        ("min x\nst\n c: 2 (x + y) >= 1\nend", "round brackets"),
        ("min x\nst\n c: 1 <= x >= 2\nend", "malformed range"),
        ("min 1e999 x\nst\nend", "coefficient inf"),
        ("min x\nst\nbounds\n x <= y\nend", "malformed bound"),
        ("min x\nst\n c: y = 1 -> x >= 1\nend", "must have a binary"),
        ("min x\nst\nGeneral Constraints\n g: x = MAX ( y , z )\nend", "General Constraints"),
        ("Minimize multi-objectives\n a: Priority=1\n x\nst\nend", "several objectives"),
        ("min x + gen\nst\nbin\ngen\nx\nend", "named like its section"),
        ("min x\nst\nend\nmin y\nst\nend", "does not close with End"),
        ("min\nst\nend", "no variables"),
    ],
)
def test_doubtful_file_is_refused_with_name_and_cause(store, text, cause):
    with pytest.raises(InputError, match=f"dépôt 1.lp .*{cause}"):
        store(text)
