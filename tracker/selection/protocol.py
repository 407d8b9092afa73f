"""The interface of a trained model, which `Selector`, `PaO` and `PaI` implement."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, Protocol, Self

from tracker.selection.scaling import Scaler
from tracker.spaces.space import Point


class PolicyLevel(IntEnum):
    """How a model chooses a configuration, from the simplest policy to the most complex."""

    DEFAULT = 0
    """The baseline configuration for every instance."""
    FIXED = 1
    """One tuned configuration for every instance."""
    PER_INSTANCE = 2
    """A configuration that depends on the instance's features."""


class Model(Protocol):
    """A trained model. Implementations are immutable and serialise to JSON."""

    @property
    def scaler(self) -> Scaler:
        """The transformation from instance features to the model's inputs."""

    @property
    def policy_level(self) -> PolicyLevel:
        """The most complex policy that the model uses."""

    @property
    def portfolio(self) -> tuple[Point, ...]:
        """The candidate configurations, baseline first; empty if the whole space is searched."""

    @property
    def best_member(self) -> Point | None:
        """The portfolio member with the lowest mean training loss; None without a portfolio."""

    @property
    def fixed_point(self) -> Point | None:
        """`best_member` if it may be recommended for every instance, otherwise None."""

    def restrict_policy(self, max_level: PolicyLevel, is_fixed_validated: bool) -> Self:
        """Return the model limited to what validation supports; unchanged without a portfolio.

        Args:
            max_level: The most complex policy that the returned model may use.
            is_fixed_validated: If False, the baseline replaces `best_member` at the fixed level.
        """

    def to_dict(self) -> dict[str, Any]: ...

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self: ...
