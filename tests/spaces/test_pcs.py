import itertools
import random
import re
import sys

import pytest

from tracker.errors import InputError
from tracker.spaces.definition import read_space
from tracker.spaces.space import Space

pytest.importorskip("ConfigSpace")


@pytest.fixture
def read_pcs(tmp_path):
    def read_pcs(text):
        (tmp_path / "mine.pcs").write_bytes(text.encode("latin-1"))
        return read_space(tmp_path / "mine.pcs", None)

    return read_pcs


def test_both_syntaxes_give_the_same_space(read_pcs):
    rules = "Conditionals:\nn | a in {y}\nForbidden:\n{a=y, b=v}\n"
    paramils_space: Space = read_pcs(
        "a {x,y} [x] # Chvátal\nb {u,v} [u]\nn [1,100] [10]il\n" + rules
    )
    smac_space = read_pcs(
        "a categorical {x,y} [x]\nb categorical {u,v} [u]\nn integer [1,100] [10]log\n" + rules
    )
    assert paramils_space == smac_space
    assert [
        paramils_space.get_non_default_values(point) for point in paramils_space.iterate_points()
    ] == [
        {},
        {"b": "v"},
        *({"a": "y"} | ({"n": n} if n != 10 else {}) for n in (1, 3, 10, 32, 100)),
    ]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("n integer [0, 6] [1]", (0, 1, 2, 3, 4, 5, 6)),
        ("n\tinteger  [0,\t2] [1]\r", (0, 1, 2)),
        ("n real [0, 1] [0.1]", (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)),
        ("n integer [-1, 2000000000] [-1]", (-1, 0, 1, 4, 16, 64)),
        ("n integer [0, 2147483647] [100]", (0, 25, 100, 400, 1600)),
        ("n real [0, 4] [0]\nz real [0, 1] [0]\nz | n > 0.3", (0, 0.3, 1, 2, 3, 4)),
    ],
)
def test_range_is_discretised_to_a_grid(read_pcs, line, values):
    assert read_pcs(line).parameters[0].values == values


@pytest.mark.parametrize("seed", range(40))
def test_compiled_clauses_match_direct_evaluation_of_the_rules(read_pcs, seed):
    rng = random.Random(seed)
    values_by_comparison = {
        "== 1": {1},
        "!= 1": {0, 2},
        "> 0": {1, 2},
        "< 2": {0, 1},
        "in {0, 2}": {0, 2},
    }
    defaults = {name: rng.randrange(3) for name in "abcd"}

    def sample_comparison(parent):
        # ConfigSpace refuses != on a parent that is inactive by default.
        return rng.choice(
            [
                comparison
                for comparison in values_by_comparison
                if (parent, comparison) != ("c", "!= 1")
            ]
        )

    conditions = {
        child: [
            [
                (parent, sample_comparison(parent))
                for parent in rng.sample(parents, rng.randint(1, 2))
            ]
            for _ in range(rng.randint(1, 2))
        ]
        for child, parents in [("c", "ab"), ("d", "abc")]
    }
    forbidden = {"a": (defaults["a"] + 1) % 3, "d": rng.randrange(3)}
    domains = [rng.choice(["integer [0, 2]", "ordinal {0, 1, 2}"]) for _ in defaults]
    lines = [
        f"{n} {domain} [{d}]" for (n, d), domain in zip(defaults.items(), domains, strict=True)
    ]
    for child, disjuncts in conditions.items():
        condition = " || ".join(" && ".join(map(" ".join, disjunct)) for disjunct in disjuncts)
        lines.append(f"{child} | {condition}")
    space = read_pcs("\n".join([*lines, "{{a={a}, d={d}}}".format(**forbidden)]))

    for point in itertools.product(range(3), repeat=4):
        value = {p.name: int(p.values[i]) for p, i in zip(space.parameters, point, strict=True)}
        active = {"a", "b"}
        for child, disjuncts in conditions.items():
            if any(
                all(p in active and value[p] in values_by_comparison[t] for p, t in o)
                for o in disjuncts
            ):
                active.add(child)
        are_inactive_at_default = all(
            value[name] == defaults[name] for name in defaults.keys() - active
        )
        is_forbidden = "d" in active and forbidden.items() <= value.items()
        assert (space.find_violated_clause(point) is None) == (
            are_inactive_at_default and not is_forbidden
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 parameters"),
        ("a {x,y} [x]\nhello", "line 2"),
        ("a categorical {x,y} [x]\nb real [0,", "line 2"),
        ("a {x,y} [z]", "cannot read"),
        ("a {x,y} [x]\nb {u,v} [u]\nb | a in {x} or so", "line 3"),
        ("a real [0,1] [0.5] logarithmic!", "line 1"),
        ("a {x,y} [x]\na | gone in {1}", "cannot read"),
        ("a {x,y} [x]\n{a=x}", "cannot read"),
        ('{"a": [1]}', "cannot read"),
        ("# ours\nn integer [1,9] [3]\na {x,y} [x]", r"SMAC's syntax \(line 2\).*\(line 3\)"),
        ("n [1,9] [3]i\na categorical {x,y} [x]", r"SMAC's syntax \(line 2\).*\(line 1\)"),
        ("n integer [1,9] [3]\nm float [1,9] [3]", "cannot read line 2"),
    ],
)
def test_malformed_file_is_rejected(read_pcs, text, message):
    with pytest.raises(InputError, match=message):
        read_pcs(text)


def test_missing_configspace_error_gives_the_install_command(read_pcs, monkeypatch):
    monkeypatch.setitem(sys.modules, "ConfigSpace.read_and_write", None)
    with pytest.raises(InputError, match="pip install ConfigSpace"):
        read_pcs("a {x,y} [x]")


@pytest.mark.parametrize(
    "text",
    [
        "a {x,y} [x]\nb {u,v} [u]\nn [1,100] [10]il\nn | a in {y}\n{a=y, b=v}",
        "a categorical {x,y} [x]\no ordinal {lo,hi} [lo]\nn integer [1,9] [3]log\n"
        "r real [0,1] [0.5]\nr | n > 2 && o < hi || a != y\n{a=y, n=4}",
    ],
    ids=["ParamILS", "SMAC"],
)
def test_corrupted_file_gives_a_valid_space_or_an_input_error(read_pcs, text):
    rng, tokens, outcomes = random.Random(0), re.split(r"(\W)", text), set()
    for _ in range(150):
        corrupted = tokens.copy()
        corrupted[rng.randrange(len(tokens))] = rng.choice([*tokens, "nan", "1e999", "-1", "#"])
        try:
            space = read_pcs("".join(corrupted))
        except InputError:
            outcomes.add("rejected")
        else:
            assert space.find_violated_clause(space.default) is None
            outcomes.add("read")
    assert outcomes == {"read", "rejected"}
