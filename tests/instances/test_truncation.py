import pytest

from tracker.errors import InputError

KNAPSACK = "max 5 {0} + 4 {1} + 3 {2}\nst\n c: 2 {0} + 3 {1} + 2 {2} <= 4\n"
PRECEDENCE = "max 5 {0} - 4 {1} + 3 {2}\nst\n c: {0} - {1} <= 0\n d: {2} <= 1.5\n"
BINARIES = "Binaries\n {0}\n {1}\n {2}\n"
MIXED_LISTS = "Generals\n {0}\nBinaries\n {1}\n {2}\n"


@pytest.mark.parametrize("integer_sections", [BINARIES, MIXED_LISTS])
@pytest.mark.parametrize(
    ("model", "names"),
    [
        (KNAPSACK, ["open_1", "trucks_1", "crews_1"]),
        (PRECEDENCE, ["x58", "x59", "x60"]),
        (PRECEDENCE, ["x[a,1]", "x[b,1]", "x[c,2]"]),
        (PRECEDENCE, ["take_tent", "take_stove", "take_rope"]),
        (PRECEDENCE, ["tent", "stove", "rope"]),
    ],
)
def test_every_proper_prefix_of_a_file_without_end_is_rejected(
    register_model, model, names, integer_sections
):
    text = (model + integer_sections).format(*names)
    assert register_model(text).load().is_integer.all()
    for length in range(1, len(text)):
        with pytest.raises(InputError):
            register_model(text[:length])


def test_error_names_the_variable_and_adding_end_resolves_it(register_model):
    text = KNAPSACK.format("x57", "x58", "x59") + "Binaries\n x57 x58\n"
    with pytest.raises(InputError, match=r"'x59'.*add the line 'End'"):
        register_model(text)
    assert register_model(text + "End\n").load().is_integer.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("text", "optimum"),
    [
        ("maximize\nOBJ:9x0 + 9x1 - y0_1\nst\nC1: x0+x1-y0_1 <=1 \n\nbinary\nx0\nx1\n", 17),
        ("min 5 y1 + x1 + s1\nst\n x1 - 9 y1 <= 0\n x1 - s1 = 2.5\nbinary\n y1\n", 7.5),
    ],
)
def test_file_without_end_may_have_continuous_variables(solve_model, text, optimum):
    assert solve_model(text)[0] == optimum
