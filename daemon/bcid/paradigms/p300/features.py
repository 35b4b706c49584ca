"""P300: the window's voltage in short bins, under a belief that knows the noise and the look of a response."""

import numpy as np

from bcid.arrays import Floats, NamedArrays
from bcid.features import scalp
from bcid.features.base import Extractor, People, TrialLayout, class_deviations, prior_array
from bcid.features.head_prior import HeadPrior, MixtureComponent, prior_around
from bcid.features.matrices import TINY
from bcid.paradigms.p300 import P300Paradigm, evoked

MAX_FEATURES = 250
BIN_SECONDS = 0.032
MAX_BINS = 31
ENOUGH_RATE = 250.0
"""Samples a second that are kept. Faster streams are thinned."""
SITES = "Cz Pz Fz PO7 PO8 Oz P3 P4 C3 C4 CPz FCz"
MEMORY = 200
"""Trials over which each channel's usual amplitude is taken."""
LOUD = 1.5
"""Past this many times its usual amplitude a channel holds an artifact, and the louder it is the less it counts."""
TARGET_RATE = 1 / 6
INTERCEPT_SD = 0.7
COMPONENTS = (
    MixtureComponent(1.0, (1.5, 0.0), 0.6, 0.7),  # The rare trials found without labels are the targets,
    MixtureComponent(1.0, (0.3, 0.3), 0.4, 1.0),  # or only labels will tell, and the response is weak
    MixtureComponent(1.0, (0.3, 0.3), 0.4, 2.5),  # or strong.
)
LIKE_THE_OTHERS = MixtureComponent(2.0, (0.0, 1.3), 0.4, 0.4)


class P300(Extractor):
    """A row is each channel's bins in turn, in units of the session's usual amplitude."""

    prior_shapes_rows = False

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout, prior)
        duration = layout.duration
        n_bins = min(max(round(duration / BIN_SECONDS), 1), MAX_BINS, layout.n_samples)
        self._reduction = scalp.reduction(layout.channels, SITES.split(), MAX_FEATURES // n_bins)
        self._shape = len(layout.classes), len(self._reduction), n_bins
        self._stride = max(int(layout.rate / ENOUGH_RATE), 1)
        samples, centres = ((np.arange(n) + 0.5) / n for n in (layout.n_samples, n_bins))
        self._times = layout.start + centres * duration
        # Triangular bins let far less of the alpha rhythm and the mains alias than square ones.
        self._bins = np.maximum(1 - n_bins * abs(samples[:: self._stride, None] - centres), 0)
        self._bins /= self._bins.sum(0)
        rare = [(layout.roles.get(name) or P300Paradigm.role_in(name)) == "target" for name in layout.classes]
        self._targets = np.array(rare, dtype=float) * (not all(rare))
        self._others = None if prior is None else prior_array(prior, "responses", self._shape)

    def summarize(self, window: Floats) -> Floats:
        signals = window[:, :: self._stride]
        return (self._reduction @ signals if len(self._reduction) < len(signals) else signals) @ self._bins

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        amplitude = _amplitude(summary)
        amplitude = np.maximum(amplitude, 0.01 * amplitude.mean())  # Or a silent channel would seem loud once it woke.
        count, usual = alignment.get("count", 0) + 1, alignment.get("usual", amplitude)
        usual = usual * (amplitude / usual) ** (1 / min(count, MEMORY))
        return {"count": np.array(count), "usual": usual, "unit": np.array(np.sort(usual)[len(usual) // 2])}

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        alignment = alignment or self.adapt(alignment, summary)
        excess = np.maximum(_amplitude(summary) / (LOUD * alignment["usual"]), 1)
        return (summary / (alignment["unit"] * excess**2)[:, None]).ravel()

    def belief(self, rows: Floats) -> HeadPrior:
        n_classes = len(self._targets)
        centre = rows.sum(0) / (len(rows) + 1)
        centred = rows - centre
        noise = evoked.Noise.of(centred.reshape(-1, *self._shape[1:]))
        free = evoked.response_axes(noise, self._times)
        found = np.outer(self._targets, free @ evoked.rare_direction(centred @ free))
        shared, mixture = np.zeros_like(found), list(COMPONENTS)
        if self._others is not None:
            each = np.array([noise.matched_filters(responses) for responses in self._others])
            shared = noise.unit_odds(each.mean(0)).reshape(n_classes, -1)
            mixture.append(LIKE_THE_OTHERS)
        log_rates = np.log(TARGET_RATE / (1 - TARGET_RATE)) * self._targets
        intercept_sd = INTERCEPT_SD if self._targets.any() else 2.0
        return prior_around(centre, [found, shared], free, mixture, log_rates, intercept_sd)

    def learn_prior(self, people: People) -> NamedArrays:
        responses = [class_deviations(self.rows(summaries)[0], y, len(self._targets)) for summaries, y in people]
        return {"responses": np.reshape(responses, (len(people), *self._shape))}


def _amplitude(summary: Floats) -> Floats:
    """Each channel's root mean square, with its offset counted at half size: slow drift does little harm."""
    n_bins = summary.shape[1]
    return np.sqrt(np.vecdot(summary, summary) / n_bins - 0.75 * (summary.sum(1) / n_bins) ** 2 + TINY)
