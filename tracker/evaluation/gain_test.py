"""The sequential one-sided test that decides whether paired runs show a gain. It does no I/O.

A gain is the logarithm of a reference's shifted cost over a candidate's, on one held-out instance
or seed. `benchmarks/replay.py` measures the error rates of these defaults on recorded runs.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

REFERENCE_CAP_FACTOR = 3.0
"""In validation, a reference is capped at this multiple of the candidate's time."""
MIN_CASES = 4
"""The number of cases that an evaluation tries to run before it may stop."""

_EARLY_CONFIDENCE = 0.99
_SECOND_CONFIDENCE = 0.98
_FUTILITY_CONFIDENCE = 0.1
_PRIOR_CASE_COUNT = 4
"""The weight of the training runs in the estimate of the gains' variance, as a number of cases."""
_MIN_GAIN = 0.01
_MIN_GAIN_STD = 0.3
_GAIN_STD_PER_NOISE_STD = 1.7
"""√2 for the noise of two runs, and the rest for the gain's variation between instances."""
_MACHINE_DRIFT_STD = 0.1
"""The assumed change in the logarithm of the machine's speed between two campaigns."""
_SLOWDOWN_GAIN = -math.log(1.25)
_MIN_STANDARD_ERROR = 1e-9


@dataclass(frozen=True, kw_only=True)
class GainTest:
    """A paired t-test that takes part of its variance from the training runs (a moderated t-test).

    The mean comes from held-out cases alone, since selection biases that of the training runs.
    """

    noise_std: float | None = None
    """The standard deviation of one training run's loss. With None, nothing is pooled."""
    reused_share: float = 0.0
    """The share of the cases whose runs were made in different campaigns."""
    confidence: float = 0.965
    """The level of the last look. With the earlier looks, under 5% of noise is confirmed."""
    champion_confidence: float = 0.9
    """The level against a champion with the same solver, once the default is beaten."""

    @classmethod
    def create_second_test(cls, noise_std: float | None) -> GainTest:
        """Return a stricter test, since each further look is another chance of a false claim."""
        return cls(
            noise_std=noise_std,
            confidence=_SECOND_CONFIDENCE,
            champion_confidence=_SECOND_CONFIDENCE,
        )

    @property
    def prior_gain_std(self) -> float:
        """The standard deviation of one case's gain that is expected before any case has run."""
        return max(_MIN_GAIN_STD, _GAIN_STD_PER_NOISE_STD * (self.noise_std or 0))

    def compute_confidence(self, gains: np.ndarray) -> float:
        """Return one minus the p-value of the hypothesis that the mean of `gains` is at most 1%."""
        count = len(gains)
        if count < 2:
            return 0.0
        prior_count = 0 if self.noise_std is None else _PRIOR_CASE_COUNT
        degrees_of_freedom = count - 1 + prior_count
        variance = (count * gains.var() + prior_count * self.prior_gain_std**2) / degrees_of_freedom
        drift_std = self.reused_share * _MACHINE_DRIFT_STD
        standard_error = max(math.sqrt(variance / count + drift_std**2), _MIN_STANDARD_ERROR)
        return float(stdtr(degrees_of_freedom, (gains.mean() - _MIN_GAIN) / standard_error))

    def is_confirmed(self, gains: np.ndarray) -> bool:
        """Return whether the final `gains` show a gain."""
        return self.compute_confidence(gains) > self.confidence

    def is_confirmed_early(self, gains: np.ndarray, instance_count: int) -> bool:
        """Return whether further cases are unnecessary, because the gain is clear.

        A slowdown on one case may be the sign of a class of hard instances, so the test then
        continues until all `instance_count` instances have a case.
        """
        has_slowdown = bool((gains < _SLOWDOWN_GAIN).any())
        min_count = max(MIN_CASES, instance_count if has_slowdown else 0)
        return len(gains) >= min_count and self.compute_confidence(gains) > _EARLY_CONFIDENCE

    def is_futile(self, gains: np.ndarray) -> bool:
        """Return whether further cases are unnecessary, because a gain is unlikely."""
        return len(gains) >= MIN_CASES and self.compute_confidence(gains) < _FUTILITY_CONFIDENCE
