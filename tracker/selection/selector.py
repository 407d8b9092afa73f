"""The model of the methods `auto` and `fixed`: a portfolio and a policy to choose from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tracker.selection.clustering import NoveltyDetector
from tracker.selection.forest import Forest
from tracker.selection.protocol import PolicyLevel
from tracker.selection.scaling import Features, Scaler
from tracker.spaces.space import Point


@dataclass(frozen=True)
class Selector:
    """Implements `Model`. A loss is the logarithm of a shifted cost, centred per instance."""

    policy_level: PolicyLevel
    portfolio: tuple[Point, ...]
    """The candidate configurations, or members. The baseline is first."""
    losses: np.ndarray
    """Each member's mean loss over the training instances."""
    scaler: Scaler
    novelty_detector: NoveltyDetector
    instance_forest: Forest | None
    """Predicts each member's loss, followed by each one's timeout penalty, from scaled features."""
    configuration_forest: Forest
    """Predicts the loss of any one-hot encoded configuration; used if no member is feasible."""
    is_fixed_validated: bool = True
    """If False, the baseline replaces `best_member` at the fixed policy level."""
    shift_ratios: tuple[float, ...] = ()
    """The objective's shift divided by each member's mean cost. Release 0.1.0 stored none."""

    @property
    def best_member(self) -> Point:
        return self.portfolio[int(self.losses.argmin())]

    @property
    def fixed_point(self) -> Point | None:
        if self.policy_level > PolicyLevel.DEFAULT and self.is_fixed_validated:
            return self.best_member
        return None

    def restrict_policy(self, max_level: PolicyLevel, is_fixed_validated: bool) -> Self:
        model = replace(self, is_fixed_validated=is_fixed_validated)
        if max_level < self.policy_level:
            return replace(model, policy_level=max_level, instance_forest=None)
        return model

    def compute_speedup(self, losses: np.ndarray, member: int) -> float:
        """Return the baseline's cost over that of `member`, with the shift removed from both."""
        ratio = float(np.exp(losses[0] - losses[member]))
        shift_ratio = self.shift_ratios[member] if self.shift_ratios else 0.0
        return max(ratio + (ratio - 1) * shift_ratio, ratio / 1000)

    def predict_losses(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return each member's loss on one instance, without and with the timeout penalty."""
        assert self.instance_forest
        outputs = self.instance_forest.predict(self.scaler.transform([features]))
        losses, timeout_penalties = outputs.reshape(2, len(self.portfolio))
        return losses, losses + timeout_penalties

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys are fixed by model format 2."""
        stored: dict[str, Any] = {
            "rung": int(self.policy_level),
            "portfolio": self.portfolio,
            "losses": self.losses.tolist(),
            "scaler": self.scaler.to_dict(),
            "territory": self.novelty_detector.to_dict(),
            "by_instance": self.instance_forest.to_dict() if self.instance_forest else None,
            "by_settings": self.configuration_forest.to_dict(),
        }
        if not self.is_fixed_validated:
            stored["is_fixed_validated"] = False
        if self.shift_ratios:
            stored["shift_ratios"] = self.shift_ratios
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Selector:
        return cls(
            PolicyLevel(stored["rung"]),
            tuple(map(tuple, stored["portfolio"])),
            np.array(stored["losses"]),
            Scaler.from_dict(stored["scaler"]),
            NoveltyDetector.from_dict(stored["territory"]),
            Forest.from_dict(stored["by_instance"]) if stored["by_instance"] else None,
            Forest.from_dict(stored["by_settings"]),
            stored.get("is_fixed_validated", True),
            tuple(stored.get("shift_ratios", ())),
        )
