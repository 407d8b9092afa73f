"""Whether the parsers of this version have confirmed the arrays of a stored instance.

An instance is identified by its file's content, so its stored arrays outlive the parser that
wrote them.
"""

from contextlib import suppress
from pathlib import Path

# Increment the number whenever a parser starts to refuse a file, or to read it differently.
_MARKER_NAME = "parser-version-2"


def is_copy_current(instance_directory: Path) -> bool:
    """Return whether the stored instance exists and may be used without parsing its file again."""
    return (instance_directory / _MARKER_NAME).is_file()


def mark_copy_current(instance_directory: Path) -> None:
    """Record that the current parsers read the instance's file as the stored model."""
    with suppress(OSError):  # in a read-only workspace, the file is parsed each time
        (instance_directory / _MARKER_NAME).touch()
