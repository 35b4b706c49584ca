"""The Student-t predictives of Gaussian classes with a shared covariance, or each with its own."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln

from bcid.arrays import Floats
from bcid.heads.conjugate import ClassMoments, PooledPosterior
from bcid.heads.scatter import LowRankWhitener, Whitener, gram_root
from bcid.heads.snapshot import ROWS_AT_ONCE, Snapshot, moderation, softmax

_MIN_DRAWS = 64
"""The centring rests on the draws' own mean and variance."""


@dataclass(frozen=True, eq=False)
class StudentSnapshot:
    """A class's score is offset - power * log(1 + distance / spread) + prior_weight * log(prior's probability).

    The distance is Mahalanobis, squared, under the scale matrix of the class's inverse Wishart.
    """

    classes_: np.ndarray
    counts: Floats
    centre: Floats
    gains: Floats
    offset: Floats
    power: Floats
    spread: Floats
    prior: Snapshot | None = field(default=None, kw_only=True)
    prior_weight: float = field(default=0.0, kw_only=True)

    @property
    def n_features_in_(self) -> int:
        return len(self.centre)

    def predict_proba(self, X: Floats) -> Floats:
        if len(X) > ROWS_AT_ONCE:
            return np.vstack([self.predict_proba(X[at : at + ROWS_AT_ONCE]) for at in range(0, len(X), ROWS_AT_ONCE)])
        return softmax(self._scores(X, self._whiten(X)))

    def sample_logits(self, X: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
        """The predictive's scores, plus the first-order effect of drawn shares, means and covariances.

        Parameters drawn without regard to a row overstate what the row's label can teach, by far when features
        outnumber labels. So the draws are centred where their probabilities average to the predictive.
        """
        if n_samples < _MIN_DRAWS:
            return self.sample_logits(X, _MIN_DRAWS, rng)[:n_samples]
        n_classes = len(self.counts)
        shares = np.log(rng.standard_gamma(self.counts[:, None, None] + 1, (n_classes, n_samples, 1)))
        white = self._whiten(X[:ROWS_AT_ONCE])
        is_few = len(X) < min(X.shape[1], ROWS_AT_ONCE)
        perturb = self._perturber(white if is_few else None, n_samples, rng)
        logits = np.empty((n_classes, n_samples, len(X)))
        for start in range(0, len(X), ROWS_AT_ONCE):
            rows = X[start : start + ROWS_AT_ONCE]
            white = self._whiten(rows) if start else white
            draws = perturb(white)
            draws += shares
            draws -= draws.mean(axis=1, keepdims=True)
            draws -= draws.mean(axis=0)
            odds_variance = 2 * np.einsum("ksn,ksn->n", draws, draws) / (n_samples * (n_classes - 1))
            centres = np.ascontiguousarray(self._scores(rows, white).T / moderation(odds_variance))
            np.add(draws, centres[:, None, :], out=logits[:, :, start : start + ROWS_AT_ONCE])
        return logits.transpose(1, 2, 0)

    def _scores(self, X: Floats, white: Floats) -> Floats:
        scores = self.offset - self.power * np.log1p(self._distances(white) / self.spread)
        return scores + self.prior_weight * np.log(self.prior.predict_proba(X) + 1e-300) if self.prior else scores

    def _whiten(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _distances(self, white: Floats) -> Floats:
        raise NotImplementedError

    def _perturber(self, few: Floats | None, n_samples: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """Draws the noise, and gives its effect on whitened rows, of shape (classes, samples, rows).

        The noise is spherical. So if the rows will be these `few`, it need only be drawn within their span.
        """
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
        spread, within = 1 + posterior.mean_covariance.diagonal(), posterior.within_whitener
        between = LowRankWhitener.of(within.whiten(posterior.between.copy()), 1)
        return cls(
            classes_=classes,
            counts=posterior.counts,
            centre=posterior.centre,
            gains=posterior.gains,
            offset=np.log(posterior.counts + 1) - posterior.n_varying / 2 * np.log(spread),
            power=np.full(len(classes), (posterior.degrees + posterior.n_varying) / 2),
            spread=spread,
            within=within,
            between=between,
            means=between.whiten(within.whiten(posterior.means.copy())),
            mean_covariance=posterior.mean_covariance,
            degrees=posterior.degrees,
        )

    def _whiten(self, X: Floats) -> Floats:
        scaled = X - self.centre
        scaled *= self.gains
        return self.between.whiten(self.within.whiten(scaled))

    def _distances(self, white: Floats) -> Floats:
        return np.vecdot(white, white)[:, None] - 2 * (white @ self.means.T) + np.vecdot(self.means, self.means)

    def _perturber(self, few: Floats | None, n_samples: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """Scores relative to the first class are linear in the row, so each draw is a set of weights."""
        means, n_classes, unit = self.means, len(self.means), np.sqrt(self.degrees)
        if few is not None:
            together = np.vstack([means, few])
            means, few = np.split(gram_root(together @ together.T), [n_classes])
        means = means * unit
        relative = np.eye(n_classes)[1:] - np.eye(n_classes)[0]
        differences = relative @ means
        # A weight varies with the means, and with the precision, which is I + E / sqrt(degrees) for symmetric noise E.
        covariance = relative @ self.mean_covariance @ relative.T + differences @ differences.T / self.degrees
        noise = rng.standard_normal((n_classes - 1, n_samples, means.shape[1]))
        weights = np.einsum("ab,bsf->asf", np.linalg.cholesky(covariance), noise)
        # E's symmetry doubles the variance along the differences themselves.
        weights += rng.standard_normal((n_samples, 1)) / unit * differences[:, None, :]
        intercepts = -np.vecdot(weights, (means[1:] + means[0])[:, None, :] / 2)
        # The midpoints between the means move as well.
        moved = np.linalg.cholesky(self.mean_covariance) @ rng.standard_normal((n_classes, n_samples))
        intercepts -= (moved[1:] + moved[0]) / 2 * np.linalg.norm(differences, axis=1, keepdims=True)
        weights *= unit

        def perturb(white: Floats) -> Floats:
            draws = np.zeros((n_classes, n_samples, len(white)))
            np.add(weights @ (white if few is None else few).T, intercepts[:, :, None], out=draws[1:])
            return draws

        return perturb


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
        counts, d = pooled.counts, pooled.n_varying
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
            whiteners.append(own.blend_whitener(pooled.gains, between, total, max(left, 0), ridge))
        degrees, spread = pooling + counts + 2, 1 + 1 / (pooled.mean_strength + counts)
        power = (degrees + d) / 2
        log_dets = np.array([each.log_det for each in whiteners]) + d * np.log(spread)
        # Each constant feature has put the class's own ridge into the determinant.
        log_dets -= (len(pooled.gains) - d) * np.log([each.ridge for each in whiteners])
        offset = np.log(counts + 1) + gammaln(power) - gammaln(degrees / 2) - log_dets / 2
        return cls(
            classes, counts, pooled.centre, pooled.gains, offset, power, spread, (*whiteners,), pooled.means, degrees
        )

    def _whiten(self, X: Floats) -> Floats:
        """Of shape (classes, rows, features)."""
        scaled = (X - self.centre) * self.gains
        white = np.empty((len(self.means), *X.shape))
        for index, whitener in enumerate(self.whiteners):
            white[index] = whitener.whiten(scaled - self.means[index])
        return white

    def _distances(self, white: Floats) -> Floats:
        return np.vecdot(white, white).T

    def _perturber(self, few: Floats | None, n_samples: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """A noise matrix for each draw would cost too much. The product of two vectors has the same covariance."""
        varies, n_classes = self.gains > 0, len(self.means)
        spans = None if few is None else [gram_root(rows @ rows.T) for rows in few]
        noises, offsets = [], np.empty((n_classes, n_samples, 1))
        for index in range(n_classes):
            width = int(varies.sum()) if spans is None else spans[index].shape[1]
            noises.append(noise := rng.standard_normal((3, n_samples, width)))
            outside = np.sqrt(max(varies.sum() - width, 0)) * rng.standard_normal(n_samples)
            offsets[index, :, 0] = np.vecdot(noise[1], noise[2]) + outside

        def perturb(white: Floats) -> Floats:
            draws = np.empty((n_classes, n_samples, white.shape[1]))
            for index, degrees in enumerate(self.degrees):
                rows = white[index].compress(varies, axis=1) if spans is None else spans[index]
                of_mean, first, second = noises[index] @ (rows.T * np.sqrt(degrees))
                first *= second
                first -= offsets[index]
                draws[index] = np.sqrt(self.spread[index] - 1) * of_mean + first / np.sqrt(2 * degrees)
            return draws

        return perturb
