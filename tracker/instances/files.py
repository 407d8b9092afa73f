"""Find, name, decompress and hash model files."""

import bz2
import codecs
import gzip
import hashlib
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tracker.errors import InputError
from tracker.ids import convert_digest_to_id

MAX_FILE_BYTES = 2 * 10**9
MAX_CONTENT_BYTES = 2 * 10**9

_CHUNK_BYTES = 1 << 20
_MAX_UNCHECKED_BYTES = 200 * 10**6
_MODEL_SUFFIXES = re.compile(r"\.(mps|lp)(\.gz|\.bz2)?$", re.IGNORECASE)
_SUPPORTED_SUFFIXES = ".mps or .lp, plain, .gz or .bz2"
_WORKSPACE_DIRECTORIES = {"miptrack.files", "mlruns"}
# By magic number, not by suffix: a browser may decompress a download without renaming it.
_OPEN_FUNCTION_BY_MAGIC: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
}


def find_model_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files in `paths`, with each directory replaced by its model files, sorted.

    Directories are searched recursively, and duplicate paths are removed.
    """
    all_files: list[Path] = []
    for path in paths:
        try:
            path.stat()
            model_files = sorted(_walk_model_files(path)) if path.is_dir() else [path]
        except FileNotFoundError:
            raise InputError(f"{path} does not exist; check the path.") from None
        except OSError as error:
            raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
        if not model_files:
            raise InputError(f"{path} holds no model file ({_SUPPORTED_SUFFIXES}); check the path.")
        all_files += model_files
    return list(dict.fromkeys(all_files))


def _walk_model_files(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, file_names in os.walk(directory):
        subdirectories[:] = [
            name for name in subdirectories if name[0] != "." and name not in _WORKSPACE_DIRECTORIES
        ]
        # Hidden files include the "._model.mps" that macOS leaves in archives.
        yield from (
            Path(parent, name)
            for name in file_names
            if name[0] != "." and _MODEL_SUFFIXES.search(name)
        )


def instance_name(path: Path) -> str:
    """Return the file name without its format and compression suffixes, as valid Unicode.

    Stored models import this function by this name.
    """
    return os.fsencode(_MODEL_SUFFIXES.sub("", path.name)).decode(errors="replace")


def get_model_suffixes(path: Path) -> str:
    """Return the format and compression suffixes in lower case, such as ".lp" or ".mps.gz"."""
    if suffixes := _MODEL_SUFFIXES.search(path.name):
        return suffixes[0].lower()
    raise InputError(f"{path} is not named as a model file; it must end in {_SUPPORTED_SUFFIXES}.")


def compute_instance_id(path: Path) -> int:
    """Return the instance ID: a hash that ignores compression, byte-order mark and line endings."""
    digest = hashlib.sha256()
    for chunk in read_text_chunks(path):
        digest.update(chunk)
    return convert_digest_to_id(digest.digest())


def read_text_chunks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed text in chunks, without a byte-order mark and with LF line endings."""
    get_model_suffixes(path)  # raises for an unsupported suffix
    is_blank, follows_carriage_return = True, False
    for chunk_index, chunk in enumerate(read_decompressed_chunks(path)):
        if b"\0" in chunk:
            raise InputError(
                f"{path} is not plain text: it is binary, an archive or UTF-16. "
                "Save the model as UTF-8 text."
            )
        if chunk_index == 0:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        if follows_carriage_return:  # a CRLF may straddle two chunks
            chunk = chunk.removeprefix(b"\n")
        follows_carriage_return = chunk.endswith(b"\r")
        is_blank = is_blank and not chunk.strip()
        yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
    if is_blank:
        raise InputError(f"{path} is empty; write or copy the model again.")


def read_decompressed_chunks(path: Path) -> Iterator[bytes]:
    """Yield the bytes of a plain, gzip or bzip2 file in chunks.

    Raises `InputError` if the file exceeds `MAX_FILE_BYTES`, or its content `MAX_CONTENT_BYTES`.
    """
    size = 0
    for chunk in _read_chunks(path):
        previous_size, size = size, size + len(chunk)
        # Callers accumulate the chunks, so check the total size of a large compressed file in a
        # separate pass, before it can exhaust their memory.
        if previous_size <= _MAX_UNCHECKED_BYTES < size and _detect_open_function(path) is not open:
            deque(_read_chunks(path), maxlen=0)
        yield chunk


def _detect_open_function(path: Path) -> Callable[..., Any]:
    with path.open("rb") as file:
        return _OPEN_FUNCTION_BY_MAGIC.get(file.read(3), open)


def _read_chunks(path: Path) -> Iterator[bytes]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise _build_size_error(path, "is", MAX_FILE_BYTES)
        if not path.is_file():
            raise InputError(f"{path} is not a regular file; save its content to one.")
        with _detect_open_function(path)(path, "rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                if stream.tell() > MAX_CONTENT_BYTES:
                    raise _build_size_error(path, "decompresses to", MAX_CONTENT_BYTES)
                yield chunk
    except (OSError, EOFError, zlib.error) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"{path} cannot be read: {reason}.") from error
        raise InputError(
            f"{path} cannot be decompressed ({error}); it is cut off or corrupt, so copy it again."
        ) from error


def _build_size_error(path: Path, verb: str, limit: int) -> InputError:
    return InputError(f"{path} {verb} more than the limit of {limit:,} bytes; use a smaller one.")
