"""The `Recommender`: a model version in the form that is stored, exported and registered."""

import dataclasses
import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracker.cssp.choice import CSSP_STATUS, Choice
from tracker.cssp.dispatch import MODEL_CLASSES, solve_cssp
from tracker.cssp.portfolio import build_exclusion_clause, is_feasible
from tracker.errors import InputError, UsageError
from tracker.formatting import list_examples
from tracker.selection.protocol import Model, PolicyLevel
from tracker.selection.scaling import Features
from tracker.spaces.configuration import Configuration, build_configuration
from tracker.spaces.customization import parse_user_clauses
from tracker.spaces.space import Clause, Point, Settings, Space

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Recommendation:
    """The configuration recommended for one instance. The field names are JSON keys."""

    instance: str
    family: str
    solver: str
    configuration: str
    configuration_id: int
    parameters: Settings
    """The native solver parameters, including the setup's gap, threads and fixed parameters."""
    changes: Settings
    """The values that differ from the baseline, by the parameter names of the space."""
    model_version: int | None
    reason: str
    formulation: str
    predicted: float | None
    """The predicted speed-up or, for PaO and PaI, the objective value of the formulation."""
    r: float | None
    """The paper's performance variable, if the formulation has one."""
    status: str
    """The status of the CSSP, not that of a solver run."""
    novelty: float | None
    """Above 1, the instance is outside the region that the training instances cover."""
    seconds: float
    """The wall time spent choosing the configuration."""


@dataclass(frozen=True)
class Recommender:
    """A trained model with everything that it needs to recommend without a workspace."""

    family: str
    solver: str
    space: Space
    fixed_parameters: Settings = field(default_factory=dict)
    """The native solver parameters that are added to every configuration."""
    method: str = "auto"
    model: Model | None = None
    """None if the family has no champion; the baseline is then recommended."""
    version: int | None = None
    imported_names: Mapping[str, str] = field(default_factory=dict)
    """The names of imported configurations, keyed by their generated names."""
    excluded_configurations: tuple[Point, ...] = ()
    """Configurations that must not be recommended, for example after a wrong answer."""

    def recommend(
        self,
        features: Features,
        instance: str = "",
        require: Iterable[str] = (),
        forbid: Iterable[str] = (),
        formulation: str | None = None,
    ) -> Recommendation:
        """Return the recommended configuration for one instance.

        Args:
            features: The instance's feature values, by feature name.
            instance: The instance's name, for the result and for error messages.
            require: NAME=VALUE strings that the configuration must satisfy.
            forbid: NAME=VALUE strings that the configuration must not satisfy.
            formulation: For PaO and PaI, the CSSP formulation; by default, the repaired one.
        """
        start_time = time.perf_counter()
        if (require or forbid) and not self.space.parameters:
            raise UsageError("Nothing is tuned yet, so there is nothing to require or forbid.")
        choice = self._choose_point(
            features, instance, parse_user_clauses(self.space, require, forbid), formulation
        )
        return self._build_recommendation(choice, instance, time.perf_counter() - start_time)

    def _choose_point(
        self, features: Features, instance: str, clauses: list[Clause], formulation: str | None
    ) -> Choice:
        if self.model is None:
            if formulation or not is_feasible(self.space.default, clauses):
                raise UsageError(f"{self.family} has no champion to choose with; `tune` it first.")
            return Choice(self.space.default, "default", None, "there is no champion model yet")
        if missing := [name for name in self.required_features if name not in features]:
            raise UsageError(
                f"{instance or 'The instance'} lacks features that the model was trained with: "
                f"{list_examples(missing)}. Pass them with --features."
            )
        # The baseline is never excluded: it is the last fallback.
        exclusions = [
            build_exclusion_clause(point)
            for point in self.excluded_configurations
            if point != self.space.default
        ]
        model = self.model
        if self.best_fixed == self.space.default:
            # The next best member was never validated, so the fallback is the baseline.
            is_baseline_best = model.best_member == self.space.default
            model = model.restrict_policy(model.policy_level, is_fixed_validated=is_baseline_best)
        return solve_cssp(model, self.space, features, formulation, [*clauses, *exclusions])

    @property
    def required_features(self) -> tuple[str, ...]:
        """The features that `recommend` requires; empty unless the policy is per instance."""
        if self.model is None or self.policy_level < PolicyLevel.PER_INSTANCE:
            return ()
        return self.model.scaler.names

    @property
    def policy_level(self) -> PolicyLevel:
        """The most complex policy that the model uses; `DEFAULT` without a model."""
        return self.model.policy_level if self.model else PolicyLevel.DEFAULT

    @property
    def portfolio(self) -> tuple[Point, ...]:
        """The model's candidate configurations, baseline first; empty for PaO, PaI or no model."""
        return self.model.portfolio if self.model else ()

    @property
    def best_member(self) -> Point | None:
        """The portfolio member with the lowest mean training loss, even if it is not validated."""
        return self.model.best_member if self.model else None

    @property
    def best_fixed(self) -> Point:
        """The configuration for all instances: the validated best member, or the baseline."""
        point = self.model.fixed_point if self.model else None
        return (
            self.space.default if point is None or point in self.excluded_configurations else point
        )

    def restrict_policy(self, max_level: PolicyLevel, is_fixed_validated: bool) -> Recommender:
        """Return a copy that is limited to what validation supports (`Model.restrict_policy`)."""
        if self.model is None:
            return self
        model = self.model.restrict_policy(max_level, is_fixed_validated)
        return dataclasses.replace(self, model=model)

    def get_configuration(self, point: Point) -> Configuration:
        """Return the id, name and native parameters of `point`, without the fixed parameters."""
        return build_configuration(self.space, point, self.solver, self.family)

    def _build_recommendation(
        self, choice: Choice, instance: str, seconds: float
    ) -> Recommendation:
        configuration = self.get_configuration(choice.point)
        return Recommendation(
            instance=instance,
            family=self.family,
            solver=self.solver,
            configuration=self.imported_names.get(configuration.name, configuration.name),
            configuration_id=configuration.configuration_id,
            parameters=configuration.parameters | self.fixed_parameters,
            changes=self.space.get_non_default_values(choice.point),
            model_version=self.version,
            reason=choice.reason,
            formulation=choice.formulation,
            predicted=choice.predicted,
            r=choice.r,
            status=CSSP_STATUS,
            novelty=choice.novelty,
            seconds=seconds,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys are fixed by `FORMAT_VERSION`."""
        return {
            "family": self.family,
            "solver": self.solver,
            "space": self.space.to_dict(),
            "bound": self.fixed_parameters,
            "method": self.method,
            "model": self.model.to_dict() if self.model else None,
            "version": self.version,
            "names": self.imported_names,
            "withdrawn": self.excluded_configurations,
            "format": FORMAT_VERSION,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Recommender:
        """Return the recommender that `to_dict` stored. Raise `InputError` for another format."""
        if stored["format"] > FORMAT_VERSION:
            raise InputError("This model was written by a newer miptrack. Upgrade to use it.")
        if stored["format"] < FORMAT_VERSION:
            raise InputError(
                f"This model has format {stored['format']}, and miptrack reads only format "
                f"{FORMAT_VERSION}. Replace it with a new version from `miptrack train`."
            )
        return cls(
            stored["family"],
            stored["solver"],
            Space.from_dict(stored["space"]),
            stored["bound"],
            stored["method"],
            stored["model"] and MODEL_CLASSES[stored["method"]].from_dict(stored["model"]),
            stored["version"],
            stored["names"],
            tuple(map(tuple, stored["withdrawn"])),
        )

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def load(cls, path: Path | str) -> Recommender:
        """Return the recommender in the file at `path`, which `miptrack export` wrote."""
        try:
            return cls.from_dict(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a model that `miptrack export` wrote.") from error
