"""Atomic creation of directories, safe against kills, power failures and concurrent writers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracker.errors import StoreError
from tracker.filesystem import create_staging_path, rename_durably


@contextmanager
def create_directory_atomically(directory: Path, is_complete: Callable[[], bool]) -> Iterator[Path]:
    """Yield an empty staging directory, and rename it to `directory` on exit.

    An existing `directory` is kept if `is_complete()` is true, and is replaced otherwise.
    """
    try:
        with create_staging_path(directory) as staging_directory:
            staging_directory.mkdir()
            yield staging_directory
            if directory.exists() and not is_complete():
                with suppress(FileNotFoundError):
                    directory.rename(f"{staging_directory}.damaged")
            try:
                rename_durably(staging_directory, directory)
            except OSError:
                if not is_complete():
                    raise
    except OSError as error:
        raise StoreError(
            f"{directory} cannot be written: {error.strerror or error}. "
            "Check that the workspace is writable and its disk not full."
        ) from error
