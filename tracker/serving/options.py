"""The options of a request for a recommendation."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracker.importing.instances import FeatureSource, load_user_features, validate_features
from tracker.registry.saved_setups import check_gap


@dataclass(frozen=True)
class RecommendationOptions:
    """The options of `recommend` and `solve`; `Workspace` documents each."""

    family: str | None = None
    version: int | None = None
    features: Mapping[str, Mapping[str, float | None]] = dataclasses.field(default_factory=dict)
    """The user's features, by instance name."""
    require: Sequence[str] = ()
    forbid: Sequence[str] = ()
    formulation: str | None = None
    solver: str | None = None
    gap: float | None = None
    """Overrides the family's stopping gap for this solve only."""
    common_features: Mapping[str, float | None] = dataclasses.field(default_factory=dict)
    """The user's features for every target. They override those in `features`."""

    def __post_init__(self) -> None:
        if self.gap is not None:
            check_gap(self.gap)

    @classmethod
    def from_feature_source(
        cls, features: FeatureSource | None, **others: Any
    ) -> RecommendationOptions:
        """Return the options with `features` read from a table or a mapping."""
        return cls(features=load_user_features(features), **others)

    def get_user_features(self, instance_name: str) -> dict[str, float | None]:
        """Return the features that the user gave for the instance `instance_name`."""
        return {**self.features.get(instance_name, {}), **validate_features(self.common_features)}
