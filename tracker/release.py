"""The version number of miptrack."""

import tomllib
from importlib.metadata import version
from pathlib import Path


def get_release_version() -> str:
    """Return the version from `pyproject.toml` in a checkout, or else of the installed package."""
    checkout = Path(__file__).parents[1]
    if (checkout / "schemas" / "migrations").is_dir() and (checkout / "pyproject.toml").is_file():
        return tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    return version("miptrack")
