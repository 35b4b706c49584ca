from collections import Counter

import mne
import numpy as np
import pytest
from bcid.errors import InputError
from bcid.io.recordings import read_recording
from bcid.preprocessing.settings import StreamSettings
from support.paths import LABELS, RATE, make_path, noise, play, verdict

EVENTS = "onset\tduration\ttrial_type\tvalue\tside\n"


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "sub-01" / "eeg"
    folder.mkdir(parents=True)
    raw = mne.io.RawArray(noise(10)[0].T * 1e-6, mne.create_info(list(LABELS), RATE, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([1.0], [0], ["in the file"]))
    raw.save(folder / "sub-01_task-a_eeg.fif", verbose="error")
    return folder / "sub-01_task-a_eeg.fif"


def markers(run, rows, *wanted, column=None):
    run.with_name("sub-01_task-a_events.tsv").write_text(
        EVENTS + "".join(row.replace(",", "\t") + "\n" for row in rows)
    )
    return read_recording(run, StreamSettings(), column, set(wanted).__contains__ if wanted else None).markers


def test_the_class_is_the_type_the_value_or_a_named_column(run):
    rows = ["2,0,odd,2.0,l", "3.5,n/a,std,1,r", "n/a,0,odd,2,l"]
    assert markers(run, rows) == markers(run, rows, "odd", "std", "1") == [(2, "odd"), (3.5, "std")]
    assert markers(run, rows, "1", "2") == [(2, "2"), (3.5, "1")]
    assert markers(run, rows, column="side") == [(2, "l"), (3.5, "r")]
    rows = ["2,0,cue,2,l", "3,0,cue,1,r", "4,0,n/a,7,r"]
    for wanted, expected in [((), "cue/2 cue/1 7"), (["cue"], "cue cue 7"), (["1", "2"], "2 1 7")]:
        assert [text for _, text in markers(run, rows, *wanted)] == expected.split()
    with pytest.raises(InputError, match=r"events\.tsv has the onset 'soon'"):
        markers(run, ["soon,0,cue,2,l"])


def test_inherited_channels_and_bad_spans(run, tmp_path):
    kinds = {LABELS[0]: "EOG\tgood", LABELS[2]: "EEG\tbad"}
    rows = [f"{name}\t{kinds.get(name, 'EEG' + chr(9) + 'good')}" for name in LABELS]
    (tmp_path / "task-a_channels.tsv").write_text("\n".join(["name\ttype\tstatus", *rows]))
    markers(run, ["3,0,std,1,l", "5.2,0.1,BAD_blink,9,l"])
    recording = read_recording(run, StreamSettings(), None, "1".__eq__)
    path = make_path(recording.description)
    found = play(path, recording.data, recording.stamps, [3, 5, 7])
    assert [verdict(each) for each in found] == ["Cz", "gap", "Cz"]
    assert path.electrodes == tuple(LABELS[1:]) and found[0].repaired == (LABELS[2],)


def test_another_runs_events_are_not_taken(run):
    run.with_name("sub-01_task-a_run-2_events.tsv").write_text(EVENTS + "2\t0\todd\t2\tl\n")
    recording = read_recording(run, StreamSettings())
    assert Counter(text for _, text in recording.markers) == {"in the file": 1}
    np.testing.assert_allclose(recording.data, noise(10)[0], rtol=1e-5)
