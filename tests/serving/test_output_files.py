import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tracker.errors import InputError
from tracker.serving.output_files import (
    check_output_path,
    is_standard_output,
    open_output,
    write_text,
)

ROOT = Path(__file__).parents[2]
LINK_METHODS = [Path.symlink_to, Path.hardlink_to]


@pytest.fixture
def existing_file(tmp_path):
    (tmp_path / "existing.txt").write_text("old content")
    return tmp_path / "existing.txt"


@pytest.mark.parametrize("create_link", LINK_METHODS)
def test_output_is_written_through_a_link(existing_file, tmp_path, create_link):
    create_link(tmp_path / "link", existing_file)
    write_text(tmp_path / "link", "new")
    assert existing_file.read_text() == "new"
    assert existing_file.samefile(tmp_path / "link")


def test_dangling_link_creates_its_target(tmp_path):
    (tmp_path / "link").symlink_to("results/today.sol")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "results/today.sol").read_text() == "new"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_replaced_file_keeps_its_mode_and_gets_a_new_timestamp(existing_file, mode):
    existing_file.chmod(mode)
    os.utime(existing_file, (0, 0))
    write_text(existing_file, "")
    assert stat.S_IMODE(existing_file.stat().st_mode) == mode
    assert existing_file.stat().st_mtime > 0


def test_new_file_has_the_default_mode(existing_file, tmp_path):
    assert write_text(tmp_path / ("n" * 255), "").stat().st_mode == existing_file.stat().st_mode


def test_interrupted_write_keeps_the_old_content(existing_file, tmp_path):
    with pytest.raises(KeyboardInterrupt), open_output(existing_file) as file:
        file.write(b"partial")
        raise KeyboardInterrupt
    assert existing_file.read_text() == "old content"
    assert list(tmp_path.iterdir()) == [existing_file]


def test_fifo_is_checked_without_a_reader_and_then_written(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    check_output_path(fifo, [], tmp_path)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_text(fifo, "new")
        assert reader.read() == b"new"
    assert fifo.is_fifo()


@pytest.mark.parametrize(
    ("redirection", "prefix"), [(">", ""), (">>", "old content"), ("| cat >", "")]
)
def test_standard_output_is_continued_in_order(existing_file, tmp_path, redirection, prefix):
    (link := tmp_path / "link").symlink_to("/dev/stdout")
    assert is_standard_output(link) and not is_standard_output(Path("/dev/stderr"))
    script = """
import pathlib, sys
from tracker.serving.output_files import write_text
print("before")
write_text(pathlib.Path(sys.argv[1]), "output\\n")
print("after")"""
    command = f'"$0" -c "$1" "$2" {redirection} "$3"'
    arguments = sys.executable, script, link, existing_file
    subprocess.run(["sh", "-c", command, *arguments], cwd=ROOT, check=True)
    assert existing_file.read_text() == f"{prefix}before\noutput\nafter\n"


@pytest.mark.parametrize("create_link", LINK_METHODS)
def test_input_is_refused_as_output(existing_file, tmp_path, create_link):
    create_link(link := tmp_path / "link", existing_file)
    for output, input_path in (existing_file,) * 2, (link, existing_file), (existing_file, link):
        with pytest.raises(InputError, match="would overwrite the input"):
            check_output_path(output, [tmp_path / "missing", input_path], tmp_path)


def test_stream_redirected_to_an_input_is_refused(existing_file, tmp_path):
    with existing_file.open("a") as file, pytest.raises(InputError, match="overwrite the input"):
        check_output_path(Path(f"/dev/fd/{file.fileno()}"), [existing_file], tmp_path)


@pytest.mark.parametrize("create_link", LINK_METHODS)
@pytest.mark.parametrize(
    "name", ["miptrack.duckdb", "miptrack.duckdb.wal", "miptrack.files/a/b", "mlruns/mlflow.db"]
)
def test_workspace_data_is_refused_as_output(tmp_path, name, create_link):
    data_file = tmp_path / "workspace" / name
    with pytest.raises(InputError, match="workspace's own data"):
        check_output_path(data_file, [], tmp_path / "workspace")
    create_link(tmp_path / "link", write_text(data_file, "data"))
    with pytest.raises(InputError, match="workspace's own data"):
        check_output_path(tmp_path / "link", [], tmp_path / "workspace")


def test_check_accepts_other_workspace_paths_and_creates_nothing(existing_file, tmp_path):
    for output in existing_file, tmp_path / "mlruns.csv", tmp_path / "a/b/c", Path(os.devnull):
        check_output_path(output, [Path(os.devnull)], tmp_path)
    assert list(tmp_path.iterdir()) == [existing_file]


def test_unwritable_output_is_refused_with_its_cause(existing_file, tmp_path):
    (tmp_path / "cycle").symlink_to("cycle")
    with existing_file.open() as reader:
        for output, cause in [
            (tmp_path, "Is a directory"),
            (existing_file / "child", "Not a directory"),
            (tmp_path / "cycle", "symbolic links"),
            (Path(f"/dev/fd/{reader.fileno()}"), "Permission denied"),
            (Path("/dev/fd/999"), "Bad file descriptor"),
        ]:
            with pytest.raises(InputError, match=f"cannot be written: .*{cause}"):
                check_output_path(output, [], tmp_path)


@pytest.mark.skipif(os.geteuid() == 0, reason="root ignores file modes")
def test_file_mode_decides_whether_a_file_is_written(existing_file, tmp_path):
    existing_file.chmod(0o444)
    with pytest.raises(InputError, match="Permission denied"):
        write_text(existing_file, "new")
    existing_file.chmod(0o644)
    tmp_path.chmod(0o555)
    assert write_text(existing_file, "new").read_text() == "new"
    with pytest.raises(InputError, match="Permission denied"):
        check_output_path(tmp_path / "a/b", [], tmp_path)
    tmp_path.chmod(0o755)


def test_sql_output_cannot_overwrite_the_database(run_cli):
    result = run_cli("sql", "SELECT 1", "--output", "miptrack.duckdb", status=1)
    assert "workspace's own data" in result.stderr
    assert run_cli("sql", "SELECT 7 AS n", "--output", "/dev/stdout").stdout == "n\n7\n"
