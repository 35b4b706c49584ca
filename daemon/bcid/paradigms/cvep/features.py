"""A c-VEP row is the trial's signal in bins of about 8 ms. All else is learned from the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bcid.arrays import Floats, Ints, NamedArrays
from bcid.errors import ConfigError
from bcid.features.base import Extractor, Fit, People, TrialLayout, prior_array
from bcid.features.head_prior import logit_prior
from bcid.features.matrices import TINY, power
from bcid.features.scalp import reduction
from bcid.features.training import UNLABELLED, TrainingSet
from bcid.paradigms.cvep.codes import shifts
from bcid.paradigms.cvep.design import N_COLUMNS, N_PLAIN, design_matrices
from bcid.paradigms.cvep.histories import HistorySearch
from bcid.paradigms.cvep.regression import Regression, Response, whitener
from bcid.paradigms.cvep.templates import Rivals, RunningEvidence, Templates, bins_of, make_templates
from bcid.paradigms.keys import Uninformed

BIN_RATE = 120.0
HISTORY_SECONDS = 0.06
"""How far back the background's autoregression looks."""
SITES, MAX_CHANNELS = ("Oz", "O1", "O2", "POz", "Iz", "PO7", "PO8", "Pz"), 16
DRIFT_BINS = 32
"""As many as the shortest trials have."""
LOUDEST = 3.0
"""A trial whose noise has over this many times the median power is left out of a fit."""
PRIOR_SHARE = 0.5
"""How much of the weights' prior covariance comes from other people, and how far their mean response is believed."""


@dataclass
class Keys:
    """What follows from the codes alone. It is made once and on demand, as only the worker needs it."""

    codes: list[str]
    frame_rate: float
    times: Floats
    order: int
    people: list[Response]

    @cached_property
    def designs(self) -> Floats:
        designs = design_matrices(self.codes, self.frame_rate, self.times)
        return designs @ self.prior_root if self.people else designs

    @cached_property
    def search(self) -> HistorySearch:
        return HistorySearch(self.designs[:, self.order :, :N_PLAIN], shifts(self.codes, self.frame_rate))

    @cached_property
    def prior_root(self) -> Floats:
        """The square root of the weights' prior covariance, which favours the waveforms that other people have."""
        white = [person.weights @ power(person.noise, -0.5) for person in self.people]
        theirs = np.mean([each @ each.T / (np.square(each).sum() + TINY) for each in white], axis=0)
        return power((1 - PRIOR_SHARE) * np.eye(N_COLUMNS) + PRIOR_SHARE * N_PLAIN * theirs, 0.5)


class Cvep(Extractor):
    learns_from = frozenset({"labels"})
    memory = 150
    revises_early_rows = recentres = False
    decides_early = True

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout)
        self._bin_size = max(1, round(layout.rate / BIN_RATE))
        self._bin_rate, self._n_bins = layout.rate / self._bin_size, layout.n_samples // self._bin_size
        self._order = max(1, round(HISTORY_SECONDS * self._bin_rate))
        if self._n_bins < 2 * self._order:
            raise ConfigError(f"trial.stop: a c-VEP window must last {2 * self._order / self._bin_rate:.2g} s or more")
        self._mixing = np.tile(reduction(layout.channels, SITES, MAX_CHANNELS).T / self._bin_size, (self._bin_size, 1))
        self._n_channels = self._mixing.shape[1]
        self._key_classes = np.flatnonzero([name in layout.settings.codes for name in layout.classes])
        codes = [layout.settings.codes[layout.classes[index]] for index in self._key_classes]
        self._people = self._read_prior(prior) if prior else []
        times = layout.start + ((np.arange(self._n_bins) + 0.5) * self._bin_size - 0.5) / layout.rate
        self._keys = Keys(codes, layout.settings.frame_rate, times, self._order, self._people)

    def summarize(self, window: Floats) -> Floats:
        bins, row = self._binned(window), np.zeros(1 + self._n_bins * self._n_channels)
        row[0], row[1 : 1 + bins.size] = len(bins), bins.ravel()
        return row

    def accumulator(self, alignment: NamedArrays, transform: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        if not isinstance(transform, Templates):
            return lambda block: transform(np.zeros((1, 1)))[0]
        evidence, spare = RunningEvidence(transform), None

        def add(block: Floats) -> Floats:
            nonlocal spare
            samples = block if spare is None else np.concatenate((spare, block), axis=1)
            n_spare = samples.shape[1] % self._bin_size
            spare = samples[:, -n_spare:] if n_spare else None
            return evidence.add(self._binned(samples))

        return add

    def fit(self, training: TrainingSet) -> Fit:
        n_classes, is_free = len(self.layout.classes), training.labels == UNLABELLED
        rows = [*training.labelled_rows[-self.memory :], *training.rows[is_free]]
        y = np.append(training.y[-self.memory :], training.labels[is_free])
        predicted = np.vstack([np.zeros((len(y) - is_free.sum(), n_classes)), training.proba[is_free]])
        rivals, log_evidence = self._rivals(rows, y, predicted)
        own = self._templates(rivals) if rivals else Uninformed(n_classes)
        if not self._people:
            return Fit(logit_prior(n_classes), own)
        # Other people's mean response serves for as long as it explains the trials better than one fitted to them.
        mean = Response(*(np.mean(arrays, axis=0) for arrays in zip(*self._people, strict=True)))
        theirs = self._templates(
            [(mean._replace(weights=power(self._keys.prior_root, -1) @ mean.weights), PRIOR_SHARE)]
        )
        is_better = not rivals or _log_evidence(theirs, np.array(rows), y) > log_evidence
        return Fit(logit_prior(n_classes), theirs if is_better else own)

    def for_drift(self, rows: Floats) -> Floats:
        """Each channel's log power at the trial's start. Of the steps between bins, so that slow waves count little."""
        steps = (np.diff(bins_of(row, self._n_channels)[:DRIFT_BINS], axis=0, prepend=0) for row in rows)
        return np.log([np.square(each[1:]).sum(0) / len(each) + TINY for each in steps])

    def learn_prior(self, people: People) -> NamedArrays:
        fitted = [self._rivals(rows, y, np.zeros((len(y), len(self.layout.classes))))[0] for rows, y in people]
        by_field = zip(*(rivals[0][0] for rivals in fitted), strict=True)
        return {name: np.array(arrays) for name, arrays in zip(Response._fields, by_field, strict=True)}

    def _templates(self, rivals: Rivals) -> Templates:
        return make_templates(rivals, self._keys.designs, self._key_classes, len(self.layout.classes), self._bin_rate)

    def _binned(self, window: Floats) -> Floats:
        n_bins = window.shape[1] // self._bin_size
        return window[:, : n_bins * self._bin_size].T.reshape(n_bins, len(self._mixing)).dot(self._mixing)

    def _rivals(self, rows: Sequence[Floats], y: Ints, predicted: Floats) -> tuple[Rivals, float]:
        """A response for each history that the rows leave open, with its probability. Then the best one's evidence."""
        trials = [bins_of(row, self._n_channels) for row in rows]
        kept = np.flatnonzero([len(trial) > self._order and bool(trial.any()) for trial in trials])
        if not len(kept):
            return [], -np.inf
        regression, white = self._whitened([trials[index] for index in kept])
        loudness = np.array([np.square(trial).mean() for trial in white])
        if (loudness > LOUDEST * np.median(loudness)).any():
            kept = kept[loudness <= LOUDEST * np.median(loudness)]
            regression, white = self._whitened([trials[index] for index in kept])
        key_of_class = np.full(len(self.layout.classes), len(self._key_classes))
        key_of_class[self._key_classes] = np.arange(len(self._key_classes))
        keys = np.where(y == UNLABELLED, UNLABELLED, key_of_class[y])
        histories = self._keys.search.run(white, keys[kept], predicted[kept][:, self._key_classes])
        rivals = [(regression.fit(self._keys.designs, each.shares), each.weight) for each in histories]
        return rivals, histories[0].log_evidence

    def _whitened(self, trials: list[Floats]) -> tuple[Regression, list[Floats]]:
        regression = Regression(trials, self._order)
        to_white = whitener(regression.background())
        return regression, [trial @ to_white for trial in regression.trials]

    def _read_prior(self, prior: NamedArrays) -> list[Response]:
        n_rows = Response(self._order * self._n_channels, N_COLUMNS, self._n_channels)  # type: ignore[arg-type]
        arrays = [prior_array(prior, name, (n, self._n_channels)) for name, n in n_rows._asdict().items()]
        return [Response(*person) for person in zip(*arrays, strict=True)]


def _log_evidence(templates: Templates, rows: Floats, y: Ints) -> float:
    log_joint = np.add(*templates.log_joint(rows))
    is_possible = (y[:, None] == np.arange(log_joint.shape[1])) | (y[:, None] == UNLABELLED)
    return float(np.logaddexp.reduce(np.where(is_possible, log_joint, -np.inf), axis=1).sum())
