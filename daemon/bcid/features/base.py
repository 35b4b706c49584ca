"""What the engine asks of a feature extractor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from bcid.arrays import Floats, Ints, NamedArrays
from bcid.errors import ConfigError
from bcid.features.head_prior import HeadPrior, neutral_prior
from bcid.features.holding import MAX_HOLD_SECONDS, Hold, skip_repeats, without_hold
from bcid.features.training import TrainingSet
from bcid.preprocessing.electrodes import Directions

EARLY_TRIALS = 64

People = Sequence[tuple[Sequence[Floats], Ints]]
"""For each person or day, the trials' summaries and class indices, in the order recorded."""


@dataclass(frozen=True)
class TrialLayout:
    """The shape and meaning of the windows that an extractor is built for."""

    channels: tuple[str, ...]
    rate: float
    n_samples: int
    start: float
    """Seconds from the onset to the window's first sample."""
    classes: tuple[str, ...]
    frequencies: Mapping[str, float] = field(default_factory=dict)
    """Stimulus frequency in Hz by class, for SSVEP."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """What each class is, such as `left_hand` or `rest`."""
    continuous: bool = False
    """Whether the windows follow one another with no cue, so that a class can be held."""
    settings: Any = None
    """The paradigm's own table."""
    directions: Directions | None = None
    """Of each channel from the head's centre, if `stream.montage` is set. Otherwise the names tell."""

    @property
    def duration(self) -> float:
        return self.n_samples / self.rate


def unchanged(rows: Floats) -> Floats:
    return rows


class Fit(NamedTuple):
    """What an extractor has learned. It is pickled, and travels with the head's snapshot."""

    belief: HeadPrior
    """The head's prior, over the features."""
    transform: Callable[[Floats], Floats] = unchanged
    """From rows to the head's features, both with one trial a line. It runs for every prediction."""
    for_selections: Any = None
    """Whatever else the paradigm's `Selector.fit` needs."""


class Extractor(ABC):
    """Turns a window into a feature row, in two steps: a summary, then a row relative to the alignment.

    The alignment is what a session's trials have taught without labels. An extractor keeps no state of its own and
    never changes its arguments, so the engine can store, restore and share alignments. `summarize`, `row` and the
    `transform` that `fit` returns all run for every prediction, so keep them to a few matrix products.

    Only `summarize` is required. `model.prior` is refused unless the constructor has the parameter `prior`. To support
    `bcid prior`, write `learn_prior` too.
    """

    version = 1
    """Raise it when the same signal would give other rows, so that stored profiles are rebuilt."""
    upgrades_from: tuple[int, ...] = ()
    """The earlier versions whose rows `upgrade` takes. Other versions' labels are set aside if their signal is gone."""
    learns_from: frozenset[Literal["labels", "choices"]] = frozenset()
    """What `fit` is given beside the rows, and so what makes it run again."""
    memory = 1000
    """How many of the latest trials `fit` is given."""
    label_memory = 5000
    """`fit` and the head are given the latest so many labels, or up to an eighth more, and a few of every class."""
    response_memory = 0
    """It also gets the latest so many that ended early or pass `shows_response`, so that no break displaces them."""
    revises_early_rows = True
    """Whether a session's first rows may be derived again, under an alignment that has since seen those very trials."""
    recentres = True
    """Whether `adapt` would absorb a class that is held in continuous control. If so, it is not given those windows."""
    prior_shapes_rows = True
    """False if a prior acts only through the belief, and so does nothing for a head that takes none."""
    decides_early = False
    """Set it, here and on the paradigm, to allow `trial.earliest`. The extractor then promises three things.

    1. `summarize` takes a window of any length up to `layout.n_samples`, and every row has the same length. A row that
       holds signal is padded, and says how much of it is real. `for_drift` must not depend on that length.
    2. `accumulator` gives the same features block by block.
    3. The probabilities stay true however often they are looked at. A posterior from likelihood ratios does, if "looks
       at no key" is among its hypotheses. Without a rest class, spread that probability evenly over the classes.
    """

    def __init_subclass__(cls) -> None:
        if not set(cls.learns_from) <= {"labels", "choices"}:
            raise TypeError(f'learns_from may hold "labels" and "choices"; got {cls.learns_from!r}')

    def __init__(self, layout: TrialLayout, prior: NamedArrays | None = None) -> None:
        self.layout = layout

    def is_taught_by_unlabelled(self, in_selection: bool) -> bool:
        """Whether such a trial teaches `fit` about the person, so that a profile with no label is worth keeping.

        Such a profile keeps its channels, as a labelled one does.
        """
        return in_selection if "choices" in self.learns_from else bool(self.learns_from)

    @abstractmethod
    def summarize(self, window: Floats) -> Floats:
        """What matters of one filtered window of shape (channels, samples), in microvolts."""

    def start(self, previous: NamedArrays | None) -> NamedArrays:
        """The alignment that a session begins with, given the one that the person's last session ended with."""
        return {}

    def adapt(self, alignment: NamedArrays, summary: Floats) -> NamedArrays:
        """The alignment after one more trial, labelled or not."""
        return alignment

    def adapt_at_rest(self, alignment: NamedArrays, summary: Floats, n_held: int) -> NamedArrays:
        """In place of `adapt`, for the `n_held`-th window of a long rest in continuous control.

        Rest can last for hours, so an extractor that can tell drift from rest should follow the drift here.
        """
        return alignment if n_held * self.layout.duration <= MAX_HOLD_SECONDS else self.adapt(alignment, summary)

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats:
        """The feature row, of shape (features,)."""
        return summary.ravel()

    def upgrade(self, row: Floats, version: int, alignment: NamedArrays) -> Floats:
        """The nearest row to one that an earlier `version` made, for a label whose signal is gone.

        `alignment` is the profile's latest, and may be empty.
        """
        raise NotImplementedError

    def belief(self, rows: Floats) -> HeadPrior:
        """The head's prior, given the latest rows, of shape (trials, features). There may be none.

        In `bcid.features.head_prior`, `neutral_prior` favours no class, and `prior_around` starts from weights that
        physiology suggests. `logit_prior` is for features that already are log probabilities.
        """
        return neutral_prior(rows, len(self.layout.classes))

    def fit(self, training: TrainingSet) -> Fit:
        """Learns templates, spatial filters or bands, in the worker. Let the row hold all that they need.

        It must depend on `training` alone, so that a restart or an undo gives the same. It also runs with no rows, and
        with labels of only one class. Practice trials, those of a frozen model and the labels of an open selection are
        left out. The decoder's own predictions and choices may be wrong, so weigh them accordingly.

        It runs at a session's start, and whenever the session's trials have grown by a quarter. `learns_from` adds:

        - "labels": whenever the labels have grown by a quarter, and when one that it used is taken back.
        - "choices": at the end of each selection, and when a past selection's label changes.

        After each call the head learns the labels again, over the new features. If it raises, or gives features that
        are not finite or cannot be pickled, an offline command ends with the error. The daemon reports `plugin_error`
        and keeps taking labels, with the head on the plain rows until a later call succeeds.
        """
        return Fit(self.belief(training.rows))

    def reads_prediction(self, is_labelled: bool) -> bool:
        """Whether `fit` reads the `proba` of such a trial. If not, `bcid.Decoder` need not predict each as it fits."""
        return type(self).fit is not Extractor.fit

    def shows_response(self, proba: Floats) -> bool:
        """Whether a trial with this prediction counts for `response_memory`."""
        return True

    def accumulator(self, alignment: NamedArrays, transform: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        """For one trial that may end early: a function from each next block of its window to the features so far.

        They must equal those of the blocks set end to end. This one decodes them all again, which an extractor should
        replace with running sums.
        """
        blocks: list[Floats] = []

        def add(block: Floats) -> Floats:
            blocks.append(block)
            return transform(self.row(alignment, self.summarize(np.hstack(blocks)))[None])[0]

        return add

    def for_drift(self, rows: Floats) -> Floats:
        """What of these rows is watched for drift. It must not depend on how long a trial lasted."""
        return rows

    def is_early(self, n_trials: int) -> bool:
        """Whether a session's row of this number is derived again once the alignment is better."""
        return self.revises_early_rows and n_trials <= EARLY_TRIALS

    def advance(self, alignment: NamedArrays, summary: Floats, proba: Floats | None = None) -> NamedArrays:
        """`adapt`, except for a held class. `proba` is the prediction, for a menu's trial or a sliding window."""
        if proba is None or not self.recentres:
            return self.adapt(without_hold(alignment), summary)
        if self.layout.continuous:
            return Hold(self, alignment).step(summary, proba)
        return skip_repeats(self, alignment, summary, proba)

    def follow(
        self, trials: Iterable[tuple[Floats, bool, Floats | None]], previous: NamedArrays | None = None
    ) -> Iterator[tuple[Floats, NamedArrays]]:
        """Each trial's row and the alignment after it. A trial is a summary, whether it adapts, and its `proba`."""
        alignment = self.start(previous)
        for summary, adapts, proba in trials:
            row = self.row(alignment, summary)
            alignment = self.advance(alignment, summary, proba) if adapts else alignment
            yield row, alignment

    def rows(self, summaries: Sequence[Floats]) -> tuple[Floats, NamedArrays]:
        """A whole session's rows, each under the alignment that the trials before it left, and the last alignment."""
        steps = list(self.follow((summary, True, None) for summary in summaries))
        return np.array([row for row, _ in steps]), steps[-1][1] if steps else self.start(None)

    def learn_prior(self, people: People) -> NamedArrays:
        """What these people have in common. It comes back as the constructor's `prior`."""
        raise NotImplementedError


def prior_array(prior: NamedArrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """One of a prior's arrays, which holds an entry of this shape for each person."""
    array = prior.get(name)
    if array is None or array.shape[1:] != shape or not len(array) or not np.isfinite(array).all():
        raise ConfigError(
            f"model.prior: its {name} do not fit these channels, classes, window and sampling rate."
            " Make it again with `bcid prior` and this configuration"
        )
    return array


def class_deviations(rows: Floats, y: Ints, n_classes: int) -> Floats:
    """Each class's mean row, less the mean over the classes. Zero for a class without trials."""
    present = np.unique(y)
    means = np.array([rows[y == label].mean(0) for label in present])
    deviations = np.zeros((n_classes, *rows.shape[1:]))
    deviations[present] = means - means.mean(0)
    return deviations
