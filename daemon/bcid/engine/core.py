"""The engine. Its inputs are its methods, each with the time; the same inputs in order give the same outputs."""

from collections import deque
from dataclasses import replace
from typing import Protocol

import numpy as np

from bcid.active_learning.gate import Plan
from bcid.arrays import Floats
from bcid.engine import jobs
from bcid.engine.continuous import ContinuousControl
from bcid.engine.decoder import Decoder
from bcid.engine.desk import Desk
from bcid.engine.intake import Intake, open_path
from bcid.engine.markers import Echoes, marker_command
from bcid.engine.recipe import Recipe
from bcid.engine.sitting import Sitting
from bcid.errors import ConfigError
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.window import Rejection
from bcid.protocol import commands
from bcid.protocol.codec import Refusal, Reply
from bcid.protocol.events import Envelope, Event, TrialRejected

MAX_DEFERRED = 4096
NO_SIGNAL = Rejection("no_signal", "no EEG came for this window; check the amplifier")


class Outputs(Protocol):
    def publish(self, event: Event, envelope: Envelope) -> None: ...
    def reply(self, ticket: jobs.Ticket, reply: Reply) -> None: ...
    def submit(self, job: jobs.Job) -> None: ...


class Engine:
    def __init__(
        self,
        recipe: Recipe,
        outputs: Outputs,
        run: str,
        opened: jobs.SittingOpened,
        now: float,
        plan: Plan | None = None,
        keeps_signal: bool = True,
    ) -> None:
        self.recipe, self._outputs, self.run, self._plan, self._keeps_signal = recipe, outputs, run, plan, keeps_signal
        self._now = now
        self._seq = self.n_ids = 0
        self._marker_classes = recipe.config.marker_classes
        self._echoes = Echoes()
        self._description: StreamDescription | None = None
        self.intake: Intake | None = None
        self.refusal: str | None = None
        """Why the connected stream cannot be used."""
        self.storage_fault: str | None = None
        self.silence = NO_SIGNAL
        """What a trial is told when no signal comes. The caller may know a better reason."""
        self._deferred: deque[tuple[jobs.Ticket, commands.Command, float]] | None = None
        """Commands that wait for the next sitting to open."""
        self.switched_at = -np.inf
        self._binding = False
        self._begin(opened)

    def connect(self, description: StreamDescription, now: float) -> None:
        # A copy, since a connection is known by its description's identity.
        self._now, self._description = now, replace(description)
        self.sitting.host = description.host
        if self._deferred is None:
            self._attach()

    def disconnect(self, now: float) -> None:
        self._now, self._description, self.refusal = now, None, None
        if self.intake:
            self.intake.path.interrupt()

    def samples(self, data: np.ndarray, stamps: Floats, now: float) -> None:
        self._now = now
        if self.intake and self.is_attached:
            for onset, code in self.intake.path.push(data, stamps):
                if not self._echoes.is_echo(code, onset, from_trigger=True):
                    self._take_marker(code, onset, now)

    def marker(self, text: str, onset: float, now: float) -> None:
        self._now = now
        if not self._echoes.is_echo(text, onset, from_trigger=False):
            self._take_marker(text, onset, now)

    def command(self, ticket: jobs.Ticket, command: commands.Command, now: float) -> None:
        self._now = now
        try:
            if self._deferred is not None:
                if len(self._deferred) >= MAX_DEFERRED:
                    raise Refusal("busy", "the next sitting is still being opened")
                self._deferred.append((ticket, command, now))
            elif isinstance(command, commands.StartSession):
                self._start_session(ticket, command)
            elif (reply := self._desk.handle(ticket, command, now)) is not None:
                self._outputs.reply(ticket, {"ok": True, **reply})
        except Refusal as refusal:
            self._outputs.reply(ticket, refusal.reply())
            if ticket is None and isinstance(command, commands.AnnounceTrial):
                # The sender of a marker gets no reply, so the event says why.
                trial_id, onset = command.trial_id or self._new_id(), command.onset or now
                self.publish(TrialRejected(trial_id, onset, refusal.code, refusal.message), now)

    def apply(self, result: jobs.Result, now: float) -> None:
        self._now = now
        match result:
            case jobs.Progress():
                self.sitting.apply(result)
            case jobs.Publish():
                self.publish(result.event, now)
            case jobs.Answer():
                self._outputs.reply(result.ticket, result.reply)
            case jobs.StorageFault():
                self.storage_fault = result.message
            case jobs.MontageBound():
                assert result.progress.model
                extractor = self.recipe.make_extractor(result.montage)
                self.sitting.montage = result.montage
                self.sitting.decoder = Decoder(extractor, None, result.progress.model)
                self.sitting.apply(result.progress)
                self._binding = False
                self._bind()
            case jobs.MontageRefused():
                self.intake, self.refusal, self._binding = None, result.message, False
            case jobs.SittingOpened():
                self.sitting.abandon(Rejection("session_ended", "the sitting ended before its window did"), now)
                self._begin(result)
                self._outputs.reply(result.ticket, self._session_reply())
                self._resume()
            case jobs.SittingRefused():
                self._outputs.reply(result.ticket, Refusal("bad_profile", result.message).reply())
                if result.ticket is None and self.sitting.profile != self.recipe.config.profile:
                    # The sitting timed out and cannot be ended, and whoever comes next must not teach this model.
                    self._desk.handle(None, commands.SetMode(mode="practice"), now)
                self._resume()

    def step(self, now: float) -> bool:
        """Resolves one trial whose time has come. Call it until it says that there was none."""
        self._now = now
        if self._deferred is not None:
            return False
        sitting, intake = self.sitting, self.intake
        if self._binding:
            intake = None
        if trial := sitting.agenda.first():
            window = intake.path.cut(trial.start) if intake else None
            if window is None and now > trial.deadline:
                window = Rejection("stream_mismatch", self.refusal) if self.refusal else self.silence
            if isinstance(window, Rejection):
                sitting.reject(sitting.agenda.pop(), window, now)
                return True
            if window is not None and intake:
                if predicted := sitting.predict(sitting.agenda.pop(), window, now):
                    sitting.digest(trial, window, *predicted, intake, now)
                return True
        if self._desk.continuous and intake and self._desk.continuous.step(intake, now):
            return True
        outcome = sitting.selections.next_idle(now)
        sitting.conclude(outcome)
        return outcome is not None

    def reconfigure(self, recipe: Recipe) -> None:
        """Takes up other gate settings."""
        self.recipe = self._desk.recipe = recipe
        for gate in self.sitting.gates.values():
            gate.adopt(recipe.gate_policy(self._plan))

    def publish(self, event: Event, now: float) -> None:
        self._seq += 1
        self._outputs.publish(event, self.envelope(now))

    def envelope(self, now: float) -> Envelope:
        return Envelope(self._seq, now, self.sitting.profile, self.sitting.name, self.run)

    @property
    def is_attached(self) -> bool:
        """Whether a connected stream is being taken in."""
        return self.intake is not None and self.intake.description is self._description

    def _take_marker(self, text: str, onset: float, now: float) -> None:
        try:
            command = marker_command(text, onset, self._marker_classes)
        except Refusal as refusal:
            self._outputs.reply(None, refusal.reply())
            return
        if isinstance(command, commands.AnnounceTrial) and onset < self.switched_at:
            why = "its marker dates from before this sitting"
            self.publish(TrialRejected(command.trial_id or self._new_id(), onset, "session_ended", why), now)
        elif command:
            self.command(None, command, now)

    def _begin(self, opened: jobs.SittingOpened) -> None:
        def publish(event: Event) -> None:
            self.publish(event, self._now)

        recipe, submit = self.recipe, self._outputs.submit
        self.sitting = Sitting(recipe, opened, self._now, publish, submit, self._plan)
        continuous = (
            ContinuousControl(recipe, self.sitting, publish, self._new_id) if recipe.config.trial.every else None
        )
        self._desk = Desk(recipe, self.sitting, continuous, submit, self._new_id)
        if self._description:
            self.sitting.host = self._description.host
        else:
            self.intake = None

    def _start_session(self, ticket: jobs.Ticket, command: commands.StartSession) -> None:
        if command.token is not None and command.token == self.sitting.token:
            self._outputs.reply(ticket, self._session_reply())
            return
        self._deferred, self.switched_at = deque(), self._now
        self._outputs.submit(jobs.OpenSitting(ticket, command.profile, command.token))

    def _session_reply(self) -> Reply:
        sitting = self.sitting
        return {"ok": True, "profile": sitting.profile, "session": sitting.name, "n_labels": sitting.progress.n_labels}

    def _resume(self) -> None:
        deferred, self._deferred = self._deferred or (), None
        self._attach()
        for ticket, command, arrival in deferred:
            self.command(ticket, command, arrival)

    def _attach(self) -> None:
        """Fits the stream to the sitting's profile. A new connection starts a new path, as its scale may differ."""
        description, sitting, self.refusal = self._description, self.sitting, None
        if description is None:
            return
        try:
            path = open_path(self.recipe, description, sitting.montage if sitting.progress.n_labels else None)
        except ConfigError as error:
            self.intake, self.refusal = None, str(error)
            return
        intake = Intake(self._new_id(), description, path, self._keeps_signal)
        if self.intake and self.is_attached and self.intake.montage == intake.montage:
            intake = self.intake
            intake.forget_stored()
        elif self._keeps_signal:
            path.reserve()
        self.intake = intake
        self._bind()

    def _bind(self) -> None:
        if self.intake and self.intake.montage != self.sitting.montage and not self._binding and self._deferred is None:
            self._binding = True
            self._outputs.submit(jobs.BindMontage(self.intake.montage))

    def _new_id(self) -> str:
        self.n_ids += 1
        # A client may have counted on from an id that it was given.
        while self.sitting.agenda.knows(name := f"{self.run}-{self.n_ids}"):
            self.n_ids += 1
        return name
