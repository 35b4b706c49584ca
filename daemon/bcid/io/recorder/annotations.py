"""Where a recorded session's trials lie in its signal, and which label each has by now."""

from collections import OrderedDict
from dataclasses import dataclass, field

from bcid.engine.trial_queue import REMEMBERED_IDS
from bcid.io.recorder.journal import Entry, Outcome, description_of
from bcid.preprocessing.description import StreamDescription
from bcid.protocol.names import DISCARDED


@dataclass
class Placed:
    part: int
    sample: int
    onset: float
    practice: bool
    reason: str | None
    label: str | None


@dataclass
class Part:
    description: StreamDescription
    n_samples: int = 0
    resumptions: list[int] = field(default_factory=list)
    """The first sample after each connection."""


class Annotations:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.trials: dict[str, Placed] = {}
        self._windows: OrderedDict[str, Placed] = OrderedDict()
        """Of continuous control. They count as trials once they are labelled."""

    def note(self, entry: Entry) -> None:
        """One entry of the journal, as JSON gives it."""
        match entry:
            case ("connect", _, fields):
                self.connect(description_of(fields))
            case ("samples", _, count):
                self.samples(count)
            case ("outcome", fields):
                self._place(Outcome(**fields))
            case ("discarded", trial_ids):
                self._discard(trial_ids)
            case ("labels", changes):
                for trial_id, label in changes.items():
                    if trial_id in self._windows:
                        self.trials[trial_id] = self._windows.pop(trial_id)
                    if trial_id in self.trials:
                        self.trials[trial_id].label = label

    def connect(self, description: StreamDescription) -> None:
        if not self.parts or self.parts[-1].description != description:
            self.parts.append(Part(description))
        self.parts[-1].resumptions.append(self.parts[-1].n_samples)

    def samples(self, count: int) -> None:
        self.parts[-1].n_samples += count

    def _discard(self, trial_ids: list[str]) -> None:
        for trial_id in trial_ids:
            if trial := self.trials.get(trial_id):
                trial.reason, trial.label = DISCARDED, None

    def _place(self, outcome: Outcome) -> None:
        if outcome.samples_ago is None:
            return
        sample = self.parts[-1].n_samples - outcome.samples_ago
        placed = Placed(len(self.parts) - 1, sample, outcome.onset, outcome.practice, outcome.reason, outcome.cue)
        (self.trials if outcome.announced else self._windows)[outcome.trial_id] = placed
        if outcome.reason == DISCARDED:
            placed.label = None
        if len(self._windows) > REMEMBERED_IDS:
            self._windows.popitem(last=False)
