import numpy as np
import pytest
from bcid.features.head_prior import GaussianComponent, HeadPrior, neutral_prior, principal_axes
from bcid.heads.mixture_softmax import MixtureSoftmax
from scipy.special import expit
from scipy.stats import norm


def blobs(n, n_classes, n_features=10):
    y = np.arange(n) % n_classes
    return np.random.default_rng(0).standard_normal((n, n_features)) + 4 * np.eye(n_classes, n_features)[y], y


def test_posterior_weights_and_predictions_agree_with_numerical_integration():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(12)
    y = (rng.random(12) < expit(x)).astype(np.intp)
    rivals = [(0.7, 1.0, 0.5), (0.3, -0.3, 1.0)]
    components = tuple(
        GaussianComponent(p, np.array([[0, 0], [slope, 0]]), np.array([sd, 1e-4])) for p, slope, sd in rivals
    )
    head = MixtureSoftmax(HeadPrior(np.zeros(1), np.eye(1), components)).partial_fit(x[:, None], y)

    slopes = np.linspace(-8, 8, 4001)
    likelihood = expit(np.outer(slopes, x * (2 * y - 1))).prod(1)
    joint = np.array([p * norm.pdf(slopes, slope, sd) * likelihood for p, slope, sd in rivals])
    joint /= joint.sum()
    np.testing.assert_allclose(head.posterior_weights, joint.sum(1), atol=0.02)
    probes = np.array([-2.0, 0.5, 3.0])
    expected = joint.sum(0) @ expit(np.outer(slopes, probes))
    np.testing.assert_allclose(head.snapshot().predict_proba(probes[:, None])[:, 1], expected, atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_labels_at_once_teach_the_same_as_singly(n_classes):
    X, y = blobs(60, n_classes)
    at_once, singly = (MixtureSoftmax(neutral_prior(X, n_classes)) for _ in range(2))
    at_once.partial_fit(X, y)
    for index in range(len(y)):
        singly.partial_fit(X[index : index + 1], y[index : index + 1])
    np.testing.assert_allclose(singly.snapshot().predict_proba(X), at_once.snapshot().predict_proba(X), atol=1e-10)


def test_the_neutral_belief_learns_whatever_the_features_units():
    X, y = blobs(120, 3)
    odd = np.column_stack([X * np.logspace(-9, 9, 10) + 1e-6, np.full(120, 0.1)])
    plain, scaled = (
        MixtureSoftmax(neutral_prior(rows, 3)).partial_fit(rows[:24], y[:24]).snapshot().predict_proba(rows[24:])
        for rows in (X, odd)
    )
    assert np.mean(plain.argmax(1) == y[24:]) > 0.9
    np.testing.assert_allclose(scaled, plain, atol=1e-6)


def test_labels_that_mean_nothing_leave_the_head_unsure():
    X = np.random.default_rng(0).standard_normal((400, 100))
    head = MixtureSoftmax(neutral_prior(X, 2)).partial_fit(X[:200], np.arange(200) % 2)
    assert abs(head.snapshot().predict_proba(X[200:]) - 0.5).mean() < 0.08


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_principal_axes_match_the_singular_vectors(shape):
    rows = np.random.default_rng(0).standard_normal(shape)
    axes, leading = principal_axes(rows, 3), np.linalg.svd(rows)[2][2::-1]
    np.testing.assert_allclose(abs(leading @ axes) / np.linalg.norm(axes, axis=0), np.eye(3), atol=1e-9)
    assert ((rows @ axes) ** 2).mean(0).sum() == pytest.approx(1)
