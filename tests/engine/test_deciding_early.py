"""`trial.earliest` with a paradigm that the engine cannot know: a tone on one of two electrodes."""

import numpy as np
import pytest
from bcid.config.loading import make_config
from bcid.contracts import ContractError, check_plugin
from bcid.errors import ConfigError
from bcid.storage.store import floats
from support.lab import Lab
from support.signals import CHANNELS, MOTOR, RATE

PLUGIN = """
import numpy as np
from bcid.features.base import Extractor, Fit
from bcid.features.head_prior import logit_prior
from bcid.paradigms.base import Paradigm

BLOCKS = []

class Energy(Extractor):
    decides_early = True

    def summarize(self, window):
        return np.square(window[:2]).sum(1) / 5000

    def fit(self, training):
        return Fit(logit_prior(2))

    def accumulator(self, alignment, transform):
        total = np.zeros(2)

        def add(block):
            BLOCKS.append(block.shape[1])
            return np.add(total, self.summarize(block), out=total)

        return add

class Tones(Paradigm):
    name, extractor, decides_early = "tones", Energy, True
"""
PRESET = """paradigm = "tones"
classes = { first = "first", second = "second" }
preprocessing = { band = [8.0, 40.0] }
trial = { start = 0.1, earliest = 0.3, stop = 3.0 }
"""


@pytest.fixture
def open_lab(tmp_path):
    (tmp_path / "tones.py").write_text(PLUGIN)
    (tmp_path / "preset.toml").write_text(PRESET)
    task = {"paradigm": str(tmp_path / "tones.py"), "classes": {"first": "first", "second": "second"}, "profile": "p"}
    opened = []

    def make(**settings):
        opened.append(Lab(tmp_path / str(len(opened)), task, **settings))
        opened[-1].push(tone(3.0, 0, seed=99))
        return opened[-1]

    yield make
    for it in opened:
        it.close()


def tone(seconds, size, seed=0):
    data = np.random.default_rng(seed).normal(0, 5, (round(seconds * RATE), len(CHANNELS)))
    data[:, 0] += size * np.sin(2 * np.pi * 20 * np.arange(len(data)) / RATE)
    return data


def run(it, data, chunk=None, **fields):
    trial_id = it.ok("trial", onset=it.now, **fields)["trial_id"]
    for first in range(0, len(data), chunk or len(data)):
        part = data[first : first + (chunk or len(data))]
        stamps, it.now = it.now + np.arange(len(part)) / RATE, it.now + len(part) / RATE
        it.engine.samples(part, stamps, it.now)
        it.settle()
    return trial_id


def rows(it):
    return [floats(row) for (row,) in it.sessions.handler.store.connection.execute("SELECT row FROM trials")]


def test_a_trial_ends_at_the_first_look_that_is_sure_whatever_the_chunks(open_lab):
    events = [(it := open_lab()).outcome(run(it, tone(4, 12), chunk)) for chunk in (1, 7, 100, None)]
    assert len({event["seconds"] for event in events}) == 1 and 0.5 < events[0]["seconds"] < 2.5
    assert [event["proba"]["first"] for event in events] == pytest.approx([events[0]["proba"]["first"]] * 4, abs=1e-6)
    assert events[0]["proba"]["first"] >= 0.95 and events[0]["age"] < 2 / RATE
    a_look_less = open_lab(trial={"stop": events[0]["seconds"] - round(0.05 * RATE) / RATE})
    assert 0.9 < a_look_less.outcome(run(a_look_less, tone(4, 12)))["proba"]["first"] < 0.95


def test_it_ends_neither_before_earliest_nor_after_stop(open_lab):
    it = open_lab()
    assert it.outcome(run(it, tone(4, 45)))["seconds"] == pytest.approx(0.3, abs=1 / RATE)
    assert it.outcome(run(it, tone(4, 0)))["seconds"] == pytest.approx(3.0, abs=1 / RATE)
    for settings in ({"trial": {"earliest": 3.0}}, {"selection": {"confidence": 1}}):
        it = open_lab(**settings)
        assert it.outcome(run(it, tone(4, 45)))["seconds"] == pytest.approx(3.0, abs=1 / RATE)


def test_each_sample_is_decoded_once(open_lab):
    it = open_lab()
    blocks = it.engine.session.decoder.extractor.summarize.__globals__["BLOCKS"]
    blocks.clear()
    run(it, tone(4, 0), 10)
    assert sum(blocks) == round(2.9 * RATE) and max(blocks[1:]) == round(0.05 * RATE)


def test_the_next_trial_ends_one_that_is_unsure(open_lab):
    it = open_lab()
    unsure, sure = run(it, tone(1, 0), 10), run(it, tone(1, 45), 10)
    assert 1.05 <= it.outcome(unsure)["seconds"] <= 1.1 and it.outcome(sure)["seconds"] < 0.4


@pytest.mark.parametrize("label", [None, "first"])
def test_signal_after_a_decision_is_in_no_row_even_after_a_rebuild(open_lab, label):
    first, second, data = open_lab(), open_lab(), tone(4, 12)
    decided = first.outcome(run(first, data, label=label))
    data[round(decided["seconds"] * RATE) :] *= -3
    assert second.outcome(run(second, data, label=label))["proba"] == decided["proba"]
    before = rows(first)
    for it in (first, second):
        it.restart(preprocessing={"band": [8.5, 40.0]})
    np.testing.assert_array_equal(rows(first), rows(second))
    assert not np.array_equal(rows(first), before) and np.allclose(rows(first), before, rtol=0.1)


def test_an_artifact_rejects_a_running_trial_at_once(open_lab):
    it, data = open_lab(), tone(1, 0)
    data[RATE // 2, 3] = 5000
    assert it.outcome(run(it, data, 10))["reason"] == "artifact"


def test_an_electrode_that_stays_dead_delays_no_decision(open_lab):
    it, data = open_lab(), np.vstack([tone(12, 0), tone(4, 12)])
    data[:, 3] = np.nan
    it.push(data[: 12 * RATE])
    event = it.outcome(run(it, data[12 * RATE :], 10))
    assert event["repaired"] == [CHANNELS[3]] and event["seconds"] < 2.5


def test_the_contract_finds_an_accumulator_that_forgets(open_lab, tmp_path):
    check_plugin("paradigms", "tones.py", base_dir=tmp_path)
    (tmp_path / "forgets.py").write_text(PLUGIN.replace(", out=total", ""))
    with pytest.raises(ContractError, match="accumulator"):
        check_plugin("paradigms", "forgets.py", base_dir=tmp_path)


@pytest.mark.parametrize(
    ("trial", "cause"),
    [({"earliest": 1.0}, "whole window"), ({"earliest": 9.0}, "must lie between"), ({"earliest": 0.5}, "must lie")],
)
def test_the_setting_is_refused_where_it_cannot_work(tmp_path, trial, cause):
    with pytest.raises(ConfigError, match=f"trial.earliest.*{cause}"):
        make_config({**MOTOR, "trial": {"start": 0.5, "stop": 2.5, **trial}}, tmp_path)
