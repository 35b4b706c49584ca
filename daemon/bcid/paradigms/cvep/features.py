"""A c-VEP row is the trial's signal in bins of about 8 ms. All else is learned from the rows."""

from collections.abc import Callable, Sequence

import numpy as np

from bcid.arrays import Floats, Ints, NamedArrays
from bcid.errors import ConfigError
from bcid.features.base import Extractor, Fit, People, TrialLayout, prior_array
from bcid.features.head_prior import logit_prior
from bcid.features.matrices import TINY, power
from bcid.features.scalp import reduction
from bcid.features.training import UNLABELLED, TrainingSet
from bcid.paradigms.cvep.design import N_COLUMNS
from bcid.paradigms.cvep.keys import PRIOR_SHARE, Keys
from bcid.paradigms.cvep.latency import shifted_rivals
from bcid.paradigms.cvep.regression import Regression, Response, whitener
from bcid.paradigms.cvep.templates import Mixture, Rival, Templates, bins_of, make_templates
from bcid.paradigms.keys import Uninformed

BIN_RATE = 120.0
HISTORY_SECONDS = 0.06
"""How far back the background's autoregression looks."""
SITES, MAX_CHANNELS = ("Oz", "O1", "O2", "POz", "Iz", "PO7", "PO8", "Pz"), 16
DRIFT_BINS = 32
"""As many as the shortest trials have."""
LOUDEST = 3.0
"""A trial whose noise has over this many times the median power is left out of a fit."""
SEEN = 0.85
"""From this probability of any key on, the decoder saw one."""
ENOUGH_TRIALS = 5
"""With so many trials of a key, the background is taken from them alone, as that of a break may be quite another."""
BREAK_TRIALS, BREAK_SHARES = 10, (0.5, 0.25, 0.25)
"""Trials in which no key was seen may be a break that looks like a response, or hold a weak or a changed one. So
these shares of the probability go to fits to the other trials, to all, and to these alone."""
QUIET = 0.25
"""Loud trials of a break get taken for keys, so there this quantile stands in for the median power."""


class Cvep(Extractor):
    learns_from = frozenset({"labels"})
    memory, response_memory, label_memory = 150, 40, 480
    revises_early_rows = recentres = False
    decides_early = True

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout)
        self._bin_size = max(1, round(layout.rate / BIN_RATE))
        self._bin_rate, self._n_bins = layout.rate / self._bin_size, layout.n_samples // self._bin_size
        self._order = max(1, round(HISTORY_SECONDS * self._bin_rate))
        if self._n_bins < 2 * self._order:
            raise ConfigError(f"trial.stop: a c-VEP window must last {2 * self._order / self._bin_rate:.2g} s or more")
        signals = reduction(layout.channels, SITES, MAX_CHANNELS, layout.directions)
        self._mixing = np.tile(signals.T / self._bin_size, (self._bin_size, 1))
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
        if not isinstance(transform, Templates | Mixture):
            return lambda block: transform(np.zeros((1, 1)))[0]
        add_bins, spare = transform.follow(), None

        def add(block: Floats) -> Floats:
            nonlocal spare
            samples = block if spare is None else np.concatenate((spare, block), axis=1)
            n_spare = samples.shape[1] % self._bin_size
            spare = samples[:, -n_spare:] if n_spare else None
            return add_bins(self._binned(samples))

        return add

    def shows_response(self, proba: Floats) -> bool:
        return bool(self._of_keys(proba).sum() >= SEEN)

    def reads_prediction(self, is_labelled: bool) -> bool:
        return not is_labelled

    def fit(self, training: TrainingSet) -> Fit:
        n_classes, is_free = len(self.layout.classes), training.labels == UNLABELLED
        rows = [*training.labelled_rows[-self.memory :], *training.rows[is_free]]
        y = np.append(training.y[-self.memory :], training.labels[is_free])
        predicted = np.vstack([np.zeros((len(y) - is_free.sum(), n_classes)), training.proba[is_free]])
        predicted = self._of_keys(predicted)
        inferred = np.zeros_like(predicted)
        inferred[y == UNLABELLED] = training.inferred_where_unlabelled(n_classes)[:, self._key_classes]

        def rivals_of(some: Ints, quantile: float = 0.5) -> tuple[list[Rival], float, Ints]:
            return self._rivals([rows[index] for index in some], y[some], predicted[some], quantile, inferred[some])

        rivals, log_evidence, attended = rivals_of(np.arange(len(rows)))
        own: Callable[[Floats], Floats] = self._templates(rivals) if rivals else Uninformed(n_classes)
        was_seen = self._was_seen(rows, y, predicted)
        if _has_break(was_seen[np.count_nonzero(y != UNLABELLED) :], int(was_seen.sum())):
            seen, rest = np.flatnonzero(was_seen), np.flatnonzero(~was_seen)
            proven, log_evidence, attended = rivals_of(seen, QUIET)
            new, attended = rivals_of(rest)[0], seen[attended]
            parts = [(each, share) for each, share in zip((proven, rivals, new), BREAK_SHARES, strict=True) if each]
            own = Mixture([(self._templates(each), share) for each, share in parts]) if parts else own
        # With shifted codes, other people's latency would choose the key.
        if not self._people or len(self._keys.shifts) > 1:
            return Fit(logit_prior(n_classes), own)
        # Other people's mean response serves for as long as it explains the trials better than one fitted to them.
        mean = Response(*(np.mean(arrays, axis=0) for arrays in zip(*self._people, strict=True)))
        mean = mean._replace(weights=power(self._keys.prior_root, -1) @ mean.weights)
        theirs = self._templates([Rival(mean, PRIOR_SHARE, self._keys.signals)])
        is_better = not len(attended) or _log_evidence(theirs, np.array(rows)[attended], y[attended]) > log_evidence
        return Fit(logit_prior(n_classes), theirs if is_better else own)

    def for_drift(self, rows: Floats) -> Floats:
        """Each channel's log power at the trial's start. Of the steps between bins, so that slow waves count little."""
        steps = (np.diff(bins_of(row, self._n_channels)[:DRIFT_BINS], axis=0, prepend=0) for row in rows)
        return np.log([np.square(each[1:]).sum(0) / len(each) + TINY for each in steps])

    def learn_prior(self, people: People) -> NamedArrays:
        fitted = [self._rivals(rows, y, np.zeros((len(y), len(self._key_classes))))[0] for rows, y in people]
        by_field = zip(*(rivals[0].response for rivals in fitted), strict=True)
        return {name: np.array(arrays) for name, arrays in zip(Response._fields, by_field, strict=True)}

    def _templates(self, rivals: Sequence[Rival]) -> Templates:
        return make_templates(rivals, self._key_classes, len(self.layout.classes), self._bin_rate)

    def _binned(self, window: Floats) -> Floats:
        n_bins = window.shape[1] // self._bin_size
        return window[:, : n_bins * self._bin_size].T.reshape(n_bins, len(self._mixing)).dot(self._mixing)

    def _of_keys(self, proba: Floats) -> Floats:
        """Each key's probability less its even share of "no key", which the least probable one bounds from above."""
        of_keys = proba[..., self._key_classes]
        return of_keys - of_keys.min(-1, keepdims=True)

    def _was_seen(self, rows: Sequence[Floats], y: Ints, predicted: Floats) -> np.ndarray:
        """Whether a label, or else the decoder, gave each trial to a key."""
        ended_early = np.array([row[0] < self._n_bins for row in rows], bool)
        return np.where(y == UNLABELLED, ended_early | (predicted.sum(1) >= SEEN), np.isin(y, self._key_classes))

    def _rivals(
        self, rows: Sequence[Floats], y: Ints, predicted: Floats, quantile: float = 0.5, inferred: Floats | None = None
    ) -> tuple[list[Rival], float, Ints]:
        """The responses that the rows leave open, the best one's evidence, and which rows may be of a key."""
        trials = [bins_of(row, self._n_channels) for row in rows]
        kept = np.flatnonzero([len(trial) > self._order and bool(trial.any()) for trial in trials])
        if not len(kept):
            return [], -np.inf, kept
        key_of_class = np.full(len(self.layout.classes), len(self._key_classes))
        key_of_class[self._key_classes] = np.arange(len(self._key_classes))
        keys = np.where(y == UNLABELLED, UNLABELLED, key_of_class[y])
        was_seen = self._was_seen(rows, y, predicted)
        regression, white = self._whitened([trials[index] for index in kept])
        loudness = np.array([np.square(trial).mean() for trial in white])
        usual = max(np.quantile(each, quantile) for each in (loudness, loudness[was_seen[kept]]) if len(each))
        if (loudness > LOUDEST * usual).any():
            kept = kept[loudness <= LOUDEST * usual]
            regression, white = self._whitened([trials[index] for index in kept])
        white = [trial / np.sqrt(max(np.square(trial).mean(), 1)) for trial in white]
        inferred = np.zeros_like(predicted) if inferred is None else inferred
        histories = self._keys.search.run(white, keys[kept], predicted[kept], was_seen[kept], inferred[kept])
        attention = np.max([each.shares.sum(1) for each in histories], axis=0)
        is_attended, everything = was_seen[kept] | (attention >= 0.5), regression.trials
        is_fitted = is_attended | (is_attended.sum() < ENOUGH_TRIALS)
        if not is_fitted.all():
            regression = Regression([trials[index] for index in kept[is_fitted]], self._order)

        def fit(shares: Floats) -> Response:
            return regression.fit(self._keys.designs, shares[is_fitted])

        if len(self._keys.shifts) > 1:
            rivals = shifted_rivals(self._keys, histories, fit, everything, keys[kept])
        else:
            rivals = [Rival(fit(each.shares), each.weight, self._keys.signals) for each in histories]
        return rivals, histories[0].log_evidence, kept[is_attended]

    def _whitened(self, trials: list[Floats]) -> tuple[Regression, list[Floats]]:
        regression = Regression(trials, self._order)
        to_white = whitener(regression.background())
        return regression, [trial @ to_white for trial in regression.trials]

    def _read_prior(self, prior: NamedArrays) -> list[Response]:
        n_rows = Response(self._order * self._n_channels, N_COLUMNS, self._n_channels)  # type: ignore[arg-type]
        arrays = [prior_array(prior, name, (n, self._n_channels)) for name, n in n_rows._asdict().items()]
        return [Response(*person) for person in zip(*arrays, strict=True)]


def _has_break(was_seen: np.ndarray, n_seen: int) -> bool:
    """Whether no key was seen in most of the latest unlabelled trials, or in many. `n_seen` counts labels too."""
    n_unseen, n_lately = np.count_nonzero(~was_seen), np.count_nonzero(~was_seen[-BREAK_TRIALS:])
    return bool(
        n_seen >= ENOUGH_TRIALS and (n_lately >= 0.7 * BREAK_TRIALS or n_unseen >= max(BREAK_TRIALS, n_seen / 2))
    )


def _log_evidence(templates: Templates, rows: Floats, y: Ints) -> float:
    log_joint = np.add(*templates.log_joint(rows))
    is_possible = (y[:, None] == np.arange(log_joint.shape[1])) | (y[:, None] == UNLABELLED)
    return float(np.logaddexp.reduce(np.where(is_possible, log_joint, -np.inf), axis=1).sum())
