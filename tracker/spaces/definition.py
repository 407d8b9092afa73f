"""Read a space definition from a TOML or .pcs file."""

import tomllib
from pathlib import Path

from tracker.errors import InputError, MiptrackError
from tracker.spaces.catalog import Catalog
from tracker.spaces.compiler import compile_space
from tracker.spaces.space import Space

MAX_CHARACTERS = 1_000_000
_NOT_UTF8_MESSAGE = "it is not UTF-8 text. Save it as UTF-8."
_MESSAGE_BY_ERROR_TYPE: dict[type, str] = {
    UnicodeDecodeError: _NOT_UTF8_MESSAGE,
    RecursionError: "its lists or conditions are nested too deeply; flatten them.",
}


def read_space(path: Path, catalog: Catalog | None) -> Space:
    """Return the space in the TOML or .pcs file `path`, or raise `InputError`.

    `catalog` validates the parameter names and supplies their types and defaults. If it is None, as
    for imported results, the names are not validated and the file must state the defaults.
    """
    is_pcs = path.suffix.lower() == ".pcs"
    try:
        # Comments in old .pcs files may have any encoding.
        with path.open(encoding="utf-8-sig", errors="replace" if is_pcs else "strict") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
        if "\0" in text:
            raise InputError(_NOT_UTF8_MESSAGE)
        if is_pcs:
            from tracker.spaces.pcs import compile_pcs

            return compile_pcs(text, catalog)
        return compile_space(tomllib.loads(text), catalog)
    except (OSError, ValueError, OverflowError, RecursionError, MiptrackError) as error:
        cause = _MESSAGE_BY_ERROR_TYPE.get(type(error), error)
        raise InputError(f"{path.name} is not a usable space: {cause}") from error
