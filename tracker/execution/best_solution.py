"""`FAMILY.best.sol`: the best checked solution of a family that has one instance."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracker.instances.stored import StoredInstance
from tracker.runs import RunResult
from tracker.serving.output_files import read_solution_objective, sanitize_file_name, write_solution
from tracker.store.database import Store
from tracker.store.session import Session


@dataclass
class BestSolutionFile:
    path: Path
    instance: StoredInstance
    instance_id: int
    objective: float | None
    """The objective value in the file, or None if it has no solution that passes the check."""

    def save_if_better(self, instance_id: int, result: RunResult) -> None:
        """Write the solution of `result` if it passed the check and is better than the file's."""
        objective, values = result.primal_bound, result.values
        if instance_id != self.instance_id or objective is None or values is None:
            return
        if self.objective is None or (result.sense or 1) * (objective - self.objective) < 0:
            write_solution(self.path, objective, self.instance.map_values_to_names(values))
            self.objective = objective


def open_best_solution(
    store: Store, session: Session, family: str, may_create: bool = False
) -> BestSolutionFile | None:
    """Return the best-solution file of `family`.

    Returns None unless the family has one added instance, and the file exists or `may_create`.
    """
    path = store.root / f"{sanitize_file_name(family)}.best.sol"
    if not (may_create or path.exists()):
        return None
    rows = session.fetch_rows("select_family_instances", family=family)
    instance_ids = [row["instance_id"] for row in rows if row["origin"] == "added"]
    if len(instance_ids) != 1:
        return None
    (instance_id,) = instance_ids
    instance = StoredInstance(store.get_instance_directory(instance_id))
    file = BestSolutionFile(path, instance, instance_id, None)
    with suppress(OSError, ValueError, KeyError):  # a missing or damaged file is overwritten
        value = read_solution_objective(path)
        (is_trusted,) = session.fetch_column(
            "has_trusted_solution", instance_id=instance_id, value=value
        )
        if is_trusted or _is_solution_valid(path, instance, value):
            file.objective = value
    return file


def _is_solution_valid(path: Path, instance: StoredInstance, objective: float) -> bool:
    import numpy as np

    from tracker.execution.checking.feasibility import find_violation

    values = dict(line.rsplit(" ", 1) for line in path.read_text("utf-8").splitlines()[1:])
    ordered_values = np.array(
        [values[name] for name in instance.load_variable_names()], dtype=float
    )
    return find_violation(instance.load(), ordered_values, objective) is None
