"""Check output paths, and write settings files, solution files and other output."""

import errno
import fcntl
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tracker.errors import InputError, UsageError
from tracker.filesystem import replace_atomically
from tracker.solvers import load_solver
from tracker.spaces.space import Settings

_WORKSPACE_DATA_NAMES = ("miptrack.duckdb", "miptrack.duckdb.wal", "miptrack.files", "mlruns")


def sanitize_file_name(text: str) -> str:
    """Return `text` with the characters that are unsafe in a file name replaced by `_`."""
    return re.sub(r"[^\w.=+-]+", "_", text).strip(".")[:100] or "_"


def check_output_path(path: Path, inputs: Iterable[Path], workspace_root: Path) -> None:
    """Raise `InputError` unless `path` can be written without destroying data.

    Call it before the work whose result would be lost. `inputs` are the files that the command
    reads; those that do not exist are ignored. Nothing is created or opened.
    """
    with _translate_write_errors(path):
        for input_path in inputs:
            if _is_same_file(path, input_path):
                raise InputError(
                    f"The output {path} would overwrite the input {input_path}. "
                    "Choose another output path."
                )
        for name in _WORKSPACE_DATA_NAMES:
            if _is_part_of(path, workspace_root / name):
                raise InputError(
                    f"The output {path} would change the workspace's own data in "
                    f"{workspace_root / name}. Choose another output path."
                )
    _check_writable(path)


def _check_writable(path: Path) -> None:
    """Raise `InputError` if `open_output` would be unable to open `path`."""
    with _translate_write_errors(path):
        if (descriptor := _find_descriptor(path)) is not None:
            is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        elif path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        else:
            try:
                path.stat()  # also raises for a link cycle, or a parent that is a file
                is_writable = os.access(path, os.W_OK)
            except FileNotFoundError:
                ancestor = next(parent for parent in path.resolve().parents if parent.exists())
                is_writable = os.access(ancestor, os.W_OK | os.X_OK)
        if not is_writable:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    """Open a user's output for writing, keeping its links, mode and owner.

    A regular file is replaced atomically where a new file can have all of these. Any other is
    written in place. A stream such as /dev/stdout is continued at its current position.
    """
    _check_writable(path)
    with _translate_write_errors(path):
        if (descriptor := _find_descriptor(path)) is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            # Reopening the path would truncate a file that the shell redirected to.
            with open(descriptor, "wb", closefd=False) as file:
                yield file
        elif path.exists() and not _is_replaceable(path):
            with path.open("wb") as file:
                yield file
        else:
            with replace_atomically(path) as staging_path, staging_path.open("wb") as file:
                if path.exists():
                    if (group_id := path.stat().st_gid) != staging_path.stat().st_gid:
                        os.chown(staging_path, -1, group_id)
                    shutil.copystat(path, staging_path)  # the mode and access control list
                    staging_path.touch()
                yield file


def write_text(path: Path, text: str) -> Path:
    """Write `text` in UTF-8 through `open_output`, and return `path`."""
    content = text.encode()
    with open_output(path) as file:
        file.write(content)
    return path


def is_standard_output(path: Path) -> bool:
    """Return whether `path` is standard output, where a printed message would corrupt it."""
    return _find_descriptor(path) == 1


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Choose another output path."
        ) from error


def _is_same_file(first: Path, second: Path) -> bool:
    """Return whether both are one regular file. A terminal may be both input and output."""
    return first.is_file() and second.is_file() and first.samefile(second)


def _is_part_of(path: Path, data_path: Path) -> bool:
    """Return whether writing `path` would change the file or directory tree at `data_path`."""
    if path.resolve().is_relative_to(data_path.resolve()) or _is_same_file(path, data_path):
        return True
    has_hard_links = path.is_file() and path.stat().st_nlink > 1
    return has_hard_links and any(_is_same_file(path, file) for file in data_path.rglob("*"))


def _find_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` names, as /dev/stdout names 1, through any links."""
    descriptor_directory = Path("/dev/fd").resolve()
    visited = set()
    while (path := path.parent.resolve() / path.name) not in visited:
        if path.parent == descriptor_directory and path.name.isdecimal():
            return int(path.name)
        visited.add(path)
        if path.is_symlink():
            path = path.parent / path.readlink()
    return None


def _is_replaceable(path: Path) -> bool:
    """Return whether a new file can be renamed to `path` with the same links, owner and group."""
    status, directory = path.stat(), path.resolve().parent
    return (
        path.is_file()
        and status.st_nlink == 1
        and status.st_uid == os.geteuid()
        and status.st_gid in (os.getegid(), *os.getgroups())
        and os.access(directory, os.W_OK)
        and status.st_dev == directory.stat().st_dev  # not a file mounted into a container
    )


def write_settings(path: Path, solver: str, settings: Settings) -> Path:
    """Write `settings` in the native file format of `solver`, and return `path`."""
    try:
        adapter = load_solver(solver)
    except UsageError as error:
        raise UsageError(
            f"miptrack does not support the settings file format of {solver}; use --json."
        ) from error
    return write_text(path, adapter.format_settings(settings))


def write_solution(path: Path, objective: float, values: Mapping[str, float]) -> Path:
    """Write `objective` and the variables' `values` as a `.sol` file, and return `path`."""
    lines = (f"{name} {value + 0.0:.17g}\n" for name, value in values.items())
    return write_text(path, f"objective value: {objective:.17g}\n{''.join(lines)}")


def read_solution_objective(path: Path) -> float:
    """Return the objective value in a file that `write_solution` wrote."""
    with path.open(encoding="utf-8") as file:
        return float(file.readline().removeprefix("objective value:"))
