"""Load spaces, settings files and the initial design of an installed solver."""

import math
import statistics
import tomllib
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tracker.errors import InputError, UsageError
from tracker.solvers import load_solver
from tracker.spaces.catalog import Catalog
from tracker.spaces.definition import read_space
from tracker.spaces.space import Settings, Space

_INITIAL_DESIGN_SUFFIX = ".openers.toml"
_OWN_GAIN_WEIGHT = 0.1
"""The weight of a configuration's own gain, relative to its gain over earlier ones."""
_MIN_ATTAINABLE_GAIN = math.log(1.5)
"""Smaller speedups in the file are mostly noise."""


def load_catalog(name: str) -> Catalog:
    """Return the parameters, defaults and presets of the solver `name`."""
    solver = load_solver(name)
    find_hidden_default = getattr(solver, "find_hidden_default", None)
    return Catalog(
        name, solver.defaults(), solver.presets(), solver.is_reserved, find_hidden_default
    )


def load_space(solver: str, source: str | Path | None = None) -> Space:
    """Return the space in `source`, after checking that `solver` accepts each of its values.

    `source` is a path or the name of a built-in space; None selects the default space.
    """
    path = default_path = load_solver(solver).SPACE_FILE
    if source is not None:
        built_in_paths = {"default": default_path} | {
            file.suffixes[0][1:]: file
            for file in default_path.parent.glob(f"{default_path.stem}.*.toml")
            if not file.name.endswith(_INITIAL_DESIGN_SUFFIX)
        }
        path = built_in_paths.get(str(source), Path(source))
        if not path.is_file():
            names = ", ".join(built_in_paths)
            raise InputError(f"There is no space file {source}. Built in for {solver}: {names}.")
    space = read_space(path, load_catalog(solver))
    check_settings(solver, [settings for p in space.parameters for settings in p.settings])
    return space


def read_settings(solver: str, path: Path) -> Settings:
    """Return the non-default settings in the native settings file `path`, typed and checked."""
    solver_catalog = load_catalog(solver)
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        parsed = solver_catalog.convert_settings(load_solver(solver).parse_settings(text))
        settings = {
            name: value
            for name, value in parsed.items()
            if value != solver_catalog.find_default(name)
        }
        check_settings(solver, [settings])
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (InputError, UsageError) as error:
        raise InputError(f"{path.name} is not a usable {solver} settings file: {error}") from error
    return settings


def check_settings(solver: str, settings_list: list[Settings]) -> None:
    """Raise `UsageError` if `solver` rejects, ignores or clamps any of the given values."""
    if rejected := load_solver(solver).rejected(settings_list):
        listing = ", ".join(dict.fromkeys(rejected))
        raise UsageError(f"{solver} does not accept {listing}. See its manual for valid values.")


def load_initial_design(solver: str, excluded_families: Collection[str] = ()) -> list[Settings]:
    """Return the initial design of `solver`: the `choices` of each entry of `STEM.openers.toml`.

    Entries that have `speedups` by problem family are ordered greedily, by the mean share of each
    family's attainable gain that they add to the earlier entries. Shares keep the huge speedups on
    small models from outweighing the modest ones on realistic models. Entries found on
    `excluded_families`, and speedups on those, are ignored, so that a benchmark can hold one out.
    """
    path = load_solver(solver).SPACE_FILE.with_suffix(_INITIAL_DESIGN_SUFFIX)
    entries = tomllib.loads(path.read_text(encoding="utf-8"))["opener"] if path.exists() else []
    remaining = [entry for entry in entries if entry.get("found_on") not in excluded_families]
    attainable_gains: dict[str, float] = defaultdict(lambda: _MIN_ATTAINABLE_GAIN)
    covered_gains: dict[str, float] = defaultdict(float)

    def get_gains(entry: dict[str, Any]) -> dict[str, float]:
        # The speedup on the family that an entry was tuned on overestimates that on a new family.
        ignored = {*excluded_families, entry.get("found_on")}
        speedups = entry.get("speedups", {}).items()
        return {family: math.log(speedup) for family, speedup in speedups if family not in ignored}

    def compute_marginal_share(entry: dict[str, Any]) -> float:
        shares = [
            (max(0, gain - covered_gains[family]) + _OWN_GAIN_WEIGHT * gain)
            / attainable_gains[family]
            for family, gain in get_gains(entry).items()
        ]
        return statistics.fmean(shares or [0])

    for entry in remaining:
        for family, gain in get_gains(entry).items():
            attainable_gains[family] = max(gain, attainable_gains[family])
    initial_design = []
    while remaining:
        best_entry = max(remaining, key=compute_marginal_share)
        remaining.remove(best_entry)
        initial_design.append(best_entry["choices"])
        for family, gain in get_gains(best_entry).items():
            covered_gains[family] = max(gain, covered_gains[family])
    return initial_design
