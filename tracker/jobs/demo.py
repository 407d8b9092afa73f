"""Generate the instances for the `demo` command."""

from pathlib import Path

from tracker.instances.generators import generate

_INSTANCE_COUNT = 40
_INSTANCE_SIZE = 1.2


def generate_demo_instances(root: Path) -> tuple[Path, Path]:
    """Return a new directory of hydro instances under `root` to tune on, and one more to solve."""
    tuning_directory = root / "demo" / "hydro"
    generate("hydro", tuning_directory, count=_INSTANCE_COUNT, size=_INSTANCE_SIZE)
    (new_file,) = generate("hydro", root / "demo" / "new", count=1, size=_INSTANCE_SIZE, seed=1)
    return tuning_directory, new_file
