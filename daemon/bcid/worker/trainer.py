"""Keeps a model, and the verdict on its calibration, in step with what a store holds."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import structlog

from bcid.active_learning.watch import CalibrationWatch, Verdict
from bcid.arrays import Floats, Ints, NamedArrays
from bcid.config.plugins import build
from bcid.engine.decoder import probe_window
from bcid.engine.learner import BACKGROUND_ROWS, Learner
from bcid.engine.pipeline import ChannelLayout, Pipeline
from bcid.engine.selections import flash_target
from bcid.storage.store import Record, Store, floats, stack

log = structlog.get_logger()


class Trainer:
    def __init__(self, store: Store, pipeline: Pipeline, channel_layout: ChannelLayout, session: int) -> None:
        self._store, self._classes, self._session = store, pipeline.classes, session
        self.extractor = pipeline.make_extractor(channel_layout)
        try:
            summary = self.extractor.summarize(probe_window(self.extractor))
            self.n_features: int | None = len(self.extractor.row(self.extractor.start(None), summary))
        except Exception:
            self.n_features = None
        self.learner = Learner(
            pipeline.head, self.extractor, partial(_report, "head"), flash_target(pipeline.config) is None
        )
        self._watch: CalibrationWatch | None = None

    @property
    def n_doubted(self) -> int:
        return self._watch.n_doubted if self._watch else 0

    def refresh(self, labelled: Sequence[Record]) -> None:
        background = self._store.adapted_rows(self._store.fact("refreshed_through", 0), BACKGROUND_ROWS)
        self.learner.refresh(self.rows(background), self.rows(labelled), self.indices(labelled))

    def refit(self, labelled: Sequence[Record]) -> None:
        self.learner.refit(self.rows(labelled), self.indices(labelled))

    def add(self, labelled: Sequence[Record]) -> None:
        self.learner.add(self.rows(labelled), self.indices(labelled))

    def restart_watch(self, pipeline: Pipeline, labelled: Sequence[Record], calibrated: bool) -> None:
        self._watch = None
        if rule := pipeline.stopping_rule:
            n_classes = len(self._classes)
            make_rule, can_swap = partial(build, rule, n_classes=n_classes), flash_target(pipeline.config) is None
            self._watch = watch = CalibrationWatch(make_rule, n_classes, can_swap)
            rows = self.rows(self._store.adapted_rows(self._store.last_key(), BACKGROUND_ROWS, self._session))
            ours = [trial for trial in labelled if trial["sitting"] == self._session]
            _guarded(lambda: watch.resume(rows, stack(ours, "proba", n_classes), self.indices(ours), calibrated))

    def watch_trial(self, row: Floats) -> Verdict | None:
        watch = self._watch
        return _guarded(lambda: watch.observe(row)) if watch else None

    def watch_labels(self, labelled: Sequence[Record]) -> Verdict | None:
        verdict, snapshot = None, self.learner.model.snapshot
        for trial in labelled if self._watch else ():
            assert self._watch
            proba, label = floats(trial["proba"]), self._classes.index(trial["label"])
            latest = _guarded(partial(self._watch.labelled, snapshot, proba, label, floats(trial["row"])))
            # A selection's labels come together, and those after a lapse must not hide it.
            if verdict is None or (latest and verdict.state != "spot_checks_failed"):
                verdict = latest
        return verdict

    def row(self, alignment: NamedArrays, summary: Floats) -> Floats | None:
        try:
            row = self.extractor.row(alignment, summary)
        except Exception as error:
            _report("extractor", error)
            return None
        return row if np.isfinite(row).all() else None

    def rows(self, records: Sequence[Record]) -> Floats:
        return stack(records, "row", len(floats(records[0]["row"])) if records else self.n_features or 0)

    def indices(self, labelled: Sequence[Record]) -> Ints:
        return np.array([self._classes.index(trial["label"]) for trial in labelled], dtype=np.intp)


def _guarded(call: Callable[[], Verdict | None]) -> Verdict | None:
    try:
        return call()
    except Exception as error:
        _report("stopping rule", error)
        return None


def _report(part: str, error: Exception) -> None:
    log.error(f"the {part} raised; its labels are stored all the same", error=repr(error))
