"""Locate and load the SQL files in `schemas/`."""

import re
from functools import cache
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
SCHEMA_DIRECTORY = (
    _PACKAGE_DIRECTORY / "schemas"
    if (_PACKAGE_DIRECTORY / "schemas").is_dir()
    else _PACKAGE_DIRECTORY.parent / "schemas"
)


def list_scripts(kind: str) -> list[Path]:
    """Return the sorted SQL files of `kind`: `migrations`, `views` or `queries`."""
    return sorted((SCHEMA_DIRECTORY / kind).glob("*.sql"))


@cache
def load_queries() -> dict[str, str]:
    """Return the SQL that follows each `-- name:` line in `schemas/queries`, by that name."""
    statements: dict[str, str] = {}
    for path in list_scripts("queries"):
        _, *parts = re.split(r"^-- name: (\w+)\n", path.read_text(encoding="utf-8"), flags=re.M)
        statements.update(zip(parts[::2], parts[1::2], strict=True))
    return statements
