"""One open profile during one session. Memory changes only after the write that it reflects has been committed."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bcid.active_learning.gate import Decision
from bcid.active_learning.watch import Verdict
from bcid.arrays import NamedArrays
from bcid.engine import jobs
from bcid.engine.learner import early_trials, is_refresh
from bcid.engine.pipeline import ChannelLayout, Pipeline
from bcid.engine.selections import REMEMBERED
from bcid.engine.trial_queue import REMEMBERED_IDS
from bcid.protocol.commands import OpenSelection, Targeted, Undo
from bcid.protocol.events import Calibration, LabelRequest, ModelUpdated
from bcid.protocol.names import Mode
from bcid.protocol.replies import Effect
from bcid.storage.database import StoreError
from bcid.storage.store import Record, Store, floats, summary_of
from bcid.storage.uptime import boot, uptime
from bcid.worker.labels import LabelWriter
from bcid.worker.rebuild import reset_channel_layout
from bcid.worker.trainer import Trainer

RELEASE_EVERY = 20
"""Signal that has left the pool is dropped once in this many trials."""


def note_activity(store: Store) -> None:
    store.set_facts(active=[boot(), uptime()])


def active_at(store: Store) -> float | None:
    """The uptime of the last session's last prediction or start, unless the computer has been started since."""
    booted, at = store.fact("active", ["", None])
    return at if booted == boot() else None


class Profile:
    def __init__(
        self,
        name: str,
        store: Store,
        pipeline: Pipeline,
        session: Record,
        emit: Callable[[jobs.Result], None],
        checkpoints: bool = True,
        learns: bool = True,
    ) -> None:
        """One that does not learn only stores, as is needed while the store's rows are not the pipeline's."""
        self.name, self.store, self.pipeline, self._emit = name, store, pipeline, emit
        self._session, self.session_key, self.session = session, session["key"], session["name"]
        self._checkpoints = checkpoints
        self.labels = LabelWriter(store, self.session_key, pipeline.config, session["frozen_at"])
        self.mode: Mode = session["mode"]
        self._calibration: str = session["calibration"]
        self._n_adapted = store.n_adapted(self.session_key)
        self._n_earlier = store.n_adapted_before(self.session_key)
        self._step = self.n_labels = self._n_session_labels = self._n_right = self.n_set_aside = 0
        self.channel_layout = store.channel_layout()
        self.trainer = (
            Trainer(store, pipeline, self.channel_layout, self.session_key) if self.channel_layout and learns else None
        )
        self._relearn(refresh=True, restart_watch=True)

    def opened(self) -> jobs.SessionOpened:
        store, session, key = self.store, self._session, self.session_key
        checkpoint = store.checkpoint_of(session)
        if checkpoint.alignment is None and self.trainer:
            checkpoint = replace(checkpoint, alignment=self.trainer.extractor.start(self._previous_alignment()))
        selections = store.selections(key, REMEMBERED)
        return jobs.SessionOpened(
            profile=self.name,
            session=self.session,
            token=session["token"],
            store=store.location,
            mode=session["mode"],
            active_at=active_at(store) or uptime(),
            n_trials=store.n_trials(),
            tally=store.tally(key),
            onsets=store.onsets(key, REMEMBERED_IDS),
            selections=[(OpenSelection.model_validate_json(s["definition"]), bool(s["ended"])) for s in selections],
            channel_layout=self.channel_layout,
            checkpoint=checkpoint,
            progress=self.progress(),
        )

    def progress(self, with_model: bool = True) -> jobs.Progress:
        model = self.trainer.learner.model if self.trainer and with_model else None
        frozen_at = self.labels.frozen_at
        version = self._step if frozen_at is None else frozen_at
        calibration = self._calibration if self.pipeline.stopping_rule else "off"
        counts = self.n_labels, self._n_session_labels, self._n_right
        n_doubted = self.trainer.n_doubted if self.trainer else 0
        return jobs.Progress(model, version, *counts, calibration, self.n_set_aside, n_doubted)

    def bind(self, channel_layout: ChannelLayout) -> None:
        """In memory alone, so that predictions start even on a full disk. `save_montage` follows."""
        trainer = Trainer(self.store, self.pipeline, channel_layout, self.session_key)
        trainer.learner.refresh(trainer.rows([]), trainer.rows([]), trainer.indices([]))
        self.channel_layout, self.trainer, self._n_adapted, self._n_earlier = channel_layout, trainer, 0, 0

    def save_channel_layout(self) -> None:
        with self.store.transaction():
            reset_channel_layout(self.store, self.channel_layout)
        self.restart_watch()

    def store_trial(self, job: jobs.StoreTrial) -> None:
        store, trial, trainer = self.store, job.trial, self.trainer
        label = job.label or self.labels.selection_label(trial)
        n_adapted = self._n_adapted + trial.adapted
        is_early = trial.adapted and trainer is not None and n_adapted <= early_trials(trainer.extractor)
        refreshes = trial.adapted and self.labels.frozen_at is None and is_refresh(n_adapted, self._n_earlier)
        with store.transaction(durable=label is not None):
            key = store.add_trial(self.session_key, trial, job.question is not None, keep_summary=is_early)
            store.signal.add(job.pieces)
            if self._checkpoints:
                store.set_checkpoint(self.session_key, job.checkpoint)
                store.update_session(self.session_key, last_trial=time.time())
                note_activity(store)
            proba = dict(zip(self.pipeline.classes, trial.proba.tolist(), strict=True))
            request = self._ask(job.question, job.now, proba=proba, trial_id=trial.trial_id, onset=trial.onset)
            if label is not None:
                store.add_label(key, trial.mode, label, by_selection=job.label is None)
            if refreshes:
                store.set_facts(refreshed_through=key)
            if refreshes and is_early:
                self._derive_early_rows(job.checkpoint.alignment or {})
            self._release_signal(key)
        self._n_adapted = n_adapted
        if request:
            self._emit(jobs.Publish(request))
        if trainer is None:
            return
        verdict = trainer.watch_trial(trial.row) if trial.adapted else None
        if label is not None or refreshes:
            self._learn(refresh=refreshes)
        self._announce(verdict)

    def store_rejection(self, job: jobs.StoreRejection) -> None:
        with self.store.transaction():
            self.store.add_rejection(self.session_key, job.trial_id, job.onset, job.reason)

    def store_signal(self, job: jobs.StoreSignal) -> None:
        with self.store.transaction():
            self.store.signal.add(job.pieces)

    def store_wiring(self, job: jobs.StoreWiring) -> None:
        with self.store.transaction():
            self.store.set_facts(wiring=vars(job.wiring))

    def store_selection(self, job: jobs.StoreSelection) -> None:
        with self.store.transaction(durable=job.selection.label is not None):
            self.store.add_selection(self.session_key, job.selection)

    def close_selection(self, job: jobs.CloseSelection) -> None:
        stored = self.store.selection(self.session_key, job.selection_id)
        question = job.question if stored and stored["label"] is None else None
        with self.store.transaction():
            self.store.update_selection(self.session_key, job.selection_id, ended=True, asked=question is not None)
            if self._checkpoints:
                self.store.set_checkpoint(self.session_key, job.checkpoint)
            request = self._ask(
                question, job.now, proba=job.proba, selection_id=job.selection_id, options=list(job.proba)
            )
        if request:
            self._emit(jobs.Publish(request))

    def set_mode(self, mode: Mode) -> None:
        before = self.labels.frozen_at
        frozen_at = None if mode != "frozen" else self._step if before is None else before
        with self.store.transaction(durable=True):
            self.store.update_session(self.session_key, mode=mode, frozen_at=frozen_at)
        self.labels.frozen_at, self.mode = frozen_at, mode
        if frozen_at is None and before not in (None, self._step):
            self._relearn(restart_watch=True)
            self._announce_model()

    def perform(self, job: jobs.Perform, command: Targeted, session: int) -> Effect:
        """A label, skip or undo, in this session or an earlier one of the profile."""
        with self.store.transaction(durable=True):
            self.store.signal.add(job.pieces)
            done = replace(self.labels, session=session).perform(command, job.now, job.windows)
        for request in done.reopened if session == self.session_key else ():
            self._emit(jobs.Publish(request))
        if self.trainer is None or self.store.fact("step", 0) == self._step:
            return done.effect
        if isinstance(command, Undo):
            self._relearn(restart_watch=True)
            self._announce_model()
        else:
            self._learn()
        return done.effect

    def reconfigure(self, pipeline: Pipeline) -> None:
        self.pipeline, self.labels.config = pipeline, pipeline.config
        self.restart_watch()
        self._emit(self.progress(with_model=False))

    def restart_watch(self) -> None:
        if self.trainer:
            self.trainer.restart_watch(
                self.pipeline, self._learned(self.store.labelled()), self._calibration == "calibrated"
            )

    def _learn(self, refresh: bool = False) -> None:
        assert self.trainer
        fresh, frozen = self.store.labelled(self._step), self.labels.frozen_at is not None
        if refresh:
            self._relearn(refresh=True)
        else:
            self._count(fresh)
            self.trainer.add(self._learned(fresh))
        if not fresh:
            self._emit(self.progress(with_model=refresh))
            return
        self._announce_model()
        n_doubted = self.trainer.n_doubted
        self._announce(None if frozen else self.trainer.watch_labels(fresh))
        if self.trainer.n_doubted != n_doubted:
            self._emit(self.progress(with_model=False))

    def _relearn(self, refresh: bool = False, restart_watch: bool = False) -> None:
        labelled = self.store.labelled()
        self.n_labels = self._n_session_labels = self._n_right = 0
        self.n_set_aside = self.store.n_labels() - len(labelled)
        self._count(labelled)
        if self.trainer:
            (self.trainer.refresh if refresh else self.trainer.refit)(self._learned(labelled))
        if restart_watch:
            self.restart_watch()

    def _learned(self, labelled: list[Record]) -> list[Record]:
        frozen_at = self.labels.frozen_at
        return labelled if frozen_at is None else [trial for trial in labelled if trial["step"] <= frozen_at]

    def _count(self, labelled: list[Record]) -> None:
        ours = [trial for trial in labelled if trial["sitting"] == self.session_key]
        self._step = self.store.fact("step", 0)
        self.n_labels += len(labelled)
        self._n_session_labels += len(ours)
        self._n_right += sum(self.pipeline.classes[floats(trial["proba"]).argmax()] == trial["label"] for trial in ours)

    def _announce_model(self) -> None:
        is_frozen = self.labels.frozen_at is not None
        progress = self.progress(with_model=not is_frozen)
        self._emit(progress)
        if not is_frozen:
            self._emit(jobs.Publish(ModelUpdated(progress.n_labels, progress.model_version)))

    def _announce(self, verdict: Verdict | None) -> None:
        if verdict is None:
            return
        if verdict.state != self._calibration:
            self._calibration = verdict.state
            self._emit(self.progress(with_model=False))
            # Were this lost, a restart would only judge the calibration again.
            with contextlib.suppress(StoreError), self.store.transaction():
                self.store.update_session(self.session_key, calibration=verdict.state)
        self._emit(jobs.Publish(Calibration(**vars(verdict))))

    def _ask(self, question: Decision | None, now: float, **about: Any) -> LabelRequest | None:
        if question is None:
            return None
        expires = now + self.pipeline.config.gate.request_seconds
        threshold = question.score if question.threshold is None else question.threshold
        strategy = self.pipeline.gate_strategy.name
        request = LabelRequest(question.score, threshold, strategy, question.reason, expires, **about)
        self.store.add_request(self.session_key, request, now)
        return request

    def _derive_early_rows(self, alignment: NamedArrays) -> None:
        assert self.trainer
        for trial in self.store.early_trials(self.session_key):
            if (row := self.trainer.row(alignment, summary_of(trial))) is not None:
                self.store.set_row(trial["key"], row)

    def _release_signal(self, key: int) -> None:
        if self._checkpoints and key % RELEASE_EVERY == 0:
            released, through = self.store.fact("released_through", 0), key - self.pipeline.config.review.pool
            if through > released:
                self.store.signal.release(released, through)
                self.store.set_facts(released_through=through)

    def _previous_alignment(self) -> NamedArrays | None:
        alignments = (self.store.checkpoint_of(session).alignment for session in reversed(self.store.sessions()))
        return next((alignment for alignment in alignments if alignment is not None), None)
