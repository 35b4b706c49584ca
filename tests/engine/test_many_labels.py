"""A profile that has grown: what the model remembers of it, and what may be pruned."""

import sqlite3

import numpy as np
import pytest
import tomli_w
from bcid.features.base import Extractor
from bcid.storage import pruning
from bcid.storage.inspection import summarize
from bcid.storage.raw_signal import RawSignal
from bcid.worker.label_index import ENTRY, n_forgotten, remembered
from support.commands import bcid
from support.signals import MOTOR, labels_for, write_recording


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(Extractor, "memory", 12)
    monkeypatch.setattr(Extractor, "label_memory", 16)
    monkeypatch.setattr(pruning, "SPARE_ROWS", 4)


def model_of(it):
    trainer = it.sessions.handler.trainer
    return trainer.model.snapshot.predict_proba(np.random.default_rng(0).normal(size=(8, trainer._width)) / 3)


def play(it, n_trials, labelled_every):
    for index, doing in enumerate(labels_for(n_trials)):
        label = {} if index % labelled_every else {"label": doing}
        it.trial(doing, lead_in=0.5, trial_id=f"t{index}", **label)


def test_the_latest_labels_are_remembered_and_some_of_every_class():
    labels = np.zeros(400, ENTRY)
    labels["key"], labels["y"][:10], labels["y"][11::2] = np.arange(400), 2, 1
    assert remembered(labels[:107], 96, 3)["key"].tolist() == list(range(107))
    assert remembered(labels, 96, 3)["key"].tolist() == [6, 7, 8, 9, *range(300, 400)]
    for count in range(1, 400):
        if n_forgotten(count, 96) == n_forgotten(count - 1, 96):
            assert np.array_equal(remembered(labels[:count], 96, 3)[:-1], remembered(labels[: count - 1], 96, 3))


def test_past_its_memory_a_restart_and_an_undo_give_the_same_model(lab, short_memory):
    it = lab(profile="anna")
    play(it, 30, labelled_every=1)
    before, trainer = model_of(it), it.sessions.handler.trainer
    assert it.n_labels == 30 and len(trainer._y) == 16
    it.ok("undo", trial_id="t29")
    assert not np.allclose(model_of(it), before)
    it.ok("label", trial_id="t29", label=labels_for(30)[29])
    assert model_of(it) == pytest.approx(before, abs=1e-10)
    it.start()
    assert model_of(it) == pytest.approx(before, abs=1e-10)


def test_a_bounded_profile_stays_small_and_predicts_the_same(lab, short_memory):
    free, bounded = lab(profile="free", review={"pool": 10}), lab(profile="bounded", review={"pool": 10})
    bounded.pipeline.config.storage.__dict__["max_mb"] = 0.01  # Below what the setting allows, to keep this short.
    for it in (free, bounded):
        play(it, 90, labelled_every=3)
    store = bounded.sessions.handler.store
    assert pruning.used_bytes(store) < 0.8 * pruning.used_bytes(free.sessions.handler.store)
    assert bounded.error("label", trial_id="t1", label="left") == "too_old"
    assert store.n_adapted(1) == 90 and bounded.n_labels == 30
    for it in (free, bounded):
        it.start()
        it.ok("undo", trial_id="t3")
        it.ok("discard", trial_id="t80")
        it.teach(labels_for(8))
    assert [each["proba"] for each in bounded.of("prediction")] == [each["proba"] for each in free.of("prediction")]
    bounded.restart(preprocessing={"band": [7, 28]})
    assert 0 < bounded.engine.session.progress.n_set_aside < 37 == store_labels(bounded)


def store_labels(it):
    return it.sessions.handler.store.n_labels()


def test_prune_shrinks_the_file_and_keeps_the_model_and_what_was_learned(lab, tmp_path, monkeypatch):
    state, config, file = tmp_path / "state", tmp_path / "c.toml", tmp_path / "a_raw.fif"
    config.write_text(tomli_w.dumps({**MOTOR, "profile": "anna", "state_dir": str(state)}))
    write_recording(file, labels_for(70))
    bcid("calibrate", config, file)
    it, path = lab(profile="anna", state_dir=str(state)), state / "profiles/anna.sqlite"
    before, command = model_of(it), ("profile", "prune", "anna", "--max-mb", 0, "--state-dir", state)
    assert "in use" in bcid(*command, "--yes", code=1)
    it.close()
    size = path.stat().st_size
    bcid(*command, answer="n", code=1)
    with monkeypatch.context() as patch:
        patch.setattr(RawSignal, "_drop", fill_disk)
        assert "disk is full" in bcid(*command, "--yes", code=1)
    assert path.stat().st_size >= size and summarize(path, check=True).labels.total() == 70
    assert "keeps its 70 labels" in bcid(*command, answer="y")
    assert path.stat().st_size < size - 150_000
    assert "Added 0 labels" in bcid("calibrate", config, file)
    it.start()
    assert np.array_equal(model_of(it), before)
    with it.sessions.handler.store.transaction():
        it.sessions.handler.store.set_facts(fitted_by="0.0.1")
    it.close()
    assert "another version" in bcid(*command, "--yes", code=1)


def fill_disk(*_):
    raise sqlite3.OperationalError("database or disk is full")
