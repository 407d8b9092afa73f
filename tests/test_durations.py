from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker.durations import format_duration, parse_duration
from tracker.errors import UsageError


def test_duration_is_parsed_only_if_positive_and_finite():
    valid_numbers = ["1", "90", "1.5", ".5", "1e2", "5e-1", "٣"]
    invalid_numbers = ["", "0", "0.0", "-1", ".", "1.2.3", "e5", "1e999", "nan", "inf"]
    seconds_per_unit = {"": 1, "s": 1, "ms": 0.001, "m": 60, " min": 60, "H": 3_600, "d": 86_400}
    for number, unit in product(valid_numbers + invalid_numbers, [*seconds_per_unit, "x", "hh"]):
        if number in valid_numbers and unit in seconds_per_unit:
            assert parse_duration(number + unit, "budget") == float(number) * seconds_per_unit[unit]
        else:
            with pytest.raises(UsageError, match="budget"):
                parse_duration(number + unit, "budget")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99), st.sampled_from(["", " "]))
def test_duration_components_are_summed(hours, minutes, seconds, separator):
    text = separator.join(f"{hours} h {minutes} min {seconds} s".split())
    assert parse_duration(text, "budget") == 3_600 * hours + 60 * minutes + seconds


def test_durations_are_parsed_and_round_trip():
    equivalent_inputs = ["90", "1.5m", "1m30s", " 90 Seconds", 90.0]
    assert {parse_duration(text, "budget") for text in equivalent_inputs} == {90}
    for seconds in (3.5, 45, 600, 9_000):
        assert parse_duration(format_duration(seconds), "budget") == seconds
    for text in ("", "-5", "0", "5x", "1h30", "nan", "inf"):
        with pytest.raises(UsageError):
            parse_duration(text, "budget")
