"""Feature and split tables, and through them the file formats, number formats and row errors."""

import csv
import gzip
import io
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker.errors import InputError
from tracker.importing import formats
from tracker.importing.instance_tables import read_features, read_splits

CLEAN_CSV = "instance,rows,density\n007,1200,0.25\nb,30,\n"
EXPECTED_FEATURES = {"007": {"rows": 1200, "density": 0.25}, "b": {"rows": 30, "density": None}}


def write_file(directory, content, name="features.csv"):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        gzip.compress(CLEAN_CSV.encode()),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace(",", "\t").rstrip("\n"),
        "instance;rows;density\n007;1.200;0,25\nb;30;NA\n",
        'instance,rows,density\n007,"1,200",0.25\nb,30,?\n',
        "Features, March\n\n Instance , rows,density\n\n007.mps.gz, 1200 ,0.25\n,,\nb.LP,30,\n\n",
        ",instance,rows,density\n0,007,1.2e3,.25\n1,b,30,inf\n",
        CLEAN_CSV + CLEAN_CSV,
        "Author,Kim\nDate,March\n\n" + CLEAN_CSV,
        CLEAN_CSV.replace("\n", "\r\n", 1).replace("\nb", "\n   \nb"),
    ],
)
def test_csv_variants_give_the_same_features(tmp_path, content):
    assert read_features(write_file(tmp_path, content)) == EXPECTED_FEATURES


def test_parquet_gives_the_same_features_as_csv(tmp_path):
    columns = {"instance": ["007", "b"], "rows": [1200, 30], "density": [0.25, None]}
    pq.write_table(pa.table(columns), tmp_path / "features.parquet")
    assert read_features(tmp_path / "features.parquet") == EXPECTED_FEATURES


def test_arff_names_may_be_quoted(tmp_path):
    text = "@relation r\n@attribute instance string\n@attribute 'a b' real\n@data\n% c\n'x,y',2\n"
    assert read_features(write_file(tmp_path, text, "f.arff")) == {"x,y": {"a b": 2}}


@pytest.mark.parametrize(
    "rows",
    ["% name,3\n{}\n", "  % it's, 'open\n{}\n% end,1", "{} % measured, twice\r\n%,\r\n"],
)
@pytest.mark.parametrize("quote", "'\"")
def test_arff_comments_are_not_data(tmp_path, rows, quote):
    header = "% by A, 'B'\n@attribute instance string % a,b\n@attribute x real\n@data % rows\n"
    text = header + rows.format(f"a%20b,1\n{quote}5 % gap{quote},2")
    assert read_features(write_file(tmp_path, text, "f.arff")) == {
        "a%20b": {"x": 1}, "5 % gap": {"x": 2},
    }  # fmt: skip


def test_arff_errors_count_comment_lines(tmp_path):
    text = "@attribute instance string\n@attribute x real\n@data\n% a,1\nb,oops\n"
    with pytest.raises(InputError, match=r"1 bad row.*\n  line 5: x 'oops' is not a number"):
        read_features(write_file(tmp_path, text, "f.arff"))


def test_categorical_arff_features_are_one_hot_encoded(tmp_path):
    header = (
        "@attribute instance string\n@attribute cuts {none,all}\n@attribute flag {0,1}\n@data\n"
    )
    assert read_features(write_file(tmp_path, header + "a,none,1\nb,all,0\nc,?,?\n", "f.arff")) == {
        "a": {"cuts=none": 1, "cuts=all": 0, "flag": 1},
        "b": {"cuts=none": 0, "cuts=all": 1, "flag": 0},
        "c": {"cuts=none": None, "cuts=all": None, "flag": None},
    }
    rows = "".join(f"i{index},c{index},0\n" for index in range(101))
    with pytest.raises(InputError, match="101 categories of the feature cuts"):
        read_features(write_file(tmp_path, header + rows, "f.arff"))


def test_a_missing_marker_matches_as_a_number_or_as_text(tmp_path):
    path = write_file(tmp_path, "instance,x,y\na,-512.0,Lost\n")
    assert read_features(path, ["-512", "lost"]) == {"a": {"x": None, "y": None}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("instance,x\n", "no rows"),
        ("name,x\na,1\n", "no column instance.*name, x"),
        ("instance,x,x\na,1,2\n", "two columns for x"),
        ("instance;x\na;1,234\n", "line 2: x '1,234' may have a decimal comma"),
        ("instance;x\na;1,5\nb;2.5\n", "line 2: x '1,5' has a decimal comma, but"),
        ("instance,x\na,1\nTotal,1\n", "line 3: instance 'Total' looks like a summary"),
        ("instance,x,remarks\na,1,fine\n", "remarks 'fine' .* remove the column"),
        ("instance,x\na,1\na,2\n", "line 3: instance 'a' is listed before"),
        ("instance,x\na.lp,1\na.mps,1\n", "line 3: .* different format"),
        ('instance,x\n"a\nb",1\n\nc,oops\n', "line 5: x 'oops' is not a number"),
        ("instance,x\né,1\n".encode("latin-1"), "not UTF-8"),
        (("instance,x\n" + "a,1\n" * 9999 + "é,1\n").encode("latin-1"), "not UTF-8"),
        (gzip.compress(CLEAN_CSV.encode())[:-9], "cut off"),
        ("instance,x\na,1\nb\0,1\n", "NUL .* in line 3"),
        ("instance,x\n\x1b[32ma\x1b[0m,1\n", "colour code in line 2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_message_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_features(write_file(tmp_path, content))


def test_split_table_may_have_either_or_both_of_side_and_group(tmp_path):
    path = write_file(tmp_path, "instance,Side,group\na.lp,Train,01\nb,,x\nc,test,\n")
    assert read_splits(path) == {"a": ("train", "01"), "b": (None, "x"), "c": ("test", None)}
    assert read_splits(write_file(tmp_path, "instance,group\na,g\n")) == {"a": (None, "g")}
    with pytest.raises(InputError, match="line 2: side 'dev' is not train"):
        read_splits(write_file(tmp_path, "instance,side\na,dev\n"))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=6), st.sampled_from(".,")
)
def test_numbers_round_trip_with_either_decimal_mark(tmp_path_factory, values, mark):
    values = [0.5, *values]
    text = "instance;x\n" + "".join(f"i{i};{x!r}\n" for i, x in enumerate(values))
    features = read_features(write_file(tmp_path_factory.mktemp("marks"), text.replace(".", mark)))
    assert [row["x"] for row in features.values()] == values


NAMES = st.text("ab é\"',;|=<>\\#%\t\n", min_size=1, max_size=6).map("x{}y".format)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(NAMES, min_size=1, max_size=4, unique=True), st.sampled_from(",;\t|"))
def test_instance_names_round_trip_with_any_delimiter(tmp_path_factory, names, delimiter):
    text = io.StringIO()
    rows = [("instance", "x"), *((name, index) for index, name in enumerate(names))]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    features = read_features(write_file(tmp_path_factory.mktemp("names"), text.getvalue()))
    assert features == {name: {"x": index} for index, name in enumerate(names)}


def serialize_parquet(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


SAMPLE_FILES = {
    "f.csv": CLEAN_CSV.encode(),
    "f.arff": b"@relation r\n@attribute instance string\n@attribute x real\n@data\n'a',2\nb,?\n",
    "f.parquet": serialize_parquet(pa.table({"instance": ["a", "b"], "x": [1.5, None]})),
}


@pytest.mark.parametrize("name", SAMPLE_FILES)
@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    relative_offset=st.floats(0, 1),
    replaced_length=st.integers(0, 9),
    replacement=st.binary(max_size=3) | st.text("\"',;\n\r\\% 1e-", max_size=3).map(str.encode),
)
def test_corrupted_file_is_parsed_or_raises_input_error(
    tmp_path_factory, name, relative_offset, replaced_length, replacement
):
    content = bytearray(SAMPLE_FILES[name])
    start = int(relative_offset * len(content))
    content[start : start + (len(replacement) if name == "f.parquet" else replaced_length)] = (
        replacement
    )
    with suppress(InputError):
        features = read_features(write_file(tmp_path_factory.getbasetemp(), bytes(content), name))
        assert features and all(features)


def test_parquet_file_above_the_cell_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_PARQUET_CELLS", 3)
    with pytest.raises(InputError, match="limit of 3 cells"):
        read_features(write_file(tmp_path, SAMPLE_FILES["f.parquet"]))
