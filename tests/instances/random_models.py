"""Random small models for property tests."""

VARIABLE_NAMES = ["a", "b", "c", "d"]


def generate_random_lp(rng):
    """Return the text of a small LP file with integer variables and random special constructs."""

    def sample_terms():
        return " ".join(f"{rng.randint(-3, 3):+} {name}" for name in rng.sample(VARIABLE_NAMES, 2))

    def sample_rhs():
        return f"{rng.choice(['<=', '<=', '>=', '='])} {rng.randint(-1, 3)}"

    def include_randomly(text):
        return text if rng.random() < 0.4 else ""

    return f"""\\ seeded
{rng.choice(["min", "max"])}
 a - 2 b + 3 c - 0.5 d + 7 {include_randomly("+ [ 4 b * c - 2 d ^2 ] / 2")}
st
 {include_randomly(f"plain: {sample_terms()} {sample_rhs()}")}
 {include_randomly(f"range: -4 <= {sample_terms()} <= 5")}
 {include_randomly(f"indicator: a = {rng.randint(0, 1)} -> {sample_terms()} {sample_rhs()}")}
 {include_randomly(f"quadratic: {sample_terms()} + [ b ^2 - c * d ] {sample_rhs()}")}
bounds
 {include_randomly(f"a = {rng.randint(0, 1)}")}
 {rng.choice([-1, -0.5, 0, 1])} <= b <= {rng.choice([0, 1, 2.5])}
 {rng.randint(0, 2)} <= c <= 3
 d <= 2
bin
 a
gen
 b c d
semi
 {include_randomly("c")}
sos
 {include_randomly(f"s: S{rng.randint(1, 2)}:: d:1 b:2 c:3")}
end
"""
