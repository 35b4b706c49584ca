"""How well a whitened trial matches each key, from sums that can be kept up as its signal comes."""

import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcid.arrays import Floats, Ints
from bcid.heads.snapshot import softmax

MAX_SOURCES, UNSURE_SOURCES = 8, 4
"""The strongest sources have a template, and the first of those also an allowance for its error."""
OWN_NOISE_SECONDS = 1.5
"""The noise of earlier trials counts as this much of a trial's own."""
QUIETEST = 1e-4
"""The least variance of a whitened trial."""


class Sums(NamedTuple):
    """Over the samples of some trials that have one length."""

    n_samples: int
    scatter: Floats
    """(trials, channels, channels)"""
    cross: Floats
    """Of trials and templates: (trials, channels, keys, sources)."""
    energy: Floats
    """Of the templates: (keys, sources, sources)."""
    lines: np.ndarray
    """Fourier coefficients at each key's harmonics: (trials, channels, keys, harmonics)."""
    expected_lines: np.ndarray
    """The templates' own: (unsure sources, keys, harmonics)."""

    def plus(self, later: "Sums") -> "Sums":
        return Sums(*map(operator.add, self, later))


@dataclass(frozen=True, eq=False)
class Templates:
    sources: Floats
    """Orthonormal patterns of shape (channels, sources), the strongest first."""
    courses: Floats
    """Each source's expected time course: (keys, sources, samples)."""
    waves: np.ndarray
    """exp(-2πi h f t), of shape (samples, keys, harmonics)."""
    line_variance: Floats
    """Of a template's complex amplitude at each harmonic: (unsure sources, keys, harmonics)."""
    rate: float

    def match(self, white: Floats, lengths: Ints) -> Floats:
        """`log_ratios` of trials of shape (trials, channels, samples), each up to its length."""
        ratios = np.zeros((len(white), len(self.courses)))
        for length in np.unique(lengths[lengths > 0]):
            ratios[lengths == length] = self.log_ratios(self.sums(white[lengths == length, :, :length]))
        return ratios

    def sums(self, white: Floats, first: int = 0) -> Sums:
        """For a stretch of shape (trials, channels, samples) that begins at the sample `first`."""
        n_trials, n_channels, n_samples = white.shape
        courses, waves = self.courses[..., first : first + n_samples], self.waves[first : first + n_samples]
        flat, shape = white.reshape(n_trials * n_channels, n_samples), (n_trials, n_channels, len(courses), -1)
        pairs = waves.view(float)
        return Sums(
            n_samples,
            white @ white.mT,
            (flat @ courses.reshape(-1, n_samples).T).reshape(shape),
            courses @ courses.mT,
            (flat @ pairs.reshape(n_samples, -1)).view(complex).reshape(shape),
            (courses[:, : len(self.line_variance)] @ pairs.transpose(1, 0, 2)).view(complex).transpose(1, 0, 2),
        )

    def log_ratios(self, sums: Sums) -> Floats:
        """The log likelihood of each key against noise alone, of shape (trials, keys).

        The first term is that of a known signal in Gaussian noise. The second integrates over the error of its
        amplitude and phase at each harmonic, and so tells frequencies apart before any label (Kay, Detection Theory,
        sections 4.3 and 7.6).
        """
        n_samples, n_unsure = sums.n_samples, len(self.line_variance)
        filters = noise_precision(sums.scatter, n_samples, self.rate) @ self.sources
        overlap = self.sources.T @ filters
        known = (
            np.einsum("ncs,ncks->nk", filters, sums.cross) - np.tensordot(overlap, sums.energy, ((1, 2), (1, 2))) / 2
        )
        gain = overlap.diagonal(axis1=1, axis2=2)[:, :n_unsure, None]
        lines = filters[..., :n_unsure].mT @ sums.lines.reshape(*filters.shape[:2], -1)
        lines -= gain * sums.expected_lines.reshape(n_unsure, -1)
        snr = gain * self.line_variance.reshape(n_unsure, -1) * n_samples / 4
        unknown = snr / (1 + snr) * (lines.real**2 + lines.imag**2) / (gain * n_samples) - np.log1p(snr)
        return known + unknown.sum(1).reshape(*known.shape, -1).sum(2)


def key_posterior(ratios: Floats, idle: float) -> Floats:
    """The probability of each key, and last of looking at none, which has the prior probability `idle`."""
    odds = np.zeros((*ratios.shape[:-1], ratios.shape[-1] + 1))
    odds[..., :-1] = ratios + np.log((1 - idle) / idle / ratios.shape[-1])
    return softmax(odds)


def noise_precision(scatter: Floats, n_samples: int | Ints, rate: float) -> Floats:
    """Of each trial. Muscles and loose electrodes change the noise from one trial to the next."""
    identity, own = np.eye(scatter.shape[1]), n_samples / (n_samples + OWN_NOISE_SECONDS * rate)
    covariance = scatter / n_samples
    level = covariance.trace(axis1=1, axis2=2)[:, None, None] / len(identity) + QUIETEST
    return np.linalg.inv(own * covariance + (1 - own) * level * identity)
