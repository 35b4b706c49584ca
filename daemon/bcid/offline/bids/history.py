"""A recorded session's trials and selections, as its journal tells them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bcid.config.schema import Config
from bcid.engine.markers import marker_command
from bcid.errors import Refusal
from bcid.io.recorder import journal
from bcid.io.recorder.annotations import Annotations
from bcid.io.recorder.journal import Outcome
from bcid.protocol.codec import parse_command
from bcid.protocol.commands import AnnounceTrial, Command, EndSelection, Label, OpenSelection
from bcid.protocol.names import DISCARDED
from bcid.storage.store import Store


@dataclass
class Trial:
    outcome: Outcome
    part: int
    sample: int | None
    """That of its onset and the marker delay, if there was signal."""
    label: str | None
    """As it stood at the end. It is one that a person stated, never a prediction or an inference."""
    reason: str | None
    selection_id: str | None = None
    lit: tuple[str, ...] | None = None

    @property
    def is_window(self) -> bool:
        """Of continuous control. One that has a label is a trial."""
        return not self.outcome.announced and self.label is None

    @property
    def counts(self) -> bool:
        """Whether it is a trial for whoever reads the recording."""
        return self.sample is not None and not (self.is_window or self.outcome.practice) and self.reason != DISCARDED


@dataclass
class Selection:
    definition: OpenSelection
    opened: float
    stated: list[str] = field(default_factory=list)
    """Each label that was sent for it. Some may have been refused or taken back."""
    ending: tuple[float, str] | None = None
    """The time and the type of a `finish` or `cancel`."""
    label: str | None = None
    choice: str | None = None
    probability: float | None = None
    asked: bool | None = None


class History:
    def __init__(self, folder: Path, config: Config, later: Store | None = None) -> None:
        """`later` is the profile at some time after the recording ended."""
        self.annotations = Annotations()
        self.selections: dict[str, Selection] = {}
        self._announced: dict[str | float, list[AnnounceTrial]] = defaultdict(list)
        """A selection's trials that have no outcome yet, by id or else by onset."""
        trials: dict[str, Trial] = {}
        meanings, learned = config.marker_classes, set[str]()
        for entry in journal.read_entries(folder):
            self.annotations.note(entry)
            match entry:
                case ("command", now, body):
                    with suppress(Refusal):
                        self._note(parse_command(body), now)
                case ("marker", _, text, onset):
                    with suppress(Refusal):
                        self._note(marker_command(text, onset, meanings), onset)
                case ("outcome", fields):
                    trial = self._trial_of(Outcome(**fields))
                    # A refused repeat of an id does not replace the trial that has it.
                    if trial.sample is not None or trial.outcome.trial_id not in trials:
                        trials[trial.outcome.trial_id] = trial
                case ("labels", changes):
                    learned |= changes.keys()
                case ("choice", name, choice, probability, asked) if name in self.selections:
                    selection = self.selections[name]
                    selection.choice, selection.probability, selection.asked = choice, probability, asked
        for name, placed in self.annotations.trials.items():
            trials[name].sample, trials[name].label, trials[name].reason = placed.sample, placed.label, placed.reason
        self.trials, self.n_revised = list(trials.values()), 0
        if later and (session := later.session_key(journal.read_header(folder).session)) is not None:
            self._revise(trials, learned, later, session)
        self._label_selections(config)

    def leave_out(self, part: int, heir: int) -> None:
        """Its trials are then listed with those of another part, as ones that had no signal."""
        for trial in self.trials:
            if trial.part == part:
                trial.part, trial.sample = heir, None

    def _revise(self, trials: dict[str, Trial], learned: set[str], store: Store, session: int) -> None:
        """A label can be given or taken back after a restart, or once the next person is in the chair."""
        for stored in store.trials(session):
            if trial := trials.get(stored["id"]):
                before = trial.label, trial.reason
                if stored["reason"] == DISCARDED:
                    trial.label, trial.reason = None, DISCARDED
                # The profile does not keep every cue, such as a rejected trial's.
                elif stored["label"] is not None or stored["id"] in learned:
                    trial.label = stored["label"]
                self.n_revised += (trial.label, trial.reason) != before
        for name, selection in self.selections.items():
            if (kept := store.selection(session, name)) and kept["label"]:
                selection.stated.append(kept["label"])

    def _note(self, command: Command | None, time: float) -> None:
        match command:
            case OpenSelection():
                stated = [command.label] if command.label else []
                self.selections.setdefault(command.selection_id, Selection(command, time, stated))
            case AnnounceTrial() if command.selection_id in self.selections:
                self._announced[command.trial_id or (time if command.onset is None else command.onset)].append(command)
            case Label(selection_id=str(name)) if name in self.selections:
                self.selections[name].stated.append(command.label)
            case EndSelection(selection_id=name) if name in self.selections:
                self.selections[name].ending = self.selections[name].ending or (time, command.type)

    def _trial_of(self, outcome: Outcome) -> Trial:
        parts, ago = self.annotations.parts, outcome.samples_ago
        sample = None if ago is None else parts[-1].n_samples - ago
        trial = Trial(outcome, max(len(parts) - 1, 0), sample, outcome.cue, outcome.reason)
        if commands := self._announced.get(outcome.trial_id) or self._announced.get(outcome.onset):
            command = commands.pop(0)
            trial.selection_id, trial.lit = command.selection_id, command.lit
        return trial

    def _label_selections(self, config: Config) -> None:
        """The journal has the labels that the store kept for the trials. A selection's is the one that gives those."""
        selector, members = config.task().selector(config.trial.duration), defaultdict(list)
        for trial in self.trials:
            if trial.selection_id and trial.label:
                members[trial.selection_id].append(trial)
        for name, trials in members.items():
            selection = self.selections[name]
            for option in (each for each in reversed(selection.stated) if each in selection.definition.options):
                if all(
                    selector.trial_class(selection.definition, option, each.lit or ()) == each.label for each in trials
                ):
                    selection.label = option
                    break
