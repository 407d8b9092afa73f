"""The paper's performance maps (section 3): logistic regressions, stored as their weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tracker.selection.protocol import PolicyLevel
from tracker.selection.scaling import Features, Scaler
from tracker.spaces.space import Point

L2_PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001, 0.0001)
"""Candidates for the strength of the L2 term, which is added to the mean loss."""
_MAX_CV_SAMPLES = 20_000
_MAX_CV_INSTANCES = 100


def log_sigmoid(z: Any) -> Any:
    """Return ln σ(z), in a form that cannot overflow."""
    return np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z)))


def sigmoid(z: Any) -> Any:
    """Return σ(z) of Eq. 2, in a form that cannot overflow."""
    return (1 + np.tanh(z / 2)) / 2


def compute_cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return Eq. 7, negated and averaged, using ln(1 − σ(z)) = ln σ(z) − z."""
    return float(np.mean((1 - labels) * logits - log_sigmoid(logits)))


def _append_ones(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` with a last column of ones, for the intercept."""
    return np.column_stack([matrix, np.ones(len(matrix))])


class _LogisticModel:
    """The `Model` members that PaO and PaI share: both search the whole space for each instance."""

    policy_level = PolicyLevel.PER_INSTANCE
    portfolio: tuple[Point, ...] = ()
    best_member: Point | None = None
    fixed_point: Point | None = None

    def restrict_policy(self, max_level: PolicyLevel, is_fixed_validated: bool) -> Self:
        return self


@dataclass(frozen=True)
class PaO(_LogisticModel):
    """Performance as output: predicts the score from t features and s configuration bits."""

    scaler: Scaler
    additive: np.ndarray
    """The published model: t + s weights, then the intercept."""
    repaired: np.ndarray
    """With interactions, of shape (t + 1, s + 1): the logit is (f, 1) · repaired · (c, 1)."""

    def compute_logit_terms(
        self, features: Features, is_repaired: bool = False
    ) -> tuple[np.ndarray, float]:
        """Return each bit's weight and the constant of the logit (Eq. 4) for one instance."""
        f = self.scaler.transform([features])[0]
        if is_repaired:
            terms = np.append(f, 1) @ self.repaired
            return terms[:-1], float(terms[-1])
        return self.additive[len(f) : -1], float(f @ self.additive[: len(f)] + self.additive[-1])

    def to_dict(self) -> dict[str, Any]:
        weights = {"additive": self.additive.tolist(), "repaired": self.repaired.tolist()}
        return {"scaler": self.scaler.to_dict(), **weights}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> PaO:
        scaler = Scaler.from_dict(stored["scaler"])
        return cls(scaler, np.array(stored["additive"]), np.array(stored["repaired"]))


@dataclass(frozen=True)
class PaI(_LogisticModel):
    """Performance as input: predicts each of s configuration bits from t features and a score r."""

    scaler: Scaler
    weights: np.ndarray
    """A column for each bit: t weights, the weight of r, then the intercept."""

    def compute_logit_terms(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return each bit's logit (Eq. 4) at r = 0, and its slope in r, for one instance."""
        f = self.scaler.transform([features])[0]
        return f @ self.weights[:-2] + self.weights[-1], self.weights[-2]

    def to_dict(self) -> dict[str, Any]:
        return {"scaler": self.scaler.to_dict(), "weights": self.weights.tolist()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> PaI:
        return cls(Scaler.from_dict(stored["scaler"]), np.array(stored["weights"]))


@dataclass(frozen=True)
class Samples:
    """The training rows, with each instance and each configuration stored once.

    Sample i pairs `features[instance_index[i]]` with the one-hot encoded configuration
    `bits[configuration_index[i]]`. Its label `score[i]` is the paper's ρ, from 0 to 1.
    """

    features: np.ndarray
    bits: np.ndarray
    instance_index: np.ndarray
    configuration_index: np.ndarray
    score: np.ndarray

    def select_rows(self, rows: np.ndarray) -> Samples:
        """Return the samples that `rows`, a mask or an array of indices, selects."""
        return replace(
            self,
            instance_index=self.instance_index[rows],
            configuration_index=self.configuration_index[rows],
            score=self.score[rows],
        )


def build_pao_inputs(samples: Samples) -> np.ndarray:
    """Return the matrix of inputs x = (f, c) of section 3.1."""
    return np.hstack(
        [samples.features[samples.instance_index], samples.bits[samples.configuration_index]]
    )


def build_pai_inputs(samples: Samples) -> np.ndarray:
    """Return the matrix of inputs x = (f, r) of section 3.2."""
    return np.column_stack([samples.features[samples.instance_index], samples.score])


def _fit_logistic_regression(
    inputs: np.ndarray, labels: np.ndarray, strength: float, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """Return the weights and then the intercept that maximise Eq. 7 − `strength` × |w|² / 2."""
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(alpha=strength, solver="newton-cholesky")
    regression.fit(inputs, labels, sample_weight=sample_weight)
    return np.append(regression.coef_, regression.intercept_)


def _fit_additive(samples: Samples, penalty: float) -> np.ndarray:
    """Return the weights of the published PaO model.

    A soft label ρ is fitted as a label 1 with sample weight ρ and a label 0 with weight 1 − ρ.
    """
    sample_count = len(samples.score)
    inputs = build_pao_inputs(samples.select_rows(np.tile(np.arange(sample_count), 2)))
    # When all scores tie at 1, the best intercept would be infinite.
    score = np.clip(samples.score, 1e-6, 1 - 1e-6)
    return _fit_logistic_regression(
        inputs, np.repeat([1, 0], sample_count), penalty * sample_count, np.append(score, 1 - score)
    )


def _compute_additive_loss(weights: np.ndarray, samples: Samples) -> float:
    return compute_cross_entropy(
        build_pao_inputs(samples) @ weights[:-1] + weights[-1], samples.score
    )


def _fit_bits(samples: Samples, penalty: float) -> np.ndarray:
    """Return the weights of PaI: one independent regression per bit (Proposition 3.1)."""
    inputs, sample_count = build_pai_inputs(samples), len(samples.score)
    weights = np.zeros((inputs.shape[1] + 1, samples.bits.shape[1]))
    for j, bit in enumerate(samples.bits.T):
        labels = bit[samples.configuration_index]
        if 0 < (positive_count := labels.sum()) < sample_count:
            weights[:, j] = _fit_logistic_regression(inputs, labels, penalty * sample_count)
        else:  # A constant bit gets the logit of its smoothed frequency.
            weights[-1, j] = np.log((positive_count + 0.5) / (sample_count - positive_count + 0.5))
    return weights


def _compute_bits_loss(weights: np.ndarray, samples: Samples) -> float:
    logits = build_pai_inputs(samples) @ weights[:-1] + weights[-1]
    return compute_cross_entropy(logits, samples.bits[samples.configuration_index])


def _build_block_design(samples: Samples) -> Any:
    """Return a sparse matrix with a row per sample, and (c, 1) in its instance's column block."""
    from scipy.sparse import csr_array

    rows = csr_array(_append_ones(samples.bits))[samples.configuration_index]
    sample_count, width = rows.shape
    columns = rows.indices + width * np.repeat(samples.instance_index, np.diff(rows.indptr))
    return csr_array(
        (rows.data, columns, rows.indptr), (sample_count, width * len(samples.features))
    )


def _fit_interactions(samples: Samples, penalty: float) -> np.ndarray:
    """Return the weights of the repaired PaO model: Eq. 7 with all feature-bit products.

    scikit-learn would need the products as a matrix, 7 GB at the paper's size. Here the features
    are multiplied by the weights once per instance. Only terms with a feature get the full
    `penalty`, so a large value reduces the model to the best fixed configuration.
    """
    from scipy.optimize import minimize

    features, bits = _append_ones(samples.features), _build_block_design(samples)
    penalties = np.full((features.shape[1], samples.bits.shape[1] + 1), penalty)
    penalties[-1] = min(L2_PENALTIES)

    def compute_loss_and_gradient(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat_weights.reshape(penalties.shape)
        logits = bits @ (features @ weights).ravel()
        residuals = (sigmoid(logits) - samples.score) / len(logits)
        gradient = features.T @ (residuals @ bits).reshape(len(features), -1) + penalties * weights
        loss = compute_cross_entropy(logits, samples.score) + np.sum(penalties * weights**2) / 2
        return loss, gradient.ravel()

    start, options = np.zeros(penalties.size), {"maxiter": 300}
    result = minimize(
        compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    )
    return result.x.reshape(penalties.shape)


def _compute_interactions_loss(weights: np.ndarray, samples: Samples) -> float:
    logits = _build_block_design(samples) @ (_append_ones(samples.features) @ weights).ravel()
    return compute_cross_entropy(logits, samples.score)


@dataclass(frozen=True)
class Learner:
    """The functions that fit weights for an L2 penalty, and compute their cross-entropy."""

    fit: Callable[[Samples, float], np.ndarray]
    compute_loss: Callable[[np.ndarray, Samples], float]


ADDITIVE = Learner(_fit_additive, _compute_additive_loss)
INTERACTIONS = Learner(_fit_interactions, _compute_interactions_loss)
BITS = Learner(_fit_bits, _compute_bits_loss)


def select_l2_penalty(learner: Learner, samples: Samples, rng: np.random.Generator) -> float:
    """Return the best of `L2_PENALTIES` by four-fold cross-validation over instances.

    The remaining folds are skipped once `_MAX_CV_INSTANCES` instances have been held out.
    """
    samples = samples.select_rows(rng.permutation(len(samples.score))[:_MAX_CV_SAMPLES])
    instances = rng.permutation(np.unique(samples.instance_index))
    if len(instances) == 1:
        return L2_PENALTIES[len(L2_PENALTIES) // 2]
    losses, held_out_count = np.zeros(len(L2_PENALTIES)), 0
    for fold in np.array_split(instances, min(4, len(instances))):
        is_held_out = np.isin(samples.instance_index, fold)
        training, validation = samples.select_rows(~is_held_out), samples.select_rows(is_held_out)
        losses += [
            learner.compute_loss(learner.fit(training, penalty), validation)
            for penalty in L2_PENALTIES
        ]
        if (held_out_count := held_out_count + len(fold)) >= _MAX_CV_INSTANCES:
            break
    return L2_PENALTIES[losses.argmin()]
