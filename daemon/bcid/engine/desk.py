"""What each command does to a session. Those that need the store are passed on, and answered from there."""

from collections.abc import Callable
from dataclasses import dataclass

from bcid.engine import jobs
from bcid.engine.admission import MAX_CLOCK_DISTANCE
from bcid.engine.continuous import ContinuousControl
from bcid.engine.pipeline import Pipeline
from bcid.engine.session import Session
from bcid.engine.trial_queue import LEAST_PATIENCE, PATIENCE, Announced
from bcid.protocol import commands
from bcid.protocol.codec import Refusal, Reply
from bcid.protocol.names import Mode


@dataclass
class Desk:
    pipeline: Pipeline
    session: Session
    continuous: ContinuousControl | None
    submit: Callable[[jobs.Job], None]
    new_id: Callable[[], str]
    _n_unwritten_modes: int = 0

    def handle(self, ticket: jobs.Ticket, command: commands.Command, now: float) -> Reply | None:
        """The reply, or `None` if the slow side will give it. Raises `Refusal`."""
        session = self.session
        match command:
            case commands.AnnounceTrial():
                return {"trial_id": self._announce(command, now, from_marker=ticket is None), "session": session.name}
            case commands.OpenSelection():
                definition = command.model_copy(update={"id": None})
                if session.selections.open(definition):
                    self.submit(jobs.StoreSelection(definition))
                if ticket is None:
                    session.trials.by_marker.append((None, command.selection_id))
                return {"selection_id": command.selection_id, "session": session.name}
            case commands.EndSelection():
                end = session.selections.finish if command.type == "finish" else session.selections.cancel
                session.conclude(end(command.selection_id), now)
                return {}
            case commands.SetMode():
                # At once, for the trials that follow. Only the store acknowledges it.
                session.mode = command.mode
                self._n_unwritten_modes += 1
            case commands.Targeted() if command.session in (None, session.name):
                self._pass_on_targeted(ticket, command, now)
                return None
        self.submit(jobs.Perform(ticket, command, now))
        return None

    def mode_stored(self, mode: Mode) -> None:
        self._n_unwritten_modes -= 1
        if not self._n_unwritten_modes:
            self.session.mode = mode

    def _announce(self, command: commands.AnnounceTrial, now: float, from_marker: bool) -> str:
        config, session = self.pipeline.config, self.session
        if command.onset is None and config.paradigm == "p300":
            raise Refusal("onset_required", "a P300 trial needs the onset of its stimulus")
        if command.label is not None:
            check_class(command.label, self.pipeline.classes)
            if command.selection_id is not None:
                raise Refusal("bad_command", "label: a selection's trials are labelled through the selection")
        if command.trial_id is not None and session.trials.is_retry(command.trial_id, command.onset):
            if command.label is not None:
                self._cue_later(command.trial_id, command.label, now)
            return command.trial_id
        onset = now if command.onset is None else command.onset
        if abs(onset - now) > MAX_CLOCK_DISTANCE:
            raise Refusal(
                "clock",
                f"onset {onset:.3f} is over {MAX_CLOCK_DISTANCE:g} s from the daemon's clock, which reads {now:.3f}."
                " Give it in seconds of that clock (pylsl.local_clock(), or see the `clock` command), not in Unix time",
            )
        session.selections.check_trial(command.selection_id, command.lit)
        session.trials.check_room()
        is_cued = command.label is not None and session.trials.is_new_cue(onset, command.label, from_marker)
        trial = Announced(
            trial_id=command.trial_id or self.new_id(),
            onset=onset,
            start=onset + config.markers.delay + config.trial.start,
            deadline=max(onset + config.markers.delay + config.trial.stop + PATIENCE, now + LEAST_PATIENCE),
            practice=session.mode == "practice",
            named_by_daemon=command.trial_id is None,
            label=command.label if is_cued else None,
            selection_id=command.selection_id,
            lit=command.lit or (),
        )
        session.trials.add(trial)
        session.selections.announced(trial)
        if from_marker:
            session.trials.by_marker.append((trial.trial_id, None))
        self.submit(jobs.Announce(trial.trial_id, onset))
        return trial.trial_id

    def _cue_later(self, trial_id: str, label: str, now: float) -> None:
        waiting = self.session.trials.waiting.get(trial_id)
        if waiting is None:
            command = commands.Label(trial_id=trial_id, label=label, session=self.session.name)
            self.submit(jobs.Perform(None, command, now, is_known=True))
        elif waiting.label not in (None, label):
            raise Refusal("conflict", f"trial {trial_id!r} has been cued as {waiting.label!r}")
        else:
            waiting.label = label

    def _pass_on_targeted(self, ticket: jobs.Ticket, command: commands.Targeted, now: float) -> None:
        session = self.session
        windows: tuple[jobs.TrialRecord, ...] = ()
        pieces: list[jobs.SignalPiece] = []
        if ticket is None and (command.trial_id, command.selection_id) in session.trials.by_marker:
            # Markers come in order, so the id means what they last used it for. Nor could they name the session.
            command = command.model_copy(update={"session": session.name})
        if waiting := session.trials.waiting.get(command.trial_id or ""):
            if ticket is None and isinstance(command, commands.Label) and waiting.selection_id is None:
                # A marker cannot be told to try again.
                check_class(command.label, self.pipeline.classes)
                if command.session:
                    self._cue_later(waiting.trial_id, command.label, now)
                else:
                    waiting.early_labels.append(command)
                return
            raise Refusal("not_ready", f"trial {command.trial_id!r} has no prediction yet; send this again after it")
        if command.start is not None and command.stop is not None:
            if self.continuous is None:
                raise Refusal("bad_command", "start: spans are for continuous control; set trial.every")
            if command.stop > now + MAX_CLOCK_DISTANCE:
                raise Refusal("clock", f"stop is far ahead of the daemon's clock, which reads {now:.3f}")
            if not self.continuous.windows.has_passed(command.stop, now):
                raise Refusal("not_ready", "the span's signal has not all arrived; send this again after it")
        if self.continuous and isinstance(command, commands.Label):
            windows = self.continuous.windows.meant_by(command)
            pieces = self.continuous.signal_since_last_tile()
        known = session.trials.knows(command.trial_id or "") or session.selections.knows(command.selection_id or "")
        self.submit(jobs.Perform(ticket, command, now, known or bool(windows), windows, pieces))


def check_class(label: str, classes: tuple[str, ...]) -> None:
    if label not in classes:
        raise Refusal("unknown_class", f"{label!r} is not a class; the classes are {', '.join(classes)}")
