import bz2
import gzip
from pathlib import Path

import pytest

from tracker.errors import InputError
from tracker.instances import files
from tracker.instances.files import compute_instance_id, find_model_files, instance_name

LP_TEXT = b"Minimize\n x\nSubject To\n c: x >= 1\nEnd\n"


def write_file(path, content=LP_TEXT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_directory_search_returns_only_model_files_sorted(tmp_path):
    models = [write_file(tmp_path / name) for name in ("a.LP", "b é/c.MPS.GZ", "d.mps.bz2")]
    for ignored_name in (
        "notes.txt",
        "a.gz",
        "._a.lp",
        ".git/x.lp",
        "mlruns/x.lp",
        "miptrack.files/x.lp",
    ):
        write_file(tmp_path / ignored_name)
    assert find_model_files([tmp_path, models[0]]) == models


def test_missing_path_and_directory_without_models_are_rejected(tmp_path):
    with pytest.raises(InputError, match="gone does not exist"):
        find_model_files([tmp_path / "gone"])
    with pytest.raises(InputError, match="holds no model"):
        find_model_files([tmp_path])


def test_instance_name_strips_only_format_and_compression_suffixes():
    assert instance_name(Path("p=0.6.v2.LP.gz")) == "p=0.6.v2"


def test_instance_id_ignores_compression_byte_order_mark_and_line_endings(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_CHUNK_BYTES", 4)  # so that a CRLF straddles two chunks
    content_by_name = {
        "a.lp": LP_TEXT,
        "b.lp.gz": gzip.compress(LP_TEXT),
        "c.lp.bz2": bz2.compress(LP_TEXT),
        "unpacked.lp.gz": LP_TEXT,
        "windows.lp": b"\xef\xbb\xbf" + LP_TEXT.replace(b"\n", b"\r\n"),
    }
    (instance_id,) = {
        compute_instance_id(write_file(tmp_path / name, content))
        for name, content in content_by_name.items()
    }
    assert (
        compute_instance_id(write_file(tmp_path / "other" / "a.lp", LP_TEXT.replace(b"1", b"2")))
        != instance_id
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.lp", b"", "is empty"),
        ("a.lp.gz", gzip.compress(b" \n"), "is empty"),
        ("a.lp.gz", gzip.compress(LP_TEXT)[:-9], "cut off or corrupt"),
        ("a.lp.bz2", b"BZh9 and then nonsense", "cut off or corrupt"),
        ("a.lp", LP_TEXT.decode().encode("utf-16"), "UTF-16"),
        ("a.txt", LP_TEXT, "must end in .mps or .lp"),
    ],
)
def test_invalid_file_is_rejected_with_name_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        compute_instance_id(write_file(tmp_path / name, content))


@pytest.mark.parametrize("limit_name", ["MAX_FILE_BYTES", "MAX_CONTENT_BYTES"])
def test_file_above_a_size_limit_is_rejected(tmp_path, monkeypatch, limit_name):
    monkeypatch.setattr(files, limit_name, 20)
    with pytest.raises(InputError, match="limit of 20 bytes"):
        compute_instance_id(write_file(tmp_path / "a.lp.gz", gzip.compress(LP_TEXT)))
