import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tracker.paper import logistic
from tracker.paper.logistic import ADDITIVE, BITS, INTERACTIONS, L2_PENALTIES, Samples


def make_samples(score, instance_count=12, feature_count=2):
    """Return a full grid over three configurations, labelled by `score(features, bits)`."""
    rng = np.random.default_rng(0)
    f, bits = rng.normal(size=(instance_count, feature_count)), np.eye(3)
    instance, configuration = np.divmod(np.arange(3 * instance_count), 3)
    return Samples(f, bits, instance, configuration, score(f[instance], bits[configuration]))


def test_cross_entropy_equals_log_loss_and_does_not_overflow():
    logits, labels = np.array([-2.0, 0.5, 3.0]), np.array([0, 1, 0])
    assert logistic.compute_cross_entropy(logits, labels) == pytest.approx(
        log_loss(labels, expit(logits))
    )
    assert logistic.compute_cross_entropy(np.array([1e4, -1e4]), np.array([0, 0])) == 5e3


def test_soft_labels_recover_the_generating_weights():
    samples = make_samples(lambda f, c: expit(f @ [1, -0.5] + c @ [0.5, 0, -0.5] + 0.25))
    assert ADDITIVE.fit(samples, 1e-7) == pytest.approx([1, -0.5, 0.5, 0, -0.5, 0.25], abs=0.01)


def test_interaction_fit_equals_scikit_learn_on_the_explicit_products():
    samples = make_samples(lambda f, c: expit(f[:, 0] * c[:, 1] - f[:, 1] + c[:, 2]))
    samples = samples.select_rows(np.arange(36) % 5 > 0)
    f = np.c_[samples.features, np.ones(12)][samples.instance_index]
    c = np.c_[samples.bits, np.ones(3)][samples.configuration_index]
    # Dividing a column by √p gives its weight the penalty p.
    penalty_roots = np.sqrt(np.repeat([0.01, 0.01, min(L2_PENALTIES)], 4))
    products = np.einsum("it,is->its", f, c).reshape(len(f), -1) / penalty_roots
    reference = LogisticRegression(
        alpha=len(f), fit_intercept=False, solver="newton-cholesky", tol=1e-9
    )
    reference.fit(
        np.tile(products, (2, 1)),
        np.repeat([1, 0], len(f)),
        sample_weight=np.append(samples.score, 1 - samples.score),
    )
    weights = INTERACTIONS.fit(samples, 0.01)
    assert weights.ravel() == pytest.approx(reference.coef_[0] / penalty_roots, abs=0.01)


def test_bits_depend_on_the_score_and_an_unobserved_bit_has_low_probability():
    samples = make_samples(lambda f, c: c @ [0.9, 0.1, 0.5])
    weights = BITS.fit(samples.select_rows(samples.configuration_index < 2), 0.01)
    assert weights[-2, 0] > 1 and weights[-2, 1] < -1
    assert expit(weights[-1, 2]) < 0.05 and not weights[:-1, 2].any()


def test_uninformative_features_get_a_larger_penalty_than_informative_ones():
    rng = np.random.default_rng(1)
    noise = make_samples(
        lambda f, c: np.repeat(rng.random(24), 3), instance_count=24, feature_count=30
    )
    signal = make_samples(lambda f, c: expit(2 * f[:, 0]), instance_count=24)
    assert logistic.select_l2_penalty(ADDITIVE, noise, rng) >= 1
    assert logistic.select_l2_penalty(ADDITIVE, signal, rng) <= 0.001
