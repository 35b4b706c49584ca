"""Motor imagery: the covariance of the sensorimotor rhythms, in the tangent space at its own running mean."""

import numpy as np

from bcid.arrays import Floats, NamedArrays
from bcid.features.base import Extractor, People, TrialLayout, class_deviations, prior_array
from bcid.features.head_prior import MAX_WEIGHTS, HeadPrior, MixtureComponent, principal_axes, prior_around
from bcid.features.holding import without_hold
from bcid.features.matrices import eigen, shrunk
from bcid.paradigms.motor_imagery import MotorImageryParadigm, motor_cortex

MAX_SIGNALS = 21
ENOUGH_RATE = 120.0
"""Samples a second that carry the rhythms. Faster streams are thinned."""
SHRINKAGE = 0.01
MEMORY = 30
"""Trials over which the centre follows drift."""
YESTERDAY = 2
"""The last session's centre counts as this many trials."""
OFFSET_WINDOWS = 8
"""Rest's offset from the centre is the mean of this many windows. More would take drift for part of it."""
MAX_LOG_POWER = 3.0
"""No direction may stand out from the rest by more. Rhythms stay well within it, and electrode pops do not."""
MAX_AXES = 48
MAX_AXIS_SHARE = 0.05
"""The largest swings, such as arousal, move every rhythm at once and say little about the class."""
INTERCEPT_SD = 1.0
COMPONENTS = (
    MixtureComponent(0.7, (1.0,), 0.3, 2.0),  # A typical person,
    MixtureComponent(0.25, (3.0,), 1.0, 4.0),  # a gifted one,
    MixtureComponent(0.04, (0.0,), 0.5, 4.0),  # one unlike the guess,
    MixtureComponent(0.01, (-2.0,), 1.0, 2.0),  # and names or electrodes the wrong way round.
)


class MotorImagery(Extractor):
    """A row is the upper triangle of log(W C W), then the log power of each motor area if the electrodes are named.

    C is the window's shrunk covariance, and W whitens the running geometric mean of all trials so far.
    """

    prior_shapes_rows = False

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        super().__init__(layout)
        self._reduction, self._sources, self._areas = motor_cortex.view(layout.channels, MAX_SIGNALS)
        self._stride = max(int(layout.rate / ENOUGH_RATE), 1)
        n_signals = len(self._reduction)
        first, second = np.triu_indices(n_signals)
        self._upper, self._doubling = first * n_signals + second, np.where(first == second, 1.0, 2**0.5)
        self._n_features = len(first) + len(self._areas)
        self._textbook = np.zeros((len(layout.classes), self._n_features))
        if len(self._areas):
            roles = [layout.roles.get(name) or MotorImageryParadigm.role_in(name) for name in layout.classes]
            self._textbook[:, len(first) :] = -motor_cortex.suppression(roles)
        self._others = None if prior is None else prior_array(prior, "patterns", (len(layout.classes), len(first)))

    def summarize(self, window: Floats) -> Floats:
        signals = window[:, :: self._stride]
        if len(self._reduction) < len(signals):
            signals = self._reduction @ signals
        return shrunk(signals @ signals.T / signals.shape[1], SHRINKAGE)

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        return {**without_hold(previous), "count": np.array(0)} if previous else {}

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        if not alignment:
            return self._centred_on(summary, 1)
        count = int(alignment["count"])
        logs, directions = self._spectrum(alignment["whitener"], summary)
        if count:
            step = logs / min(count + 1, MEMORY)
        else:
            count, step = YESTERDAY, logs.mean() + (logs - logs.mean()) / (YESTERDAY + 1)
        half = alignment["root"] @ directions * np.exp(step / 2)
        return {**alignment, **self._centred_on(half @ half.T, count + 1)}

    def adapt_at_rest(self, alignment: NamedArrays, summary: Floats, n_held: int) -> NamedArrays:
        """Rest's offset from the centre is measured first. The centre follows only what changes beyond it."""
        logs, directions = self._spectrum(alignment["whitener"], summary)
        tangent = (directions * logs) @ directions.T
        offset = alignment.get("offset", tangent)
        if n_held <= OFFSET_WINDOWS:
            offset = offset + (tangent - offset) / n_held
        step, directions = eigen((tangent - offset) / MEMORY)
        half = alignment["root"] @ directions * np.exp(step / 2)
        return {**self._centred_on(half @ half.T, int(alignment["count"])), "offset": offset}

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        if not alignment:
            return np.zeros(self._n_features)
        logs, directions = self._spectrum(alignment["whitener"], summary)
        if not alignment["count"]:
            logs -= logs.mean()  # A new day's gain is not yet known.
        tangent = self._flatten((directions * logs) @ directions.T)
        return np.concatenate([tangent, alignment["areas"] @ tangent]) if len(self._areas) else tangent

    def belief(self, rows: Floats) -> HeadPrior:
        """Power falls over the area that moves. Beyond that, the classes differ where the trials vary most."""
        n_classes, n_tangent = len(self.layout.classes), len(self._upper)
        # Rows are already centred. Their mean would only carry the class shares of the trials so far.
        tangent = np.pad(rows[:, :n_tangent], ((0, 0), (0, len(self._areas))))
        free = principal_axes(tangent, min(MAX_AXES, MAX_WEIGHTS // (n_classes - 1)), MAX_AXIS_SHARE)
        prior_mean = _unit_odds(self._textbook, rows)
        if self._others is not None:
            shared = np.pad(self._others.mean(0), ((0, 0), (0, len(self._areas))))
            prior_mean = _unit_odds(prior_mean + _unit_odds(shared, rows), rows)
        return prior_around(
            np.zeros(self._n_features), [prior_mean], free, COMPONENTS, np.zeros(n_classes), INTERCEPT_SD
        )

    def learn_prior(self, people: People) -> NamedArrays:
        n_classes = len(self.layout.classes)
        patterns = np.array([class_deviations(self.rows(summaries)[0], y, n_classes) for summaries, y in people])
        return {"patterns": patterns[..., : len(self._upper)]}

    def _spectrum(self, whitener: Floats, summary: Floats) -> tuple[Floats, Floats]:
        powers, directions = eigen(whitener @ summary @ whitener)
        logs = np.log(powers)
        middle = logs.item(len(logs) // 2)
        if logs.item(-1) - middle > MAX_LOG_POWER or middle - logs.item(0) > MAX_LOG_POWER:
            logs = logs.clip(middle - MAX_LOG_POWER, middle + MAX_LOG_POWER)
        return logs, directions

    def _flatten(self, symmetric: Floats) -> Floats:
        return symmetric.take(self._upper) * self._doubling

    def _centred_on(self, centre: Floats, count: int) -> NamedArrays:
        powers, directions = eigen(centre)
        roots = np.sqrt(powers)
        whitener = (directions / roots) @ directions.T
        alignment = {"count": np.array(count), "whitener": whitener, "root": (directions * roots) @ directions.T}
        if len(self._areas):
            # Directions that hold nothing but the shrinkage, as after an average reference, show no source.
            live = np.maximum(1 - SHRINKAGE * powers.mean() / powers, 0)
            seen = self._sources @ (directions * (live / roots)) @ directions.T
            seen /= np.linalg.norm(seen, axis=1, keepdims=True)
            alignment["areas"] = np.array([self._flatten((seen.T * shares) @ seen) for shares in self._areas])
        return alignment


def _unit_odds(weights: Floats, rows: Floats) -> Floats:
    """Class weights, scaled so that the log odds between two classes typically have size one."""
    weights = weights - weights.mean(0)
    if not weights.any():
        return weights
    # Two imagined rows, whose log powers vary by a half, steady the estimate while there are few real ones.
    squares = ((rows @ weights.T) ** 2).sum() + 2 * 0.5**2 * (weights**2).sum()
    return weights / np.sqrt(squares / (len(rows) + 2) * 2 / (len(weights) - 1))
