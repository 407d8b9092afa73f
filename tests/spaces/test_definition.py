"""Reading TOML space files, and compiling them against a catalog."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker.errors import InputError, MiptrackError
from tracker.solvers.catalog import load_space
from tracker.spaces.catalog import Catalog
from tracker.spaces.compiler import compile_space
from tracker.spaces.definition import read_space

CATALOG = Catalog(
    "toy",
    {"a": 5, "b": 0.5, "c": True, "d": "x", "gap": 0.0},
    {"effort": {"off": {"a": 0, "c": False}}},
    lambda name: name == "gap",
)


@pytest.fixture
def read_toml(tmp_path):
    def read_toml(text, catalog=CATALOG):
        (tmp_path / "mine.toml").write_text(f"[parameters]\n{text}")
        return read_space(tmp_path / "mine.toml", catalog)

    return read_toml


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("a = [9, 1]", (5, 9, 1)),
        ("a = { values = [1, 9], ordered = true }", (1, 5, 9)),
        ("a = { range = [1, 100], log = true, steps = 3 }", (1, 5, 10, 100)),
        ("a = { range = [4, 6], steps = 9 }", (4, 5, 6)),
        ("b = { range = [0.0, 1.0] }", (0.0, 0.25, 0.5, 0.75, 1.0)),
        ("c = ['FALSE']", (True, False)),
        ("effort = ['off']", ("default", "off")),
    ],
)
def test_values_are_typed_and_include_the_default(read_toml, text, expected_values):
    space = read_toml(text)
    assert space.parameters[0].values == expected_values
    assert space.to_settings(space.default) == {}


def test_child_keeps_its_default_unless_all_ancestor_conditions_hold(read_toml):
    space = read_toml(
        "c = [false]\nd = { values = ['y'], only_if = { c = true } }\n"
        "a = { values = [1], only_if = { d = 'x' } }"
    )
    assert [space.to_settings(p) for p in space.iterate_points()] == [
        {},
        {"a": 1},
        {"d": "y"},
        {"c": False},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = [", "Invalid"),
        ("", "0 parameters"),
        ("a = []", "a has 0 values"),
        ("a = 3", "a cannot be 3"),
        ("a = [1.5]", "a takes a whole number"),
        ("b = [nan]", "cannot be nan"),
        ("mip.cuts = [1]", "in quotes"),
        ("gap = [0.1]", "gap would change"),
        ("a = { range = [2, 1] }", r"\[low, high\]"),
        ("a = { range = [0, 9], log = true }", "above 0"),
        ("a = { range = [0, 9], values = [1] }", "keep one"),
        ("a = { values = [1], weight = 0 }", "weight of a"),
        ("a = { values = [1], only_if = { a = 1 } }", "form a cycle"),
        ("a = { values = [1], only_if = { z = 1 } }", "no parameter z"),
        ("p.settings = { default = { a = 1 } }", "must set nothing"),
        ("effort = ['max']", "choose from off"),
        ("a = [1]\n[[forbid]]\na = 5", "forbids the default"),
        ("a = [1]\n[[forbid]]\na = 2020-01-01", r"a in \[\[forbid\]\] cannot be"),
        ("a = [1]\n[limits]", "section limits"),
    ],
)
def test_invalid_definition_is_rejected_with_its_cause(read_toml, text, message):
    with pytest.raises(InputError, match=rf"mine\.toml .*{message}"):
        read_toml(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_file_that_is_not_utf8_is_rejected(tmp_path, encoding):
    (tmp_path / "mine.toml").write_text("# Chvátal\n[parameters]\na = [1]", encoding=encoding)
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_space(tmp_path / "mine.toml", CATALOG)


def test_default_must_be_stated_without_a_catalog(read_toml):
    assert read_toml("z = { values = [1, 2], default = 2 }", None).default == (1,)
    with pytest.raises(InputError, match="needs a `default`"):
        read_toml("z = [1, 2]", None)


names = st.sampled_from(["a", "b", "c", "d", "effort", "default", "off"])
scalars = names | st.booleans() | st.integers(-2, 6) | st.floats() | st.dates()
toml_values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=5,
)
ENTRY_KEYS = [
    "values",
    "range",
    "steps",
    "log",
    "default",
    "ordered",
    "settings",
    "only_if",
    "weight",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    name=names,
    base=st.sampled_from([{"values": [1, 0]}, {"range": [1, 9]}, {"settings": {"off": {"a": 1}}}]),
    overrides=st.dictionaries(st.sampled_from(ENTRY_KEYS), toml_values, max_size=2),
    forbid=st.lists(toml_values, max_size=1),
    catalog=st.sampled_from([CATALOG, None]),
)
def test_arbitrary_definition_compiles_or_is_rejected(name, base, overrides, forbid, catalog):
    parameters = {
        "c": {"values": [False], "default": True},
        name: {"default": 1} | base | overrides,
    }
    try:
        space = compile_space({"parameters": parameters, "forbid": forbid}, catalog)
    except MiptrackError:
        return
    assert space.find_violated_clause(space.default) is None
    assert space.to_settings(space.default) == {}


def test_the_examples_in_the_docs_load(tmp_path):
    pytest.importorskip("ConfigSpace")
    page = (Path(__file__).parents[2] / "docs" / "spaces.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(toml|pcs)\n(.*?)```", page, re.DOTALL)
    assert examples
    for suffix, text in examples:
        (tmp_path / f"example.{suffix}").write_text(text)
        assert load_space("scip", tmp_path / f"example.{suffix}").clauses
