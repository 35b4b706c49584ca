"""The Student-t predictives of Gaussian classes with a shared covariance, or each with its own."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bcid.arrays import Floats
from bcid.heads.conjugate import ClassMoments, PooledPosterior
from bcid.heads.scatter import Whitener
from bcid.heads.snapshot import linear_draws, moderation, softmax

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class StudentSnapshot:
    """A class's score is offset - power * log(1 + distance / spread).

    The distance is Mahalanobis, squared, under the scale matrix of the class's inverse Wishart.
    """

    classes_: np.ndarray
    counts: Floats
    centre: Floats
    gains: Floats
    offset: Floats
    power: Floats
    spread: Floats

    @property
    def n_features_in_(self) -> int:
        return len(self.centre)

    def predict_proba(self, X: Floats) -> Floats:
        return softmax(self._scores(X))

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        """The predictive's scores, plus the first-order effect of drawn shares, means and covariances.

        Parameters drawn without regard to a row overstate what the row's label can teach, by far when features
        outnumber labels. So the draws are centred where their probabilities average to the predictive.
        """
        shares = np.log(rng.standard_gamma(self.counts + 1, (n_samples, len(self.counts))))
        draws = self._perturbations(X, n_samples, rng)
        draws += shares[:, None, :]
        draws -= draws.mean(axis=0)
        by_class = np.einsum("snk,snk->n", draws, draws)
        in_common = np.square(draws.sum(axis=2)).sum(axis=0) / len(self.counts)
        odds_variance = 2 * (by_class - in_common) / (n_samples * (len(self.counts) - 1))
        draws += np.asfortranarray(self._scores(X) / moderation(odds_variance)[:, None])
        return draws

    def _scores(self, X: Floats) -> Floats:
        step = max(_VALUES_AT_ONCE // X.shape[1], 1)
        if len(X) > step:
            return np.concatenate([self._scores(X[start : start + step]) for start in range(0, len(X), step)])
        return self.offset - self.power * np.log1p(self._distances((X - self.centre) * self.gains) / self.spread)

    def _distances(self, scaled: Floats) -> Floats:
        raise NotImplementedError

    def _perturbations(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class LdaSnapshot(StudentSnapshot):
    within: Whitener
    between: Whitener
    means: Floats
    """Whitened."""
    mean_covariance: Floats
    degrees: float

    @classmethod
    def of(cls, classes: np.ndarray, posterior: PooledPosterior) -> "LdaSnapshot":
        spread = 1 + posterior.mean_covariance.diagonal()
        return cls(
            classes_=classes,
            counts=posterior.counts,
            centre=posterior.centre,
            gains=posterior.gains,
            offset=np.log(posterior.counts + 1) - posterior.n_varying / 2 * np.log(spread),
            power=np.full(len(classes), (posterior.degrees + posterior.n_varying) / 2),
            spread=spread,
            within=posterior.within_whitener,
            between=posterior.between_whitener,
            means=posterior.white_means,
            mean_covariance=posterior.mean_covariance,
            degrees=posterior.degrees,
        )

    def _distances(self, scaled: Floats) -> Floats:
        white = self.between.whiten(self.within.whiten(scaled))
        return np.vecdot(white, white)[:, None] - 2 * (white @ self.means.T) + np.vecdot(self.means, self.means)

    def _perturbations(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        """Scores relative to the first class are linear in the row, so each draw is a set of weights."""
        n_classes, n_features = self.means.shape
        unit = np.sqrt(self.degrees)
        means = self.means * unit
        relative = np.eye(n_classes)[1:] - np.eye(n_classes)[0]
        differences = relative @ means
        # A weight varies with the means, and with the precision, which is I + E / sqrt(degrees) for symmetric noise E.
        covariance = relative @ self.mean_covariance @ relative.T + differences @ differences.T / self.degrees
        noise = np.linalg.cholesky(covariance) @ rng.standard_normal((n_classes - 1, n_samples * n_features))
        weights = noise.reshape(n_classes - 1, n_samples, n_features)
        # E's symmetry doubles the variance along the differences themselves.
        weights += rng.standard_normal((n_samples, 1)) * differences[:, None, :] / unit
        midpoints = (means[1:] + means[0]) / 2
        intercepts = -np.vecdot(weights, midpoints[:, None, :])
        # The midpoints move with the means as well.
        moved = np.linalg.cholesky(self.mean_covariance) @ rng.standard_normal((n_classes, n_samples))
        intercepts -= (moved[1:] + moved[0]) / 2 * np.linalg.norm(differences, axis=1, keepdims=True)
        pulled = self.within.pull_back(self.between.pull_back(weights.reshape(-1, n_features))) * (unit * self.gains)
        raw = np.concatenate([np.zeros((n_samples, n_features)), pulled]).reshape(n_classes, n_samples, n_features)
        draws = linear_draws(X, raw)
        draws[:, :, 1:] += (intercepts - raw[1:] @ self.centre).T[:, None, :]
        return draws


@dataclass(frozen=True, eq=False)
class QdaSnapshot(StudentSnapshot):
    whiteners: tuple[Whitener, ...]
    means: Floats
    degrees: Floats

    @classmethod
    def of(
        cls, classes: np.ndarray, pooled: PooledPosterior, moments: ClassMoments, pooling: float | None
    ) -> "QdaSnapshot":
        """Each class is normal-inverse-Wishart, with `pooling` imagined rows of the pooled covariance as its prior."""
        counts, d, kappa = pooled.counts, pooled.n_varying, pooled.mean_strength
        # A class's own covariance adds noise of about d sqrt(n) / (n + pooling) nats to its score: here, under 1.
        pooling = pooling or d * (d + 1) / 2 + 2
        total = pooled.within.plus_rows(pooled.between)
        mean_diagonal = total.diagonal().sum() / max(d, 1)
        whiteners = []
        for own, between, count in zip(moments.scatters, pooled.between, counts, strict=True):
            # The prior leaves room for the class's own rows, so that on average the posterior is the pooled covariance.
            # Otherwise a common class would look narrower than a rare one in the directions that no row has shown.
            weight = (pooling + count) / (pooled.degrees - 2)
            left = weight - count / counts.sum()
            ridge = max(weight * pooled.ridge + min(left, 0) * mean_diagonal, pooling / pooled.degrees * pooled.ridge)
            prior = total.scaled(np.full(len(pooled.gains), np.sqrt(max(left, 0))))
            whiteners.append(prior.plus(own.scaled(pooled.gains)).plus_rows(between[None]).whitener(ridge))
        degrees, spread = pooling + counts + 2, 1 + 1 / (kappa + counts)
        log_dets = np.array([each.log_det for each in whiteners]) + d * np.log(spread)
        offset = np.log(counts + 1) + gammaln((degrees + d) / 2) - gammaln(degrees / 2) - log_dets / 2
        return cls(
            classes,
            counts,
            pooled.centre,
            pooled.gains,
            offset,
            (degrees + d) / 2,
            spread,
            tuple(whiteners),
            pooled.means,
            degrees,
        )

    def _distances(self, scaled: Floats) -> Floats:
        white = (whitener.whiten(scaled - mean) for whitener, mean in zip(self.whiteners, self.means, strict=True))
        return np.column_stack([np.vecdot(each, each) for each in white])

    def _perturbations(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        """A noise matrix for each draw would cost too much. The product of two vectors has the same covariance."""
        draws = np.empty((len(self.means), n_samples, len(X)))
        varies = self.gains > 0
        for index, (whitener, mean, degrees) in enumerate(zip(self.whiteners, self.means, self.degrees, strict=True)):
            noise = rng.standard_normal((3 * n_samples, len(mean))) * varies
            weights = whitener.pull_back(noise) * np.sqrt(degrees)
            projected = (weights * self.gains) @ X.T
            projected -= (weights @ (self.centre * self.gains + mean))[:, None]
            of_mean, first, second = np.split(projected, 3)
            quadratic = first * second - np.vecdot(*np.split(noise, 3)[1:])[:, None]
            draws[index] = np.sqrt(self.spread[index] - 1) * of_mean + quadratic / np.sqrt(2 * degrees)
        return draws.transpose(1, 2, 0)
