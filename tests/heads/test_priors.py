"""Every head starts from the prior that it is given, and its labels can overrule that."""

import numpy as np
import pytest
from bcid import BayesianLDA, BayesianMixtureSoftmax, BayesianQDA, BayesianSoftmax, BayesianSTS, Personalizer
from bcid.active_learning import CalibrationSession
from bcid.features.head_prior import GaussianComponent, HeadPrior, MixtureComponent, prior_around
from bcid.heads.mixture_softmax import MixtureSoftmax
from bcid.heads.snapshot import softmax
from scipy.special import expit
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

N_FEATURES = 30
MIXTURE = [MixtureComponent(0.9, (2.0,), 0.5, 1.0), MixtureComponent(0.1, (0.0,), 1.0, 3.0)]
FIRST_AXIS = np.outer([-0.5, 0.5], np.eye(N_FEATURES)[0])
PRIOR = prior_around(np.zeros(N_FEATURES), [FIRST_AXIS], np.eye(N_FEATURES) / 5.5, MIXTURE, np.zeros(2), 0.3)


def rows(n, axis=0, sign=1):
    y = np.arange(n) % 2
    X = np.random.default_rng(n).standard_normal((n, N_FEATURES))
    X[:, axis] += sign * 3 * (y - 0.5)
    return X, y


@pytest.fixture(params=[BayesianLDA, BayesianQDA, BayesianSoftmax, BayesianSTS, BayesianMixtureSoftmax])
def head(request):
    return request.param


def test_the_prior_predicts_before_any_label(head):
    X, y = rows(200)
    assert np.mean(head(belief=PRIOR).snapshot().predict_proba(X).argmax(axis=1) == y) > 0.9
    with pytest.raises(NotFittedError):
        head(belief=PRIOR).predict(X)


def test_ten_labels_of_mostly_one_class_do_not_undo_the_prior(head):
    (X, y), few = rows(400), [*range(0, 18, 2), 1]
    assert clone(head(belief=PRIOR)).fit(X[few], y[few]).score(X[20:], y[20:]) > 0.87


@pytest.mark.parametrize(("axis", "sign"), [(0, -1), (5, 1)])
def test_labels_overrule_a_wrong_prior(head, axis, sign):
    X, y = rows(500, axis, sign)
    assert head(belief=PRIOR).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.85


def test_labels_at_once_teach_the_same_as_singly_and_draws_agree(head):
    (X, y), singly = rows(23), head(belief=PRIOR)
    for row, label in zip(X, y, strict=True):
        singly.partial_fit(row[None], [label], classes=[0, 1])
    probes, _ = rows(50)
    proba = head(belief=PRIOR).fit(X, y).predict_proba(probes)
    np.testing.assert_allclose(singly.predict_proba(probes), proba, atol=1e-8)
    assert np.abs(softmax(singly.sample_logits(probes, 2000, 0)).mean(axis=0) - proba).mean() < 0.02


def test_each_setting_has_an_effect_beside_a_prior(head):
    X, y = rows(30)
    for name in head().get_params().keys() - {"belief"}:
        values = (0.01, 0.5) if name == "drift" else (1.0, 100.0)
        low, high = (head(belief=PRIOR, **{name: value}).fit(X, y).predict_proba(rows(50)[0]) for value in values)
        assert np.abs(low - high).max() > 0.01, name


@pytest.mark.parametrize("head", [BayesianLDA, BayesianQDA])
def test_with_many_labels_a_discriminant_is_what_it_is_without_a_prior(head):
    X, y = rows(2000)
    with_prior, without = (head(belief=belief).fit(X, y).predict_proba(X) for belief in (PRIOR, None))
    assert np.abs(with_prior - without).max() < 0.02


def test_qda_still_tells_classes_apart_by_their_spread():
    X, y = rows(2000, sign=0)
    X[y == 1] *= 2
    assert BayesianQDA(belief=PRIOR).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_the_state_space_head_still_follows_a_swap():
    X, y = rows(350)
    X[150:] *= -1
    assert BayesianSTS(belief=PRIOR).fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.8


def test_softmax_under_a_prior_agrees_with_numerical_integration():
    x, y, probes = np.array([-1.0, 0.4, 2.0, -0.3, 1.2]), np.array([0, 0, 1, 1, 1]), np.array([-2.0, 0.5, 3.0])
    component = GaussianComponent(1.0, np.array([[0, 0], [1.5, 0]]), np.array([0.5, 1e-4]))
    model = BayesianSoftmax(2.0, HeadPrior(np.zeros(1), np.eye(1), (component,))).fit(x[:, None], y)
    slopes = np.linspace(-8, 8, 4001)
    joint = norm.pdf(slopes, 1.5, 0.5) * expit(np.outer(slopes, x * (2 * y - 1))).prod(axis=1)
    expected = joint @ expit(np.outer(slopes, probes)) / joint.sum()
    np.testing.assert_allclose(model.predict_proba(probes[:, None])[:, 1], expected, atol=0.02)


def test_a_prior_that_does_not_fit_is_refused(head):
    X, y = rows(9)
    with pytest.raises(ValueError, match="belief is for 2 classes"):
        head(belief=PRIOR).fit(X, np.arange(9) % 3)
    with pytest.raises(ValueError, match="5 features, but the model has 30"):
        head(belief=PRIOR).fit(X[:, :5], y)


def test_the_public_mixture_predicts_as_the_daemons():
    X, y = rows(27)
    public = BayesianMixtureSoftmax(PRIOR).fit(X, np.array(["left", "right"])[y])
    assert np.array_equal(public.predict_proba(X), MixtureSoftmax(PRIOR).partial_fit(X, y).snapshot().predict_proba(X))


@pytest.mark.parametrize("name", ["auto", "mixture_softmax"])
def test_the_mixture_serves_a_personalizer_and_a_calibration(name):
    X, y = rows(200)
    names = np.array(["left", "right"])[y]
    person = Personalizer(lambda batch: batch[:, :4], head=name, classes=["right", "left"]).fit(X[:20], names[:20])
    session = CalibrationSession(person.head, X[20:, :4], batch_size=4)
    picks = session.suggest_next_trial().indices
    session.update(picks, names[20:][picks])
    assert isinstance(session.model, BayesianMixtureSoftmax)
    assert min(np.mean(person.predict(X) == names), session.model.score(X[:, :4], names)) > 0.85
