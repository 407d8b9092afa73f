"""The directory of a registered instance in the workspace."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from tracker.instances.problem import Indicator, Problem, QuadraticRow, QuadraticTerms, Row, Sos


@dataclass(frozen=True)
class StoredInstance:
    """The directory of one registered instance. Columns are in the order of the original file."""

    directory: Path

    @property
    def model_file(self) -> Path:
        """The MPS file for SCIP's reader, written on first access.

        Writing it takes longer than the rest of registration, and recommendations do not need it.
        """
        from tracker.instances.scip_model import ensure_model_file  # imports PySCIPOpt

        return ensure_model_file(self.directory, self.load)

    @property
    def _arrays_file(self) -> Path:
        return self.directory / "problem.npz"

    @property
    def is_complete(self) -> bool:
        return self._arrays_file.is_file()

    def save(self, problem: Problem, variable_names: list[str]) -> None:
        """Write `problem.npz`. Fields that are not arrays are stored as JSON under "rest"."""
        values = {field.name: getattr(problem, field.name) for field in fields(problem)}
        arrays: dict[str, Any] = {k: v for k, v in values.items() if isinstance(v, np.ndarray)}
        other_fields = {name: value for name, value in values.items() if name not in arrays}
        np.savez(
            self._arrays_file,
            rest=_encode_json(other_fields),
            names=_encode_json(variable_names),
            **arrays,
        )

    def load(self) -> Problem:
        """Return the problem that `save` wrote."""
        with np.load(self._arrays_file) as archive:
            arrays = {f.name: archive[f.name] for f in fields(Problem) if f.name in archive}
            other_fields = json.loads(archive["rest"].tobytes())
        products = other_fields["quadratic_objective"]
        return Problem(
            sense=other_fields["sense"],
            offset=other_fields["offset"],
            sos=tuple(Sos(*sos) for sos in other_fields["sos"]),
            indicators=tuple(
                Indicator(column, value, Row(*row))
                for column, value, row in other_fields["indicators"]
            ),
            quadratic_objective=QuadraticTerms(*products) if products else None,
            quadratic_rows=tuple(
                QuadraticRow(Row(*row), QuadraticTerms(*terms))
                for row, terms in other_fields["quadratic_rows"]
            ),
            semicontinuous=tuple(other_fields["semicontinuous"]),
            **arrays,
        )

    def load_variable_names(self) -> list[str]:
        """Return the variable names of the original file, in column order."""
        with np.load(self._arrays_file) as archive:
            return json.loads(archive["names"].tobytes())

    def map_values_to_names(self, values: np.ndarray) -> dict[str, float]:
        """Return `values`, which are in column order, by their original variable names."""
        return dict(zip(self.load_variable_names(), np.asarray(values).tolist(), strict=True))

    def reorder_scip_values(self, scip_values: np.ndarray) -> np.ndarray:
        """Return `scip_values` in column order.

        They are given in the order of SCIP's `getVars()`, which sorts the variables by type and
        includes auxiliary ones.
        """
        from tracker.instances.scip_model import load_variable_indices

        return np.asarray(scip_values)[load_variable_indices(self.model_file)]


def _encode_json(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
