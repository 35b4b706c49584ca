"""Several trigger channels, and programs that send only a port's changes."""

from itertools import pairwise

import numpy as np
import pytest
from bcid.preprocessing.trigger_channels import Triggers
from support.amplifiers import changes_only
from support.paths import RATE, describe, make_path, noise


def events(lines, codes=("1", "2"), types=None, **stream):
    """(sample, marker). They are the same in random chunks and from a file."""
    data, stamps = noise(len(next(iter(lines.values()))) / RATE, 2)
    data, rng = np.column_stack((data, *lines.values())), np.random.default_rng(0)
    path = make_path(describe(["C3", "C4", *lines], types=types and ["EEG", "EEG", *types]), stream, codes=codes)
    ends = np.unique([0, *rng.integers(0, len(data), len(data) // 3), len(data)])
    found = [event for a, b in pairwise(ends) for event in path.push(data[a:b], stamps[a:b])]
    whole = Triggers(path.table, path.table.triggers(), RATE, codes.__contains__).read_all(data, stamps)
    assert path.electrodes == ("C3", "C4")
    found, whole = ([(round(event[0] * RATE), event[1]) for event in each] for each in (found, whole))
    assert found == whole
    return found


def line(*levels):
    return np.repeat(levels, 10)


@pytest.mark.parametrize("idle", [0, -1, 255, 0xFFFF])
@pytest.mark.parametrize("names", [("DIN1", "DIN2"), ("DeviceTrigger", "STETriggerIn"), ("TTL 1", "Markers")])
def test_every_channel_counts_and_one_code_on_two_at_once_is_one_trial(idle, names):
    first, second = line(0, 1, 0, 0, 0, 2, 0, 1, 0), np.roll(line(0, 0, 0, 2, 0, 2, 0, 2, 0), 1)
    found = events(dict(zip(names, (first, np.where(second, second, idle)), strict=True)))
    assert [each for each in found if each[1] in "12"] == [(10, "1"), (31, "2"), (50, "2"), (70, "1"), (71, "2")]


def test_a_class_can_name_its_channel_and_the_setting_chooses_among_them():
    lines = {"DIN1": line(0, 1, 0, 0, 0, 1, 0), "DIN2": line(0, 0, 0, 1, 0, 1, 0)}
    assert events(lines, ("DIN1:1", "DIN2:1")) == [(10, "DIN1:1"), (30, "DIN2:1"), (50, "DIN1:1"), (50, "DIN2:1")]
    assert events(lines, trigger="DIN2") == [(30, "1"), (50, "1")]


@pytest.mark.parametrize(
    ("codes", "other"), [("Markers", "MarkerIndex"), ("STI 014", "STI 001"), ("STETriggerIn", "STETriggerOut")]
)
def test_running_numbers_single_bits_and_outputs_are_no_codes(codes, other):
    assert events({other: line(0, 1, 0), codes: line(0, 2, 0)}, types=["stim", "stim"]) == [(10, "2")]


def test_a_port_that_sends_its_changes_gives_the_ports_own_events():
    rng = np.random.default_rng(0)
    levels = line(0, 2, 0, *rng.choice([0, 0, 1, 2, 8, 9], 80), 0)
    assert events({"TRG": changes_only(levels)}) == events({"TRG": levels})
    assert events({"TRG": np.tile([-1, -1, 1, -1], 3)}) == [(2, "1"), (6, "1"), (10, "1")]


@pytest.mark.parametrize("button", ["DeviceTrigger", "Markers"])
def test_liveamps_button_is_no_cue_once_the_box_has_sent_its_code(button):
    lines = {button: changes_only(line(0, 0, 0, 1, 0, 0, 0)), "STETriggerIn": changes_only(line(0, 1, 0, 0, 0, 2, 0))}
    assert events(lines) == [(10, "1"), (30, f"{button}:1"), (50, "2")]
    assert events(lines, trigger=list(lines)) == [(10, "1"), (30, "1"), (50, "2")]
