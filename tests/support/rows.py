"""Labelled feature rows with a known structure."""

import numpy as np


def blobs(n_rows, n_features=4, n_classes=2, distance=3.0, seed=0, rates=None):
    """Unit Gaussian classes whose means are `distance` apart. The means do not depend on the seed."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes if rates is None else rng.choice(n_classes, n_rows, p=rates)
    axes = np.linalg.qr(np.random.default_rng(99).normal(size=(n_features, n_classes)))[0].T
    return rng.normal(size=(n_rows, n_features)) + distance / np.sqrt(2) * axes[y], y


class Fixed:
    """A snapshot whose first feature picks a row from a table of draws, of shape (samples, rows, classes)."""

    def __init__(self, logits):
        self.logits = np.asarray(logits, float)
        self.classes_ = np.arange(self.logits.shape[2])
        self.pool = np.arange(self.logits.shape[1], dtype=float)[:, None]
        self.draws = np.exp(self.logits) / np.exp(self.logits).sum(axis=2, keepdims=True)

    @classmethod
    def of(cls, proba):
        return cls(np.log(np.maximum(proba, 1e-300))[None])

    def predict_proba(self, X):
        return self.draws.mean(axis=0)[X[:, 0].astype(int)]

    def sample_logits(self, X, n_samples, rng):
        assert n_samples == len(self.logits)
        return self.logits[:, X[:, 0].astype(int)]
