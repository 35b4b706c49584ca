"""Trigger lines, live and in files, against `mne.find_events`."""

import json

import mne
import numpy as np
import pytest
import tomli_w
from support.commands import bcid
from support.paths import RATE, describe, make_path, noise
from support.signals import CHANNELS, MOTOR

CUES = {**MOTOR, "classes": {"left": "1", "right": "2"}}


def events(line, rng=None, codes=(), **stream):
    """(sample, code), from chunks of random sizes or of one sample."""
    data, stamps = noise(len(line) / RATE, 2)
    data = np.column_stack((data, line))
    path, found, first = make_path(describe(["C3", "C4", "TRG"]), stream, codes=codes), [], 0
    while first < len(data):
        stop = first + (int(rng.integers(0, 3) * rng.integers(1, 40)) if rng else 1)
        found += path.push(data[first:stop], stamps[first:stop])
        first = stop
    return [(round(onset * RATE), int(code)) for onset, code in found]


def by_mne(line, **options):
    raw = mne.io.RawArray([line], mne.create_info(["STI"], RATE, "stim"), verbose="error")
    return [(sample, code) for sample, _, code in mne.find_events(raw, verbose="error", **options).tolist()]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("idle", "mask"), [(0, None), (0xFF00, 0xFF), (0xFF00, 0x03)])
def test_cues_with_button_presses_give_mnes_events(seed, idle, mask):
    rng, levels = np.random.default_rng(seed), [0]
    for cue, button in zip(rng.integers(1, 4, 40), rng.choice([16, 32, 128], 40), strict=True):
        both = cue | button
        levels += [[cue], [cue, both, cue], [cue, both, cue, both, cue], [cue, button, cue], [button]][rng.integers(5)]
        levels.append(0)
    line = idle | np.repeat(levels, rng.integers(2, 9, len(levels)))
    assert events(line, rng, trigger_mask=mask) == by_mne(line, mask=mask)


@pytest.mark.parametrize("seed", range(6))
def test_any_line_gives_all_of_mnes_events_and_only_changes_in_any_chunking(seed):
    rng = np.random.default_rng(seed)
    line = np.repeat([0, *rng.integers(0, 12, 200), 0], rng.integers(2, 6, 202))
    assert set(by_mne(line)) < set(events(line, rng)) < set(by_mne(line, consecutive=True))
    restless = np.repeat([0, *rng.integers(0, 8, 300), 0, 0], rng.integers(1, 3, 303))
    assert events(restless, rng) == events(restless)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ([0, 1, 1, 9, 9, 1, 1, 0], [(1, 1), (3, 9)]),
        ([0, 2, 2, 1, 1, 0], [(1, 2), (3, 1)]),
        ([0, 3, 3, 1, 1, 0], [(1, 3), (3, 1)]),
        ([0, 1, 1, 2, 2, 1, 1, 2, 2], [(1, 1), (3, 2), (7, 2)]),
        ([0, 1, 0, 2, 1, 0], [(1, 1), (3, 2), (4, 1)]),
        ([0, 1, 3, 3, 2, 0], [(2, 3)]),
        ([0, 2, 2, 3, 1, 1, 0], [(1, 2), (4, 1)]),
        ([1, 1, 9, 9, 1, 1, 0], [(2, 9)]),
        ([256, 257, 256, 256, 258, 258, 256, 256], [(1, 257), (4, 258)]),
        ([255, 1, 1, 255, 255, 1, 1, 255, 255], [(1, 1), (3, 255), (5, 1), (7, 255)]),
        ([-256, -255, -255, -256, -256], [(1, 0xFF01)]),
    ],
)
def test_what_real_lines_do(line, expected):
    assert events(line) == expected


@pytest.mark.parametrize(
    ("levels", "seconds", "trials"),
    [
        *[([0, 1, other, 1, 0], seconds, {1: 1}) for other in (8, 9, 11, 101) for seconds in (0.1, 1)],
        ([0, 1, 9, 1, 0], 3, {1: 1}),
        ([0, 1, 2, 1, 0], 0.1, {1: 1, 2: 2}),
        ([0, 8, 9, 1, 0], 0.1, {2: 1}),
        ([0, 4, 5, 1, 0], 1, {2: 1}),
        ([0, 2, 3, 1, 0], 0.1, {1: 2, 2: 3, 3: 1}),
        ([0, 1, 2, 1, 2, 1], 1, {1: 1, 2: 2, 3: 1, 4: 2, 5: 1}),
        ([1, 2, 1, 2, 1], 2, {1: 2, 2: 1, 3: 2, 4: 1}),
        ([0, 1, 3, 1, 3, 1], 2, {1: 1, 2: 3, 3: 1, 4: 3, 5: 1}),
        ([0, 1, 8, 1, 8, 2], 2, {1: 1, 3: 1, 5: 2}),
    ],
)
def test_each_cue_gives_one_trial(levels, seconds, trials):
    """`trials` gives the class code that begins with each level."""
    n = round(seconds * RATE)
    found = events(np.repeat(levels, n), np.random.default_rng(0), codes=("1", "2", "3"))
    assert [event for event in found if event[1] <= 3] == [(n * place, code) for place, code in trials.items()]


def cued_line(idle):
    """A button during the first cue, then one code directly after another. The trials are at 2, 5 and 7 s."""
    return idle + np.repeat([0, 0, 1, 9, 1, 2, 2, 1, 0, 0], RATE)


def write_fif(path, line, kind="stim"):
    info = mne.create_info([*CHANNELS, "Trigger"], RATE, ["eeg"] * 4 + [kind])
    raw = mne.io.RawArray(np.vstack((noise(10, 4)[0].T * 1e-6, line)), info, verbose="error")
    raw.save(path, fmt="double", verbose="error")


def write_csv(path, line):
    header = ",".join(["timestamps", *CHANNELS, "Marker0"])
    data, stamps = noise(10, 4)
    np.savetxt(path, np.column_stack((stamps, data, line)), "%.4f", ",", header=header, comments="")


@pytest.fixture
def config(tmp_path):
    (tmp_path / "bcid.toml").write_text(tomli_w.dumps(CUES))
    return tmp_path / "bcid.toml"


@pytest.mark.parametrize("idle", [0, 0xFF00, -256, 2**30])
@pytest.mark.parametrize(
    ("name", "write"),
    [("a_raw.fif", write_fif), ("b_raw.fif", lambda *given: write_fif(*given, "misc")), ("a.csv", write_csv)],
)
def test_every_reader_gives_the_same_trials(tmp_path, config, name, write, idle):
    write(tmp_path / name, cued_line(idle))
    mask = ["--set", "stream.trigger_mask=0xFF"] if idle else []
    bcid("evaluate", config, tmp_path / name, "--no-controls", "--trials", tmp_path / "rows.jsonl", *mask)
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert [(round(row["onset"], 3), row["class"]) for row in rows] == [(2, "left"), (5, "right"), (7, "left")]


def test_a_line_that_idles_high_leads_to_the_mask(tmp_path, config):
    write_fif(file := tmp_path / "a_raw.fif", cued_line(0xFF00))
    assert "stream.trigger_mask = 0xFF" in bcid("evaluate", config, file, code=65)
    assert "0xFF" in bcid("check", config, "--set", "stream.trigger_mask=FF", code=78)
