"""Atomic, durable file replacement, and the lock that excludes other threads and processes."""

import errno
import fcntl
import glob
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Held across a fork, so that the child finds every lock descriptor in the set.
_descriptor_mutex = threading.RLock()
_lock_descriptors: set[int] = set()


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_directory(directory: Path) -> None:
    """Make the creations, renames and deletions in `directory` survive a power failure."""
    try:
        _fsync(directory)
    except OSError as error:
        # Some network file systems cannot sync a directory, and a write-only one cannot be opened.
        if error.errno not in (errno.EINVAL, errno.EBADF, errno.EACCES):
            raise


def create_directory(directory: Path) -> None:
    """Durably create `directory` and its missing parents."""
    if not directory.is_dir():
        if not directory.parent.exists():
            create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)


def rename_durably(source: Path, target: Path) -> None:
    """Sync `source`, a file or a directory of files, and atomically rename it to `target`."""
    if source.is_dir():
        for file in source.iterdir():
            _fsync(file)
        sync_directory(source)
    else:
        _fsync(source)
    source.replace(target)
    sync_directory(target.parent)


def _get_staging_prefix(target: Path) -> str:
    return f".unfinished-{target.name[:50]}-"


@contextmanager
def create_staging_path(target: Path) -> Iterator[Path]:
    """Yield an unused path with the name of `target`, in a temporary directory beside it."""
    create_directory(target.parent)
    prefix = _get_staging_prefix(target)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent) as directory:
        yield Path(directory, target.name)


def remove_staging_paths(target: Path) -> None:
    """Remove the staging paths of killed writers of `target`. The caller must exclude others."""
    target = target.resolve()
    for directory in target.parent.glob(f"{glob.escape(_get_staging_prefix(target))}*"):
        shutil.rmtree(directory)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces the file at `path` unless the block raises.

    A reader sees the old content or the new, even after a power failure. A symbolic link is
    followed, and missing parent directories are created.
    """
    target = path.resolve()
    with create_staging_path(target) as staging_path:
        yield staging_path
        rename_durably(staging_path, target)


@contextmanager
def hold_lock(path: Path, *, shared: bool = False, blocking: bool = True) -> Iterator[None]:
    """Hold an `flock` on an existing file or directory, which may be read-only.

    A forked child does not inherit it. Raises `BlockingIOError` if the lock is taken and
    `blocking` is false.
    """
    owner_pid = os.getpid()
    operation = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if blocking else fcntl.LOCK_NB)
    # NFS locks a file exclusively only through a writable descriptor.
    flags = os.O_RDONLY if shared or path.is_dir() else os.O_WRONLY
    with _descriptor_mutex:
        descriptor = os.open(path, flags)
        _lock_descriptors.add(descriptor)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        if os.getpid() == owner_pid:
            with _descriptor_mutex:
                _lock_descriptors.remove(descriptor)
                # Closing alone keeps the lock while a child, such as one forked in C, has a copy.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(descriptor)


def _close_inherited_locks() -> None:
    """Close a forked child's lock descriptors, which would keep a killed parent's locks held."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())
    _descriptor_mutex.release()


os.register_at_fork(
    before=_descriptor_mutex.acquire,
    after_in_parent=_descriptor_mutex.release,
    after_in_child=_close_inherited_locks,
)
