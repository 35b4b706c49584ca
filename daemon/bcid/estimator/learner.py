"""One person's model, kept as the daemon keeps it: by its job handler and trainer, on a profile in memory."""

import hashlib
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcid.arrays import Floats
from bcid.config.schema import Config
from bcid.engine import jobs
from bcid.engine.decoder import Decoder, probe_window
from bcid.engine.pipeline import ChannelLayout, Pipeline
from bcid.errors import BcidError, ConfigError
from bcid.features.base import Extractor
from bcid.io.pipelines import load_pipeline
from bcid.storage.database import in_memory
from bcid.storage.store import Store
from bcid.worker.job_handler import JobHandler

NO_SIGNAL = jobs.SignalSpan("", 0, 0, 0, 0, 0.0, None, ())


class Learner:
    def __init__(self, pipeline: Pipeline, profile: bytes | None, unlabelled: dict[bytes, int] | None = None) -> None:
        """`profile` is a serialised store whose rows are those of the pipeline."""
        self.pipeline, connection = replace(pipeline, stopping_rule=None), in_memory(any_thread=True)
        weakref.finalize(self, connection.close)
        if profile:
            connection.deserialize(profile)
        self.store = Store(connection, "memory")
        self._unlabelled = unlabelled or {}
        """The key of each trial that may still get a label, by its summary's digest."""

    @classmethod
    def blank(cls, pipeline: Pipeline, channel_layout: ChannelLayout) -> Self:
        learner = cls(pipeline, None)
        learner.store.set_channel_layout(channel_layout)
        learner.begin_session()
        return learner

    def __reduce__(self) -> tuple[Any, ...]:
        """The model is a function of the store. Plugins are loaded again, since another process cannot import them."""
        pipeline, profile = self.pipeline, self.store.connection.serialize()
        return _restore, (pipeline.config, pipeline.folder, pipeline.signature, profile, self._unlabelled)

    @property
    def extractor(self) -> Extractor:
        return self.decoder.extractor

    def begin_session(self) -> None:
        with self.store.transaction():
            self.store.begin_session(f"session {len(self.store.sessions()) + 1}")
        self.open()

    def open(self) -> None:
        self._handler = JobHandler("decoder", self.store, self.pipeline, lambda result: None, checkpoints=False)
        trainer = self._handler.trainer
        assert trainer.extractor
        self.decoder = Decoder(trainer.extractor, self._handler.opened().checkpoint.alignment, trainer.model)
        self.summary_shape = trainer.extractor.summarize(probe_window(trainer.extractor)).shape
        self._is_stale = self._has_refreshed = False
        self._train()

    def learn(self, summaries: Floats, labels: Sequence[str | None]) -> None:
        """Trials in the order recorded. The label of one that came earlier without it goes to that trial.

        The model depends on the store alone, so it is fitted between trials only for a prediction that `fit` reads.
        """
        try:
            for summary, label in zip(summaries, labels, strict=True):
                digest = hashlib.blake2b(summary.tobytes()).digest() if label is None or self._unlabelled else b""
                if digest not in self._unlabelled:
                    self._add(summary.reshape(self.summary_shape), label)
                    self._unlabelled |= {digest: self.store.last_key()} if label is None else {}
                elif label is not None:
                    self.store.add_label(self._unlabelled.pop(digest), "learn", label)
                self._is_stale = True
        finally:
            self.store.set_checkpoint(self._handler.key, jobs.Checkpoint(self.decoder.alignment))
        self._train()

    def _add(self, summary: Floats, label: str | None) -> None:
        decoder, layout = self.decoder, self.extractor.layout
        row, proba = self.extractor.row(decoder.alignment, summary), np.equal(layout.classes, label or "") * 1.0
        if not np.isfinite(row).all():
            raise ValueError("The features of an epoch are not finite.")
        if layout.continuous or self.extractor.reads_prediction(is_labelled=label is not None):
            self._train()
            proba = decoder.model.snapshot.predict_proba(row[None])[0]
        elif label is None:
            proba += 1 / len(proba)
        decoder.adapt(summary, proba if layout.continuous else None)
        trial = jobs.TrialRecord("", 0.0, "learn", proba, summary, row, NO_SIGNAL, True, layout.continuous)
        job = jobs.StoreTrial(trial, [], jobs.Checkpoint(decoder.alignment), label, None, 0.0)
        self._has_refreshed |= self._handler.commit_trial(job)

    def _train(self) -> None:
        trainer = self._handler.trainer
        if self._is_stale:
            trainer.update(self._has_refreshed)
        self._is_stale = self._has_refreshed = False
        if failure := trainer.progress().failure:
            raise BcidError(failure)
        self.decoder.model = trainer.model


def _restore(config: Config, folder: Path, signature: str, profile: bytes, unlabelled: dict[bytes, int]) -> Learner:
    learner = Learner(load_pipeline(config, folder), profile, dict(unlabelled))
    if learner.pipeline.signature != signature:
        raise ConfigError("this Decoder was saved with other features, or another plugin or prior. Fit it again")
    learner.open()
    return learner
