"""Seeded benchmark instances, written as MPS files."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tracker.errors import InputError, UsageError
from tracker.filesystem import replace_atomically

if TYPE_CHECKING:
    from pyscipopt import Model

# "module.function", imported on use, so that listing the kinds loads neither NumPy nor SCIP.
_GENERATORS = {
    "hydro": "hydro.build_hydro",
    "set-cover": "covering.build_set_cover",
    "auctions": "packing.build_auctions",
    "independent-set": "packing.build_independent_set",
    "gisp": "packing.build_gisp",
    "job-shop": "assignment.build_job_shop",
    "knapsack": "packing.build_knapsack",
    "item-placement": "assignment.build_item_placement",
    "workload": "covering.build_workload",
    "facility-location": "covering.build_facility_location",
    "lot-sizing": "lot_sizing.build_lot_sizing",
}
KINDS = tuple(_GENERATORS)
MAX_COUNT = 100_000
MAX_SIZE = 10
MAX_SEED = 2**64 - 1


def generate(
    kind: str, folder: Path | str, count: int = 40, size: float = 1.0, seed: int = 0
) -> list[Path]:
    """Write `count` feasible instances as MPS files, and return their paths in order.

    File `i` depends only on `kind`, `size`, `seed` and `i`, so a larger `count` rewrites the
    existing files identically.

    Args:
        kind: One of `KINDS`. Case, hyphens and underscores are ignored.
        folder: The output directory, which is created if necessary.
        count: The number of instances.
        size: The scale of each instance, up to `MAX_SIZE`. SCIP solves size 1 in seconds.
        seed: The random seed.
    """
    kind, output_directory = _resolve_kind(kind), Path(folder)
    _check_integer("count", count, 1, MAX_COUNT)
    _check_integer("seed", seed, 0, MAX_SEED)
    if not isinstance(size, int | float) or not 0 < size <= MAX_SIZE:
        raise UsageError(
            f"The size must be above 0 and at most {MAX_SIZE}, not {size!r}. SCIP solves size 1 "
            "in seconds, and the time grows much faster than the size."
        )

    from numpy.random import default_rng

    module_name, function_name = _GENERATORS[kind].split(".")
    build_model = getattr(import_module(f"{__name__}.{module_name}"), function_name)
    # A decimal point becomes "p", since the text after a dot would be parsed as a suffix.
    prefix = kind if size == 1 else f"{kind}_x{size}".removesuffix(".0").replace(".", "p")
    paths = [output_directory / f"{prefix}_s{seed}_{index:03}.mps" for index in range(count)]
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        for path in paths:
            # The file name encodes kind, size, seed and index, so it seeds the generator.
            _write_model(build_model(default_rng(list(path.stem.encode())), size), path)
    except OSError as error:
        raise InputError(
            f"Cannot write instances into {output_directory}: {error.strerror or error}. "
            "Choose a writable directory with free disk space."
        ) from error
    return paths


def _resolve_kind(name: str) -> str:
    kind_by_normalized_name = {kind.replace("-", ""): kind for kind in KINDS}
    kind = kind_by_normalized_name.get(name.lower().replace("-", "").replace("_", ""))
    if kind is None:
        raise UsageError(f"There is no generator {name!r}. Choose one of: {', '.join(KINDS)}.")
    return kind


def _check_integer(name: str, value: int, minimum: int, maximum: int) -> None:
    if type(value) is not int or not minimum <= value <= maximum:
        raise UsageError(
            f"The {name} must be an integer from {minimum} to {maximum:,}, not {value!r}."
        )


def _write_model(model: Model, path: Path) -> None:
    model.setProbName(path.stem)
    with replace_atomically(path) as staging_path:
        model.writeProblem(str(staging_path), verbose=False)
